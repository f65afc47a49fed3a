"""Measurements of workers, taken from outside them."""
