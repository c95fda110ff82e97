"""What the search behind a row has cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.workspace.folders import SweepFolder
from harness.workspace.records.runs import Run
from harness.workspace.records.sweeps import ShippedSearch


@dataclass(frozen=True)
class Effort:
    sweeps: Sequence[SweepFolder] = field(repr=False)  # the dropped ones too
    trials: int
    pruned: int
    failed: int
    seconds: float
    runs: Sequence[Run] = field(repr=False)
    shipped: ShippedSearch | None  # the part of the trials and the seconds that the harness's authors spent

    @classmethod
    def of(cls, sweeps: Sequence[SweepFolder]) -> "Effort":
        """A trial counts once, even if another sweep has inherited it, or a merge has brought a second copy.

        One that a budget of time cut off counts too, since its score was seen and it may even have won.
        """
        copies = sorted((run for sweep in sweeps for run in sweep.trials()), key=lambda run: (run.judged, run.epochs))
        trials = list({run.key: run for run in copies if not run.inherited_from}.values())
        seen = [trial for trial in trials if trial.judged or trial.score is not None]
        states = [trial.state for trial in seen if not trial.awaits_memory]
        shipped = next((sweep.record.shipped for sweep in sweeps if sweep.record.shipped), None)
        return cls(
            sweeps=sweeps,
            trials=len(states) + (shipped.trials if shipped else 0),
            pruned=states.count("pruned") + states.count("paused"),
            failed=states.count("failed"),
            seconds=sum(trial.seconds for trial in trials) + (shipped.seconds if shipped else 0),
            runs=trials,
            shipped=shipped,
        )

    def progress(self, metric: str) -> list[tuple[float, float]]:
        """The seconds spent and the best validation score, each time that rose, as if epochs had run one at a time."""
        steps = []
        for run in self.runs:
            own = [epoch for epoch in run.curve if not epoch.shared]
            for epoch in own:
                scores = run.validation if epoch is own[-1] else (epoch.final_stage and epoch.validation) or {}
                score = None if run.state == "failed" else scores.get(metric)
                steps.append((epoch.ended_at, epoch.total_seconds, score))
        spent, rises = self.shipped.seconds if self.shipped else 0.0, list[tuple[float, float]]()
        for _, seconds, score in sorted(steps, key=lambda step: step[0]):
            spent += seconds
            if score is not None and (not rises or score > rises[-1][1]):
                rises.append((spent, score))
        return rises
