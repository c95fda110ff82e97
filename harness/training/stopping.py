"""Early stopping: where a training stands, and whether its stage is over."""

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
    misses: int = 0

    def record_check(self, score: float, turns: int = 1) -> bool:
        """Count a check, and say whether it is the best so far. Equalling the best is a miss.

        A check that stands for several ``turns``, since those before it were skipped, counts as that many misses.
        """
        improved = self.best_score is None or score > self.best_score
        self.best_score, self.misses = (score, 0) if improved else (self.best_score, self.misses + turns)
        return improved

    def stop(self, stage: Stage, rules: Rules) -> Stop | None:
        if isinstance(stage.stop, After) and self.epoch >= stage.stop.epochs:
            return "schedule"
        if self.misses >= (stage.stop.patience if isinstance(stage.stop, OnLoss) else rules.patience):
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
