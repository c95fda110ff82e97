"""When early stopping ends a stage. The rule reads only the curve, so the search and the status can apply it too.

A stage ends after ``patience`` checks without a gain. A gain is a new best score, or a new best of the mean score over
the latest ``patience`` checks. The mean keeps a run going while its curve rises beneath a lucky peak. A slow curve has
long stalls, so the patience grows with a run's age. Nothing in a flat curve foretells a rise, so a stage also lasts a
least number of epochs. benchmarks/stopping.py measures the rule.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from statistics import fmean

Checks = Sequence[tuple[int, float]]  # the epoch and the score of each validation of one stage

LEAST_PATIENCES = 3  # with a patience of 20, no stage ends before epoch 60
GROWS_FROM = 80  # epochs; after a later gain, a patience of 20 waits for a quarter of the run's age
ROUNDING = 1e-12  # the means of a flat curve differ by less than this


def last_epoch(checks: Checks, patience: int, check_every: int, warm_up: int = 0) -> int:
    """The stage ends at its first check from this epoch on, unless it gains before that.

    With a patience of 20, a curve that rises until epoch 100 and then stays level has its best mean at epoch 119, and
    ends at 148. Patience counts the checks that were skipped or gave no score, but not the first ``warm_up`` epochs.
    """
    span = patience * check_every
    latest_gain = max(_best_epoch(checks), _best_epoch(list(_running_means(checks, span))), warm_up)
    wait = max(span, patience * latest_gain // GROWS_FROM)
    return max(latest_gain + wait, LEAST_PATIENCES * patience)


def check_interval(checks: Checks) -> int:
    """The ``check_every`` of a stage under way, for a reader of its record. Checks at 5, 10 and 20 give 5."""
    return math.gcd(*(epoch for epoch, _ in checks))


def _running_means(checks: Checks, span: int) -> Iterator[tuple[int, float]]:
    """At each check from epoch ``span`` on, the mean score over the latest ``span`` epochs."""
    epochs: deque[int] = deque()
    scores: deque[float] = deque()
    for epoch, score in checks:
        epochs.append(epoch)
        scores.append(score)
        while epochs[0] <= epoch - span:
            epochs.popleft()
            scores.popleft()
        if epoch >= span:
            yield epoch, fmean(scores)


def _best_epoch(checks: Checks) -> int:
    """The first at which the score was at its best, or 0 if there is no score."""
    best = max((score for _, score in checks), default=0)
    return next((epoch for epoch, score in checks if score >= best - ROUNDING), 0)
