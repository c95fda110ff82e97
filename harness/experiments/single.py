"""One training in this process, without Ray: from scratch, or as a replay of a trial or a config file."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from harness.datasets.loading import DataRequest
from harness.declarations import read_declaration
from harness.experiments.configs import ConfigFile
from harness.experiments.selection import find_trial
from harness.experiments.setups import checked_setup, new_run
from harness.experiments.testing import evaluate_on_test
from harness.search.spaces import configure
from harness.training.devices import describe_device
from harness.training.models import save_weights
from harness.training.runs import failure_cause, start_training
from harness.workspace.layout import RunFolder, Workspace
from harness.workspace.records import Rules, Run
from recommenders.errors import InputError
from recommenders.registry import model_name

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
    setup, dataset, _ = checked_setup(workspace, request.model, request.data, rules, replay.config, request.settings)
    if replay.fingerprint not in (None, setup.data.fingerprint):
        log.warning(
            "That config was chosen on the data %s, and this is %s.", replay.fingerprint, setup.data.fingerprint
        )
    config = configure(setup.model, setup.data.name, replay.config, request.settings)
    run = new_run(setup, config.model_dump(mode="json"), request.seed)
    run.environment = run.environment | describe_device(device)
    folder = workspace.single_run(run)
    publish = _publisher(workspace, folder, run, request.tracking)
    log.info("Training %s on %s.", setup.model, setup.data.label)
    try:
        training = start_training(run, dataset.visible, device)
        while not training.done:
            run.curve.append(training.advance())
            publish()
            observe(run)
        save_weights(training.model, folder.weights)
        run.state = "complete"
        if request.test:
            evaluate_on_test(workspace, folder, run, training.model, dataset)
    except KeyboardInterrupt:
        run.state = "interrupted"
        raise
    except Exception as error:
        run.state, run.cause = "failed", failure_cause(error)
        raise
    finally:
        publish()
    return run, folder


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


def _publisher(workspace: Workspace, folder: RunFolder, run: Run, tracking: bool) -> Callable[[], None]:
    if not tracking:
        return lambda: folder.save(run)
    from harness.tracking.mirror import Mirror  # only now, so that --no-tracking works without MLflow

    mirror = Mirror(workspace, run.setup)

    def publish() -> None:
        folder.save(run)
        mirror.copy_run(run, "single")

    return publish
