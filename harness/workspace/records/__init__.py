"""The records of sweeps, runs and finals. They are the truth; MLflow only mirrors them."""
