"""Builds programs, records them from cases, and runs them. Their form is in `_calls/program.py`."""
