"""Models that use item features."""
