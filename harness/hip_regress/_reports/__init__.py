"""Results and cases, written out for people and other programs."""
