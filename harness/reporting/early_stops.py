"""Finds the seeds that early stopping ended on a plateau, which the other seeds went on to leave."""

from collections.abc import Iterator, Sequence

from harness.reporting.report import Split
from harness.workspace.records.runs import Run

LATER_RISE = 0.2  # as a share of the stopped seed's score; seeds that have converged differ by far less


def early_stop_notes(splits: Sequence[Split]) -> Iterator[str]:
    for split in splits:
        for result in split.tuned:
            runs = [run for folder in result.runs.values() if (run := folder.load())]
            if early := [run for run in runs if any(_stopped_too_soon(run, other) for other in runs)]:
                seeds = ", ".join(f"seed {run.seed} at epoch {run.curve[-1].number}" for run in early)
                yield (
                    f"On {split.label}, {result.row.title} may be understated: early stopping ended {seeds}, when "
                    "another seed was no better and went on to score far higher. Tune it with a larger `--patience`."
                )


def _stopped_too_soon(run: Run, other: Run) -> bool:
    """True, for example, if ``run`` stopped at epoch 21 with 7.9, when ``other`` had 6.9 and later reached 9.8."""
    own, others = dict(run.checks), dict(other.checks)
    if not own or not others or run.curve[-1].stop != "patience":
        return False
    by_then = [score for epoch, score in others.items() if epoch <= run.curve[-1].number]
    best = max(own.values())
    return max(by_then, default=0) <= best and max(others.values()) > (1 + LATER_RISE) * best
