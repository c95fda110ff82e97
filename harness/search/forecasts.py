"""Where a trial's curve may be heading.

The constants were chosen on recorded curves of three models on ML-100K, and of one on TikTok.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

from harness.search.trials import SHORTEST_START, Trial
from harness.workspace.records.setups import Rules

DOUBLINGS = 3  # of its epochs; a forecast looks no further
DECAY = 0.7  # each doubling gains this share of what the one before it gained
RISE_DOUBT = 0.5  # the deviation of a forecast rise, as a share of that rise
# Even a flat curve may be about to rise. At epoch 10, the next doubling has a deviation of 15% of the leader's score.
DOUBT, DOUBT_EPOCH = 0.15, 10
NORMAL = NormalDist()


class Forecast(NamedTuple):
    """The best score that a trial will have had after some more seconds of training."""

    mean: float
    deviation: float
    seconds: float

    def expected_gain(self, to_beat: float) -> float:
        """The expected improvement: how far it passes ``to_beat`` on average, with falling short counted as 0."""
        lead = self.mean - to_beat
        if not self.deviation:
            return max(lead, 0)
        return lead * NORMAL.cdf(lead / self.deviation) + self.deviation * NORMAL.pdf(lead / self.deviation)


def forecasts(trial: Trial, leading_score: float, rules: Rules) -> list[Forecast]:
    """One for each further doubling of the trial's epochs.

    A curve that rose from 10 to 12 between epochs 10 and 20 is expected to reach 13.4 by epoch 40. Both the rise and
    the doubt fade as the trial nears its early stop.
    """
    rise = trial.best - trial.best_by(trial.epoch // 2)
    patience_left = min(1, trial.turns_left(rules.patience) / rules.patience)
    found, gain = [], 0.0
    for doubling in range(1, DOUBLINGS + 1):
        start, end = (max(trial.epoch, min(trial.epoch * 2**n, rules.max_epochs)) for n in (doubling - 1, doubling))
        gain += rise * DECAY**doubling * math.log2(end / start) * patience_left
        doubt = DOUBT * leading_score * math.sqrt(math.log2(end / trial.epoch) * DOUBT_EPOCH / trial.epoch)
        deviation = math.hypot(RISE_DOUBT * gain, doubt * patience_left)
        found.append(Forecast(trial.best + gain, deviation, SHORTEST_START + (end - trial.epoch) * trial.pace))
    return found
