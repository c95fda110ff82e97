"""Scores another tool's top-K lists on test, so that they become a row of the report."""

import hashlib
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.datasets.dataset import Dataset
from harness.datasets.loading import open_dataset
from harness.datasets.protocols import is_definition
from harness.datasets.published import has_published_counts
from harness.datasets.readers.columns import ColumnChoice
from harness.datasets.readers.lists import read_lists
from harness.datasets.store import note_inputs
from harness.evaluation.holdouts import Holdout, final_holdout
from harness.evaluation.outside_lists import CheckedLists, checked_lists
from harness.experiments.test_set import CPU, evaluate_outside_lists
from harness.inspection.lookup import known_protocol
from harness.requests import DataRequest, given
from harness.workspace.folders import OUTSIDE_RECORD, OutsideFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import Run
from harness.workspace.records.setups import OUTSIDE, Rules, Setup
from harness.workspace.records.sweeps import OutsideLists
from harness.workspace.rows import checked_name
from recommenders.errors import InputError
from recommenders.names import fold

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoreRequest:
    name: str
    data: DataRequest
    files: Sequence[Path]  # one for each seed
    keep_seen: bool = False
    drop_seen: bool = False
    deterministic: bool = False
    diffusion: bool = False
    columns: str | None = None  # of the lists, as --list-columns gives them


def score_lists(workspace: Workspace, request: ScoreRequest) -> OutsideFolder:
    """Every file is checked before any is scored. Lists that this row already has add no look."""
    name, files = checked_name(request.name), request.files
    _check(request)
    columns = ColumnChoice.parse(request.columns, "lists")
    data = _like_the_sweeps(workspace, request.data)
    opened = open_dataset(data, workspace.prepared)
    dataset, info = opened.dataset, opened.dataset.info
    if not len(dataset.test):
        raise InputError(f"{info.label} has no test rows to score the lists on.")
    rules = Rules(hide_seen=not request.keep_seen and info.hides)
    holdout = final_holdout(dataset, rules.hide_seen, CPU)
    checked = [_read(path, dataset, holdout, columns, request.drop_seen) for path in files]
    note_inputs(opened.folder, files)

    record = OutsideLists(
        name=name,
        setup=Setup(model=OUTSIDE, model_version=0, data=info, rules=rules),
        files=[path.name for path in files],
        digests=[hashlib.sha256(lists.top.numpy().tobytes()).hexdigest()[:12] for lists in checked],
        depth=min(lists.top.shape[1] for lists in checked),
        diffusion=request.diffusion,
        deterministic=request.deterministic,
        at=time.time(),
        prepared=opened.folder.name,
        data_flags=opened.flags,
        as_published=has_published_counts(dataset),
    )
    if len(set(record.digests)) < len(files):
        log.warning("Some of these files hold the same lists. If they are copies, the spread over seeds is too small.")
    folder = _folder_for(workspace, record)
    for seed, lists in zip(record.seeds, checked, strict=True):
        if not folder.seed(seed).has_test():
            run = Run(setup=record.setup, config={}, seed=seed, state="complete")
            evaluate_outside_lists(workspace, folder.seed(seed), run, dataset, lists.top)
    with workspace.adding_rows():
        record.write(folder.path / OUTSIDE_RECORD)
    return OutsideFolder(folder.path)


def _read(path: Path, dataset: Dataset, holdout: Holdout, columns: ColumnChoice, drop_seen: bool) -> CheckedLists:
    """What was assumed is said before an error too, since a wrong guess is often its cause."""
    notices: list[str] = []
    try:
        listed = read_lists(path, dataset.ids, dataset.info.label, columns, notices)
        lists = checked_lists(listed, dataset.ids, holdout, drop_seen)
    finally:
        for notice in notices:
            log.info("Note: %s", notice)
    if lists.ignored:
        log.info("Note: %s has lists for %d users without a test row, which are not scored.", path, lists.ignored)
    if lists.seen:
        log.info("Note: %d hidden items were taken out of the lists in %s.", lists.seen, path)
    if lists.tied:
        log.info("Note: %d lists in %s have equal scores, which are put in order by lot.", lists.tied, path)
    return lists


def _check(request: ScoreRequest) -> None:
    paths = [path.resolve() for path in request.files]
    if not paths:
        raise InputError("Give --lists, with one file for each seed.")
    if repeated := [path for path in paths if paths.count(path) > 1]:
        raise InputError(f"{repeated[0].name} is given twice. Each file stands for another seed.")
    if request.deterministic and len(paths) > 1:
        raise InputError("--deterministic says that there is only one run, so give one file.")
    if request.keep_seen and request.drop_seen:
        raise InputError("Give --keep-seen or --drop-seen, not both.")


def _like_the_sweeps(workspace: Workspace, request: DataRequest) -> DataRequest:
    """Fill in the flags that were left out as the sweeps on that dataset have them, so that the rows share a column."""
    asked = {name: fold(str(value)) for name, value in given(replace(request, dataset="", data_dir=None)).items()}
    protocol = asked.pop("protocol", None) and known_protocol(request.protocol or "", workspace)
    fitting: dict[DataRequest, str] = {}
    for sweep in workspace.sweeps():
        info, flags = sweep.record.setup.data, sweep.record.data_flags
        stored = replace(DataRequest.from_flags(flags, request.data_dir), dataset=request.dataset)
        same_data = fold(Path(request.dataset).name) == fold(info.name) or f"--dataset={request.dataset}" in flags
        agrees = all(fold(str(getattr(stored, name))) == value for name, value in asked.items())
        if same_data and agrees and protocol in (None, info.protocol):
            fitting[stored] = f"--scenario {info.scenario} --protocol {info.protocol}"
    if len(tasks := sorted(set(fitting.values()))) > 1:
        raise InputError(f"This workspace has several splits of {request.dataset}. Give {', or '.join(tasks)}.")
    if not fitting:
        return request
    first = next(iter(fitting))
    # If several are left, they differ in a further flag, such as the split's seed. That keeps its default.
    filled = first if len(fitting) == 1 else replace(request, scenario=first.scenario, protocol=first.protocol)
    return replace(filled, protocol=request.protocol) if is_definition(request.protocol or "") else filled


def _folder_for(workspace: Workspace, record: OutsideLists) -> OutsideFolder:
    earlier = [
        folder
        for folder in workspace.row_folders()
        if isinstance(folder, OutsideFolder)
        and (folder.record.name, folder.record.setup.split) == (record.name, record.setup.split)
        and not folder.dropped
    ]
    if same := [folder for folder in earlier if folder.record.digests == record.digests]:
        record.key = same[0].record.key
        return same[0]
    if earlier:
        log.warning(
            "These lists take the place of %s's earlier ones. Give all of its seeds in one command.", record.name
        )
    return workspace.new_outside_folder(record)
