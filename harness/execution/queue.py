"""The runs of a sweep, a final or a study while they train: their records, retries, and turns at a shared stage."""

import logging
import math
import os
import shutil
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

from harness.datasets.dataset import SearchData
from harness.durations import seconds
from harness.execution.jobs import Failed, Job, JobEvent, Lost, Paused, Trained, Unfit, Unsaved, WantsStage
from harness.execution.run_logs import CRASHED, FROZEN, HUNG, last_words
from harness.requests import Machine
from harness.workspace.files import StorageError, replacing
from harness.workspace.folders import CHECKPOINT, LOG, RESUME, WEIGHTS, RunFolder, SweepFolder
from harness.workspace.records.runs import EVALUATION_RULES, SAVE_SECONDS, Run
from harness.workspace.stores import Store
from recommenders.errors import InputError

log = logging.getLogger(__name__)

MOST_LOSSES = 3  # of a run's worker, with no epoch gained in between
RESERVE_BYTES = 4 * 2**20  # several times the record of a thousand epochs
TIDYING = ThreadPoolExecutor(1)  # a store may be remote, and Tune's loop must not wait for it

T = TypeVar("T")
# Code that needs training done yields a queue, and goes on once the queue has ended. See Cluster.run.
Workflow = Generator["RunQueue", None, T]
Observer = Callable[["RunQueue", Run], None]  # called with a run that has changed


class Destination(NamedTuple):
    """Where a queue's results go."""

    sweep: SweepFolder
    store: Store
    mirror: Callable[[Run], None]
    observe: Observer


@dataclass(eq=False)
class Entry:
    run: Run
    folder: RunFolder
    data: Callable[[], SearchData]
    making: str | None = None  # the shared stage that it trains
    needing: str | None = None  # the one that it waits for
    pausing: bool = False  # its job is to write a checkpoint and end
    paused_bytes: int = 0  # the size of that checkpoint
    crowded: bool = False  # other jobs have run beside its present one
    alone: bool = False  # it has run out of memory, and so waits until it has the machine to itself
    losses: int = 0
    furthest: int = 0  # the most epochs that it has had
    saved_at: float = 0.0


