"""One model's result on one split, with all that it took and all that regenerates it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from harness.reporting.significance import Values, per_user
from harness.workspace.layout import SweepFolder, Workspace
from harness.workspace.records import Final, LedgerEntry, Run, SeedStats, ranked


@dataclass(frozen=True)
class Effort:
    """Over every sweep of the model on the split."""

    sweeps: int
    trials: int
    pruned: int
    failed: int
    seconds: float
    looks: int
    runs: Sequence[Run] = field(repr=False)

    @classmethod
    def of(cls, sweeps: Sequence[SweepFolder], looks: Sequence[LedgerEntry]) -> "Effort":
        trials = [trial for sweep in sweeps for trial in sweep.trials() if not trial.inherited_from]
        states = [trial.state for trial in trials if trial.judged]
        return cls(
            sweeps=len(sweeps),
            trials=len(states),
            pruned=states.count("pruned") + states.count("paused"),
            failed=states.count("failed"),
            seconds=sum(trial.seconds for trial in trials),
            looks=sum(any(sweep.shares_test_with(look) for sweep in sweeps) for look in looks),
            runs=trials,
        )

    def progress(self, metric: str) -> list[tuple[float, float]]:
        """The seconds spent and the best validation score, each time that rose, as if epochs had run one at a time."""
        steps = []
        for run in self.runs:
            own = [epoch for epoch in run.curve if not epoch.shared]
            for epoch in own:
                scores = run.validation if epoch is own[-1] else (epoch.final_stage and epoch.validation) or {}
                score = None if run.state == "failed" else scores.get(metric)
                steps.append((epoch.ended_at, epoch.seconds + (epoch.validation_seconds or 0), score))
        spent, rises = 0.0, list[tuple[float, float]]()
        for _, seconds, score in sorted(steps, key=lambda step: step[0]):
            spent += seconds
            if score is not None and (not rises or score > rises[-1][1]):
                rises.append((spent, score))
        return rises


@dataclass(frozen=True, eq=False)
class Result:
    """Its figures come from the per-query results of the seeds that have them."""

    workspace: Workspace
    sweep: SweepFolder
    final: Final
    effort: Effort

    @property
    def model(self) -> str:
        return self.final.setup.model

    @cached_property
    def queries(self) -> dict[int, pa.Table]:
        folders = {seed: self.sweep.final_seed(self.final, seed) for seed in self.final.seeds}
        tested = {seed: folder for seed, folder in folders.items() if folder.has_test(self.final.evaluation)}
        return {seed: folder.queries().drop_columns("top") for seed, folder in tested.items()}

    @property
    def seeds(self) -> list[int]:
        return list(self.queries)

    @property
    def deterministic(self) -> bool:
        return len(self.final.seeds) == 1 and self.final.validation[self.final.setup.rules.metric].std == 0

    @property
    def lacks_second_seed(self) -> bool:
        """One seed of a random model says nothing of its spread, so no difference to it can be tested."""
        return len(self.seeds) == 1 and not self.deterministic

    @property
    def missing_seeds(self) -> list[tuple[str, str]]:
        """Like ``handicaps``. These also keep it from beating others, since a missing seed may be its worst."""
        if lost := len(self.final.seeds + self.final.failed_seeds) - len(self.seeds):
            return [(f"has lost {lost} of its seeds", self.final_command())]
        return [("needs a second seed", self.final_command(5))] if self.lacks_second_seed else []

    @cached_property
    def handicaps(self) -> list[tuple[str, str]]:
        """The reasons why it has not had its full chance, and so is not beaten, each with the command that ends it."""
        found, final = self.missing_seeds, self.final
        if not final.converged:
            found.append(("was cut short by a limit", f"{self.final_command()} --until-converged"))
        if any(trial.trial not in [final.trial, *final.candidates] for trial in ranked(self.sweep.trials())[:1]):
            found.append(("has found a better trial since its final", self.final_command()))
        return found

    def final_command(self, seeds: int | None = None) -> str:
        """From the workspace's folder, this brings its final up to date."""
        seeds = seeds or len(self.final.seeds + self.final.failed_seeds)
        top = f" --top {len(self.final.candidates)}" * (len(self.final.candidates) > 1)
        return f"python -m harness.final --sweep {self.sweep.path.name} --seeds {seeds}{top}"

    @property
    def command(self) -> str:
        """From the workspace's folder, this trains and tests the first seed again."""
        config = self.sweep.final_config.relative_to(self.workspace.root).as_posix()
        flags = [
            f"--model={self.model}",
            *self.sweep.record.data_flags,
            f"--config={config}",
            f"--seed={self.seeds[0]}",
        ]
        return shlex.join(["python", "-m", "harness.train", *flags, "--test"])

    def has(self, metric: str) -> bool:
        return metric in self.final.test

    def spread(self, metric: str) -> SeedStats:
        return SeedStats.of(list(self.by_seed(metric).values()), self.deterministic)

    def by_seed(self, metric: str) -> dict[int, float]:
        return {seed: float(self._values(table, metric).mean()) for seed, table in self.queries.items()}

    def by_seed_and_user(self, metric: str) -> Values:
        """A row for each seed. Cells of one split have their users in the same order."""
        tables = list(self.queries.values())
        users = tables[0]["user"].combine_chunks().dictionary_encode().indices.to_numpy()[self._rows(tables[0], metric)]
        return np.stack([per_user(self._values(table, metric), users) for table in tables])

    def _values(self, table: pa.Table, metric: str) -> Values:
        name = metric if metric in table.column_names else metric.partition("/")[2]
        values: Values = table[name].to_numpy()[self._rows(table, metric)]
        return values

    @staticmethod
    def _rows(table: pa.Table, metric: str) -> np.typing.NDArray[np.bool_] | slice:
        if metric in table.column_names:
            return slice(None)
        return np.asarray(table["revisit"].to_numpy() == metric.startswith("revisit/"))
