"""Tunes and compares recommenders. The commands are the public surface; the packages here are internal."""
