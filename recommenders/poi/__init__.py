"""Point-of-interest recommenders."""
