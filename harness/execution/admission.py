"""Keeps runs from starting together when their memory would not fit together."""

from collections.abc import Sequence

import torch

from harness.evaluation.holdouts import training_data
from harness.execution.queue import Entry
from recommenders.inputs import TrainingData
from recommenders.registry import model_class

WORKER_BYTES = 400_000_000  # what a worker holds before it has a model


class Admission:
    def __init__(self, room: int | None) -> None:
        """``room`` is the bytes that all runs share. With None, only a run that must be ``alone`` is held back."""
        self.room = room
        self._data: dict[str, TrainingData] = {}
        self._needs: dict[str, int] = {}

    def allows(self, entry: Entry, running: Sequence[Entry]) -> bool:
        """Whether ``entry`` can start beside those that are ``running``. On its own, any run can try."""
        together = [entry, *running]
        if running and any(one.alone for one in together):
            return False
        return not running or self.room is None or sum(map(self._need, together)) <= self.room

    def _need(self, entry: Entry) -> int:
        run, fingerprint = entry.run, entry.run.setup.data.fingerprint
        if run.key not in self._needs:
            if fingerprint not in self._data:
                self._data[fingerprint] = training_data(entry.data(), torch.device("cpu"))
            kind = model_class(run.setup.model)
            config = kind.config_class.from_stored(run.config)
            self._needs[run.key] = WORKER_BYTES + kind.memory_needed(config, self._data[fingerprint])
        return self._needs[run.key]
