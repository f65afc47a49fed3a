"""Generates programs, checks them against a model of the manual, and shrinks those that fail."""
