"""Says in plain words whether diffusion won, and what keeps a comparison from being settled."""

from harness.reporting.comparisons import TEST_NAMES, Comparison
from harness.reporting.report import Report, Split
from harness.reporting.tables import metric_title, number


def sentences(report: Report) -> list[str]:
    """All that a report says besides its tables."""
    return [*(verdict(report, split) for split in report.splits), *notes(report)]


def verdict(report: Report, split: Split) -> str:
    column = split.headline
    best = {result.final.diffusion: result for result in reversed(column.ranked)}
    if len(best) < 2:
        return f"On {split.label} there is no {'baseline' if True in best else 'diffusion model'} to compare with."
    diffusion, baseline = (
        f"{report.title(best[kind])} ({number(column.spreads[best[kind]].mean)})" for kind in (True, False)
    )
    leads = column.ranked[0] is best[True]
    behind = [one for one in column.comparisons if one.other.final.diffusion != leads]
    comparison = behind[0]
    # Any model of the side that is behind might turn out to be its best, once it has had its full chance.
    settled = column.complete and not any(one.obstacles for one in behind)
    if not comparison.testable:
        outcome = "cannot be tested against"
    elif not comparison.significant:
        outcome = "cannot be told apart from"
    elif not settled:
        outcome = f"has an unsettled {'lead over' if leads else 'gap to'}"
    else:
        outcome = "beats" if leads else "loses to"
    return (
        f"On {split.label}, the best diffusion model, {diffusion}, {outcome} the best baseline, {baseline}, in "
        f"{metric_title(column.metric)}. {_evidence(comparison, 1 if leads else -1)}"
    )


def _evidence(comparison: Comparison, sign: int) -> str:
    facts = [f"The difference is {100 * sign * comparison.difference + 0:+.2f} points"]
    if not (comparison.testable and comparison.interval and comparison.detectable is not None):
        return f"{facts[0]}."
    low, high = sorted(100 * sign * end + 0 for end in comparison.interval)
    facts.append(f"95% interval over {TEST_NAMES[comparison.test]} {low:+.2f} to {high:+.2f}")
    facts.append(f"corrected p {p_value(comparison.p[comparison.test])}")
    power = f" That is not equality: these runs could only have shown a gap of {number(comparison.detectable)} or more."
    return f"{'; '.join(facts)}.{'' if comparison.significant else power}"


def notes(report: Report) -> list[str]:
    """The report's own notes, after a sentence for each result that stands in the way of a star."""
    obstacles = (
        f"On {split.label}, {report.title(result)} {reason}, so its comparisons are not settled. Run `{command}`."
        for split in report.splits
        for comparison in split.headline.comparisons
        for result, reason, command in comparison.obstacles
    )
    return [*dict.fromkeys(obstacles), *report.notes]


def p_value(p: float | None) -> str:
    return "n/a" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"
