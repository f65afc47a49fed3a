"""Verdicts, and the folders that store them."""
