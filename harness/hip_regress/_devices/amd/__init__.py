"""An AMD GPU, found the way that ROCm finds it, but without loading ROCm."""
