"""Says in plain words who won, and what keeps a comparison from being settled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.reporting.across import Across, Tally, across_datasets
from harness.reporting.caveats import Caveat
from harness.reporting.comparisons import TEST_NAMES, Comparison
from harness.reporting.controls import Gain
from harness.reporting.report import Report, Split
from harness.reporting.results import Result, TunedResult
from harness.reporting.tables import NOT_CONVERGED, STALE, WEAKENED, metric_title

LEGENDS = {
    NOT_CONVERGED: "Not converged.",
    STALE: "Stale: the table of results says why.",
    WEAKENED: "Weakened: the table of results says how.",
}


@dataclass(frozen=True)
class Verdict:
    """On one comparison in a split's headline metric, from the side of ``subject``."""

    report: Report
    split: Split
    comparison: Comparison
    subject: Result
    roles: tuple[str, str]  # of the subject and of the other row, such as "" and "its control"
    doubts: Sequence[str]  # why it is unsettled, each as a clause

    @property
    def other(self) -> Result:
        return self.comparison.other if self.subject is self.comparison.first else self.comparison.first

    @property
    def unsettled(self) -> bool:
        return self.comparison.significant and bool(self.doubts)

    @property
    def sentence(self) -> str:
        means = self.split.headline.spreads
        names = [f"{self._title(one)} ({self.report.number(means[one].mean)})" for one in (self.subject, self.other)]
        subject = f"{self.roles[0]}, {names[0]}," if self.roles[0] else names[0]
        claim = f"On {self.split.label}, {subject} {self._verb} {self.roles[1]}, {names[1]}, in {self._metric}"
        doubt = f", but that is unsettled, because {self.doubts[0]}" if self.unsettled else ""
        return f"{claim}{doubt}. {self._evidence()}"

    @property
    def brief(self) -> str:
        """For the place below the split's table and its warnings."""
        comparison = self.comparison
        role = f", {self.roles[0]}," if self.roles[0] else ""
        claim = f"{self._title(self.subject)}{role} {self._verb} {self.roles[1]}, {self._title(self.other)}"
        p = f" (corrected p {p_value(comparison.deciding_p)})" if comparison.testable else ""
        doubt = ", but the warnings leave that unsettled" if self.unsettled else ""
        return f"{claim}: {self._points(comparison.difference)} in {self._metric}{p}{doubt}."

    @property
    def _verb(self) -> str:
        leads = self.comparison.difference * self._sign >= 0
        return _verb(self.comparison.testable, self.comparison.significant, leads, not self.doubts)

    @property
    def _sign(self) -> int:
        return 1 if self.subject is self.comparison.first else -1

    @property
    def _metric(self) -> str:
        return metric_title(self.comparison.metric)

    def _title(self, result: Result) -> str:
        return self.report.title(result.row)

    def _points(self, difference: float) -> str:
        return f"{100 * self._sign * difference + 0:+.{self.report.style.digits}f}"

    def _evidence(self) -> str:
        comparison = self.comparison
        difference = f"The difference is {self._points(comparison.difference)} points"
        if not (comparison.testable and comparison.interval and comparison.detectable is not None):
            return f"{difference}."
        low, high = map(self._points, comparison.interval[:: self._sign])
        interval = f"95% interval over {TEST_NAMES[comparison.test]} {low} to {high}"
        gap = self.report.number(comparison.detectable)
        power = f" That is not equality: these runs could only have shown a gap of {gap} or more."
        return (
            f"{difference}; {interval}; corrected p {p_value(comparison.deciding_p)}."
            f"{'' if comparison.significant else power}"
        )


def _verb(testable: bool, significant: bool, leads: bool, settled: bool) -> str:
    if not testable:
        return "cannot be tested against"
    if not significant:
        return "cannot be told apart from"
    if not settled:
        return "is ahead of" if leads else "is behind"
    return "beats" if leads else "loses to"


def sentences(report: Report) -> list[str]:
    """All that a report says besides its tables."""
    return [*verdict_sentences(report), *notes(report)]


def verdict_sentences(report: Report) -> list[str]:
    overall = [across_verdict(report, across) for across in across_datasets(report)]
    return [*overall, *(one.sentence for split in report.splits for one in verdicts(report, split))]


def verdicts(report: Report, split: Split) -> list[Verdict]:
    """One that would only repeat an earlier one is left out."""
    controls = (control_verdict(report, split, gain) for gain in split.gains)
    found: dict[tuple[frozenset[Result], bool], Verdict] = {}
    for one in filter(None, [reference_verdict(report, split), diffusion_verdict(report, split), *controls]):
        found.setdefault((frozenset([one.subject, one.other]), one.unsettled), one)
    return list(found.values())


