"""Tunes and compares recommenders. The commands, `api` and `contract` are public; the rest is internal."""

import os

# OpenMP's threads spin while they wait for one another. On a busy machine the awaited thread has no core, and two
# commands then slow each other fifty-fold. So they spin only briefly. OpenMP reads this when torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
