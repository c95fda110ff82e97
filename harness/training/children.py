"""Runs another program without a shell. It and its children end when this process stops waiting, for any reason."""

import codecs
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from harness.durations import duration
from harness.heartbeat import beat

KEPT_CHARACTERS = 4000  # of the end of a program's output
# A worker that is killed runs no `finally`. So this leads the program's process group, and waits for its own input to
# close. It forks first, because a Ray worker that is told to end kills its direct children.
GUARD = """
import os, shutil, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if not os.fork():
    os.read(0, 1)
    os.killpg(0, signal.SIGTERM)
    time.sleep(1)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    os.killpg(0, signal.SIGKILL)
"""


class Ending(NamedTuple):
    fault: str | None  # such as "exited with status 1"
    output: str  # the end of it


@contextmanager
def scratch_and_group() -> Iterator[tuple[Path, int]]:
    """A folder and a process group for one program. Both go with the block, even if this process is killed in it."""
    with tempfile.TemporaryDirectory(prefix="command-", ignore_cleanup_errors=True) as folder:
        words = [sys.executable, "-I", "-S", "-c", GUARD, folder]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0) as guard:
            guard.wait()
            try:
                yield Path(folder), guard.pid
            finally:
                with suppress(ProcessLookupError, PermissionError):  # the program may have ended its own group
                    os.killpg(guard.pid, signal.SIGKILL)


def run_child(
    words: Sequence[str], folder: Path, variables: Mapping[str, str], group: int, time_limit: float | None
) -> Ending:
    """Run the program in ``folder``, with ``variables`` added to its environment. It prints to standard error."""
    with subprocess.Popen(
        words,
        cwd=folder,
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        process_group=group,
    ) as child:
        follower = _Follower(child, time_limit)
        follower.start()
        try:
            status = child.wait()  # this uses no processor, which is how the watchdog tells that a run has hung
        finally:
            _kill(child)
            follower.waited_for = False
            follower.join()
    fault = None
    if follower.ran_out:
        fault = f"was ended at the time limit of {duration(time_limit or 0)}"
    elif status < 0:
        fault = f"was ended by a signal ({signal.strsignal(-status)})"
    elif status:
        fault = f"exited with status {status}"
    return Ending(fault, follower.output)


class _Follower(threading.Thread):
    """Passes a child's output on, and keeps its time limit. It beats while the child prints or computes."""

    def __init__(self, child: subprocess.Popen[bytes], time_limit: float | None) -> None:
        super().__init__(daemon=True)
        self.child, self.time_limit = child, time_limit
        self.waited_for, self.ran_out, self.output = True, False, ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def run(self) -> None:
        started = looked = time.monotonic()
        used = 0.0
        while self.waited_for:
            if not self._pass_on():
                time.sleep(0.05)
            now = time.monotonic()
            if self.time_limit is not None and now - started > self.time_limit and self.waited_for:
                self.ran_out = True
                _kill(self.child)
            if now - looked >= 1:
                looked, before, used = now, used, _processor_seconds(self.child)
                if used != before:
                    beat()
        for _ in range(16):  # what the pipe still holds; a grandchild might go on filling it
            self._pass_on()

    def _pass_on(self) -> bool:
        """Whether there was new output."""
        assert self.child.stdout is not None
        pipe = self.child.stdout.fileno()
        ready = select.poll()
        ready.register(pipe, select.POLLIN)
        text = self._decoder.decode(os.read(pipe, 2**16)) if ready.poll(0) else ""
        if text:
            beat()
            self.output = (self.output + text)[-KEPT_CHARACTERS:]
            with suppress(OSError, ValueError):  # the program must not stall because nobody reads
                print(text, end="", file=sys.stderr, flush=True)
        return bool(text)


def _family(child: subprocess.Popen[bytes]) -> list[psutil.Process]:
    if child.returncode is None:  # afterwards its id may be another's
        with suppress(psutil.Error):
            process = psutil.Process(child.pid)
            return [process, *process.children(recursive=True)]
    return []


def _kill(child: subprocess.Popen[bytes]) -> None:
    """With its descendants, some of which may have left its group."""
    for member in _family(child):
        with suppress(psutil.Error):
            member.kill()


def _processor_seconds(child: subprocess.Popen[bytes]) -> float:
    seconds = 0.0
    for member in _family(child):
        with suppress(psutil.Error):
            seconds += sum(member.cpu_times()[:4])
    return seconds
