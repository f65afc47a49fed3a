"""Readers of device memory in use, from outside the workers."""
