"""Trains a little of a recorded run again, to learn whether today's code still gives its figures."""

import time
from collections.abc import Sequence
from itertools import groupby

import torch

from harness.datasets.dataset import SearchData
from harness.training.agreement import losses_agree, scores_agree
from harness.training.loop import Training
from harness.training.rescoring import rounding_as
from harness.training.runs import start_training
from harness.training.sharing import shared_name, stage_key
from harness.workspace.records.runs import EVALUATION_RULES, Epoch, Run
from harness.workspace.stores import Store
from recommenders.stages import After

MOST_INEXACT_EPOCHS = 5  # once the figures differ in their last bits, further training would widen that into a gap


def departure(run: Run, data: SearchData, device: torch.device, store: Store, deadline: float) -> str | None:
    """How the run now differs from its record, or None if no difference is found.

    Each stage is replayed from its start: for one epoch or, the last stage, up to its first check. It goes on from
    there until the ``deadline`` of ``time.monotonic``. The rest of an earlier stage is taken from the sweep's
    ``store``.
    """
    with rounding_as(run):
        return _departure(run, data, device, store, deadline)


def _departure(run: Run, data: SearchData, device: torch.device, store: Store, deadline: float) -> str | None:
    unlimited = run.model_copy(deep=True, update={"curve": []})
    unlimited.setup.rules.time_limit = None
    training = start_training(unlimited, data, device)
    for position, (name, grouped) in enumerate(groupby(run.curve, key=lambda epoch: epoch.stage)):
        epochs = list(grouped)
        if not _is_same_stage(training, position, epochs):
            return f"its stage '{name}' is not as it was"
        finding = _replay_stage(training, run, epochs, deadline)
        if finding or epochs[-1].final_stage or not _reach_next_stage(training, run, position, len(epochs), store):
            return finding
    return None


def _is_same_stage(training: Training, position: int, epochs: Sequence[Epoch]) -> bool:
    stage, last = training.stages[position], epochs[-1]
    is_final = position == len(training.stages) - 1
    same_length = last.stop != "schedule" or stage.stop == After(last.number)
    return stage.name == last.stage and is_final == last.final_stage and same_length


def _replay_stage(training: Training, run: Run, recorded: Sequence[Epoch], deadline: float) -> str | None:
    loosely = run.setup.rules.precision != "float32" or run.evaluation < EVALUATION_RULES
    metric, queries = run.setup.rules.metric, len(training.validation.queries)
    needs_check, inexact = recorded[0].final_stage, 0
    for then in recorded:
        now = training.advance()
        if not losses_agree(now.figures, then.figures, loosely):
            return f"its epoch {then.number} now has another loss"
        if then.validation and now.validation_seconds is not None:
            if now.validation is None:
                return f"the scores of its epoch {then.number} have now collapsed"
            if not scores_agree(now.validation, then.validation, queries, loosely):
                scores = f"{now.validation[metric]:.2%}, not {then.validation[metric]:.2%}"
                return f"its epoch {then.number} now has a validation {metric} of {scores}"
            needs_check = False
        inexact += now.figures != then.figures
        enough = inexact >= MOST_INEXACT_EPOCHS or time.monotonic() >= deadline
        if now.stop or (enough and not needs_check):
            break
    return None


def _reach_next_stage(training: Training, run: Run, position: int, length: int, store: Store) -> bool:
    """Whether the training could be brought to where the record's next stage began."""
    if training.progress.stage > position:
        return training.curve[-1].number == length
    key = stage_key(training, run.setup, run.environment)
    if key is None or not store.has(shared_name(key)):
        return False
    with store.reading(shared_name(key)) as path:
        training.take_stage(path)
    return True
