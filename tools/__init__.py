"""`python -m tools`: for maintainers, rewrites a checkout's generated files."""
