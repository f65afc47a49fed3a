"""What was observed, what was expected, and the verdict that follows."""
