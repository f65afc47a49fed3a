"""Runs a test suite on several stacks, and reports the bugs, the misuse and the exposure that it met."""
