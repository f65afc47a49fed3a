"""The rules of the manual. Each has a permanent name, and only reads the state."""
