"""One training in this process, without Ray: from scratch, or as a replay of a trial or a config file."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import torch

from harness.datasets.dataset import Dataset
from harness.declarations import read_declaration
from harness.execution.jobs import Job, Trained, Unsaved
from harness.execution.run_logs import log_traceback
from harness.execution.runner import JobRunner
from harness.experiments.configs import ConfigFile
from harness.experiments.setups import ResolvedRun, resolve_run
from harness.experiments.test_set import evaluate_on_test
from harness.experiments.tuned import tuned_for
from harness.inspection.lookup import find_trial
from harness.requests import TUNED, DataRequest, RuleRequest
from harness.search.spaces import named_preset
from harness.training.runs import refit_run
from harness.training.slips import failure_cause
from harness.workspace.files import StorageError
from harness.workspace.folders import UNTRACKED, RunFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import SAVE_SECONDS, Metrics, Run
from recommenders.errors import InputError
from recommenders.registry import model_class, model_name
from recommenders.stages import SCORING

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainRequest:
    model: str
    data: DataRequest
    seed: int = 0
    settings: Mapping[str, object] = field(default_factory=dict)
    rules: RuleRequest = field(default_factory=RuleRequest)
    preset: str | None = None
    config_file: Path | None = None
    trial: str | None = None
    test: bool = False
    tracking: bool = True
    repeatable: bool = False


def train_once(
    workspace: Workspace, request: TrainRequest, device: torch.device, observe: Callable[[Run], None]
) -> tuple[Run, RunFolder]:
    """Train on ``device``, calling ``observe`` after each epoch. Whatever the model raises is recorded and raised."""
    model = model_name(request.model)
    replay = _replayed(workspace, request)
    earlier = model_class(model).config_class.earlier_values if replay.fingerprint else {}  # one that a sweep wrote
    layers = [named_preset(model, request.preset), earlier, replay.config, request.settings]
    resolved = resolve_run(workspace, model, request.data, request.rules.over(replay.rules), *layers)
    resolved.require_fit(device)
    setup, dataset = resolved.setup, resolved.dataset
    if replay.fingerprint not in (None, setup.data.fingerprint):
        log.warning("That config was chosen on the data %s, not on %s.", replay.fingerprint, setup.data.fingerprint)
    for key, digest in setup.code.items():
        if replay.code.get(key, digest) != digest:
            log.warning("The source of the %s has changed since that config was chosen.", key)
    run = _new_run(resolved, replay, request.seed)
    folder = workspace.single_run(run)
    log.info("Training %s on %s.", setup.model, setup.data.label)
    with _tracked(workspace, folder, run) if request.tracking else nullcontext(lambda: folder.save(run)) as publish:
        try:
            _train(JobRunner(_job(folder, run, request.repeatable), dataset.visible, device), run, publish, observe)
            if request.test and setup.data.refit:
                run.test = _refit_and_test(workspace, folder.refitted, run, dataset, device)
            elif request.test:
                evaluate_on_test(workspace, folder, run, dataset, device)
        except KeyboardInterrupt:
            run.state = "interrupted"
            raise
        except Exception as error:
            run.state, run.cause = "failed", failure_cause(error)
            log_traceback(folder.log)
            error.add_note(f"The whole traceback is in {folder.log}")
            raise
        finally:
            publish()
    return run, folder


def _job(folder: RunFolder, run: Run, repeatable: bool) -> Job:
    store, place = str(folder.path.parent), folder.path.name
    return Job(run=run, store=store, place=place, keep_weights=True, repeatable=repeatable)


def _refit_and_test(
    workspace: Workspace, folder: RunFolder, first: Run, dataset: Dataset, device: torch.device
) -> Metrics | None:
    folder.before_refit.save(first)  # it vouches for the weights, so its record must be whole
    log.info("Training it again on the training and validation rows.")
    run = refit_run(first)
    runner = JobRunner(_job(folder, run, first.repeatable), dataset.visible, device)
    _train(runner, run, lambda: folder.save(run), lambda _: None)
    evaluate_on_test(workspace, folder, run, dataset, device)
    return run.test


def _new_run(resolved: ResolvedRun, replay: ConfigFile, seed: int) -> Run:
    """It trains with the watched settings, as the run that it replays did, and is then scored with the config's."""
    watched = replay.watched
    affects, config = model_class(resolved.setup.model).affects, resolved.config.model_dump(mode="json")
    if stray := [name for name in watched if affects.get(name) != SCORING]:
        raise InputError(f"`watched` takes settings that affect scoring alone, and {stray[0]} is not one of them.")
    trained = resolved.config.from_layers(config, watched).model_dump(mode="json")
    variants = [{name: config[name] for name in watched}] if watched else []
    return Run(setup=resolved.setup, config=trained, variants=variants, spaced_checks=replay.spaced_checks, seed=seed)


def _train(runner: JobRunner, run: Run, publish: Callable[[], None], observe: Callable[[Run], None]) -> None:
    due = 0.0
    while not run.finished:
        event = runner.step()
        if isinstance(event, Unsaved):
            raise StorageError(event.reason)
        if isinstance(event, Trained):
            event.extend(run)
        if time.monotonic() >= due:
            publish()
            due = time.monotonic() + SAVE_SECONDS
        observe(run)


def _replayed(workspace: Workspace, request: TrainRequest) -> ConfigFile:
    model = model_name(request.model)
    if request.config_file and request.trial:
        raise InputError("Give --config or --trial, not both.")
    if request.trial:
        return ConfigFile.of(find_trial(workspace, model, request.data.dataset, request.trial))
    if request.config_file == Path(TUNED) and not request.config_file.is_file():
        return tuned_for(workspace, model, request.data, request.rules)
    if request.config_file is None:
        return ConfigFile(model=model, config={})
    replay = read_declaration(request.config_file, ConfigFile)
    if model_name(replay.model) != model:
        raise InputError(f"{request.config_file} holds settings for {replay.model}, not for {model}.")
    return replay


@contextmanager
def _tracked(workspace: Workspace, folder: RunFolder, run: Run) -> Iterator[Callable[[], None]]:
    """Yields the function that writes the run's record and mirrors it."""
    from harness.tracking.mirror import MlflowMirror  # only now, so that --no-tracking works without MLflow

    def publish() -> None:
        folder.save(run)
        mirror.copy_run(run)

    mirror = MlflowMirror(workspace, run.setup)
    try:
        with mirror:
            yield publish
    finally:
        if mirror.behind and folder.path.exists():
            (folder.path / UNTRACKED).touch()
    for earlier in [] if mirror.behind else workspace.untracked_runs():
        if record := earlier.load():
            with MlflowMirror(workspace, record.setup) as late:
                late.copy_run(record)
            if not late.behind:
                (earlier.path / UNTRACKED).unlink(missing_ok=True)
