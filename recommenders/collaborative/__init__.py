"""Diffusion models that learn from the interaction matrix alone."""
