"""The flags that lay out a report, which harness.report and harness.archive share. It imports nothing slow."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option

from harness.console.options import listed, star_test
from harness.metric_names import built_in_metric, metric_name
from harness.workspace.suites import MOST_DIGITS, ReportStyle, stored_style
from recommenders.errors import InputError

if TYPE_CHECKING:
    from harness.reporting.archives import Contents
    from harness.reporting.report import Report
    from harness.workspace.folders import RowFolder
    from harness.workspace.layout import Workspace
    from harness.workspace.rows import Row

_layout = partial(Option, rich_help_panel="Layout")


@dataclass(frozen=True)
class ReportFlags:
    """Each one that is given takes the place of that part of the suite's `report`."""

    metric: Annotated[list[str] | None, _layout(help="A column, such as ndcg@50 or your own. Repeat it for more.")] = (
        None
    )
    stars: Annotated[
        str | None, _layout(help="The test: both (users and seeds), users, seeds or none.", show_default="both")
    ] = None
    reference: Annotated[str | None, _layout(metavar="ROW", help="Test this row against the others.")] = None
    order: Annotated[list[str] | None, _layout(metavar="ROW,...", help="These rows come first.")] = None
    group: Annotated[list[str] | None, _layout(metavar="HEADING=ROW,...", help="Repeat it for more.")] = None
    label: Annotated[list[str] | None, _layout(metavar="ROW=TEXT", help="Print a row under another title.")] = None
    digits: Annotated[int | None, _layout(min=0, max=MOST_DIGITS, help="After the point.", show_default="2")] = None

    def __post_init__(self) -> None:
        star_test(self.stars or "both")
        self.metrics()

    def metrics(self) -> list[str]:
        return list(dict.fromkeys(map(metric_name, listed(self.metric))))

    def report(
        self, workspace: "Workspace", chosen: "Sequence[RowFolder]", archived: "Contents | None" = None
    ) -> "Report":
        """Only a metric that these flags name may run code, since a stored name could be anyone's.

        For an ``archived`` workspace, no metric is added at all.
        """
        from harness.inspection.checking import check_in_another_process
        from harness.inspection.lookup import only_sweeps
        from harness.reporting.gathering import gather

        if archived:
            stored, stars = archived.style, archived.stars
        else:
            check_in_another_process(workspace, only_sweeps(chosen))
            stored, stars = stored_style(workspace.suite_record), "both"
        style = self._over(stored, [row for folder, row in workspace.rows().items() if folder in chosen])
        gathered = partial(gather, workspace, chosen, star_test(self.stars) if self.stars else stars, style)
        report = gathered()
        if not archived and any(self._needs_scoring(report, name) for name in style.metrics):
            from harness.experiments.later_metrics import add_metrics  # only now, since it imports torch

            add_metrics(workspace, report.results, style.metrics, runs_code=bool(self.metric))
            report = gathered()
        if absent := [name for name in self.metrics() if not any(result.has(name) for result in report.results)]:
            raise InputError(f"No result has the metric {absent[0]}, and it cannot be added here.")
        if self.reference and not any(split.reference for split in report.splits):
            raise InputError(f"{self.reference} has no result yet, so it cannot be the reference.")
        return report

    def _needs_scoring(self, report: "Report", metric: str) -> bool:
        """A metric of the user's own may have been edited since, which only loading it can tell."""
        if not built_in_metric(metric):
            return bool(self.metric)
        return not all(result.has(metric) for result in report.results)

    def _over(self, style: ReportStyle, rows: "Collection[Row]") -> ReportStyle:
        """Raises InputError if a flag names none of ``rows``."""
        from harness.workspace.rows import checked_name, meant_rows, named_rows

        def names(text: str) -> list[str]:
            """A row's own name may hold a comma."""
            return [text] if meant_rows(text, rows) else [part.strip() for part in text.split(",") if part.strip()]

        groups, labels = dict[str, list[str]](), {}
        for text in self.group or []:
            heading, equals, members = text.partition("=")
            if not (equals and members):
                raise InputError(f"--group takes HEADING=ROW,..., not '{text}'.")
            groups.setdefault(checked_name(heading), []).extend(names(members.strip()))
        for text in self.label or []:
            if not (cuts := [place for place, character in enumerate(text) if character == "="]):
                raise InputError(f"--label takes ROW=TEXT, not '{text}'.")
            cut = next((place for place in cuts if meant_rows(text[:place], rows)), cuts[0])  # either may hold a =
            labels[text[:cut]] = checked_name(text[cut + 1 :])
        order = [name for text in self.order or [] for name in names(text)]
        given = ReportStyle(metrics=self.metrics(), reference=self.reference, order=order, groups=groups, labels=labels)
        for name in given.named_rows:
            named_rows(name, rows)
        changes = given.model_dump(exclude_defaults=True) | ({} if self.digits is None else {"digits": self.digits})
        return style.model_copy(update=changes)
