"""Search spaces, the Optuna study, and the only code that touches Ray."""
