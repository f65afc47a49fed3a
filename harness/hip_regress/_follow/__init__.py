"""Follows the HIP calls of any program from outside it, and gives them as the records that workers give."""
