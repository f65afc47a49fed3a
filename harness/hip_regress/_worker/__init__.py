"""The worker process: the only place where a GPU runtime is loaded."""
