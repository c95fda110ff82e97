"""The steps of harness.check, which shows whether the harness works on a machine's GPU."""
