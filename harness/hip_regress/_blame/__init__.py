"""Whose fault a failure is, found by replaying its calls without the program, on this stack and on others."""
