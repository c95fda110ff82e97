"""Trains the model of a suite's ``command``: exports the data, runs the program, and keeps its lists.

It all happens on a worker, which has no test rows. So the lists for test are written without them, and are scored only
if the run wins.
"""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from harness.datasets.dataset import Dataset, SearchData
from harness.datasets.exports import write_lists, write_parts
from harness.datasets.queries import query_kind
from harness.datasets.readers.columns import ColumnChoice
from harness.datasets.readers.lists import read_lists
from harness.evaluation.holdouts import Holdout, next_queries
from harness.evaluation.metrics import depth_needed
from harness.evaluation.outside_lists import checked_lists
from harness.metric_names import metrics_at
from harness.training.children import run_child, scratch_and_group
from harness.training.models import Model
from harness.workspace.records.runs import Run
from recommenders import plugins
from recommenders.errors import InputError
from recommenders.programs import Part, Program

CPU = torch.device("cpu")
WANTED_DEPTH = 100  # more than most runs need, so that a report can add cut-offs later
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


class CommandError(RuntimeError):
    """An outside program has failed, or its lists cannot be used."""


def require_runnable(kind: type[Program], dataset: Dataset) -> None:
    """Refuse a command that cannot start, or that could not be scored fairly on this data."""
    data, label, command = dataset.visible, dataset.info.label, kind.command
    first = command.command[0].format()
    if not shutil.which(kind.folder / first if os.sep in first else first, path=_search_path()):
        raise InputError(f"The command of {command.name} starts with {first}, and there is no such program to run.")
    if query_kind(data) != "together" and (data.validation.several_of_a_user or dataset.test.several_of_a_user):
        raise InputError(
            f"A test query of {label} holds its user's earlier test rows, which a command is never given. Use a "
            "protocol with `split: leave-one-out`, or give the program's finished lists to harness.score."
        )
    parts_differ = data.scenario in ("sequential", "poi") or data.cold_start == "items"
    if parts_differ and "part" not in command.placeholders:
        raise InputError(f"On {label}, test asks for other lists than validation, so the command needs {{part}}.")


def require_depth(model: Model, depth: int) -> None:
    """A command's test lists cannot be made longer afterwards."""
    if isinstance(model, Program) and model.depth("test") < depth:
        raise InputError(f"its command listed only {model.depth('test')} unseen items for some users.")


def make_lists(model: Program, run: Run, data: SearchData) -> None:
    """Run the command for each part that the run needs. Without {part} it runs once, and its lists serve for both."""
    runs_once = "part" not in model.command.placeholders
    parts: list[Part] = ["validation", "test"]
    if run.refit is not None:
        parts = ["test"]
    elif run.is_trial and not runs_once:
        parts = ["validation"]
    for served in [parts] if runs_once else [[part] for part in parts]:
        asked = {part: _asked(data, part, run.setup.rules.hide_seen) for part in served}
        depth = depth_needed([*metrics_at(data.cutoffs), run.setup.rules.metric])
        with _lists_written(model, run, data, served[-1], asked[served[-1]], depth) as path:
            listed = read_lists(path, data.ids, run.setup.data.label, ColumnChoice(table="lists"), [])
            for part, holdout in asked.items():
                top = checked_lists(listed, data.ids, holdout, drop_seen=True, least=depth).top
                lists = top.new_full((data.user_count, top.shape[1]), -1)
                model.keep(part, lists.index_copy(0, holdout.queries.users, top))


def _asked(data: SearchData, part: Part, hide_seen: bool) -> Holdout:
    """The part's queries, without answers. It has one for each user who can have a held-out row."""
    earlier = [*data.known, data.validation] if part == "test" else data.known
    queries, hidden = next_queries(data, earlier, hide_seen, CPU)
    users, candidates = np.arange(data.user_count), None
    if data.scenario == "cross-domain" or data.cold_start == "users":
        users = np.setdiff1d(users, data.train.users)
    if data.cold_start == "items":
        items = np.arange(data.item_count)
        in_validation = np.isin(items, data.validation.items)
        in_test = ~in_validation & ~np.isin(items, data.train.items)
        candidates = torch.from_numpy(in_test if part == "test" else in_validation)
    rows = torch.from_numpy(users)
    no_answers = replace(queries.histories, ends=queries.histories.starts)[rows]
    return Holdout(data.item_count, queries[rows], no_answers, hidden and hidden[rows], candidates=candidates)


@contextmanager
def _lists_written(
    model: Program, run: Run, data: SearchData, part: Part, asked: Holdout, depth: int
) -> Iterator[Path]:
    """Run the command, and yield the file of its lists. A complaint about them in the block becomes a CommandError."""
    command = model.command
    if command.snapshot(model.folder).program != plugins.in_use()["model", run.setup.model].snapshot.program:
        raise CommandError(f"the files of {command.name} are not as they were when this command read them")
    with scratch_and_group() as (scratch, group):
        folder, lists = scratch / "data", scratch / "lists.csv"
        write_parts(data, data.parts, folder, command.format)
        length = _write_request(data, asked, max(depth, WANTED_DEPTH), folder)
        given = {"data": folder, "part": part, "lists": lists, "length": length, "seed": run.seed}
        words = command.words(model.config.as_words() | given)
        print(f"In {model.folder}: {shlex.join(words)}", file=sys.stderr, flush=True)
        time_limit = run.setup.rules.time_limit if run.refit is None else None
        fault, output = run_child(words, model.folder, _variables(model), group, time_limit)
        if fault is None and not (lists.is_file() and lists.stat().st_size):
            fault = "ended without writing to {lists}"
        if fault:
            said = output.strip().splitlines()[-1:]
            raise _failure(", after printing: ".join([f"the program {fault}", *said]), words, output)
        try:
            yield lists
        except InputError as error:
            problem = str(error).replace(str(lists), "{lists}").rstrip(".")
            raise _failure(f"its lists cannot be used: {problem}", words, output) from None


def _failure(cause: str, words: list[str], output: str) -> CommandError:
    error = CommandError(cause)
    error.add_note(f"The command was: {shlex.join(words)}")
    if output.strip():
        error.add_note(f"Its output ended with:\n{output.rstrip()}")
    return error


def _write_request(data: SearchData, asked: Holdout, depth: int, folder: Path) -> int:
    """Write who needs a list, how long, and of which items. Returns the longest length."""
    items = data.ids.items if asked.candidates is None else data.ids.items.filter(asked.candidates.numpy())
    seen = asked.relevant.lengths if asked.hidden is None else asked.hidden.lengths
    lengths = (depth + seen).clamp(max=len(items)).numpy()
    tables = {
        "users.csv": pa.table({"user": data.ids.users.take(asked.queries.users.numpy()), "length": lengths}),
        "items.csv": pa.table({"item": items}),
    }
    for name, table in tables.items():
        write_lists(table.to_batches(), table.schema, folder / name)
    return int(lengths.max())


def _variables(model: Program) -> dict[str, str]:
    """The program gets the run's own threads and GPU."""
    variables = dict.fromkeys(THREAD_VARIABLES, str(torch.get_num_threads()))
    device = model.data.device
    if device.type == "cpu":
        variables["CUDA_VISIBLE_DEVICES"] = ""
    elif device.index is not None:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        variables["CUDA_VISIBLE_DEVICES"] = visible.split(",")[device.index] if visible else str(device.index)
    return variables | {"PATH": _search_path(), "PYTHONUNBUFFERED": "1"}


def _search_path() -> str:
    """On it, ``python`` is the harness's own, even if its environment was not activated."""
    return os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
