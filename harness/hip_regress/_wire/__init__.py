"""What a worker and its supervisor share: a socket, a call log and a list of dropped files."""
