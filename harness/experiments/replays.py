"""Checks a sweep against built-in code that has changed, by replaying some of its stored epochs."""

import logging
import os
import time
from collections.abc import Sequence

import torch

from harness.datasets.dataset import SearchData
from harness.datasets.reopening import sweep_dataset
from harness.experiments.floors import popularity_score
from harness.training.devices import describe_device, using_threads
from harness.training.replaying import departure
from harness.training.rescoring import LostStateError, verified_model
from harness.training.slips import failure_cause
from harness.workspace.built_in import built_in_digest
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import EVALUATION_RULES, Run
from harness.workspace.records.sweeps import SourceCheck, SourceRecord
from recommenders.commands import is_command
from recommenders.errors import InputError
from recommenders.memory import is_out_of_memory
from recommenders.registry import model_class, model_name

log = logging.getLogger(__name__)

SPARE_SECONDS = 2.0  # for more than the least of the best trial, and as many again for the other trials


def check_sweep(workspace: Workspace, sweep: SweepFolder) -> None:
    """Record whether today's built-in code gives the sweep's results. Raises InputError if that cannot be told here."""
    setup, final = sweep.record.setup, sweep.final()
    digest = built_in_digest(setup.model)
    trials = [run for run in sweep.trials() if run.curve and run.state != "failed"]
    if model_class(setup.model).version != setup.model_version:
        sweep.add_check(digest, SourceCheck(holds=False, finding="the model has another version"))
        return
    if not trials:
        sweep.save_source(SourceRecord.of(digest))
        return
    log.info("Built-in code has changed since %s ran, so some of its epochs are replayed.", sweep.path.name)
    trials.sort(key=lambda run: (final is not None and run.trial == final.trial, run.score or 0), reverse=True)
    data, device = sweep_dataset(workspace, sweep).visible, _device_like(trials[0])
    threads = min(int(trials[0].environment.get("threads", 1)), os.cpu_count() or 1)
    try:
        with using_threads(threads):
            finding = _replayed_trials(sweep, trials, data, device) or _reloaded_winner(sweep, data, device)
    except Exception as error:  # whatever the model raises now, it did not raise then
        if is_out_of_memory(error) or isinstance(error, OSError):
            raise InputError(f"its replay failed ({failure_cause(error)}).") from None
        finding = f"it now fails ({failure_cause(error)})"
    sweep.add_check(digest, SourceCheck(holds=finding is None, finding=finding or ""))
    if final and not finding and not sweep.is_busy:  # what a final says of its model follows the code too
        control_model = model_class(setup.model).control_model
        final.control_model = control_model and model_name(control_model)
        final.popularity = popularity_score(workspace, sweep, data, device)
        final.write(sweep.final_record)


def _device_like(run: Run) -> torch.device:
    """Each kind of device draws other random numbers, so a replay needs the run's own kind."""
    wanted = run.environment.get("device", "cpu")
    for device in [torch.device("cpu"), *(torch.device("cuda", index) for index in range(torch.cuda.device_count()))]:
        if describe_device(device)["device"] == wanted:
            return device
    raise InputError(f"it was trained on a {wanted}, and can be replayed only on one.")


def _replayed_trials(sweep: SweepFolder, trials: Sequence[Run], data: SearchData, device: torch.device) -> str | None:
    """The first is always replayed. The others may use other parts of the code, so they follow if there is time."""
    if is_command(sweep.record.setup.model):  # no built-in code trains it, and a report must not run it
        return None
    best, *others = trials
    store, started = sweep.store(None), time.monotonic()
    if finding := departure(best, data, device, store, started + SPARE_SECONDS):
        return f"in trial {best.trial}, {finding}"
    for run in others:
        if time.monotonic() - started > 2 * SPARE_SECONDS:
            break
        same_device = run.environment.get("device") == best.environment.get("device")
        if same_device and (finding := departure(run, data, device, store, deadline=0)):
            return f"in trial {run.trial}, {finding}"
    return None


def _reloaded_winner(sweep: SweepFolder, data: SearchData, device: torch.device) -> str | None:
    """A trained model tries what the first epochs may not, such as the scoring settings that were chosen at the end."""
    final = sweep.final()
    if final is None or final.evaluation < EVALUATION_RULES:
        return None
    folder = sweep.final_seed(final, final.seeds[0]).before_refit
    run = folder.load()
    if run is not None and folder.weights.exists():
        try:
            verified_model(run, folder.weights, data, device)
        except LostStateError as error:
            return f"from the weights of seed {run.seed}, the model now {error.finding}"
    return None
