"""`python -m hip_regress._maintain`: for maintainers, rewrites a checkout's generated files."""
