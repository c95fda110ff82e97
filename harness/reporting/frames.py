"""A workspace or an archive as DataFrames. This writes nothing there, takes no lock, and runs none of a user's code."""

import shlex
import weakref
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from harness.datasets.store import reopen
from harness.inspection.inventory import Listed, list_sweeps
from harness.inspection.lookup import matching_folders, only_sweeps
from harness.metric_names import VISITS
from harness.reporting.archives import Contents, opened_archive
from harness.reporting.gathering import gather
from harness.reporting.report import Report
from harness.reporting.results import Result
from harness.reporting.tables import STALE
from harness.workspace.analyses import STUDY_COLUMNS, Analysis
from harness.workspace.folders import OutsideFolder, RowFolder, SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.provenance import CURRENT, standing
from harness.workspace.records.runs import Run
from harness.workspace.records.sweeps import Space
from harness.workspace.suites import stored_style
from recommenders.errors import InputError
from recommenders.names import match_name

Names = str | Sequence[str] | None
LABELS = ["name", "dataset", "scenario", "protocol", "split", "sweep"]


class Results:
    """What ``open`` returns. Each frame is read afresh, so it shows how far a running sweep has got.

    ``name`` is a row of the report, a sweep, or a list of them. Left out, it means all. A row that is on several splits
    is given on each of them, unless ``dataset`` narrows that. So group by ``split`` before you take a mean.

    Every frame but ``sweeps`` and a study's begins with the columns name, dataset, scenario, protocol, split and sweep.
    Metrics are fractions, and ids are text.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._archived = path, None
        if path.is_file():
            unpacked = ExitStack()
            weakref.finalize(self, unpacked.close)
            self._workspace, self._archived = unpacked.enter_context(opened_archive(path))
        else:
            self._workspace = Workspace(path)
            if not self._workspace.runs.is_dir():
                raise InputError(f"{path} is neither a file of harness.archive nor a workspace, which has runs/.")

    def __repr__(self) -> str:
        return f"Results({str(self._path)!r})"

    @property
    def sweeps(self) -> pd.DataFrame:
        """What `sweeps list` shows, oldest first. The column sweep has each one's own name, and name has its row's."""
        listed = map(asdict, list_sweeps(self._workspace))
        frame = pd.DataFrame(listed, columns=[one.name for one in fields(Listed)])
        frame["started"] = pd.to_datetime(frame["started"], unit="s", utc=True)
        return frame.rename(columns={"name": "sweep", "row": "name"})

    @property
    def results(self) -> pd.DataFrame:
        """The test metrics behind the report, for each row, split and seed. ``stale`` and ``caveats`` are its marks."""
        report, parts = self._report(), []
        for split in report.splits if report else []:
            for result in split.results:
                stored = [name for table in result.queries.values() for name in _metric_names(table)]
                metrics = {name: result.by_seed(name) for name in dict.fromkeys(stored) if result.has(name)}
                frame = pd.DataFrame(metrics, pd.Index(result.seeds, name="seed")).reset_index()
                caveats = "; ".join(caveat.reason for caveat in split.caveats(result))
                frame.insert(1, "stale", STALE in split.marks(result))
                frame.insert(2, "caveats", caveats)
                parts.append((result.folder, frame))
        return self._stacked(parts)

    def trials(self, name: Names = None, dataset: str | None = None) -> pd.DataFrame:
        """Each trial of the row's sweeps, with its validation score and a column for each axis."""
        return self._stacked(
            (sweep, trials_frame(sweep.trials(), sweep.record.spec).reset_index())
            for sweep in self._sweeps(name, dataset)
        )

    def curves(self, name: Names = None, dataset: str | None = None) -> pd.DataFrame:
        """The losses and validation metrics of each epoch. Seed 0 is a trial's own, and the others are a final's."""
        parts = []
        for sweep in self._sweeps(name, dataset):
            final = sweep.final()
            seeds = [sweep.final_seed(final, seed).before_refit.load() for seed in final.seeds] if final else []
            for run in [*sweep.trials(), *filter(None, seeds)]:
                frame = curve_frame(run)
                frame.insert(0, "trial", run.trial)
                frame.insert(1, "seed", run.seed)
                parts.append((sweep, frame))
        return self._stacked(parts)

    def per_user(self, name: Names = None, dataset: str | None = None) -> pd.DataFrame:
        """The test metrics for each seed and user. Where a user has several queries, ``query`` counts them from 1.

        An archive without its data has numbers in place of the users' ids.
        """
        return self._stacked(
            (result.folder, _queries(table, seed).join(table.drop_columns("user").to_pandas()))
            for result in self._results(name, dataset)
            for seed, table in result.queries.items()
        )

    def lists(self, name: Names = None, dataset: str | None = None) -> pd.DataFrame:
        """The lists that were scored on test, as seed, user, rank and item. An archive has them only with its data."""
        if self._archived and not self._archived.with_data:
            raise InputError(f"{self._path} has no lists, since it was made without --with-data.")
        parts = []
        for result in self._results(name, dataset):
            items = reopen(self._workspace.prepared / result.folder.record.prepared).ids.items
            for seed, folder in result.runs.items():
                table = folder.queries()
                top = np.asarray(table["top"].combine_chunks().flatten()).reshape(len(table), -1)
                query, place = np.nonzero(top >= 0)
                frame = _queries(table, seed).take(query).reset_index(drop=True)
                parts.append(
                    (result.folder, frame.assign(rank=place + 1, item=items.take(top[query, place]).to_pandas()))
                )
        return self._stacked(parts, as_categories=True)

    def study(self, name: str) -> pd.DataFrame:
        """Each seed's value at each point of a study, such as "long-tail" or "setting-lr", as in the study's CSV.

        ``arguments`` tells several of one name apart. The report leaves out those that are ``stale``.
        """
        studies, report = self._workspace.analyses(), self._report()
        if not studies:
            raise InputError(f"{self._path} has no study. `python -m harness.analyze` makes one.")
        name = match_name(name, dict.fromkeys(one.study for one in studies), "study")
        chosen = [one for one in studies if one.study == name]
        frames = (_study_frame(one).assign(stale=self._is_stale(one, report)) for one in chosen)
        return pd.concat(frames, ignore_index=True)

    def _is_stale(self, study: Analysis, report: Report | None) -> bool:
        if report is not None:
            return study not in report.studies
        studied = [sweep for sweep in only_sweeps(self._workspace.row_folders()) if sweep.path.name in study.trials]
        return any(sweep.dropped or standing(self._workspace, sweep) != CURRENT for sweep in studied)

    def _report(self) -> Report | None:
        """The one that harness.report gives without flags, or None while there is no result."""
        archived: Contents | None = self._archived
        chosen = [folder for folder in self._workspace.row_folders() if not folder.dropped]
        if archived:
            chosen = [folder for folder in chosen if folder.path.name in archived.folders]
        if not any(isinstance(folder, OutsideFolder) or folder.final_record.exists() for folder in chosen):
            return None
        if archived:
            return gather(self._workspace, chosen, archived.stars, archived.style)
        return gather(self._workspace, chosen, style=stored_style(self._workspace.suite_record))

    def _folders(self, name: Names, dataset: str | None) -> list[RowFolder]:
        """A sweep's own name finds it even if it was dropped."""
        datasets = [dataset] if dataset else []
        if name is None:
            return matching_folders(self._workspace, datasets=datasets)
        by_name = {folder.path.name: folder for folder in self._workspace.row_folders()}
        found: list[RowFolder] = []
        for typed in [name] if isinstance(name, str) else name:
            if typed in by_name:
                found.append(by_name[typed])
            elif matching := matching_folders(self._workspace, datasets=datasets, names=[typed]):
                found += matching
            else:
                raise InputError(f"There is no row {typed} on {dataset}.")
        return list(dict.fromkeys(found))

    def _sweeps(self, name: Names, dataset: str | None) -> list[SweepFolder]:
        return only_sweeps(self._folders(name, dataset))

    def _results(self, name: Names, dataset: str | None) -> list[Result]:
        report, found = self._report(), []
        for typed in [name] if name is None or isinstance(name, str) else name:
            folders = self._folders(typed, dataset)
            shown = [result for result in report.results if result.folder in folders] if report else []
            if not shown:
                raise InputError(f"The report has no test result of {typed or 'any row'}. A final gives a row one.")
            found += shown
        return list(dict.fromkeys(found))

    def _stacked(self, parts: Iterable[tuple[RowFolder, pd.DataFrame]], as_categories: bool = False) -> pd.DataFrame:
        """One frame, in which each part has the labels of its folder. Categories save memory in a long one."""
        parts = [(folder, frame) for folder, frame in parts if len(frame)]
        if not parts:
            return pd.DataFrame(columns=LABELS)
        rows = self._workspace.rows()
        setups = {folder.record.setup.split: folder.record.setup for folder in rows}
        labels = []
        for folder, _ in parts:
            setup = setups[folder.record.setup.split]
            data, split = setup.data, f"{setup.label} [{setup.data.fingerprint}]"
            labels.append([rows[folder].name, data.name, data.scenario, data.protocol, split, folder.path.name])
        left = pd.DataFrame(labels, columns=LABELS, dtype="category" if as_categories else "str")
        left = left.take(np.repeat(range(len(parts)), [len(frame) for _, frame in parts])).reset_index(drop=True)
        right = pd.concat([frame for _, frame in parts], ignore_index=True)
        clashing = {name: f"{name}_setting" for name in LABELS}  # a model may have a setting called `split`
        return pd.concat([left, right.rename(columns=clashing)], axis="columns")


