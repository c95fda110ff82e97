"""Prepares a synthetic CSV shaped like Amazon Books, at up to ten million rows: python benchmarks/prepare.py"""

import json
import multiprocessing
import tempfile
import time
from pathlib import Path

from machine import measure

USERS, ITEMS, ROWS = 603_668, 367_982, 8_898_041
SHARES = (0.1, 0.3, 10_000_000 / ROWS)


def generate(path: Path, share: float) -> None:
    """Shuffled rows with Amazon-like text ids. Each user and item gets six, and the rest follow a long tail."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    rng, rows = np.random.default_rng(0), round(ROWS * share)

    def ids(count: int, template: str) -> pa.Array:
        tail = (rng.random(rows - 6 * count) ** 2 * count).astype(int)
        drawn = rng.permutation(np.concatenate([np.arange(count).repeat(6), tail]))
        return pa.array([template.format(number) for number in rng.permutation(count)]).take(drawn)

    columns = {
        "user": ids(round(USERS * share), "A{:013X}"),
        "item": ids(round(ITEMS * share), "B{:09X}"),
        "rating": rng.integers(1, 6, rows),
        "timestamp": rng.integers(10_000, 16_000, rows) * 86_400,
    }
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def reopening_seconds(folder: Path) -> float:
    """What every command pays for the cached dataset: hashing the file, loading the arrays and checking them."""
    from harness.datasets.loading import DataRequest, open_dataset
    from harness.workspace.layout import Workspace

    started = time.perf_counter()
    open_dataset(DataRequest(str(folder / "books.csv")), Workspace(folder).prepared)
    return time.perf_counter() - started


def main() -> None:
    print("share     users     items       rows  prepare s  us/row  peak GB   again s  reopen s")
    for share in SHARES:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            # In a process of its own, since a child's peak memory starts at its parent's.
            writer = multiprocessing.Process(target=generate, args=(folder / "books.csv", share))
            writer.start()
            writer.join()
            first, again = (measure("prepare", "--dataset", "books.csv", "--json", cwd=folder) for _ in range(2))
            with multiprocessing.Pool(1) as pool:
                reopening = pool.apply(reopening_seconds, (folder,))
        users, items, rows = (json.loads(first.output)[key] for key in ("users", "items", "interactions"))
        costs = (
            f"{first.seconds:10.1f} {first.seconds / rows * 1e6:7.2f} {first.peak_gigabytes:8.2f} {again.seconds:9.2f}"
        )
        print(f"{share:5.1f} {users:9,} {items:9,} {rows:10,} {costs} {reopening:9.2f}", flush=True)


if __name__ == "__main__":
    main()
