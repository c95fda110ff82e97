"""A suite under random faults, restarted until it ends: python benchmarks/soak.py [--faults 100] [--seed 0]

It needs Linux, where it mounts a small private disk to fill. The seed fixes the kinds of fault and the epochs at which
they come. The exit status is 1 if anything was lost, repeated or left behind.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import psutil
import typer
from soak_server import Relay, tracking_server

from harness.tracking.copies import STATUS
from harness.training.seeds import derive
from harness.workspace.records.runs import Run

SUITE = Path(__file__).parent / "suites" / "soak.yaml"
MACHINE = ["--device", "cpu", "--concurrency", "1", "--threads", "1", "--checkpoint-every", "0.3s"]
SILENCE = ["--silence-limit", "12s"]
WEIGHTS = {"driver killed": 9, "worker killed": 30, "hang": 9, "full disk": 6, "server lost": 46}
TRIAL_SEED = derive(0, "initialise")  # as the model sees it
POLL_SECONDS, FULL_SECONDS, STUCK_SECONDS = 0.05, 3, 300
LINGER_SECONDS = 90  # after kill -9, two idle agents of Ray try for a minute to report it, and then end
LEAST_GAP = 3  # epochs between faults, since a run that loses three workers without gaining one is rightly failed
VARYING = {"seconds", "looks", "sweep", "command"}  # a kill between the ledger and the result honestly adds a look


def identity(run: Run) -> tuple:
    return run.config["hidden"], run.config["lr"], derive(run.seed, "initialise")


class Soak:
    """One workspace, the command that works on it, and all that was seen of them."""

    def __init__(self, folder: Path, workspace: Path, relay: Relay) -> None:
        self.folder, self.workspace, self.relay = folder, workspace, relay
        folder.mkdir()
        (folder / "epochs.log").touch()
        self.epochs: list[tuple[int, tuple, int]] = []  # the worker, the run and the number of each that was started
        self.finished: dict[Path, tuple[Run, int]] = {}  # each as first seen, and how many epochs had been started
        self.processes: set[psutil.Process] = set()
        self.faults: Counter[str] = Counter()
        self.commands = self.left_behind = self.last_fault = 0

    def run(self, moments: list[int], source: random.Random) -> dict:
        """Inject a fault when each of these numbers of distinct epochs is reached. Returns the report."""
        while True:
            status, printed = self._command(moments, source)
            if status == 0 and not self.relay.cut:
                self._count_survivors()
                return json.loads(printed)["report"]
            self.relay.cut = False
            if status not in (0, 1, -9) or self.commands > 10 + 2 * self.faults.total():
                sys.exit(f"The suite does not end (status {status}):\n{(self.folder / 'messages').read_text()[-3000:]}")

    def _command(self, moments: list[int], source: random.Random) -> tuple[int, str]:
        self.commands += 1
        line = [sys.executable, "-m", "harness.benchmark", SUITE, "--workspace", self.workspace, "--json"]
        variables = os.environ | {"SOAK_FOLDER": str(self.folder)}
        with (self.folder / "report").open("w") as output, (self.folder / "messages").open("a") as messages:
            driver = psutil.Popen([*line, *MACHINE, *SILENCE], stdout=output, stderr=messages, env=variables)
        active = time.monotonic()
        while driver.poll() is None:
            if self._look(driver):
                active = time.monotonic()
                if moments and self._progress() >= max(moments[0], self.last_fault + LEAST_GAP):
                    time.sleep(source.uniform(0, 0.15))
                    injected = self.faults.total()
                    self._inject(driver, source)
                    self._look(driver)
                    self.last_fault = self._progress()
                    del moments[: self.faults.total() - injected]
            elif time.monotonic() - active > STUCK_SECONDS:
                driver.kill()
                sys.exit(f"Nothing was trained for {STUCK_SECONDS} s.")
            time.sleep(POLL_SECONDS)
        return driver.returncode, (self.folder / "report").read_text()

    def _progress(self) -> int:
        return len({epoch[1:] for epoch in self.epochs})

    def _look(self, driver: psutil.Popen) -> bool:
        """Whether another epoch has started."""
        new = (self.folder / "epochs.log").read_text().split("\n")[len(self.epochs) : -1]
        self.epochs += [(worker, tuple(run), number) for worker, run, number in map(json.loads, new)]
        if new:
            with suppress(psutil.NoSuchProcess):
                self.processes |= set(driver.children(recursive=True))
            for path in set(self._records()) - set(self.finished):
                if (run := Run.read(path)).state in ("complete", "pruned"):
                    self.finished[path] = run, (self.folder / "epochs.log").read_text().count("\n")
        return bool(new)

    def _inject(self, driver: psutil.Popen, source: random.Random) -> None:
        worker, run, _ = self.epochs[-1]
        # A hang rightly fails a trial for good, and so changes the search. A final's seed is tried again.
        kinds = [kind for kind in WEIGHTS if kind != "hang" or run[-1] != TRIAL_SEED]
        (kind,) = source.choices(kinds, [WEIGHTS[kind] for kind in kinds])
        self.faults[kind] += 1
        self.relay.cut = kind == "server lost"  # until the next fault
        if kind == "driver killed":
            driver.kill()
        elif kind == "worker killed":
            try:
                next(process for process in self.processes if process.pid == worker).kill()
            except (psutil.NoSuchProcess, StopIteration):  # its command has just ended
                self.faults[kind] -= 1
        elif kind == "hang":
            (self.folder / f"hang-{run[-1]}").touch()
        elif kind == "full disk":
            with suppress(OSError), (self.workspace / "filler").open("ab", buffering=0) as filler:
                while filler.write(bytes(2**16)):
                    pass
            time.sleep(FULL_SECONDS)
            (self.workspace / "filler").unlink()

    def _count_survivors(self) -> None:
        deadline = time.monotonic() + LINGER_SECONDS
        while (alive := list(filter(_lives, self.processes))) and time.monotonic() < deadline:
            time.sleep(0.2)
        for process in alive:
            print(f"Left behind: {process.cmdline()[:2]}")
            process.kill()
        self.left_behind = len(alive)

    def _records(self) -> list[Path]:
        return sorted(self.workspace.glob("runs/sweeps/*/*/*/run.json"))

    def runs(self) -> list[Run]:
        return list(map(Run.read, self._records()))

    def lost(self) -> int:
        return sum(not path.exists() or Run.read(path).curve != run.curve for path, (run, _) in self.finished.items())

    def trained_twice(self) -> int:
        later = ((run, self.epochs[position:]) for run, position in self.finished.values())
        return sum(any(epoch[1] == identity(run) for epoch in epochs) for run, epochs in later)

    def numbers(self) -> dict:
        """All that each run computed."""
        return {
            identity(run): (run.trial, run.state, run.test, [(epoch.figures, epoch.validation) for epoch in run.curve])
            for run in self.runs()
        }


def _lives(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _figures(report: dict) -> list:
    (split,) = report["splits"]
    return [split["verdict"], *({key: row[key] for key in row.keys() - VARYING} for row in split["results"])]


def main(faults: int = 100, seed: int = 0, disk: Annotated[Path | None, typer.Option(hidden=True)] = None) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if disk is None:
            mount = [
                "unshare",
                "--map-root-user",
                "--mount",
                "sh",
                "-c",
                'mount -t tmpfs -o size=64m none "$0" && "$@"',
            ]
            sys.exit(subprocess.call([*mount, folder, sys.executable, *sys.argv, "--disk", folder]))
        with tracking_server(folder) as relay:
            source = random.Random(seed)
            unbroken, soak = (Soak(folder / name, disk / name, relay) for name in ("unbroken", "soak"))
            expected = unbroken.run([], source)
            moments = sorted(source.sample(range(1, len(unbroken.epochs) * 4 // 5), faults))
            report, statuses = soak.run(moments, source), relay.statuses()
        theirs, ours = unbroken.numbers(), soak.numbers()
        problems = {
            "faults that were not injected": len(moments),
            "finished runs lost": soak.lost(),
            "finished runs trained again": soak.trained_twice(),
            "processes left behind": unbroken.left_behind + soak.left_behind,
            "runs that differ from the unbroken ones": sum(ours.get(run) != theirs.get(run) for run in ours | theirs),
            "runs without one true copy in MLflow": sum(
                statuses.get(run.key) != [STATUS[run.state]] for run in soak.runs()
            ),
            "reports that differ": int(_figures(report) != _figures(expected)),
        }
        print(f"{soak.faults.total()} faults {dict(soak.faults)}, over {soak.commands} commands and {len(ours)} runs")
        print(f"{len(soak.epochs)} epochs were started, and {len(unbroken.epochs)} in the unbroken run")
        print("\n".join(f"{count} {problem}" for problem, count in problems.items()))
        sys.exit(any(problems.values()))


if __name__ == "__main__":
    typer.run(main)
