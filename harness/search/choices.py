"""The names and defaults of the search's options. Reading them needs nothing slow."""

SAMPLERS = ("tpe", "random", "grid", "gp")
PRUNERS = ("asha", "median", "none")
GRACE_EPOCHS = 20  # no trial is pruned sooner; docs/performance.md has the evidence
CHECKPOINT_SECONDS = 30.0  # of training between two checkpoints