def trials_frame(trials: Sequence[Run], space: Space) -> pd.DataFrame:
    def row(trial: Run) -> dict[str, object]:
        facts: dict[str, object] = {
            "state": trial.state,
            "score": trial.score,
            "epochs": trial.epochs,
            "converged": trial.converged,
            "seconds": trial.seconds,
            "cause": trial.cause,
            "origin": space.origin(trial),
            "inherited_from": trial.inherited_from,
        }
        return facts | {f"{axis}_setting" if axis in facts else axis: trial.scored_config[axis] for axis in space.axes}

    return pd.DataFrame(map(row, trials), pd.Index([trial.trial for trial in trials], name="trial"))


def curve_frame(run: Run) -> pd.DataFrame:
    return pd.DataFrame(
        {"stage": epoch.stage, "epoch": epoch.number, "seconds": epoch.seconds}
        | epoch.figures
        | (epoch.validation or {})
        for epoch in run.curve
    )


def _metric_names(queries: pa.Table) -> list[str]:
    """For check-ins, each metric is also taken over the revisits alone, and over the others."""
    names = [name for name in queries.column_names if name not in ("user", "revisit")]
    kinds = VISITS if "revisit" in queries.column_names else ()
    return names + [f"{kind}/{name}" for kind in kinds for name in names]


def _queries(table: pa.Table, seed: int) -> pd.DataFrame:
    frame = pd.DataFrame({"seed": seed, "user": table["user"].cast(pa.string()).to_pandas()})
    if frame["user"].duplicated().any():
        frame["query"] = frame.groupby("user").cumcount() + 1
    return frame


def _study_frame(study: Analysis) -> pd.DataFrame:
    frame = pd.DataFrame(study.rows(), columns=list(STUDY_COLUMNS))
    frame.insert(0, "split", f"{study.data} [{study.fingerprint}]")
    frame.insert(1, "arguments", shlex.join(study.arguments))
    return frame
