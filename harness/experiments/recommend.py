"""A final's winner, opened to recommend."""

import shlex
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from harness.datasets.dataset import Dataset
from harness.datasets.protocols import spelt_out
from harness.datasets.queries import query_kind
from harness.datasets.reopening import sweep_dataset
from harness.datasets.store import find_stored, is_stored, reopen
from harness.evaluation.holdouts import candidate_items, final_holdout, next_queries
from harness.evaluation.progress import Progress
from harness.evaluation.ranking import queries_per_batch, rank
from harness.experiments.usable import changed_code, winning_final
from harness.training.rescoring import scoring_as
from harness.training.runs import trained_model
from harness.workspace.folders import RunFolder, SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import Run
from recommenders.errors import InputError
from recommenders.inputs import Histories, Queries
from recommenders.programs import UNLISTED, Program

SCHEMA = pa.schema({"user": pa.string(), "rank": pa.int64(), "item": pa.string(), "score": pa.float32()})
NEW_USER = "new"  # the id in the list for a history of your own


class Winner:
    def __init__(self, folder: RunFolder, dataset: Dataset, device: torch.device, workspace: Workspace) -> None:
        run = folder.load()
        if run is None or not folder.weights.exists():
            raise InputError(f"The winner's weights are gone. Delete {folder.path}, and run harness.final again.")
        if changed := changed_code(workspace, run.setup):
            raise InputError(f"These weights cannot be used, because {changed}".rstrip())
        self.run, self.dataset = run, dataset if run.refit is None else dataset.refitted()
        self.model = trained_model(run, run.scored_config, folder.weights, dataset.visible, device).eval()
        with scoring_as(run, device):
            self.scorer = self.model.scorer()

    def schema(self, as_tested: bool) -> pa.Schema:
        """Where each test event is a query, the column ``query`` counts a user's from 1."""
        several = as_tested and query_kind(self.dataset.visible) != "together"
        return SCHEMA.append(pa.field("query", pa.int64())) if several else SCHEMA

    def lists(self, users: Iterable[object] | None, k: int, as_tested: bool) -> Iterator[pa.RecordBatch]:
        """A few users at a time, so that memory does not grow with their number. The request is checked at once."""
        self._require_able(as_tested)
        k, numbers = self._length(k), self._numbers(users, "user")
        if as_tested and (users is None or query_kind(self.dataset.visible) != "together"):
            return self._tested_lists(numbers, k)
        return self._next_lists(numbers, k, as_tested)

    def list_after(self, history: Iterable[object], k: int) -> pa.RecordBatch:
        """For a user whom the data does not have. ``history`` has the ids of their items, oldest first."""
        self._require_able(as_tested=False)
        if (scenario := self.dataset.info.scenario) in ("poi", "cross-domain"):
            raise InputError(f"A {scenario} query holds more than a list of items, so a history cannot stand for it.")
        items = self._numbers(history, "item").to(self.model.data.device)
        if not len(items):
            raise InputError("A history needs at least one item.")
        events = Histories.from_sorted(torch.zeros_like(items), items, 1)
        hidden = events if self.run.setup.rules.hide_seen else None
        # Their number lies past the data's, so a model that looks users up fails, and does not answer for someone else.
        query = Queries(items.new_full((1,), self.dataset.visible.user_count), events)
        try:
            return self._ranked(query, hidden, self._length(k), pa.array([NEW_USER]))
        except IndexError:
            raise InputError(
                f"{self.run.setup.model} learns something of each user, so it cannot score a new one."
            ) from None

    def _require_able(self, as_tested: bool) -> None:
        if isinstance(self.model, Program) and not as_tested:
            name = self.model.command.name
            raise InputError(f"{name} is a command, so there are only the lists that it wrote. Give --as-tested.")

    def _length(self, k: int) -> int:
        if k < 1:
            raise InputError(f"k must be at least 1, not {k}.")
        return min(k, self.dataset.visible.item_count)

    def _numbers(self, given: Iterable[object] | None, kind: Literal["user", "item"]) -> torch.Tensor:
        ids = self.dataset.ids.users if kind == "user" else self.dataset.ids.items
        if given is None:
            return torch.arange(len(ids))
        named = [str(one).strip() for one in given]
        named = list(dict.fromkeys(named)) if kind == "user" else named
        numbers = pc.index_in(pa.array(named, ids.type), ids).to_pylist()
        if unknown := [name for name, number in zip(named, numbers, strict=True) if number is None]:
            more = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
            raise InputError(
                f"{self.dataset.info.name} has no {kind} '{unknown[0]}'{more}. Its ids look like '{ids[0]}'. The "
                f"protocol drops {kind}s with too few rows, and `python -m harness.prepare` shows how many."
                + " For a new user, give --history."
                * (kind == "user")
            )
        return torch.tensor(numbers, dtype=torch.long)

    def _next_lists(self, users: torch.Tensor, k: int, as_tested: bool) -> Iterator[pa.RecordBatch]:
        data, device = self.dataset.visible, self.model.data.device
        parts = [*data.known, data.validation, *([] if as_tested else [self.dataset.test])]
        queries, hidden = next_queries(data, parts, self.run.setup.rules.hide_seen, device)
        candidates = candidate_items(data, self.dataset.test, device) if as_tested else None
        progress = Progress(len(users))
        for rows in torch.split(users.to(device), queries_per_batch(data.item_count, device)) if len(users) else ():
            yield self._ranked(queries[rows], None if hidden is None else hidden[rows], k, candidates=candidates)
            progress.add(len(rows))

    def _tested_lists(self, users: torch.Tensor, k: int) -> Iterator[pa.RecordBatch]:
        """In the final's own batches, since a batch of another shape could round two close scores the other way."""
        holdout = final_holdout(self.dataset, self.run.setup.rules.hide_seen, self.model.data.device)
        progress = Progress(len(holdout.queries))
        for rows, queries in holdout.batches(queries_per_batch(holdout.item_count, holdout.queries.users.device)):
            hidden = None if holdout.hidden is None else holdout.hidden[rows]
            if holdout.turns is None:
                yield self._ranked(queries, hidden, k, candidates=holdout.candidates)
            elif (wanted := torch.isin(queries.users, users.to(queries.users.device))).any():
                listed, turn = self._ranked(queries[wanted], hidden and hidden[wanted], k), int(holdout.turns[rows][0])
                yield listed.append_column("query", pa.array([turn + 1] * len(listed), pa.int64()))
            progress.add(len(queries))
        if holdout.turns is None:  # the users who have no test row
            yield from self._next_lists(users[~torch.isin(users, holdout.queries.users.cpu())], k, as_tested=True)

    def _ranked(
        self,
        queries: Queries,
        hidden: Histories | None,
        k: int,
        users: pa.Array | None = None,
        candidates: torch.Tensor | None = None,
    ) -> pa.RecordBatch:
        """``users`` has the id for each query, if that is not the data's."""
        ids = self.dataset.ids
        users = ids.users.take(queries.users.cpu().numpy()) if users is None else users
        with scoring_as(self.run, self.model.data.device):
            ranked = rank(self.scorer, queries, hidden, len(ids.items), k, candidates)
        scores, items = ranked.scores.float().cpu().numpy(), ranked.top.cpu().numpy()
        row, place = np.nonzero((items >= 0) & ((scores != UNLISTED) | (not isinstance(self.model, Program))))
        columns = [users.take(row), place + 1, ids.items.take(items[row, place]), scores[row, place]]
        return pa.record_batch(columns, names=SCHEMA.names).cast(SCHEMA)


