"""Work that the command keeps from its workers, such as a pass over the test rows, on the cores they leave idle."""

import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import psutil
import torch
from joblib.externals.loky import ProcessPoolExecutor

from recommenders import plugins

T = TypeVar("T")


def results_of(tasks: Mapping[str, Callable[[], T]], processes: int) -> Iterator[T]:
    """The result of each task, in order. A task's name goes before whatever it logs in another process.

    Every task has as many threads as the caller, so the number of ``processes`` changes no result.
    """
    if processes <= 1:
        yield from (task() for task in tasks.values())
        return
    level = logging.getLogger("harness").getEffectiveLevel()
    like_this_one = (os.getpid(), torch.get_num_threads(), plugins.in_use(), level)
    # Unlike Python's own pool, this one neither forks a process that has threads nor runs the caller's script again.
    pool = ProcessPoolExecutor(processes, initializer=_set_up, initargs=like_this_one)
    try:
        for future in [pool.submit(_named, name, task) for name, task in tasks.items()]:
            yield future.result()
    finally:
        pool.shutdown(kill_workers=True)


def _set_up(command: int, threads: int, own_code: plugins.Plugins, level: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command ends this process
    threading.Thread(target=_end_with, args=[psutil.Process(command)], daemon=True).start()
    os.dup2(2, 1)  # under --json, standard output must hold nothing but the result
    torch.set_num_threads(threads)
    plugins.adopt(own_code)
    logging.getLogger("harness").setLevel(level)


def _end_with(command: psutil.Process) -> None:
    command.wait()
    os._exit(1)


def _named(name: str, task: Callable[[], T]) -> T:
    logging.basicConfig(format=f"{name}: %(message)s", force=True)
    return task()
