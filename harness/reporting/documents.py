"""The files of a report and of a study, and a report's figures as plain data."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

from harness.datasets.protection import protect_inputs
from harness.metric_names import VISITS
from harness.reporting import formats, layout
from harness.reporting.across import Across, across_datasets
from harness.reporting.appendix import appendix_tables
from harness.reporting.charts import ReportCharts, study_charts
from harness.reporting.comparisons import Column
from harness.reporting.controls import Cost, Gain
from harness.reporting.drawing import Chart
from harness.reporting.page import html_page
from harness.reporting.ranks import rank_changes
from harness.reporting.report import Report, Split
from harness.reporting.results import Result, TunedResult
from harness.reporting.summary import (
    across_verdict,
    control_verdict,
    diffusion_verdict,
    notes,
    reference_verdict,
    sentences,
)
from harness.reporting.tables import STALE
from harness.workspace.analyses import Analysis
from harness.workspace.files import replacing
from harness.workspace.layout import ANALYSIS_RECORD, Workspace

FIGURES = "figures/"
CSV_ENCODING = "utf-8-sig"  # without the mark, Excel misreads every character outside ASCII


def report_files(report: Report) -> dict[str, bytes]:
    """The content of each, by its path within the report's folder."""
    tables, details, charts = layout.main_tables(report), layout.detail_tables(report), ReportCharts.of(report)
    appendix = list(appendix_tables(report))
    files = {
        "report.md": formats.markdown([*tables, *details, *appendix], sentences(report)).encode(),
        "table.tex": formats.latex(tables).encode(),
        "details.tex": formats.latex(details).encode(),
        "appendix.tex": formats.latex(appendix).encode(),
        "figures.tex": _latex_figures(charts, FIGURES).encode(),
        "preview.tex": formats.latex_document(["table", "details", "figures", "appendix"]).encode(),
        "table.csv": formats.csv_tables(tables).encode(CSV_ENCODING),
        "cells.csv": formats.csv_records(_cells(report)).encode(CSV_ENCODING),
    }
    page = html_page(report, charts, list(files), FIGURES)
    return {"report.html": page.encode(), **files, **_chart_files(charts, FIGURES)}


def write_report(report: Report, workspace: Workspace, folder: Path | None = None) -> dict[str, Path]:
    """Write the files into ``folder``, by default the workspace's own. Returns the path of each by its name."""
    contents = report_files(report)
    protect_inputs(workspace, [folder / name for name in contents] if folder else [])
    files = _write(contents, folder or workspace.report)
    if folder is None:  # a figure that this report lacks is out of date; in another folder, it may be the user's own
        for path in set((workspace.report / FIGURES).glob("[!.]*.*")) - set(files.values()):
            path.unlink(missing_ok=True)
    return files


def write_study(study: Analysis, shown: Analysis, folder: Path) -> dict[str, Path]:
    """Store ``study``, with the figures and tables of it as it is ``shown``.

    Returns the paths under keys such as long-tail.pdf, which have the kind of study in place of its whole name.
    """
    tables, charts = list(layout.study_tables(shown)), study_charts(shown).values()
    contents = _chart_files(charts) | {
        f"{shown.name}.md": formats.markdown(tables).encode(),
        f"{shown.name}.tex": f"{_latex_figures(charts)}\n{formats.latex(tables)}".encode(),
    }
    study.write(folder / ANALYSIS_RECORD)
    files = _write(contents, folder)
    return {study.study + name.removeprefix(shown.name): path for name, path in files.items()}


def _chart_files(charts: Iterable[Chart], folder: str = "") -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for chart in charts:
        contents = chart.pictures | {"csv": formats.csv_records(chart.rows).encode(CSV_ENCODING)}
        files |= {f"{folder}{chart.name}.{kind}": content for kind, content in contents.items()}
    return files


def _latex_figures(charts: Iterable[Chart], folder: str = "") -> str:
    return formats.latex_figures({chart.name: f"{chart.title}. {chart.caption}" for chart in charts}, folder)