class RunQueue:
    """Runs that are known beforehand, and keep their weights. A sweep's subclass adds runs as it goes."""

    keep_weights = True

    def __init__(self, destination: Destination, share_stages: bool = False) -> None:
        self.sweep, self.store, self._mirror, self._observe = destination
        self.share_stages = share_stages
        self.entries: dict[RunFolder, Entry] = {}
        self.waiting: list[Entry] = []
        self.running: list[Entry] = []
        self._warned: set[str] = set()
        self._tidying: list[Future[None]] = []

    @property
    def runs(self) -> list[Run]:
        return [entry.run for entry in self.entries.values()]

    @property
    def total(self) -> int | None:
        """How many runs it will have, unless only time limits that."""
        return len(self.entries)

    @property
    def precedents(self) -> list[Run]:
        """Earlier runs that are like its own, and so tell how long those will take."""
        return []

    def want(self, folder: RunFolder, fresh: Run, data: Callable[[], SearchData], need_weights: bool = False) -> None:
        """Take up the run in ``folder``, or start ``fresh`` there if that has failed or has no result left."""
        run = folder.load()
        if run and run.finished:
            self.tidy(Entry(run, folder, data))  # an earlier command may have ended before it fetched the weights
            tested = run.test and run.evaluation == EVALUATION_RULES and not need_weights
            if run.awaits_memory:
                run.state = "interrupted"
            elif run.state == "failed" or not (tested or folder.weights.exists()):
                run = None
        entry = self.adopt(folder, run or fresh, data, recorded=run is not None)
        if not entry.run.finished:
            self.waiting.append(entry)

    def adopt(self, folder: RunFolder, run: Run, data: Callable[[], SearchData], recorded: bool) -> Entry:
        """Add a run that is not in progress: a new one, or one that an earlier command ``recorded``."""
        entry = self.entries[folder] = Entry(run, folder, data)
        if run.state == "running":
            run.state = "interrupted"
            if recorded:
                folder.save(run)
        if recorded:
            self._mirror(run)
        if run.finished:
            self.tidy(entry)
        return entry

    def train(self) -> Workflow[None]:
        """Have the runs trained. However that ends, no record is left as running."""
        if self.has_work():
            yield from self._trained()
        self.close()
        for tidied in self._tidying:
            tidied.result()

    def close(self) -> None:
        """Called when the queue has ended in good order, and none of its runs is running."""

    def _trained(self) -> Workflow[None]:
        try:
            with suppress(OSError):  # a disk that is full already will say so at the first record
                self.sweep.reserve.write_bytes(os.urandom(RESERVE_BYTES))  # zeros might be compressed
            yield self
        finally:
            self.sweep.reserve.unlink(missing_ok=True)
            for entry in self.running:
                entry.run.state = entry.run.state if entry.run.finished else "interrupted"
                with suppress(OSError):  # the next command sees from the lock that nothing runs
                    self.save(entry)

    def has_work(self) -> bool:
        """Whether a run has yet to start, or to go on."""
        return bool(self.waiting)

    def seconds_left(self, slots: int = 1) -> float:
        """Until its time is up, if ``slots`` of its runs train at once."""
        return math.inf

    def out_of_time(self) -> bool:
        return self.seconds_left() <= 0

    def has_ended(self) -> bool:
        """Whether it needs no more workers: it has no run left, or no time."""
        return not (self.running or self.has_work()) or self.out_of_time()

    def start_next(self) -> Entry | None:
        """Mark a run as running, if one can start now."""
        entry = next((entry for entry in self.waiting if not self.needs_stage(entry)), None)
        return entry and self.start(entry)

    def start(self, entry: Entry) -> Entry:
        if entry in self.waiting:
            self.waiting.remove(entry)
        self.running.append(entry)
        entry.run.state, entry.run.cause, entry.run.stands_in = "running", None, False
        entry.needing, entry.pausing = None, False
        self.save(entry)
        return entry

    def needs_stage(self, entry: Entry) -> bool:
        """Whether it waits for a shared stage that another run has begun."""
        return entry.needing is not None and any(other.making == entry.needing for other in self.entries.values())

    def job(self, entry: Entry, machine: Machine) -> Job:
        return Job(
            run=entry.run,
            store=self.store.root,
            place=self._place(entry),
            keep_weights=self.keep_weights,
            share_stages=self.share_stages,
            checkpoint_seconds=seconds(machine.checkpoint_every),
            silence_seconds=seconds(machine.silence_limit),
            repeatable=machine.repeatable,
        )

    def receive(self, entry: Entry, event: JobEvent) -> None:
        """Bring the entry's run up to date, in memory. Its job goes on if the run is still ``running`` afterwards."""
        run = entry.run
        match event:
            case Trained():
                self._warn_once(event.warning)
                self._after_epochs(entry, event)
            case WantsStage():
                self._take_turn(entry, event.key)
            case Paused():
                self._warn_once(event.warning)
                run.state, entry.paused_bytes = "paused", event.checkpoint_bytes
            case Failed(out_of_memory=True):
                self._after_shortage(entry, event.cause)
            case Failed():
                run.state, run.cause, run.shortages = "failed", event.cause, 0
            case Lost():  # it keeps its turn at a shared stage, since its checkpoint has the work so far
                self._after_loss(entry)
            case Unfit():
                raise InputError(event.reason)
            case Unsaved():
                raise StorageError(event.reason)

    def _warn_once(self, warning: str | None) -> None:
        if warning and warning not in self._warned:
            self._warned.add(warning)
            log.warning("%s", warning)

    def _after_epochs(self, entry: Entry, event: Trained) -> None:
        run = entry.run
        event.extend(run)
        latest = run.curve[-1]
        if run.epochs > entry.furthest:
            entry.furthest, entry.losses = run.epochs, 0
        if latest.stop:
            entry.making = None
        if event.position == 0:
            entry.saved_at = 0
        if run.state == "running" and latest.final_stage and latest.validation:
            decision = self.decide(entry)
            entry.pausing = decision == "pause"
            if decision == "prune":
                run.state = "pruned"

    def _take_turn(self, entry: Entry, stage: str) -> None:
        """The first run to want a shared stage trains it, and the others wait."""
        entry.making = None
        if any(other.making == stage for other in self.entries.values()):
            entry.run.state, entry.needing = "interrupted", stage
        else:
            entry.making = stage

    def _after_shortage(self, entry: Entry, cause: str) -> None:
        """The run gets a try without this command's other runs. If that fails too, it is left to the next command."""
        run = entry.run
        if entry.crowded or not entry.alone:
            run.state, entry.alone = "interrupted", True
            log.warning("Trial %s ran out of memory, and is tried again with no other run beside it.", run.trial)
        else:
            run.state, run.cause = "failed", cause
            run.shortages += 1

    def _after_loss(self, entry: Entry) -> None:
        """A run that hung would only hang again. Any other gets another worker, a few times."""
        run, said = entry.run, last_words(self.store.path(f"{self._place(entry)}/{LOG}")) or ""
        run.state, entry.losses = "failed", entry.losses + 1
        shortages, run.shortages = run.shortages, 0
        if said.startswith(HUNG):
            run.cause = f"it hung: {said.removeprefix(HUNG)}. If it is only slow, raise --silence-limit"
        elif entry.losses < MOST_LOSSES:
            # The kernel kills in silence when memory runs out, so the last try has no neighbours.
            run.state, entry.alone = "interrupted", entry.alone or (entry.losses == MOST_LOSSES - 1 and not said)
            log.warning("Trial %s lost its worker, and goes on from its last checkpoint.", run.trial)
        elif said.startswith(FROZEN):
            run.cause = f"it hung {MOST_LOSSES} times in native code. If it is only slow, raise --silence-limit"
        elif said:
            run.cause = f"it crashed {MOST_LOSSES} times ({said.removeprefix(CRASHED)})"
        else:
            run.cause = f"its worker was killed {MOST_LOSSES} times, perhaps for lack of memory"
            run.shortages = shortages + 1

    def decide(self, entry: Entry) -> Literal["continue", "pause", "prune"]:
        """What becomes of a run after a check of its last stage that has not ended it."""
        return "continue"

    def record(self, entry: Entry) -> None:
        """Write the run's record if it is due, and free its place if its job has ended."""
        run = entry.run
        if run.state != "running" or time.monotonic() - entry.saved_at >= SAVE_SECONDS:
            self.save(entry)
        if run.state != "running":
            self.running.remove(entry)
        if run.state == "interrupted":
            self.waiting.append(entry)
        if run.finished:
            entry.making = None
            self.in_background(self.tidy, entry)
        if run.state == "failed" and self.store.path(LOG):
            log.warning("Trial %s failed. Its traceback is in %s", run.trial, entry.folder.log)

    def in_background(self, chore: Callable[[Entry], None], entry: Entry) -> None:
        self._tidying.append(TIDYING.submit(chore, entry))

    def save(self, entry: Entry) -> None:
        try:
            entry.folder.save(entry.run)
        except OSError:  # the command must stop, but the reserve makes room for this result first
            self.sweep.reserve.unlink(missing_ok=True)
            entry.folder.save(entry.run)
            raise
        entry.saved_at = time.monotonic()
        self._mirror(entry.run)
        self._observe(self, entry.run)

    def tidy(self, entry: Entry) -> None:
        """Fetch a finished run's weights and log if they are stored elsewhere, and delete what it has in the store."""
        place = self._place(entry)
        if self._stores_elsewhere and self.keep_weights and self.store.has(f"{place}/{WEIGHTS}"):
            with self.store.reading(f"{place}/{WEIGHTS}") as there, replacing(entry.folder.weights) as here:
                shutil.copyfile(there, here)
        with suppress(OSError):
            if (written := self.store.path(f"{place}/{LOG}")) and not written.stat().st_size:
                written.unlink()
            elif written and self._stores_elsewhere:
                shutil.copyfile(written, entry.folder.log)
        if not entry.run.awaits_memory:
            self.delete_checkpoint(entry)

    def checkpoint_bytes(self, entry: Entry) -> int:
        return self.store.size(f"{self._place(entry)}/{CHECKPOINT}")

    def delete_checkpoint(self, entry: Entry) -> None:
        """In a store elsewhere, all else that the run has there goes with it."""
        place = self._place(entry)
        with suppress(OSError):  # the next command tries again
            self.store.delete(place if self._stores_elsewhere else f"{place}/{RESUME}")

    @property
    def _stores_elsewhere(self) -> bool:
        return self.store.root != str(self.sweep.path)

    def _place(self, entry: Entry) -> str:
        if self._stores_elsewhere:  # copies of a workspace may share it, and have different trials under one number
            return f"runs/{entry.run.key}"
        return entry.folder.path.relative_to(self.sweep.path).as_posix()
