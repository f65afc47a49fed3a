"""Results folders and baselines."""
