"""Says in plain words whether diffusion won, and what keeps a comparison from being settled."""

from collections.abc import Iterator, Sequence

from harness.reporting.caveats import Caveat
from harness.reporting.comparisons import TEST_NAMES, Column, Comparison
from harness.reporting.controls import Gain
from harness.reporting.report import Report, Split
from harness.reporting.results import Result, TunedResult
from harness.reporting.tables import NOT_CONVERGED, STALE, WEAKENED, metric_title

LEGENDS = {
    NOT_CONVERGED: "Not converged.",
    STALE: "Stale: the table of results says why.",
    WEAKENED: "Weakened: the table of results says how.",
}


def sentences(report: Report) -> list[str]:
    """All that a report says besides its tables."""
    verdicts = (say(report, split) for split in report.splits for say in (reference_verdict, verdict))
    controls = (control_verdict(report, split, gain) for split in report.splits for gain in split.gains)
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
    column, reference = split.headline, split.reference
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
        f"{_evidence(report, comparison, 1)}"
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


def _evidence(report: Report, comparison: Comparison, sign: int) -> str:
    signed = f"+.{report.style.digits}f"
    facts = [f"The difference is {100 * sign * comparison.difference + 0:{signed}} points"]
    if not (comparison.testable and comparison.interval and comparison.detectable is not None):
        return f"{facts[0]}."
    low, high = sorted(100 * sign * end + 0 for end in comparison.interval)
    facts.append(f"95% interval over {TEST_NAMES[comparison.test]} {low:{signed}} to {high:{signed}}")
    facts.append(f"corrected p {p_value(comparison.deciding_p)}")
    gap = report.number(comparison.detectable)
    power = f" That is not equality: these runs could only have shown a gap of {gap} or more."
    return f"{'; '.join(facts)}.{'' if comparison.significant else power}"


def notes(report: Report) -> list[str]:
    """A sentence for each caveat and for the winners on an edge, and then the report's own notes."""
    said = []
    for split in report.splits:
        unsettling = set(split.obstacles)
        for result in split.results:
            for caveat in split.caveats(result):
                outcome = ", so its comparisons are not settled" if (result, caveat) in unsettling else ""
                advice = f" Run `{caveat.command}`." if caveat.command else ""
                if outcome or caveat.mark:
                    said.append(f"On {split.label}, {report.title(result.row)} {caveat.reason}{outcome}.{advice}")
        if winners := [f"{report.title(result.row)} in {edge_list(result)}" for result in split.tuned if result.edges]:
            said.append(
                f"On {split.label}, a wider range may help a winner that lies on its edge: {'; '.join(winners)}."
            )
    return [*said, *report.notes]


def edge_list(result: TunedResult) -> str:
    return ", ".join(f"{name} ({end})" for name, end in result.edges.items())


def caveat_sentence(report: Report, split: Split, result: Result, caveat: Caveat) -> str:
    """For a caption. Its only command is the one that redoes a stale row, since such a table is not fit to print."""
    advice = f" Run: {caveat.command}" if caveat.mark == STALE else ""
    return f"{caveat.mark} {report.title(result.row)} on {split.name} {caveat.reason}.{advice}"


def footnotes(report: Report, splits: Sequence[Split]) -> Iterator[str]:
    """For a table of results: why each row has its mark, where the mark alone does not say."""
    for split in splits:
        for result in split.results:
            explained = [caveat for caveat in split.caveats(result) if caveat.mark in LEGENDS.keys() - {NOT_CONVERGED}]
            yield from (caveat_sentence(report, split, result, caveat) for caveat in explained)


def legend(splits: Sequence[Split]) -> str:
    """The end of another table's caption: what the marks beside its rows mean."""
    used = "".join(split.marks(result) for split in splits for result in split.results)
    return "".join(f" {mark} {meaning}" for mark, meaning in LEGENDS.items() if mark in used)


def p_value(p: float | None) -> str:
    return "n/a" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"