def report_json(report: Report) -> dict[str, object]:
    splits = [
        {
            "data": split.setup.data.model_dump(),
            "hide_seen": split.setup.rules.hide_seen,
            "verdict": _verdict(report, split),
            "reference": _reference(report, split),
            "controls": [_gain(report, split, gain) for gain in split.gains],
            "results": [
                _facts(report, split, result)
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
    ranks = [
        {"dataset": change.splits[0].setup.data.name, "scenario": change.splits[0].task[0], "metric": change.metric}
        | {"protocols": change.protocols, "kendall_tau": change.agreements}
        | {"rows": [{"name": row.name, "ranks": places} for row, places in change.ranks.items()]}
        for change in rank_changes(report)
    ]
    return {
        "splits": splits,
        "ranks": ranks,
        "across": [_across(report, across) for across in across_datasets(report)],
        "stars": report.stars,
        "evaluation": report.evaluation,
        "notes": notes(report),
    }


def _verdict(report: Report, split: Split) -> str:
    if found := diffusion_verdict(report, split):
        return found.sentence
    lacking = "baseline" if split.headline.ranked[0].diffusion else "diffusion model"
    return f"On {split.label} there is no {lacking} to compare with."


def _across(report: Report, across: Across) -> dict[str, object]:
    return {
        "scenario": across.splits[0].task[0],
        "datasets": [
            split.setup.data.model_dump(include={"name", "protocol", "fingerprint"}) for split in across.splits
        ],
        "metric": across.metric,
        "verdict": across_verdict(report, across),
        "mean_ranks": {row.name: across.mean_ranks.get(row) for row in across.means},
        "friedman_p": across.friedman_p,
        "reference": across.reference and across.reference.name,
        "against": [
            {"name": row.name, "datasets": len(tally.comparisons), "ahead": tally.ahead, **tally.outcomes}
            | {"median_gain": tally.median_gain, "p": tally.p, "settled": tally.settled}
            for row, tally in across.tallies.items()
        ],
    }


def _cells(report: Report) -> list[dict[str, object]]:
    """One for each figure of the tables."""
    rows = [
        {"dataset": split.setup.data.name}
        | split.setup.data.model_dump(include={"scenario", "protocol", "fingerprint"})
        | {"hide_seen": split.setup.rules.hide_seen, "model": result.model, "metric": column.metric}
        | _figures(report, split, column, result)
        | _facts(report, split, result)
        for split in report.splits
        for result in split.results
        for column in _columns(report, split, result)
    ]
    return [
        {key: json.dumps(value) if isinstance(value, dict | list | tuple) else value for key, value in row.items()}
        for row in rows
    ]


def _columns(report: Report, split: Split, result: Result) -> list[Column]:
    prefixes = ["", *(f"{kind}/" for kind in VISITS)]
    metrics = dict.fromkeys(
        [*(prefix + name for prefix in prefixes for name in report.metrics(split)), split.headline.metric]
    )
    return [split.column(metric) for metric in metrics if result.has(metric)]


def _reference(report: Report, split: Split) -> dict[str, object] | None:
    if (reference := split.reference) is None:
        return None
    metrics = {}
    for column in _columns(report, split, reference):
        if found := column.improvement(reference):
            against = [
                {"name": one.other.row.name, "lead": one.difference, "improvement": one.relative}
                | {"interval": one.interval, "p": one.deciding_p}
                for one in column.against(reference)
            ]
            metrics[column.metric] = {
                "best_rival": found.over_best.other.row.name,
                "improvement": found.over_best.relative,
                "star": report.stars is not None and found.starred,
                "against": against,
            }
    verdict = reference_verdict(report, split)
    return {"name": reference.row.name, "verdict": verdict and verdict.sentence, "test": metrics}


def _gain(report: Report, split: Split, gain: Gain) -> dict[str, object]:
    comparison = gain.comparison
    return {
        "name": gain.model.row.name,
        "control": gain.control.row.name,
        "verdict": control_verdict(report, split, gain).sentence,
        "metric": split.headline.metric,
        "gain": comparison.difference,
        "interval": comparison.interval,
        "p": comparison.deciding_p,
        "cost": asdict(Cost.of(gain.model)),
        "control_cost": asdict(Cost.of(gain.control)),
    }


def _facts(report: Report, split: Split, result: Result) -> dict[str, object]:
    seeds = {"seeds": result.seeds, "seeds_wanted": report.seeds_wanted(result), "converged": result.converged}
    names = {"name": result.row.name, "title": report.title(result.row), "outside": not isinstance(result, TunedResult)}
    effort: dict[str, object] = dict.fromkeys(["sweeps", "trials", "pruned", "failed", "seconds"])
    source: dict[str, object] = dict.fromkeys(["sweep", "trial", "config", "command", "precision", "compile"])
    variation: dict[str, object] = dict.fromkeys(["fixed", "from"])
    if isinstance(result, TunedResult):
        final = result.final
        effort = {name: getattr(result.effort, name) for name in effort} | {"sweeps": len(result.effort.sweeps)}
        source = {
            "sweep": result.folder.path.name,
            "trial": final.trial,
            "config": final.config,
            "command": result.command,
        }
        source |= final.setup.rules.model_dump(include={"precision", "compile"})
        variation = {"fixed": result.fixed, "from": result.parent and result.parent.name}
    caveats = split.caveats(result)
    source |= {"evaluation": result.evaluation, "settle": [caveat.command for caveat in caveats if caveat.command]}
    source["caveats"] = [caveat.reason for caveat in caveats]
    source["stale"] = STALE in split.marks(result)
    source["edges"] = result.edges if isinstance(result, TunedResult) else {}
    effort["looks"] = result.looks
    return {"model": result.model, "diffusion": result.diffusion, **seeds, **effort, **source, **names, **variation}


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
        "published": (split.published.get(result.model, {}) if result.row.name == result.model else {}).get(
            column.metric
        ),
    }


def _write(contents: Mapping[str, bytes], folder: Path) -> dict[str, Path]:
    for name, content in contents.items():
        with replacing(folder / name) as partial:
            partial.write_bytes(content)
    return {name: folder / name for name in contents}
