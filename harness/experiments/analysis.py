"""Runs a study over several tuned models, and turns its runs into a record, tables and a picture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.datasets.store import reopen
from harness.experiments.recording import Observer
from harness.experiments.selection import by_model
from harness.experiments.studies import STUDIES, WITHOUT_VALUES, Curve, Design, Point, Question
from harness.experiments.subjects import Change, Subject, tuned_trial
from harness.experiments.variations import Variations
from harness.reporting.documents import write_study
from harness.reporting.tables import number
from harness.search.cluster import Cluster
from harness.tracking.mirror import Mirror
from harness.workspace.analyses import Analysis, Series
from harness.workspace.layout import SweepFolder, Workspace
from harness.workspace.records import Spread
from recommenders.errors import InputError
from recommenders.registry import model_class, model_titles


@dataclass(frozen=True)
class StudyOutcome:
    analysis: Analysis
    files: dict[str, Path]
    failures: list[str]


def subjects_of(workspace: Workspace, sweeps: Sequence[SweepFolder], seeds: int) -> list[Subject]:
    tuned = [tuned_trial(group) for group in by_model(sweeps)]
    titles = model_titles([trial.setup.model for _, trial in tuned])
    dataset = reopen(workspace.prepared / tuned[0][0].record.prepared)
    return [Subject(sweep, trial, titles[trial.setup.model], dataset, seeds) for sweep, trial in tuned]


def run_studies(
    workspace: Workspace, names: Sequence[str], question: Question, cluster: Cluster, observe: Observer
) -> Iterator[StudyOutcome]:
    if question.values and (len(names) > 1 or names[0] in WITHOUT_VALUES):
        raise InputError(
            f"--values goes with one of these studies: {', '.join(n for n in STUDIES if n not in WITHOUT_VALUES)}."
        )
    for subject in question.subjects:
        if question.metric not in subject.trial.validation:
            raise InputError(
                f"{subject.title} has no {question.metric}. One of your own is computed where it is tuned for."
            )
        with subject.sweep.locked():  # one that is in use is refused now, not hours later
            pass
    designs = {name: list(STUDIES[name](question)) for name in names}
    everything = [design for study in designs.values() for design in study]
    storage, batches = cluster.request.storage, []
    for subject in question.subjects:
        wanted = [(change, seed) for change in _changes(everything, subject) for seed in subject.seeds(change)]
        batches.append(Variations(workspace, subject, [pair for pair in wanted if not pair[0].timed_on], observe))
        batches += [Variations(workspace, subject, [pair], observe) for pair in wanted if pair[0].timed_on]
    timed = [batch for batch in batches if any(change.timed_on for change, _ in batch.wanted)]
    cluster.run(batch.work(storage, cluster.resources) for batch in batches if batch not in timed)
    for batch in timed:  # alone, and on a worker of its own, whose peak memory is then this run's
        cluster.run([batch.work(storage, cluster.resources)])
    for name, study in designs.items():
        yield _conclude(workspace, name, study, question, [cause for batch in batches for cause in batch.failures])


def _changes(designs: Sequence[Design], subject: Subject) -> list[Change]:
    curves = [curve for design in designs for curve in design.curves if curve.subject is subject]
    return list({point.change.name: point.change for curve in curves for point in curve.points if point}.values())


def _conclude(
    workspace: Workspace, name: str, designs: Sequence[Design], question: Question, failures: list[str]
) -> StudyOutcome:
    subjects, notes = question.subjects, []
    for subject in subjects:
        runs = [run for change in _changes(designs, subject) if not change.timed_on for run in subject.runs(change)]
        if cut := sum(not run.converged for run in runs):
            notes.append(f"{cut} of {subject.title}'s {len(runs)} runs did not converge.")
    seeds, setup = subjects[0].seed_count, subjects[0].trial.setup
    notes.append(f"Mean ± standard deviation over {seeds} seeds." if seeds > 1 else "One seed.")
    analysis = Analysis(
        study=name,
        data=setup.label,
        fingerprint=setup.data.fingerprint,
        trials={subject.sweep.path.name: subject.trial.trial or 0 for subject in subjects},
        panels=[design.panel.model_copy(update={"series": list(map(_series, design.curves))}) for design in designs],
        notes=notes,
    )
    files = write_study(analysis, workspace.study_folder(name, setup))
    for subject in subjects:
        with Mirror(workspace, subject.trial.setup, subject.sweep) as mirror:
            mirror.copy_sweep("complete", {}, {}, list(files.values()))
    return StudyOutcome(analysis, files, failures)


def _series(curve: Curve) -> Series:
    subject, note = curve.subject, curve.note
    values = [point and _spread(subject, point) for point in curve.points]
    results = [[run.test for run in subject.runs(point.change)] for point in curve.points if point]
    if curve.setting and len(results) > 1 and results[0] and all(result == results[0] for result in results):
        score = next(value.mean for value in values if value)
        values, note = [None] * len(values), f"scores {number(score)} whatever {curve.setting} is: it has no effect"
    label = f"{subject.title} ({curve.detail})" if curve.detail else subject.title
    return Series(label=label, values=values, seeds=subject.seed_count, note=note)


def _spread(subject: Subject, point: Point) -> Spread | None:
    change = point.change
    measured = [point.measure(run, subject.folder(change, run.seed)) for run in subject.runs(change)]
    values = [value for value in measured if value is not None]
    exact = model_class(subject.trial.setup.model).deterministic and not change.damage
    return Spread.of(values[:1] if point.exact else values, exact or point.exact) if values else None
