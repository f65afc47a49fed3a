"""Reproducers for HIP's IPC, virtual-memory and stream-ordered allocation bugs."""
