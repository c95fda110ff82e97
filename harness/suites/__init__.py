"""Suites: several models on several datasets, under one budget."""
