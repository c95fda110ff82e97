"""What a step of the check found, and the report of them all."""

import json
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from harness.training.slips import failure_cause


class WrongResultError(Exception):
    """A step ran, and what it computed is wrong."""


class NotInstalledError(Exception):
    """A step needs a library that this machine lacks."""


@dataclass(frozen=True)
class Finding:
    subject: str
    """The model, or the part of the harness, that was checked."""
    step: str
    """What was tried with it."""
    outcome: Literal["passed", "failed", "skipped"]
    """``passed``, ``failed`` or ``skipped``."""
    detail: str
    """What the step measured, or why it did not pass."""
    seconds: float
    """How long it took."""
    traceback: str | None = None
    """That of a failure, or null."""

    @classmethod
    def of(cls, subject: str, step: str, run: Callable[[], str]) -> "Finding":
        """``run`` says what it measured, or raises. Whatever it raises, the next step still gets its turn."""
        started = time.perf_counter()
        try:
            return cls(subject, step, "passed", run(), time.perf_counter() - started)
        except NotInstalledError as error:
            return cls(subject, step, "skipped", str(error), 0)
        except Exception as error:
            cause = str(error) if isinstance(error, WrongResultError) else failure_cause(error)
            return cls(subject, step, "failed", cause, time.perf_counter() - started, traceback.format_exc())

    def __str__(self) -> str:
        first_line = self.detail.partition("\n")[0]
        return f"{self.outcome:<8}{self.subject}, {self.step}: {first_line}"


def summary(findings: Sequence[Finding]) -> str:
    outcomes = [finding.outcome for finding in findings]
    counts = ", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in ("passed", "failed", "skipped"))
    return f"{counts}, in {sum(finding.seconds for finding in findings):.0f} s."


def as_json(machine: Mapping[str, str], findings: Sequence[Finding]) -> dict[str, object]:
    return {"format": 1, "machine": dict(machine), "steps": list(map(asdict, findings))}


def write_report(folder: Path, machine: Mapping[str, str], findings: Sequence[Finding]) -> Path:
    """Writes report.txt, whose path it returns, and report.json."""
    lines = [summary(findings), "", *(f"{name}: {value}" for name, value in machine.items()), "", *map(str, findings)]
    lines += [f"\n{finding.subject}, {finding.step}:\n{finding.traceback}" for finding in findings if finding.traceback]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "report.json").write_text(json.dumps(as_json(machine, findings), indent=1), encoding="utf-8")
    (folder / "report.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder / "report.txt"
