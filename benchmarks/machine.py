"""Measurements that the benchmarks share."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Measured:
    output: str
    seconds: float
    peak_gigabytes: float


def measure(command: str, *arguments: object, cwd: Path) -> Measured:
    """Run one of the harness's commands in a process of its own."""
    started = time.perf_counter()
    line = [sys.executable, "-m", f"harness.{command}", *map(str, arguments)]
    with subprocess.Popen(line, cwd=cwd, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(line)} failed")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Measured(output, time.perf_counter() - started, peak_bytes / 1e9)


def product_rate() -> float:
    """GFLOP/s of a float32 product of 1024 x 6710 by 6710 x 1000, on one thread."""
    import torch

    torch.set_num_threads(1)
    left, right = torch.randn(1024, 6710), torch.randn(6710, 1000)
    timings = []
    for _ in range(8):
        started = time.perf_counter()
        torch.mm(left, right)
        timings.append(time.perf_counter() - started)
    return 2 * 1024 * 6710 * 1000 / min(timings) / 1e9
