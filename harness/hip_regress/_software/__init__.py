"""The software that `--real` runs: which copy, and how its processes are followed."""
