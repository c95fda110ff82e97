"""How quickly input past each stated limit is refused, under a cap of 4 GB: python benchmarks/limits.py [LIMIT ...]

The inputs are synthetic. The exit status is 1 unless each is refused with status 2 within 20 s of processor time.
"""

import gzip
import os
import pickle
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse

CAP_BYTES, MOST_SECONDS = 4 * 2**30, 20
MILLION = 10**6
HEADER, LONG_ROW, RECORD = b"user,item\n", b"1" * 1000 + b",1\n", b'{"user":1,"item":1},'
PREPARE, TUNE = ["prepare", "--dataset"], ["tune", "--model", "diffrec", "--dataset", "demo", "--dry-run"]


def sparse_file(path: Path, size: int, start: bytes = HEADER) -> None:
    """It takes no room on the disk."""
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)


def packed(path: Path, block: bytes, copies: int, start: bytes = HEADER) -> None:
    path.write_bytes(gzip.compress(start) + gzip.compress(block) * copies)


def many_rows_in_parquet(path: Path) -> None:
    block = pa.table({"user": np.zeros(MILLION, np.int8), "item": np.zeros(MILLION, np.int8)})
    with pq.ParquetWriter(path, block.schema) as writer:
        for _ in range(101):
            writer.write_table(block)


def many_rows_in_npy(path: Path) -> None:
    np.lib.format.open_memmap(path, "w+", np.int64, (400 * MILLION, 2)).flush()


def many_users_in_a_matrix(folder: Path) -> None:
    folder.mkdir()
    for part in ("trn", "val", "tst"):
        matrix = scipy.sparse.coo_matrix(([1.0], ([0], [0])), shape=(51 * MILLION, 5))
        (folder / f"{part}Mat.pkl").write_bytes(pickle.dumps(matrix))


def text(content: str) -> Callable[[Path], object]:
    return lambda path: path.write_text(content)


def aliases() -> str:
    levels = (f"a{level + 1}: &a{level + 1} [{', '.join([f'*a{level}'] * 9)}]" for level in range(12))
    return "\n".join(["a0: &a0 [x]", *levels])


SPACE = [*TUNE, "--space"]
# For each limit: the command, the file that ends it, how that is made, and words of the refusal.
CASES: dict[str, tuple[list[str], str, Callable[[Path], object], str]] = {
    "64 GiB": (PREPARE, "a.csv", lambda path: sparse_file(path, 65 * 2**30), "bytes"),
    "Unpacking 100-fold": (PREPARE, "a.csv.gz", lambda path: packed(path, LONG_ROW * 2**16, 50), "unpacks"),
    "100 million lines": (PREPARE, "a.csv.gz", lambda path: packed(path, b"1,1\n" * MILLION, 101), "lines"),
    "100 million rows, Parquet": (PREPARE, "a.parquet", many_rows_in_parquet, "rows"),
    "100 million rows, .npy": (PREPARE, "a.npy", many_rows_in_npy, "rows"),
    "1 GiB of JSON": (PREPARE, "a.json.gz", lambda path: packed(path, RECORD * MILLION, 60, b"["), "JSON"),
    "50 million users": (PREPARE, "folder", many_users_in_a_matrix, "users or items"),
    "16 million characters on a line": (PREPARE, "a.csv", lambda path: sparse_file(path, 2**31), "characters"),
    "100 kB of YAML": (["benchmark"], "a.yaml", lambda path: sparse_file(path, 2**33), "100,000 bytes"),
    "100,000 values of YAML": (["benchmark"], "a.yaml", text(aliases()), "100,000"),
    "Nesting in YAML": (["benchmark"], "a.yaml", text("[" * 40_000 + "]" * 40_000), "nested"),
    "1,000 values on an axis": (SPACE, "a.yaml", text("axes: {lr: {low: 1e-9, high: 1, step: 1e-20}}"), "1,000"),
    "200 characters of condition": (SPACE, "a.yaml", text(f"{{axes: [lr], constraints: lr < {'1+' * 9999}1}}"), "200"),
    "200 ways to score": (
        SPACE, "a.yaml", text("axes: {inference_steps: {low: 1, high: 100}, start_step: {low: 0, high: 99}}"), "200",
    ),
    "100,000 points for a grid": (
        [*TUNE, "--sampler", "grid", "--space"], "a.yaml",
        text("axes: {hidden: {low: 1, high: 999}, batch_size: {low: 1, high: 999}}"), "100,000",
    ),
    "80 characters in a row's name": ([*TUNE, "--name"], "n" * 81, lambda _: None, "80"),
    "100,000 diffusion steps": ([*TUNE, "--set"], "steps=1000000000", lambda _: None, "100000"),
}  # fmt: skip


def capped() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (2 * MOST_SECONDS, 2 * MOST_SECONDS))


def refused_in_time(limit: str) -> bool:
    (command, *arguments), file, make, words = CASES[limit]
    with tempfile.TemporaryDirectory() as folder:
        make(Path(folder, file))
        line = [sys.executable, "-m", f"harness.{command}", *arguments, file]
        with subprocess.Popen(line, cwd=folder, stderr=subprocess.PIPE, text=True, preexec_fn=capped) as process:
            message = process.stderr.read()
            _, status, usage = os.wait4(process.pid, 0)
    seconds, refused = usage.ru_utime + usage.ru_stime, os.waitstatus_to_exitcode(status) == 2 and words in message
    print(f"| {limit} | {seconds:.1f} | {'refused' if refused else f'NOT REFUSED: {message[-200:]!r}'} |", flush=True)
    return refused and seconds <= MOST_SECONDS


if __name__ == "__main__":
    print("| Limit | Seconds | Outcome |\n| --- | --- | --- |")
    outcomes = [refused_in_time(limit) for limit in sys.argv[1:] or CASES]
    sys.exit(not all(outcomes))
