"""A final's winner, opened to recommend."""

import shlex
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from harness.datasets.dataset import Dataset
from harness.datasets.store import find_stored, is_stored, reopen
from harness.evaluation.holdouts import next_queries
from harness.evaluation.ranking import queries_per_batch, rank
from harness.experiments.lookup import by_model, changed_code, sweep_dataset, usable_sweeps
from harness.training.runs import trained_model
from harness.training.seeds import stream
from harness.workspace.layout import RunFolder, SweepFolder, Workspace, best_final
from harness.workspace.records import Run
from recommenders.errors import InputError

SCHEMA = pa.schema({"user": pa.string(), "rank": pa.int64(), "item": pa.string(), "score": pa.float32()})


class Winner:
    def __init__(self, folder: RunFolder, dataset: Dataset, device: torch.device, home: Path) -> None:
        run = folder.load()
        if run is None or not folder.weights.exists():
            raise InputError(f"The winner's weights are gone. Delete {folder.path}, and run harness.final again.")
        if changed := changed_code(run.setup, home):
            raise InputError(f"{', '.join(changed)} has changed since these weights were trained.")
        self.run, self.dataset = run, dataset
        self.model = trained_model(run, run.scored_config, folder.weights, dataset.visible, device).eval()
        with stream(device, run.seed, "score"), torch.no_grad():
            self.scorer = self.model.scorer()

    def lists(self, users: Iterable[object] | None, k: int, as_tested: bool) -> Iterator[pa.RecordBatch]:
        """A few users at a time, so that memory does not grow with their number. The request is checked at once."""
        if k < 1:
            raise InputError(f"k must be at least 1, not {k}.")
        return self._lists(self._numbers(users), min(k, self.dataset.visible.item_count), as_tested)

    def _numbers(self, users: Iterable[object] | None) -> torch.Tensor:
        ids = self.dataset.ids.users
        if users is None:
            return torch.arange(len(ids))
        named = list(dict.fromkeys(str(user).strip() for user in users))
        numbers = pc.index_in(pa.array(named, ids.type), ids).to_pylist()
        if unknown := [name for name, number in zip(named, numbers, strict=True) if number is None]:
            more = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
            raise InputError(
                f"{self.dataset.info.name} has no user '{unknown[0]}'{more}. Its ids look like '{ids[0]}'. The "
                "protocol drops users with too few rows, and `python -m harness.prepare` shows how many."
            )
        return torch.tensor(numbers, dtype=torch.long)

    def _lists(self, users: torch.Tensor, k: int, as_tested: bool) -> Iterator[pa.RecordBatch]:
        data, ids, device = self.dataset.visible, self.dataset.ids, self.model.data.device
        parts = [data.train, data.validation, *([] if as_tested else [self.dataset.test])]
        queries, hidden = next_queries(data, parts, self.run.setup.rules.hide_seen, device)
        for batch in torch.split(users, queries_per_batch(data.item_count)):
            rows = batch.to(device)
            with stream(device, self.run.seed, "score"), torch.no_grad():
                ranked = rank(self.scorer, queries[rows], None if hidden is None else hidden[rows], data.item_count, k)
            scores, items = ranked.scores.float().cpu().numpy(), ranked.top.cpu().numpy()
            row, place = np.nonzero(items >= 0)
            listed = ids.items.take(items[row, place])
            columns = [ids.users.take(batch.numpy()[row]), place + 1, listed, scores[row, place]]
            yield pa.record_batch(columns, names=SCHEMA.names).cast(SCHEMA)


def workspace_winner(workspace: Workspace, sweeps: Sequence[SweepFolder], device: torch.device) -> Winner:
    """The best final among one model's sweeps, at its best seed on validation."""
    if not (finished := [sweep for sweep in sweeps if sweep.final_record.exists()]):
        raise InputError("No final matches, and only finals keep weights. Run `python -m harness.final` first.")
    group, *others = by_model(usable_sweeps(workspace, finished))
    if others:
        models = ", ".join(one[0].record.spec.setup.model for one in (group, *others))
        raise InputError(f"Several models have a final. Name one of {models}.")
    chosen = best_final(group)
    assert chosen is not None
    sweep, best = chosen
    dataset = sweep_dataset(workspace, sweep)
    return Winner(sweep.final_seed(best, best.best_seed), dataset, device, workspace.root)


def tracked_winner(workspace: Workspace, run_id: str, device: torch.device) -> Winner:
    from harness.tracking.artifacts import download_winner  # only now, so that a workspace's winner needs no MLflow

    with tempfile.TemporaryDirectory() as name:
        folder = download_winner(workspace, run_id, Path(name))
        info = Run.read(RunFolder(folder).record).setup.data
        data = folder / "data" if is_stored(folder / "data") else find_stored(workspace.prepared, info.fingerprint)
        if data is None:
            flags = ["--dataset", info.name, "--scenario", info.scenario, "--protocol", info.protocol]
            raise InputError(
                f"MLflow has only the fingerprint of this winner's data, {info.fingerprint}, and no prepared dataset "
                f"here has it. Run `python -m harness.prepare {shlex.join(flags)}` with the files and flags that it "
                "was tuned on, or have its final run again with --upload-data."
            )
        return Winner(RunFolder(folder), reopen(data), device, workspace.root)
