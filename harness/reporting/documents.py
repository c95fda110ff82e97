"""The files of a report and of a study, and a report's figures as plain data."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path

from harness.evaluation.names import VISITS
from harness.reporting import formats, layout
from harness.reporting.cells import Cell
from harness.reporting.charts import rendered, study_chart
from harness.reporting.comparisons import Column
from harness.reporting.page import html_page
from harness.reporting.results import Results, Split
from harness.reporting.verdicts import notes, sentences, verdict
from harness.workspace.analyses import Analysis
from harness.workspace.files import replacing
from harness.workspace.layout import ANALYSIS_RECORD

CSV_ENCODING = "utf-8-sig"  # without the mark, Excel misreads every character outside ASCII


def write_report(results: Results, folder: Path) -> dict[str, Path]:
    tables = list(layout.result_tables(results))
    details = [*layout.test_tables(results), layout.budget_table(results), layout.config_table(results)]
    contents = {
        "report.html": html_page(results).encode(),
        "report.md": formats.markdown([*tables, *details], sentences(results)).encode(),
        "table.tex": formats.latex(tables).encode(),
        "details.tex": formats.latex(details).encode(),
        "table.csv": formats.csv_tables(tables).encode(CSV_ENCODING),
        "cells.csv": formats.csv_rows(_cell_rows(results)).encode(CSV_ENCODING),
    }
    return _write(contents, folder)


def write_study(study: Analysis, folder: Path) -> dict[str, Path]:
    tables, chart = list(layout.study_tables(study)), study_chart(study)
    contents = {kind: rendered(chart, kind) for kind in ("png", "pdf")}
    contents |= {"md": formats.markdown(tables).encode(), "tex": formats.latex(tables).encode()}
    contents["csv"] = formats.csv_tables(tables).encode(CSV_ENCODING)
    study.write(folder / ANALYSIS_RECORD)
    return _write({f"{study.study}.{kind}": content for kind, content in contents.items()}, folder)


def report_json(results: Results) -> dict[str, object]:
    splits = [
        {
            "data": split.setup.data.model_dump(),
            "hide_seen": split.setup.rules.hide_seen,
            "verdict": verdict(results, split),
            "results": [
                _facts(results, cell)
                | {"test": {one.metric: _figures(results, split, one, cell) for one in _columns(results, split, cell)}}
                for cell in split.cells
            ],
        }
        for split in results.splits
    ]
    return {"splits": splits, "stars": results.stars, "evaluation": results.evaluation, "notes": notes(results)}


def _cell_rows(results: Results) -> Iterator[list[object]]:
    """A row for each figure of the tables, under a header."""
    rows = [
        split.setup.data.model_dump(include={"name", "scenario", "protocol", "fingerprint"})
        | {"hide_seen": split.setup.rules.hide_seen, "model": cell.model, "metric": column.metric}
        | _figures(results, split, column, cell)
        | _facts(results, cell)
        for split in results.splits
        for cell in split.cells
        for column in _columns(results, split, cell)
    ]
    yield ["dataset", *list(rows[0])[1:]]
    for row in rows:
        yield [json.dumps(value) if isinstance(value, dict | list | tuple) else value for value in row.values()]


def _columns(results: Results, split: Split, cell: Cell) -> list[Column]:
    prefixes = ["", *(f"{kind}/" for kind in VISITS)]
    metrics = dict.fromkeys(
        [*(prefix + name for prefix in prefixes for name in results.metrics(split)), split.headline.metric]
    )
    return [split.column(metric) for metric in metrics if cell.has(metric)]


def _facts(results: Results, cell: Cell) -> dict[str, object]:
    final = cell.final
    seeds = {"seeds": cell.seeds, "seeds_wanted": results.seeds_wanted(cell), "converged": final.converged}
    source = {"sweep": cell.sweep.path.name, "trial": final.trial, "config": final.config, "command": cell.command}
    source |= final.setup.rules.model_dump(include={"precision", "compile"})
    source |= {"evaluation": final.evaluation, "settle": [command for _, command in cell.handicaps]}
    return {"model": cell.model, "diffusion": final.diffusion, **seeds, **asdict(cell.budget), **source}


def _figures(results: Results, split: Split, column: Column, cell: Cell) -> dict[str, object]:
    behind = next((comparison for comparison in column.comparisons if comparison.other is cell), None)
    return column.spreads[cell].model_dump() | {
        "place": column.place(cell),
        "star": results.stars is not None and column.starred(cell),
        "behind": behind and behind.difference,
        "interval": behind and behind.interval,
        "detectable": behind and behind.detectable,
        "p": behind and behind.p["both"],
        "p_users": behind and behind.p["users"],
        "p_seeds": behind and behind.p["seeds"],
        "published": split.published.get(cell.model, {}).get(column.metric),
    }


def _write(contents: Mapping[str, bytes], folder: Path) -> dict[str, Path]:
    for name, content in contents.items():
        with replacing(folder / name) as partial:
            partial.write_bytes(content)
    return {name: folder / name for name in contents}
