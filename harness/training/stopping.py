"""Where a training stands, and whether its stage is over. The rule on validation scores is in harness/patience.py."""

from dataclasses import dataclass

from harness.workspace.records.runs import Stop
from harness.workspace.records.setups import Rules
from recommenders.stages import After, OnLoss, Stage


@dataclass
class Progress:
    total_epochs: int = 0
    seconds: float = 0.0
    stage: int = 0
    epoch: int = 0
    best_score: float | None = None
    misses: int = 0  # scores since the best one, which end a stage that stops on its loss

    def record_score(self, score: float) -> bool:
        """Count a score, and say whether it is the best so far. Equalling the best is a miss."""
        if self.best_score is not None and score <= self.best_score:
            self.misses += 1
            return False
        self.best_score = score
        self.misses = 0
        return True

    def stop(self, stage: Stage, rules: Rules) -> Stop | None:
        """What ends the stage at this epoch, whatever validation says."""
        if isinstance(stage.stop, After) and self.epoch >= stage.stop.epochs:
            return "schedule"
        if isinstance(stage.stop, OnLoss) and self.misses >= stage.stop.patience:
            return "patience"
        if self.epoch >= rules.max_epochs:
            return "max-epochs"
        if rules.time_limit is not None and self.seconds >= rules.time_limit:
            return "time-limit"
        return None

    def next_stage(self) -> "Progress":
        return Progress(self.total_epochs, self.seconds, self.stage + 1)


def turns_to_next_check(last_turn: int, rules: Rules) -> int:
    """With spaced checks: how many turns to validate pass between the check at ``last_turn`` and the next.

    An older curve changes less from one turn to the next, so most checks of it would be wasted. With a patience of 20,
    it is checked at turns 1 to 6, 8, 10, 13, 16, 19, and so on. Wider gaps miss the peaks of some models.
    """
    return max(1, min(last_turn // 3, rules.patience // 6))
