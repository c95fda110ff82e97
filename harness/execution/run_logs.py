"""A run's log: whatever it printed, its traceback, and what ended its worker."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness.training.slips import logged_traceback

HUNG = "The run hung: "  # starts the watchdog's last line
CRASHED = "Fatal Python error: "  # starts the line of Python's faulthandler
FROZEN = "Timeout ("  # starts its line when even the watchdog could not run
WORKER_ENDED = "The worker ended here."
TAIL_BYTES = 2**17
STDOUT, STDERR = 1, 2


@contextmanager
def captured(path: Path | None) -> Iterator[None]:
    """Append this process's output, that of native code too, to ``path`` if that file can be opened."""
    with ExitStack() as stack:
        with suppress(OSError):
            if path is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context(path.open("ab", buffering=0))
                stack.enter_context(_redirected([STDOUT, STDERR], file.fileno()))
        yield


@contextmanager
def printing_to_stderr() -> Iterator[None]:
    """Under --json, standard output must hold nothing but the result, whatever a model prints."""
    with _redirected([STDOUT], STDERR):
        yield


def log_traceback(path: Path | None) -> None:
    """Append the traceback of the error that is being handled. Without a ``path``, print it."""
    error = sys.exception()
    assert error is not None
    with suppress(OSError):
        if path is None:
            sys.stderr.write(logged_traceback(error))
            return
        _flush()  # what the run has printed comes first
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(logged_traceback(error))


def last_words(path: Path | None) -> str | None:
    """After a worker has died: the line of its log that says that it hung or crashed, if there is one."""
    if path is None:
        return None
    try:
        with path.open("rb+") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
            lines = file.read().decode(errors="replace").rpartition(WORKER_ENDED)[2].splitlines()
            file.write(f"{WORKER_ENDED}\n".encode())
    except OSError:
        return None
    return next((line for line in reversed(lines) if line.startswith((HUNG, CRASHED, FROZEN))), None)


@contextmanager
def _redirected(descriptors: list[int], target: int) -> Iterator[None]:
    with ExitStack() as stack:
        _flush()
        for descriptor in descriptors:
            original = os.dup(descriptor)
            stack.callback(os.close, original)
            stack.callback(os.dup2, original, descriptor)
            os.dup2(target, descriptor)
        stack.callback(_flush)
        yield


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
