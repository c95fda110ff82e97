"""One row's result on one split: a sweep's final, or another tool's lists."""

import shlex
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from harness.metric_names import VISITS
from harness.reporting.caveats import Caveat, own_caveats
from harness.reporting.effort import Effort
from harness.reporting.significance import Values, per_user, user_shares
from harness.reporting.sweep_diagnostics import telling_edges
from harness.workspace.folders import OutsideFolder, RowFolder, RunFolder, SweepFolder
from harness.workspace.records.finals import Final, SeedStats
from harness.workspace.records.runs import Run
from harness.workspace.records.setups import Settings, Setup
from harness.workspace.records.sweeps import ShippedSearch, Standing
from harness.workspace.rows import Row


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

    @cached_property
    def caveats(self) -> list[Caveat]:
        """The reasons why it has not had its full chance, whichever row it is compared with."""
        if lost := self.seeds_tried - len(self.seeds):  # a missing seed may be its worst
            return [Caveat(f"has lost {lost} of its seeds", self.seeds_command(self.seeds_tried), "", doubts_wins=True)]
        if self.lacks_second_seed:
            return [Caveat("needs a second seed", self.seeds_command(5), "", doubts_wins=True)]
        return []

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
        users = self._users(metric)
        return np.stack([per_user(self._values(table, metric), users) for table in self.queries.values()])

    def user_shares(self, metric: str) -> Values:
        return user_shares(self._users(metric))

    def _users(self, metric: str) -> np.typing.NDArray[np.intp]:
        """A number for the user of each query."""
        table = next(iter(self.queries.values()))
        numbers = table["user"].combine_chunks().dictionary_encode().indices.to_numpy()
        return np.asarray(numbers[self._rows(table, metric)])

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
    trials: list[Run]  # of its sweep
    effort: Effort  # of all of the row's sweeps
    search: Effort  # of those that could have supplied its config, since they have its code and were not dropped
    fixed: Settings  # by the user
    standing: Standing
    same_code: frozenset[SweepFolder]  # the sweeps on its split whose results may stand beside its own
    shipped: ShippedSearch | None  # the search behind its config or its parent's, if that ships with the harness
    judged_in: str  # the metric that decides on its split
    parent: Row | None  # the row whose winner it took over, if it was not tuned itself
    parent_has_moved_on: bool = False  # the report shows another winner of that row

    @cached_property
    def caveats(self) -> list[Caveat]:
        return [*super().caveats, *own_caveats(self)]

    @property
    def edges(self) -> dict[str, str]:
        """The axes whose range the winner lies at an end of."""
        return telling_edges(self.folder.record.spec, self.final.config, len(self.trials))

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
