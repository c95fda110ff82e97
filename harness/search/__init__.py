"""Decides what a sweep trains. It runs nothing and stores nothing, and is the only code that imports Optuna."""
