"""Tunes and compares recommenders. The commands, `api` and `contract` are public; the rest is internal."""
