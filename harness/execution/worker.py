"""Takes one job after another, and tells of whatever becomes of each as an event. It needs no Ray."""

import gc
import socket
import weakref
from bdb import BdbQuit
from collections.abc import Callable

import torch

from harness.execution.jobs import Failed, Inputs, Job, JobEvent, Trained, Unfit
from harness.execution.run_logs import log_traceback
from harness.execution.runner import JobRunner
from harness.training.environment import versions
from harness.training.slips import failure_cause
from harness.workspace.built_in import is_on_disk
from harness.workspace.folders import SWEEP_RECORD
from harness.workspace.stores import Store
from recommenders import plugins
from recommenders.memory import can_never_fit, is_out_of_memory
from recommenders.sources import Snapshot


class Worker:
    def __init__(self, device: torch.device, source: str | None = None, inline: bool = False) -> None:
        """``source`` is the hash that this node's code must have, if the node may be another machine.

        An ``inline`` worker has no process of its own, but works in the command's.
        """
        self.device, self.source, self.inline = device, source, inline
        self.jobs_taken = 0
        self.models_met: set[str] = set()
        self.runner: JobRunner | None = None

    def take(self, job: Job, fetch: Callable[[], Inputs]) -> None:
        """Turn to ``job``, whose first step will ``fetch`` its inputs. Raises if an earlier job has broken CUDA."""
        self.release()
        self.job, self.fetch = job, fetch
        self.jobs_taken += 1
        if self.device.type == "cuda" and torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            torch.cuda.synchronize()
            torch.cuda.empty_cache()  # for the trials that share this GPU
            torch.cuda.reset_peak_memory_stats()

    def step(self, pausing: bool) -> JobEvent:
        """Train an epoch or, if ``pausing``, write a checkpoint. Whatever a model raises ends only its own run."""
        try:
            return self._advance(pausing)
        except (Exception, SystemExit) as error:
            if self.inline and isinstance(error, BdbQuit):  # leaving the debugger is no fault of the run
                raise KeyboardInterrupt from None
            log_traceback(self.job.log)
            might_fit = is_out_of_memory(error) and not can_never_fit(error, self.device)
            failed = Failed(cause=failure_cause(error), out_of_memory=might_fit)
        self.release()
        gc.collect()  # the traceback's frames refer to each other, and to the model
        torch.cuda.empty_cache()
        return failed

    def release(self) -> None:
        """Drop the job's model, so that what comes next does not find it in the way."""
        model = self.runner and weakref.ref(self.runner.training.model)
        self.runner = None
        if model and model() is not None:  # it refers to itself, and full collections are rare in this process
            gc.collect()

    def _advance(self, pausing: bool) -> JobEvent:
        if self.runner is None:
            reason = self._other_code() or self._unseen_store()
            if reason:
                return Unfit(reason=reason)
            inputs = self.fetch()
            reason = self._edited_code(inputs.built_in)
            if reason:
                return Unfit(reason=reason)
            plugins.adopt(inputs.own_code)
            self.runner = JobRunner(self.job, inputs.data, self.device)
        event = self.runner.pause() if pausing else self.runner.step()
        did_other_work = self.inline or self.jobs_taken > 1
        if isinstance(event, Trained) and did_other_work and self.device.type == "cpu":
            event.peak_bytes = None  # a process's peak cannot be reset, so it may be that of the other work
        return event

    def _other_code(self) -> str | None:
        if self.source in (None, versions()["version.source"]):
            return None
        return f"{_this_node()} has other code than this command. Install the same direc-harness on every node."

    def _edited_code(self, built_in: Snapshot) -> str | None:
        model = self.job.run.setup.model
        if model not in self.models_met and not is_on_disk(built_in):  # it is about to be imported
            return (
                f"Built-in code that {model} uses was edited after this process started, so a new worker would run "
                "other code than the records name. Finished results are kept: start Python again, and repeat this."
            )
        self.models_met.add(model)
        return None

    def _unseen_store(self) -> str | None:
        store = Store(self.job.store)
        try:
            if store.has(SWEEP_RECORD):
                return None
            return f"{_this_node()} cannot see {store.root}. Give --storage a folder or URI that every node shares."
        except OSError as error:
            return f"{_this_node()} cannot open {store.root}: {error}"


def _this_node() -> str:
    return f"The node {socket.gethostname()}"
