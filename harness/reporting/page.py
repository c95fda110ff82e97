"""The report as one HTML page, which shows everything without another file and runs no script."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from harness.reporting import formats, layout
from harness.reporting.appendix import appendix_tables
from harness.reporting.charts import ReportCharts
from harness.reporting.figures import has_curves
from harness.reporting.ranks import rank_tables
from harness.reporting.report import Report
from harness.reporting.results import TunedResult
from harness.reporting.summary import notes, verdict_sentences
from harness.reporting.tables import COMMAND


def html_page(report: Report, charts: ReportCharts, files: Sequence[str], figures: str) -> str:
    """It links to the ``files`` beside it, and to those of the charts in the folder ``figures``."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters |= {"assignments": _assignments, "embedded": _embedded, "around_commands": COMMAND.split}
    return templates.get_template("page.html").render(
        report=report,
        files=files,
        figures=figures,
        verdicts=verdict_sentences(report),
        notes=notes(report),
        tables=layout.main_tables(report),
        charts=charts,
        ranks=list(rank_tables(report)),
        tests=[*layout.test_tables(report), *layout.control_tables(report)],
        budgets=list(layout.budget_tables(report)),
        configs=list(layout.config_tables(report)),
        appendix=list(appendix_tables(report)),
        studies=[
            [
                (drawn.get(panel.title), table)
                for panel, table in zip(study.panels, layout.study_tables(study), strict=True)
            ]
            for study, drawn in zip(report.shown_studies, charts.studies, strict=True)
        ],
        latex=formats.latex,
        trial_pictures=_trial_pictures,
    )


def _trial_pictures(result: TunedResult) -> dict[str, bytes]:
    """By what they show."""
    names = {"history": "The score of each trial"} if result.folder.record.spec.axes else {}
    if names and has_curves(result.trials):
        names["curves"] = "The learning curve of each trial"
    paths = {text: result.folder.figures / f"{name}.png" for name, text in names.items()}
    return {text: path.read_bytes() for text, path in paths.items() if path.exists()}


def _embedded(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _assignments(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
