"""Whether figures that were computed again equal the recorded ones, up to rounding."""

import math
import statistics

from harness.metric_names import METRICS
from harness.workspace.records.runs import Metrics

LOSS_TOLERANCE, SCORE_TOLERANCE = 1e-4, 1e-3  # as shares of the recorded figure
# Rounding can swap two items at the end of one query's list. That moves the mean of the metrics by up to this, over the
# number of queries.
ONE_SWAP = 0.2
LOOSELY = 100  # the tolerances are so many times as wide for figures from other arithmetic, such as bf16


def losses_agree(found: Metrics, recorded: Metrics, loosely: bool = False) -> bool:
    tolerance = LOSS_TOLERANCE * (LOOSELY if loosely else 1)
    losses = [name for name in recorded if name.endswith("_loss")]
    return all(math.isclose(found.get(name, math.nan), recorded[name], rel_tol=tolerance) for name in losses)


def scores_agree(found: Metrics, recorded: Metrics, queries: int, loosely: bool = False) -> bool:
    """For the means over so many ``queries``. All the usual metrics count, so that an equal one is no coincidence."""
    gap = statistics.fmean(abs(found[name] - recorded[name]) for name in METRICS)
    level = statistics.fmean(recorded[name] for name in METRICS)
    return gap <= ONE_SWAP / queries + SCORE_TOLERANCE * (LOOSELY if loosely else 1) * level
