"""Leak checks: what a probe's readings around a step mean."""
