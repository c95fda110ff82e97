"""The names and defaults of the search's options. Reading them needs nothing slow."""

SAMPLERS = ("tpe", "random", "grid", "gp")
PRUNERS = ("asha", "median", "none")
GRACE_EPOCHS = 5  # no trial is pruned sooner
CHECKPOINT_SECONDS = 30.0  # of training between two checkpoints
