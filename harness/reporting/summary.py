"""Says in plain words whether diffusion won, and what keeps a comparison from being settled."""

from harness.reporting.comparisons import TEST_NAMES, Column, Comparison
from harness.reporting.controls import Gain, gains
from harness.reporting.report import Report, Split
from harness.reporting.results import Result
from harness.reporting.tables import metric_title


def sentences(report: Report) -> list[str]:
    """All that a report says besides its tables."""
    verdicts = (say(report, split) for split in report.splits for say in (reference_verdict, verdict))
    controls = (control_verdict(report, split, gain) for split in report.splits for gain in gains(split))
    return [*filter(None, verdicts), *controls, *notes(report)]


def verdict(report: Report, split: Split) -> str:
    column = split.headline
    best = {result.diffusion: result for result in reversed(column.ranked)}
    if len(best) < 2:
        return f"On {split.label} there is no {'baseline' if True in best else 'diffusion model'} to compare with."
    diffusion, baseline = (_with_mean(report, column, best[kind]) for kind in (True, False))
    leads = column.ranked[0] is best[True]
    behind = [one for one in column.comparisons if one.other.diffusion != leads]
    # Any model of the side that is behind might turn out to be its best, once it has had its full chance.
    outcome = _outcome(behind[0], leads, column.complete and not any(one.obstacles for one in behind))
    return (
        f"On {split.label}, the best diffusion model, {diffusion}, {outcome} the best baseline, {baseline}, in "
        f"{metric_title(column.metric)}. {_evidence(report, behind[0], 1 if leads else -1)}"
    )


def reference_verdict(report: Report, split: Split) -> str | None:
    """The reference against its best rival. None if the split has no such pair."""
    column, reference = split.headline, report.reference(split)
    if reference is None or not (rivals := column.rivals(reference)):
        return None
    best, leads = rivals[0], rivals[0].difference >= 0
    outcome = _outcome(best, leads, column.complete and not any(one.obstacles for one in (rivals if leads else [best])))
    return (
        f"On {split.label}, {_with_mean(report, column, reference)} {outcome} its best rival, "
        f"{_with_mean(report, column, best.other)}, in {metric_title(column.metric)}. {_evidence(report, best, 1)}"
    )


def control_verdict(report: Report, split: Split, gain: Gain) -> str:
    column, comparison = split.headline, gain.comparison
    outcome = _outcome(comparison, comparison.difference >= 0, not comparison.obstacles)
    return (
        f"On {split.label}, {_with_mean(report, column, gain.model)} {outcome} its control, "
        f"{_with_mean(report, column, gain.control)}, in {metric_title(column.metric)}. "
        f"{_evidence(report, comparison, 1, 'p')}"
    )


def _with_mean(report: Report, column: Column, result: Result) -> str:
    return f"{report.title(result.row)} ({report.number(column.spreads[result].mean)})"


def _outcome(comparison: Comparison, leads: bool, settled: bool) -> str:
    if not comparison.testable:
        return "cannot be tested against"
    if not comparison.significant:
        return "cannot be told apart from"
    if not settled:
        return f"has an unsettled {'lead over' if leads else 'gap to'}"
    return "beats" if leads else "loses to"


def _evidence(report: Report, comparison: Comparison, sign: int, p_name: str = "corrected p") -> str:
    signed = f"+.{report.style.digits}f"
    facts = [f"The difference is {100 * sign * comparison.difference + 0:{signed}} points"]
    if not (comparison.testable and comparison.interval and comparison.detectable is not None):
        return f"{facts[0]}."
    low, high = sorted(100 * sign * end + 0 for end in comparison.interval)
    facts.append(f"95% interval over {TEST_NAMES[comparison.test]} {low:{signed}} to {high:{signed}}")
    facts.append(f"{p_name} {p_value(comparison.p[comparison.test])}")
    gap = report.number(comparison.detectable)
    power = f" That is not equality: these runs could only have shown a gap of {gap} or more."
    return f"{'; '.join(facts)}.{'' if comparison.significant else power}"


def notes(report: Report) -> list[str]:
    """The report's own notes, after a sentence for each result that stands in the way of a star."""
    obstacles = (
        f"On {split.label}, {report.title(result.row)} {reason}, so its comparisons are not settled. Run `{command}`."
        for split in report.splits
        for first in filter(None, [split.headline.ranked[0], report.reference(split)])
        for comparison in split.headline.against(first)
        for result, reason, command in comparison.obstacles
    )
    return [*dict.fromkeys(obstacles), *report.notes]


def p_value(p: float | None) -> str:
    return "n/a" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"