def diffusion_verdict(report: Report, split: Split) -> Verdict | None:
    """The best diffusion model against the best baseline. None if the split lacks either."""
    column = split.headline
    best = {result.diffusion: result for result in reversed(column.ranked)}
    if len(best) < 2:
        return None
    # Any model of the side that is behind might turn out to be its best, once it has had its full chance.
    behind = [one for one in column.comparisons if one.other.diffusion != column.ranked[0].diffusion]
    roles = ("the best diffusion model", "the best baseline")
    return Verdict(report, split, behind[0], best[True], roles, _doubts(report, behind, column.complete))


def reference_verdict(report: Report, split: Split) -> Verdict | None:
    """The reference against its best rival. None if the split has no such pair."""
    column, reference = split.headline, split.reference
    if reference is None or not (rivals := column.rivals(reference)):
        return None
    best = rivals[0]
    doubts = _doubts(report, rivals if best.difference >= 0 else [best], column.complete)
    return Verdict(report, split, best, reference, ("", "its best rival"), doubts)


def control_verdict(report: Report, split: Split, gain: Gain) -> Verdict:
    return Verdict(report, split, gain.comparison, gain.model, ("", "its control"), _doubts(report, [gain.comparison]))


def _doubts(report: Report, comparisons: Sequence[Comparison], complete: bool = True) -> list[str]:
    found = [f"{report.title(result.row)} {caveat.reason}" for one in comparisons for result, caveat in one.obstacles]
    return found if complete else [*found, "a rival's figures are missing"]


def across_verdict(report: Report, across: Across) -> str:
    said, ranks, reference = [], across.mean_ranks, across.reference
    if ranks:
        best = [row for row, rank in ranks.items() if rank == min(ranks.values())]
        said.append(f"the best mean rank is {ranks[best[0]]:.2f}, for {_listed([report.title(row) for row in best])}")
        if reference in ranks and reference not in best:
            said[-1] += f". That of {report.title(reference)} is {ranks[reference]:.2f}"
    else:
        said.append("there are no mean ranks, since no two rows have every dataset")
    if across.too_few:
        said.append(
            f"The datasets are too few for a significant lead across them, which takes {across.datasets_needed}"
        )
    elif reference:
        groups: dict[str, list[str]] = {}
        for row, tally in across.tallies.items():
            groups.setdefault(_across_claim(tally), []).append(report.title(row))
        said += [f"{report.title(reference)} {claim.format(_listed(titles))}" for claim, titles in groups.items()]
    return f"Across {across.label}, in {metric_title(across.metric)}, {'. '.join(said)}."


def _across_claim(tally: Tally) -> str:
    """With {} in the place of the rows that it is about."""
    verb = _verb(tally.p is not None, tally.significant, tally.leads, tally.settled)
    return f"{verb} {{}}, but that is unsettled" if tally.significant and not tally.settled else f"{verb} {{}}"


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def notes(report: Report) -> list[str]:
    """A sentence for each caveat and for the winners on an edge, and then the report's own notes."""
    said = []
    for split in report.splits:
        unsettling = set(split.obstacles)
        for result in split.results:
            for caveat in split.caveats(result):
                outcome = ", so its comparisons are not settled" if (result, caveat) in unsettling else ""
                if outcome or caveat.mark:
                    title = report.title(result.row)
                    said.append(f"On {split.label}, {title} {caveat.reason}{outcome}.{_advice(caveat)}")
        if winners := [f"{report.title(result.row)} in {edge_list(result)}" for result in split.tuned if result.edges]:
            said.append(
                f"On {split.label}, a wider range may help a winner that lies on its edge: {'; '.join(winners)}."
            )
    return [*said, *report.notes]


def brief_warnings(report: Report, split: Split) -> Iterator[str]:
    """Each weakness once, with the rows that have it. Only a row whose own figures are in doubt gets its command."""
    groups: dict[tuple[str, str], list[str]] = {}
    for result in split.results:
        for caveat in split.caveats(result):
            text = f"{caveat.reason}.{_advice(caveat) if caveat.doubts_wins else ''}"
            groups.setdefault((caveat.mark, text), []).append(report.title(result.row))
    for (mark, text), titles in groups.items():
        subject = titles[0] if len(titles) == 1 else f"Each of {_listed(titles)}"
        yield f"{mark} {subject} {text}".lstrip()


def _advice(caveat: Caveat) -> str:
    return f" Run `{caveat.command}`." if caveat.command else ""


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
