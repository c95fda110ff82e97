"""Models that read a history in order, and what they share."""
