"""What changed between runs or releases, the gate, and the making of measured records."""
