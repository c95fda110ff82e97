"""The diffusion core that every model shares."""
