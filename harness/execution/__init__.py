"""Runs trainings as jobs, and keeps their records."""
