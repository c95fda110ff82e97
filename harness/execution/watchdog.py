"""Ends a worker whose run has hung, after writing to its log where that was."""

import faulthandler
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from harness.durations import duration
from harness.execution.jobs import Job
from harness.execution.run_logs import HUNG
from harness.heartbeat import beats

# How long a run may go without finishing a batch. One step, such as inverting a matrix, can honestly take hours, but
# not while it uses no processor.
BUSY_SECONDS, IDLE_SECONDS, LEAST_IDLE_SECONDS = 6 * 3600, 600, 60
SPARE_SECONDS, LONGEST_TIMER = 3, 10**9


@dataclass(frozen=True, eq=False)
class _Watch:
    busy_limit: float
    idle_limit: float
    clock: int  # of the processor time of the thread that trains


class Watchdog:
    def __init__(self) -> None:
        self._watch: _Watch | None = None
        self._winding = threading.Lock()
        threading.Thread(target=self._run, daemon=True).start()

    @contextmanager
    def watching(self, job: Job) -> Iterator[None]:
        """Around a step of ``job``, on the thread that takes it."""
        rules = job.run.setup.rules
        idle_limit: float = IDLE_SECONDS
        if rules.time_limit and not rules.compile:  # the compiler works in other processes
            idle_limit = min(IDLE_SECONDS, max(LEAST_IDLE_SECONDS, 4 * rules.time_limit))
        own_clock = getattr(time, "pthread_getcpuclockid", None)  # macOS has none
        clock = own_clock(threading.get_ident()) if own_clock else time.CLOCK_PROCESS_CPUTIME_ID
        self._watch = _Watch(job.silence_seconds or BUSY_SECONDS, job.silence_seconds or idle_limit, clock)
        self._wind_up()
        try:
            yield
        finally:
            self._watch = None
            self._wind_up()

    def _wind_up(self) -> None:
        """Native code that hangs while it holds Python's lock stops this class too, but not faulthandler's timer."""
        with self._winding:
            if watch := self._watch:
                seconds = min(watch.busy_limit + SPARE_SECONDS, LONGEST_TIMER)
                faulthandler.dump_traceback_later(seconds, exit=True, file=2)
            else:
                faulthandler.cancel_dump_traceback_later()

    def _run(self) -> None:
        """It counts its own wakings, and not the time, so that a job that was suspended has not been silent."""
        progress, used, silent, idle = None, 0.0, 0, 0
        while True:
            time.sleep(1)
            if (watch := self._watch) is None:
                continue
            self._wind_up()
            before, progress = progress, (watch, beats())
            used_before, used = used, time.clock_gettime(watch.clock)
            silent = silent + 1 if progress == before else 0
            idle = idle + 1 if silent and used == used_before else 0
            if silent >= watch.busy_limit or idle >= watch.idle_limit:
                with suppress(OSError):
                    faulthandler.dump_traceback(2)
                    os.write(2, f"{HUNG}it finished no batch in {duration(silent)}\n".encode())
                os._exit(1)
