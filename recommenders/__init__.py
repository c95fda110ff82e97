"""Recommenders as a plain PyTorch library, which knows nothing of the harness that trains them."""
