"""What a final's seeds would lose and save if they skipped checks as trials do: python benchmarks/spacing.py

It replays the recorded runs that have every check, and that end within 5% of their task's best. Those are the runs that
a final trains. It trains nothing.
"""

from statistics import fmean

from recordings import Curve, recorded
from stopping import LOW, our_rule, replay
from tasks import TASKS


def with_skipped_checks(curve: Curve) -> tuple[float, float]:
    """The shares of its score and of its seconds that would be left."""
    checks = replay(curve.checked, our_rule, spaced=True)
    last_epoch, _ = checks[-1]
    seconds = last_epoch * curve.epoch_seconds + len(checks) * curve.check_seconds
    return max(score for _, score in checks) / curve.best, seconds / curve.seconds


if __name__ == "__main__":
    print("task | runs | mean share of the score | lowest | mean share of the seconds")
    for task in TASKS.values():
        whole = [curve for curve in recorded(task.path) if curve.stop and not curve.spaced and curve.check_every == 1]
        best = max((curve.best for curve in whole), default=0)
        shares = [with_skipped_checks(curve) for curve in whole if curve.best >= LOW * best and curve.epochs > 1]
        if shares:
            scores, seconds = zip(*shares, strict=True)
            print(f"{task.name} | {len(shares)} | {fmean(scores):.3f} | {min(scores):.3f} | {fmean(seconds):.2f}")
