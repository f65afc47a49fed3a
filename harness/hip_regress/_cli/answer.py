"""With --json, the standard output has one JSON document, whatever else prints or fails."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator

JSON_FLAG = "--json"


class Answer:
    """A command gets it as `arguments.answer`, and calls it with its document."""

    def __init__(self) -> None:
        self.is_wanted = False
        self._document: object = None

    def __call__(self, document: object) -> None:
        self._document = document

    @contextlib.contextmanager
    def keeping_stdout_clear(self) -> Iterator[None]:
        """Meanwhile our lines go to the standard error, and so do those of any program that we start."""
        with contextlib.ExitStack() as cleanup:
            if self.is_wanted:
                sys.stdout.flush()
                cleanup.callback(os.close, kept := os.dup(1))
                cleanup.callback(os.dup2, kept, 1)
                cleanup.callback(sys.stdout.flush)
                os.dup2(2, 1)
                cleanup.enter_context(contextlib.redirect_stdout(sys.stderr))
            yield

    def print(self, error: str | None = None) -> None:
        """No output would look like no findings to `jq`, so a failure has a document too."""
        if self.is_wanted:
            self.is_wanted, document = False, self._document
            if error or document is None:
                so_far = document if isinstance(document, dict) else {}
                document = so_far | {"error": error or "it ended before it had an answer"}
            print(json.dumps(document, indent=1), flush=True)
