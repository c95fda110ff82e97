"""Runs a study over several tuned models, and turns its runs into a record, tables and a picture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.analysis.studies import STUDIES, WITHOUT_VALUES, Curve, PanelPlan, Reading, StudyRequest
from harness.analysis.study_runs import run_changes
from harness.analysis.tuned_model import Change, TunedModel, tuned_trial
from harness.datasets.reopening import sweep_dataset
from harness.execution.cluster import Cluster
from harness.execution.queue import Observer
from harness.inspection.lookup import by_row
from harness.reporting.documents import write_study
from harness.reporting.studies import as_shown
from harness.reporting.tables import number
from harness.tracking.mirror import MlflowMirror
from harness.workspace.analyses import Analysis, Series
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.finals import SeedStats
from harness.workspace.records.setups import deciding_metric
from harness.workspace.suites import stored_style
from recommenders.errors import InputError
from recommenders.names import match_name
from recommenders.registry import model_class


@dataclass(frozen=True)
class StudyOutcome:
    analysis: Analysis
    files: dict[str, Path]
    failures: list[str]
    shown: Analysis  # under the labels of the workspace's suite

    def as_json(self) -> dict[str, object]:
        files = {name: str(path) for name, path in self.files.items()}
        return self.analysis.model_dump(exclude={"format"}) | {"files": files}


def study_names(typed: Sequence[str], setting: str | None) -> list[str]:
    """Those that are meant. Among "all", the study of a setting counts only if one is given."""
    names = list(dict.fromkeys(match_name(study, [*STUDIES, "all"], "study") for study in typed))
    return [name for name in STUDIES if name != "setting" or setting] if "all" in names else names


def tuned_models(workspace: Workspace, sweeps: Sequence[SweepFolder], seeds: int) -> list[TunedModel]:
    chosen = {row.title: tuned_trial(workspace, group) for row, group in by_row(workspace, sweeps).items()}
    dataset = sweep_dataset(workspace, sweeps[0])
    return [TunedModel(sweep, trial, title, dataset, seeds) for title, (sweep, trial) in chosen.items()]


def tuned_metric(models: Sequence[TunedModel]) -> str:
    """What a study shows by default: the metric that all of the models were tuned for, or else NDCG@20."""
    return deciding_metric([tuned.trial.setup for tuned in models])


def run_studies(
    workspace: Workspace, names: Sequence[str], request: StudyRequest, cluster: Cluster, observe: Observer
) -> Iterator[StudyOutcome]:
    """Do the runs that the studies with these ``names`` still lack, and yield each study once its files are written."""
    if request.values and (len(names) > 1 or names[0] in WITHOUT_VALUES):
        raise InputError(
            f"--values goes with one of these studies: {', '.join(n for n in STUDIES if n not in WITHOUT_VALUES)}."
        )
    for tuned in request.models:
        if request.metric not in tuned.trial.validation:
            raise InputError(
                f"{tuned.title} has no {request.metric}. A study takes the cut-offs 5, 10 and 20, or the metric that "
                "was tuned for."
            )
        tuned.sweep.require_free()
    if request.setting and "setting" not in names:
        raise InputError("--setting goes with the study `setting`.")
    # Each setting's study is kept apart from the others'.
    plans = {f"{name}-{request.setting}" if name == "setting" else name: list(STUDIES[name](request)) for name in names}
    everything = [plan for study in plans.values() for plan in study]
    together, alone = [], []
    for tuned in request.models:
        wanted = [(change, seed) for change in _changes(everything, tuned) for seed in tuned.seeds(change)]
        together.append(run_changes(workspace, tuned, [one for one in wanted if not one[0].timed_on], cluster, observe))
        alone += [[run_changes(workspace, tuned, [one], cluster, observe)] for one in wanted if one[0].timed_on]
    # A timed run has the machine to itself, and a fresh worker, whose peak memory is then this run's.
    failures = [cause for workflows in (together, *alone) for causes in cluster.run(workflows) for cause in causes]
    for name, study in plans.items():
        yield _conclude(workspace, name, study, request, failures)


def _changes(plans: Sequence[PanelPlan], tuned: TunedModel) -> list[Change]:
    curves = [curve for plan in plans for curve in plan.curves if curve.tuned is tuned]
    changes = (point.change for curve in curves for point in curve.points if point)
    return list({change.name: change for change in sorted(changes, key=lambda one: not one.untested)}.values())


def _conclude(
    workspace: Workspace, name: str, plans: Sequence[PanelPlan], request: StudyRequest, failures: list[str]
) -> StudyOutcome:
    models, notes = request.models, []
    for tuned in models:
        runs = [run for change in _changes(plans, tuned) if not change.timed_on for run in tuned.runs(change)]
        if cut := sum(not run.converged for run in runs):
            notes.append(f"{cut} of {tuned.title}'s {len(runs)} runs did not converge.")
    seeds, setup = models[0].seed_count, models[0].trial.setup
    notes.append(f"Mean ± standard deviation over {seeds} seeds." if seeds > 1 else "One seed.")
    notes += ["The runs of a study are not refitted."] * setup.data.refit
    analysis = Analysis(
        study=name,
        arguments=_arguments(name, request),
        data=setup.label,
        fingerprint=setup.data.fingerprint,
        trials={tuned.sweep.path.name: tuned.trial.trial or 0 for tuned in models},
        panels=[plan.panel.model_copy(update={"series": list(map(_series, plan.curves))}) for plan in plans],
        notes=notes,
    )
    shown = as_shown(analysis, workspace.rows(), stored_style(workspace.suite_record))
    analysis.name = shown.name
    files = write_study(analysis, shown, workspace.runs / "studies" / analysis.name)
    for tuned in models:
        with MlflowMirror(workspace, tuned.trial.setup, tuned.sweep) as mirror:
            mirror.copy_sweep("complete", {}, {}, list(files.values()))
    return StudyOutcome(analysis, files, failures, shown)


def _arguments(name: str, request: StudyRequest) -> list[str]:
    arguments = ["setting", f"--setting={request.setting}"] if name.startswith("setting-") else [name]
    arguments += [f"--seeds={request.models[0].seed_count}", f"--metric={request.metric}"]
    arguments += [f"--values={value}" for value in request.values]
    return [*arguments, "--on-test"] if request.on_test else arguments


def _series(curve: Curve) -> Series:
    tuned, note = curve.tuned, curve.note
    values = [point and _seed_stats(tuned, point) for point in curve.points]
    results = [
        [run.validation if point.change.untested else run.test for run in tuned.runs(point.change)]
        for point in curve.points
        if point
    ]
    if curve.setting and len(results) > 1 and results[0] and all(result == results[0] for result in results):
        score = next(value.mean for value in values if value)
        values, note = [None] * len(values), f"scores {number(score)} whatever {curve.setting} is: it has no effect"
    label = f"{tuned.title} ({curve.detail})" if curve.detail else tuned.title
    return Series(label=label, values=values, seeds=tuned.seed_count, note=note)


def _seed_stats(tuned: TunedModel, point: Reading) -> SeedStats | None:
    change = point.change
    measured = [point.measure(run, tuned.folder(change, run.seed)) for run in tuned.runs(change)]
    values = [value for value in measured if value is not None]
    exact = model_class(tuned.trial.setup.model).deterministic and not change.damage
    return SeedStats.of(values[:1] if point.exact else values, exact or point.exact) if values else None
