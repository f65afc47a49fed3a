"""Where cases run: an AMD GPU, the virtual GPU, or an NVIDIA GPU."""
