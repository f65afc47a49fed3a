"""One run of one case on one stack: its processes, its probes, and what was observed."""
