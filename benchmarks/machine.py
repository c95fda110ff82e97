"""Measurements that the benchmarks share."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Measured:
    output: str
    seconds: float
    peak_gigabytes: float
    messages: str  # its standard error
    cpu_seconds: float  # with those of the processes that it waited for


def measure(command: str, *arguments: object, cwd: Path, checkout: Path | None = None) -> Measured:
    """Run one of the harness's commands in a process of its own, with the code of another ``checkout`` if given."""
    started = time.perf_counter()
    line = [sys.executable, "-m", f"harness.{command}", *map(str, arguments)]
    variables = os.environ | ({"PYTHONPATH": str(checkout.resolve())} if checkout else {})
    with tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(
            line, cwd=cwd, env=variables, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as process:
            assert process.stdout is not None
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        errors.seek(0)
        messages = errors.read()
    if status:
        sys.exit(f"{messages}{' '.join(line)} failed")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Measured(output, seconds, peak_bytes / 1e9, messages, usage.ru_utime + usage.ru_stime)


def in_own_process(function: Callable[..., Any], *arguments: object) -> Any:
    """So that its peak memory is its own, on top of the libraries that are already loaded."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def product_rate(device: Any = "cpu") -> float:
    """GFLOP/s of a float32 product of 1024 x 6710 by 6710 x 1000, through the faster library: the best of five."""
    import torch

    from harness.training.products import fastest_products

    left, right = torch.randn(1024, 6710, device=device), torch.randn(6710, 1000, device=device)
    timings = []
    with fastest_products(torch.device(device)):
        for _ in range(5):
            started = time.perf_counter()
            float(torch.mm(left, right)[0, 0])
            timings.append(time.perf_counter() - started)
    return 2 * 1024 * 6710 * 1000 / min(timings) / 1e9
