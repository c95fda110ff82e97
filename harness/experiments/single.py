"""One training in this process, without Ray: from scratch, or as a replay of a trial or a config file."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import torch

from harness.datasets.loading import DataRequest
from harness.declarations import read_declaration
from harness.experiments.configs import ConfigFile
from harness.experiments.lookup import find_trial
from harness.experiments.setups import ResolvedRun, new_run, resolve_run
from harness.experiments.test_set import evaluate_on_test
from harness.training.devices import describe_device
from harness.training.loop import Training
from harness.training.models import save_weights
from harness.training.rescoring import score_variants
from harness.training.runs import failure_cause, start_training
from harness.workspace.layout import UNTRACKED, RunFolder, Workspace
from harness.workspace.records import SAVE_SECONDS, Rules, Run, Settings
from recommenders.errors import InputError
from recommenders.registry import model_class, model_name
from recommenders.stages import SCORING

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainRequest:
    model: str
    data: DataRequest
    seed: int
    settings: Mapping[str, object]
    rule_changes: Mapping[str, object]
    config_file: Path | None = None
    trial: str | None = None
    test: bool = False
    tracking: bool = True


def train_once(
    workspace: Workspace, request: TrainRequest, device: torch.device, observe: Callable[[Run], None]
) -> tuple[Run, RunFolder]:
    replay = _replayed(workspace, request)
    rules = Rules.model_validate({**replay.rules.model_dump(), **request.rule_changes})
    checked = resolve_run(workspace, request.model, request.data, rules, replay.config, request.settings)
    checked.require_fit()
    setup, dataset = checked.setup, checked.dataset
    if replay.fingerprint not in (None, setup.data.fingerprint):
        log.warning(
            "That config was chosen on the data %s, and this is %s.", replay.fingerprint, setup.data.fingerprint
        )
    for key, digest in setup.code.items():
        if replay.code.get(key, digest) != digest:
            log.warning("The source of the %s has changed since that config was chosen.", key)
    run = _new_run(checked, replay.watched, request.seed)
    run.environment = run.environment | describe_device(device)
    folder = workspace.single_run(run)
    log.info("Training %s on %s.", setup.model, setup.data.label)
    with _tracked(workspace, folder, run) if request.tracking else nullcontext(lambda: folder.save(run)) as publish:
        try:
            _train(run, folder, start_training(run, dataset.visible, device), publish, observe)
            if request.test:
                evaluate_on_test(workspace, folder, run, dataset, device)
        except KeyboardInterrupt:
            run.state = "interrupted"
            raise
        except Exception as error:
            run.state, run.cause = "failed", failure_cause(error)
            raise
        finally:
            publish()
    return run, folder


def _new_run(checked: ResolvedRun, watched: Settings, seed: int) -> Run:
    """It trains with the watched settings, as the run that it replays did, and is then scored with the config's."""
    affects, config = model_class(checked.setup.model).affects, checked.config.model_dump(mode="json")
    if stray := [name for name in watched if affects.get(name) != SCORING]:
        raise InputError(f"`watched` takes settings that affect scoring alone, and {stray[0]} is not one of them.")
    trained = checked.config.from_layers(config, watched).model_dump(mode="json")
    return new_run(checked.setup, trained, seed, variants=[{name: config[name] for name in watched}] if watched else [])


def _train(
    run: Run, folder: RunFolder, training: Training, publish: Callable[[], None], observe: Callable[[Run], None]
) -> None:
    due = 0.0
    while not training.done:
        run.curve.append(training.advance())
        if time.monotonic() >= due:
            publish()
            due = time.monotonic() + SAVE_SECONDS
        observe(run)
    run.scored = score_variants(training, run.variants)
    save_weights(training.model, folder.weights)
    run.state = "complete"


def _replayed(workspace: Workspace, request: TrainRequest) -> ConfigFile:
    model = model_name(request.model)
    if request.config_file and request.trial:
        raise InputError("Give --config or --trial, not both.")
    if request.trial:
        return ConfigFile.of(find_trial(workspace, model, request.data.dataset, request.trial))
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
        mirror.copy_run(run, "single")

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
                late.copy_run(record, "single")
            if not late.behind:
                (earlier.path / UNTRACKED).unlink(missing_ok=True)
