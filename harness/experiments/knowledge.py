"""The configs that have done well for a model: in this workspace, and in the searches that ship with the harness.

Only validation scores choose them. Each is trained afresh, so it may come from other code, other data or other rules.
"""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal

from harness.datasets.cards import card_paths
from harness.declarations import Declaration, read_declaration, shipped
from harness.experiments.tuned import current_configs
from harness.search.search_space import SearchSpace
from harness.search.spaces import configure, space_file
from harness.search.starts import Proposal, far_apart
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import Run, StartOrigin
from harness.workspace.records.setups import Settings
from harness.workspace.records.sweeps import Sweep
from recommenders.diffusion.settings import SWITCH
from recommenders.errors import InputError
from recommenders.registry import MODELS, built_in_ancestor, model_class

log = logging.getLogger(__name__)

FROM_THE_WORKSPACE = 4  # configs at most, which leaves room for those that ship
FROM_THE_CLOSEST = 3  # of the closest sweep on the same dataset; every other sweep gives its best one


class StartingList(Declaration):
    """A file in search_spaces/starts. benchmarks/lists.py builds it."""

    format: Literal[1] = 1
    model_version: int  # it serves only this version of the model
    datasets: list[str]  # those that it was learned on
    configs: list[Settings]  # in the order in which to try them


def list_path(model: str) -> Path:
    return shipped("search_spaces") / "starts" / f"{model}.yaml"


def known_configs(workspace: Workspace, sweep: Sweep, variant_of: str | None = None) -> Iterator[Proposal]:
    """Those from which ``sweep`` should start, in their order. It may be an ablation or a control of another model."""
    if sweep.spec.cold:
        return
    related, data = _related_sweeps(workspace, sweep, variant_of), sweep.setup.data
    toys = [other for other in related if other.record.setup.data.synthetic and not data.synthetic]
    yield from _best_of([other for other in related if other not in toys], data.name)
    if built_in := built_in_ancestor(sweep.setup.model):
        yield from shipped_configs(built_in, data.name)
    yield from _best_of(toys, data.name)  # synthetic data says the least about real data


def _best_of(sweeps: Sequence[SweepFolder], dataset: str) -> list[Proposal]:
    found: list[Proposal] = []
    for sweep in sweeps:
        is_closest = not found and sweep.record.setup.data.name == dataset
        ranked = (_taken_from(sweep, run) for run in _best_first(sweep))
        found += islice(far_apart(ranked, SearchSpace(sweep.record.spec)), FROM_THE_CLOSEST if is_closest else 1)
        if len(found) >= FROM_THE_WORKSPACE:
            break
    return found


def _best_first(sweep: SweepFolder) -> list[Run]:
    """Its trials that have a score."""
    try:
        trials = sweep.trials()
    except InputError as error:  # another sweep's damage is no reason to stop this one
        log.warning("No start comes from %s. %s", sweep.path.name, error)
        return []
    return sorted((run for run in trials if run.score is not None), key=lambda run: -(run.score or 0))


def _related_sweeps(workspace: Workspace, ours: Sweep, variant_of: str | None) -> list[SweepFolder]:
    """Those of the same class, of ``variant_of`` or of its own parents, the closest first. None of their code is run.

    Another split of the same dataset is left out, because its validation rows may be this one's test rows.
    """
    data = ours.setup.data
    lineage = [_class_name(model) for model in (ours.setup.model, variant_of) if model]
    lineage += [kind.__name__ for kind in model_class(ours.setup.model).__mro__]

    def can_teach(theirs: Sweep) -> bool:
        other_split = theirs.setup.data.name == data.name and theirs.setup.data.fingerprint != data.fingerprint
        lacks_diffusion = _is_control(theirs) and not _is_control(ours)
        return _class_name(theirs.setup.model) in lineage and not (other_split or lacks_diffusion)

    def distance(theirs: Sweep) -> tuple[float, ...]:
        other_data = theirs.setup.data.name != data.name
        return other_data, lineage.index(_class_name(theirs.setup.model)), theirs.fixed != ours.fixed, -theirs.at

    related = [other for other in workspace.sweeps() if other.record.key != ours.key and can_teach(other.record)]
    return sorted(related, key=lambda other: distance(other.record))


def _class_name(model: str) -> str:
    """A class keeps its name when its file is edited, copied or moved."""
    return MODELS.get(model, model).rpartition(":")[2]


def _is_control(sweep: Sweep) -> bool:
    return sweep.fixed.get(SWITCH) is False


def _taken_from(sweep: SweepFolder, run: Run) -> Proposal:
    """If the trial was itself a start, the datasets that it came from are among the sources too."""
    datasets = {run.setup.data.name, *(run.start.datasets if run.start else [])}
    origin = StartOrigin(kind="workspace", name=f"{sweep.path.name}:{run.trial}", datasets=sorted(datasets))
    return Proposal(run.config, origin)


def shipped_configs(model: str, dataset: str) -> Iterator[Proposal]:
    """A config that was tuned on this dataset, and then the model's list. Without one, whatever else ships for it."""
    tuned = [
        Proposal(one.config, StartOrigin(kind="tuned", name=one.label, datasets=[one.dataset]))
        for one in current_configs(model)
    ]
    yield from (one for one in tuned if one.start and one.start.datasets == [dataset])

    listed = read_declaration(list_path(model), StartingList) if list_path(model).exists() else None
    if listed and listed.model_version == model_class(model).version:
        origin = StartOrigin(kind="list", name=model, datasets=listed.datasets)
        yield from (Proposal(config, origin) for config in listed.configs)
        return
    yield from tuned
    for name in space_file(model).presets:
        origin = StartOrigin(kind="preset", name=name, datasets=[name] if name in card_paths() else [])
        yield Proposal(configure(model, name).model_dump(mode="json"), origin)
