"""One row's result on one split: a sweep's final, or another tool's lists."""

import shlex
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from harness.metric_names import VISITS
from harness.reporting.effort import Effort
from harness.reporting.significance import Values, per_user
from harness.workspace.folders import OutsideFolder, RowFolder, RunFolder, SweepFolder
from harness.workspace.records.finals import Final, SeedStats
from harness.workspace.records.runs import ranked
from harness.workspace.records.setups import Settings, Setup
from harness.workspace.rows import Row

Obstacle = tuple[str, str]  # what is wrong, and the command that ends it


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(ABC):
    """Its figures come from the per-query results of the seeds that have them."""

    row: Row
    folder: RowFolder
    setup: Setup
    runs: dict[int, RunFolder]  # by seed, of those that have per-query results
    seeds_tried: int
    deterministic: bool
    diffusion: bool
    converged: bool | None  # None if that is unknown
    evaluation: int
    looks: int

    @property
    def model(self) -> str:
        return self.row.model

    @property
    def seeds(self) -> list[int]:
        return list(self.runs)

    @cached_property
    def queries(self) -> dict[int, pa.Table]:
        tables = {seed: folder.queries() for seed, folder in self.runs.items()}
        return {
            seed: table.select([one for one in table.column_names if one != "top"]) for seed, table in tables.items()
        }

    @property
    def lacks_second_seed(self) -> bool:
        """One seed of a random model says nothing of its spread, so no difference to it can be tested."""
        return len(self.seeds) == 1 and not self.deterministic

    @property
    def missing_seeds(self) -> list[Obstacle]:
        """Like ``handicaps``. These also keep it from beating others, since a missing seed may be its worst."""
        if lost := self.seeds_tried - len(self.seeds):
            return [(f"has lost {lost} of its seeds", self.seeds_command(self.seeds_tried))]
        return [("needs a second seed", self.seeds_command(5))] if self.lacks_second_seed else []

    @cached_property
    def handicaps(self) -> list[Obstacle]:
        """The reasons why it has not had its full chance, and so is not beaten."""
        return self.missing_seeds

    @abstractmethod
    def seeds_command(self, seeds: int) -> str:
        """From the workspace's folder, this gives the row so many seeds."""

    def has(self, metric: str) -> bool:
        """Whether every seed has it. A name such as revisit/recall@20 also needs a query of that kind."""
        kind, _, name = metric.partition("/")
        if kind in VISITS and self.setup.data.scenario == "poi":
            return self.has(name) and all(len(self._values(table, metric)) for table in self.queries.values())
        return all(metric in table.column_names for table in self.queries.values())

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


@dataclass(frozen=True, eq=False, kw_only=True)
class TunedResult(Result):
    folder: SweepFolder
    final: Final
    effort: Effort
    fixed: Settings  # by the user
    parent: Row | None  # the row whose winner it took over, if it was not tuned itself

    @cached_property
    def handicaps(self) -> list[Obstacle]:
        found, final, command = self.missing_seeds, self.final, self.seeds_command(self.seeds_tried)
        if not final.converged:
            found.append(("was cut short by a limit", f"{command} --until-converged"))
        if any(trial.trial not in [final.trial, *final.candidates] for trial in ranked(self.folder.trials())[:1]):
            found.append(("has found a better trial since its final", command))
        return found

    def seeds_command(self, seeds: int) -> str:
        top = f" --top {len(self.final.candidates)}" * (len(self.final.candidates) > 1)
        return f"python -m harness.final --sweep {self.folder.path.name} --seeds {seeds}{top}"

    @property
    def command(self) -> str:
        """From the workspace's folder, this trains and tests the first seed again."""
        config = "/".join(self.folder.final_config.parts[-4:])
        flags = [
            f"--model={self.model}",
            *self.folder.record.data_flags,
            f"--config={config}",
            f"--seed={self.seeds[0]}",
        ]
        if (run := self.runs[self.seeds[0]].load()) and run.repeatable:
            flags.append("--repeatable")
        return shlex.join(["python", "-m", "harness.train", *flags, "--test"])


@dataclass(frozen=True, eq=False, kw_only=True)
class OutsideResult(Result):
    folder: OutsideFolder

    def seeds_command(self, seeds: int) -> str:
        record = self.folder.record
        flags = [*record.data_flags, *["--keep-seen"] * (not self.setup.rules.hide_seen), f"--name={record.name}"]
        return f"{shlex.join(['python', '-m', 'harness.score', *flags])} --lists ONE_FILE_FOR_EACH_SEED..."
