"""How a stored study is named and shown."""

import hashlib
from collections.abc import Mapping, Sequence

from harness.inspection.lookup import only_sweeps
from harness.reporting.tables import slug
from harness.workspace.analyses import Analysis, Panel, Series
from harness.workspace.folders import RowFolder, SweepFolder
from harness.workspace.rows import Row, meant_rows
from harness.workspace.suites import ReportStyle


def studied_sweeps(study: Analysis, rows: Mapping[RowFolder, Row]) -> list[SweepFolder]:
    return [folder for folder in only_sweeps(rows) if folder.path.name in study.trials]


def study_name(study: Analysis, rows: Mapping[RowFolder, Row]) -> str:
    """Such as missing-ml-100k-test-ndcg-20-3fa1c2d4. Only a study that asks the same thing again has the same name.

    That may have more seeds or a row's newer winner, but no other split, rows, metric, values or hardware.
    """
    sweeps = studied_sweeps(study, rows)
    setup = sweeps[0].record.setup
    question = [
        study.study,
        setup.split,
        sorted(rows[sweep].name for sweep in sweeps),
        sorted(argument for argument in study.arguments if argument.startswith("--values")),
        [(panel.title, panel.y_label) for panel in study.panels],
    ]
    words = slug(f"{study.study} {setup.data.name} {study.panels[0].measure}")
    return f"{words}-{hashlib.sha256(repr(question).encode()).hexdigest()[:8]}"


def as_shown(study: Analysis, rows: Mapping[RowFolder, Row], style: ReportStyle) -> Analysis:
    """A copy under the report's labels, in which the rows that the style lists come first."""
    studied = {rows[sweep].title: rows[sweep] for sweep in studied_sweeps(study, rows)}

    def titles(names: Sequence[str]) -> dict[str, str]:
        """The title of each studied row that one of these names means, with that name."""
        return {row.title: name for name in names for row in meant_rows(name, rows.values()) if row.title in studied}

    labels = {title: style.labels[name] for title, name in titles(list(style.labels)).items()}
    order = list(titles([*style.order, *(name for names in style.groups.values() for name in names)]))

    def title_of(series: Series) -> str:
        """A series is labelled with its row's title, and perhaps a detail in brackets."""
        fitting = [title for title in studied if series.label == title or series.label.startswith(f"{title} (")]
        return max(fitting, key=len, default=series.label)

    shown = study.model_copy(update={"name": study_name(study, rows)}, deep=True)
    for panel in shown.panels:
        panel.series.sort(key=lambda series: [*order, title_of(series)].index(title_of(series)))
        for series in panel.series:
            title = title_of(series)
            series.label = labels.get(title, title) + series.label.removeprefix(title)
    for title, label in labels.items():
        shown.notes = [note.replace(f" of {title}'s ", f" of {label}'s ") for note in shown.notes]
    return shown


def panel_title(study: Analysis, panel: Panel) -> str:
    return f"{panel.title} on {study.data}"


def panel_caption(study: Analysis, panel: Panel) -> str:
    """It says why a series has no values, so each panel can stand on its own in a paper."""
    units = [f"{panel.y_label}, by {panel.x_label}."] if panel.x_label else []
    notes = [f"{series.label} {series.note}." for series in panel.series if series.note]
    return " ".join([*units, *notes, *study.notes])
