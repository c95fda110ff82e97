"""Models without diffusion."""
