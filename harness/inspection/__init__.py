"""Looking at a workspace: finding its sweeps, listing them, and telling how far they are. It imports no torch."""
