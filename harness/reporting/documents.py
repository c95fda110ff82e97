"""The files of a report and of a study, and a report's figures as plain data."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness.datasets.protection import protect_inputs
from harness.metric_names import VISITS
from harness.reporting import formats, layout
from harness.reporting.charts import rendered, study_chart
from harness.reporting.comparisons import Column
from harness.reporting.page import html_page
from harness.reporting.report import Report, Split
from harness.reporting.results import Result
from harness.reporting.summary import notes, sentences, verdict
from harness.workspace.analyses import Analysis
from harness.workspace.files import replacing
from harness.workspace.layout import ANALYSIS_RECORD, Workspace

CSV_ENCODING = "utf-8-sig"  # without the mark, Excel misreads every character outside ASCII


def write_report(report: Report, workspace: Workspace, folder: Path | None = None) -> dict[str, Path]:
    """Write the files into ``folder``, by default the workspace's own. Returns the path of each by its name."""
    tables = list(layout.result_tables(report))
    details = [*layout.test_tables(report), layout.budget_table(report), layout.config_table(report)]
    contents = {
        "report.html": html_page(report).encode(),
        "report.md": formats.markdown([*tables, *details], sentences(report)).encode(),
        "table.tex": formats.latex(tables).encode(),
        "details.tex": formats.latex(details).encode(),
        "table.csv": formats.csv_tables(tables).encode(CSV_ENCODING),
        "cells.csv": formats.csv_rows(_result_rows(report)).encode(CSV_ENCODING),
    }
    protect_inputs(workspace, [folder / name for name in contents] if folder else [])
    return _write(contents, folder or workspace.report)


def write_study(study: Analysis, folder: Path) -> dict[str, Path]:
    tables, chart = list(layout.study_tables(study)), study_chart(study)
    contents = {kind: rendered(chart, kind) for kind in ("png", "pdf")}
    contents |= {"md": formats.markdown(tables).encode(), "tex": formats.latex(tables).encode()}
    contents["csv"] = formats.csv_tables(tables).encode(CSV_ENCODING)
    study.write(folder / ANALYSIS_RECORD)
    return _write({f"{study.study}.{kind}": content for kind, content in contents.items()}, folder)


def report_json(report: Report) -> dict[str, object]:
    splits = [
        {
            "data": split.setup.data.model_dump(),
            "hide_seen": split.setup.rules.hide_seen,
            "verdict": verdict(report, split),
            "results": [
                _facts(report, result)
                | {
                    "test": {
                        one.metric: _figures(report, split, one, result) for one in _columns(report, split, result)
                    }
                }
                for result in split.results
            ],
        }
        for split in report.splits
    ]
    return {"splits": splits, "stars": report.stars, "evaluation": report.evaluation, "notes": notes(report)}


def _result_rows(report: Report) -> Iterator[list[object]]:
    """A row for each figure of the tables, under a header."""
    rows = [
        split.setup.data.model_dump(include={"name", "scenario", "protocol", "fingerprint"})
        | {"hide_seen": split.setup.rules.hide_seen, "model": result.model, "metric": column.metric}
        | _figures(report, split, column, result)
        | _facts(report, result)
        for split in report.splits
        for result in split.results
        for column in _columns(report, split, result)
    ]
    yield ["dataset", *list(rows[0])[1:]]
    for row in rows:
        yield [json.dumps(value) if isinstance(value, dict | list | tuple) else value for value in row.values()]


def _columns(report: Report, split: Split, result: Result) -> list[Column]:
    prefixes = ["", *(f"{kind}/" for kind in VISITS)]
    metrics = dict.fromkeys(
        [*(prefix + name for prefix in prefixes for name in report.metrics(split)), split.headline.metric]
    )
    return [split.column(metric) for metric in metrics if result.has(metric)]


def _facts(report: Report, result: Result) -> dict[str, object]:
    final = result.final
    seeds = {"seeds": result.seeds, "seeds_wanted": report.seeds_wanted(result), "converged": final.converged}
    source = {"sweep": result.sweep.path.name, "trial": final.trial, "config": final.config, "command": result.command}
    source |= final.setup.rules.model_dump(include={"precision", "compile"})
    source |= {"evaluation": final.evaluation, "settle": [command for _, command in result.handicaps]}
    effort = {name: value for name, value in vars(result.effort).items() if name != "runs"}
    return {"model": result.model, "diffusion": final.diffusion, **seeds, **effort, **source}


def _figures(report: Report, split: Split, column: Column, result: Result) -> dict[str, object]:
    behind = next((comparison for comparison in column.comparisons if comparison.other is result), None)
    return column.spreads[result].model_dump() | {
        "place": column.place(result),
        "star": report.stars is not None and column.starred(result),
        "behind": behind and behind.difference,
        "interval": behind and behind.interval,
        "detectable": behind and behind.detectable,
        "p": behind and behind.p["both"],
        "p_users": behind and behind.p["users"],
        "p_seeds": behind and behind.p["seeds"],
        "published": split.published.get(result.model, {}).get(column.metric),
    }


def _write(contents: Mapping[str, bytes], folder: Path) -> dict[str, Path]:
    for name, content in contents.items():
        with replacing(folder / name) as partial:
            partial.write_bytes(content)
    return {name: folder / name for name in contents}