def workspace_winner(
    workspace: Workspace, sweeps: Sequence[SweepFolder], device: torch.device, seed: int | None = None
) -> Winner:
    """The best final among one row's sweeps, at ``seed`` or else at its best seed on validation."""
    sweep, final = winning_final(workspace, sweeps)
    if seed is not None and seed not in final.seeds:
        raise InputError(
            f"The final of {sweep.path.name} has the seeds {', '.join(map(str, final.seeds))}, not {seed}."
        )
    folder = sweep.final_seed(final, seed or final.best_seed)
    return Winner(folder, sweep_dataset(workspace, sweep), device, workspace)


def tracked_winner(workspace: Workspace, run_id: str, device: torch.device) -> Winner:
    from harness.tracking.artifacts import download_winner  # only now, so that a workspace's winner needs no MLflow

    with tempfile.TemporaryDirectory() as name:
        folder = download_winner(workspace, run_id, Path(name))
        info = Run.read(RunFolder(folder).record).setup.data
        data = folder / "data" if is_stored(folder / "data") else find_stored(workspace.prepared, info.fingerprint)
        if data is None:
            protocol = spelt_out(info.definition, info.scenario) if info.definition else info.protocol
            flags = ["--dataset", info.name, "--scenario", info.scenario, "--protocol", protocol]
            raise InputError(
                f"MLflow has only the fingerprint of this winner's data, {info.fingerprint}, and no prepared dataset "
                f"here has it. Run `python -m harness.prepare {shlex.join(flags)}` with the files and flags that it "
                "was tuned on, or have its final run again with --upload-data."
            )
        return Winner(RunFolder(folder), reopen(data), device, workspace)
