"""The report as one HTML page, which needs no other file and runs no script."""

import base64
from collections.abc import Mapping
from pathlib import Path

import jinja2

from harness.reporting import layout
from harness.reporting.appendix import appendix_tables
from harness.reporting.charts import ranking_chart, rendered, search_chart, study_chart
from harness.reporting.ranks import rank_tables
from harness.reporting.report import Report
from harness.reporting.results import TunedResult
from harness.reporting.summary import sentences


def html_page(report: Report) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters["assignments"] = _assignments
    compared = [split for split in report.splits if len(split.results) > 1]
    return templates.get_template("page.html").render(
        report=report,
        sentences=sentences(report),
        tables=list(layout.result_tables(report)),
        rankings=[(split.label, _embedded(rendered(ranking_chart(report, split), "png"))) for split in compared],
        ranks=list(rank_tables(report)),
        tests=[*layout.test_tables(report), *layout.control_tables(report)],
        budgets=list(layout.budget_tables(report)),
        appendix=list(appendix_tables(report)),
        searches=[
            (split.label, _embedded(rendered(search_chart(report, split), "png"))) for split in compared if split.tuned
        ],
        studies=[
            (study, _embedded(rendered(study_chart(study), "png")), list(layout.study_tables(study)))
            for study in report.studies
        ],
        search_pictures=_search_pictures,
    )


def _search_pictures(result: TunedResult) -> dict[str, str]:
    paths = (result.folder.figures / f"{name}.png" for name in ("history", "curves"))
    return {
        path.stem: _embedded(path.read_bytes()) for path in paths if result.folder.record.spec.axes and path.exists()
    }


def _embedded(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _assignments(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
