"""What MLflow costs for finished sweeps: python benchmarks/tracking.py [SWEEPS]

The records are synthetic. One real sweep of 30 trials and 5 seeds has its curves stretched to 100 checked epochs, and
is copied under new keys. The script times giving them all to a new database, and then finding that nothing is missing.
"""

import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness.tracking.catching_up import catch_up
from harness.tracking.clients import open_client
from harness.workspace.folders import SWEEP_RECORD
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import Run, new_key

EPOCHS = 100
COMMANDS = [
    "tune --model bpr-mf --dataset demo --trials 30 --sampler random --pruner none --max-epochs 1",
    "final --seeds 5 --top 1",
]


def fill(home: Workspace, count: int) -> None:
    for command in COMMANDS:
        line = f"-m harness.{command} --address inline --threads 1"
        subprocess.run([sys.executable, *line.split()], cwd=home.root, check=True, capture_output=True)
    (real,) = home.sweeps()
    clock = itertools.count(time.time())  # an epoch ends every second
    for number in range(count):
        folder = shutil.copytree(real.path, real.path.with_name(f"copy-{number}"))
        real.record.model_copy(update={"key": new_key()}).write(folder / SWEEP_RECORD)
        for record in folder.glob("*/*/run.json"):
            run = Run.read(record)
            (first,) = run.curve
            changes = ({"number": n + 1, "ended_at": next(clock)} for n in range(EPOCHS))
            run.key, run.curve = new_key(), [first.model_copy(update=change) for change in changes]
            run.write(record)
    shutil.rmtree(real.path)
    shutil.rmtree(home.artifacts)
    home.tracking_database.unlink()


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Workspace(Path(folder))
        fill(home, count)
        open_client(home)  # so that MLflow's imports are left out
        for case in ("a lost database", "nothing missing"):
            wall, processor = time.perf_counter(), time.process_time()
            catch_up(home, home.sweeps(), upload_data=False)
            wall, processor = time.perf_counter() - wall, time.process_time() - processor
            print(f"{case}: {wall / count:.4f} s for each sweep, and {processor / count:.4f} s of processor time")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
