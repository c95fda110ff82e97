"""The studies of harness.analyze."""
