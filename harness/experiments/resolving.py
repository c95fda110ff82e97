"""From a request to the sweep that it means: checked first, and only then found or created."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.datasets.dataset import SearchData
from harness.datasets.loading import DataRequest
from harness.experiments.setups import resolve_run
from harness.search.choices import GRACE_EPOCHS
from harness.search.space_files import read_space
from harness.search.spaces import built_in_space, own_space
from harness.workspace.identity import differences
from harness.workspace.layout import SweepFolder, Workspace
from harness.workspace.records import Rules, SweepSpec
from recommenders import plugins
from recommenders.registry import model_class

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepRequest:
    model: str
    data: DataRequest
    rules: Rules = field(default_factory=Rules)
    fixed: Mapping[str, object] = field(default_factory=dict)
    space: Path | None = None
    pruner: str = "asha"
    grace: int = GRACE_EPOCHS


@dataclass(frozen=True)
class ResolvedSweep:
    spec: SweepSpec
    data: SearchData
    prepared: str
    data_flags: list[str]


def resolve_sweep(workspace: Workspace, request: SweepRequest, trains_here: bool = True) -> ResolvedSweep:
    """The test rows go no further than this."""
    kind = model_class(request.model)
    own = request.space and read_space(request.space, kind.config_class)
    checked = resolve_run(workspace, request.model, request.data, request.rules, request.fixed)
    model, dataset = checked.setup.model, checked.setup.data.name
    if own:
        space = own_space(model, dataset, request.fixed, own, lambda config: kind.check(config, checked.data))
    else:
        checked.require_fit(trains_here)
        space = built_in_space(model, dataset, request.fixed)
    grace = 0 if request.pruner == "none" else request.grace
    choices = [value for axis in space.axes.values() if isinstance(axis, list) for value in axis]
    code = plugins.digests([*space.reference.values(), *choices])
    setup = checked.setup.model_copy(update={"code": checked.setup.code | code})
    spec = SweepSpec(**dict(space), setup=setup, pruner=request.pruner, grace=grace)
    return ResolvedSweep(spec, checked.dataset.visible, checked.prepared, request.data.flags(setup.data))


def open_sweep(workspace: Workspace, definition: ResolvedSweep) -> SweepFolder:
    spec, setup = definition.spec, definition.spec.setup
    sweep, created = workspace.open_sweep(spec, definition.prepared, definition.data_flags)
    log.info("%s the sweep %s: %s on %s.", "Starting" if created else "Continuing", sweep.path.name, setup.model,
             setup.data.label)  # fmt: skip
    for other in workspace.sweeps() if created else []:
        earlier = other.record.spec
        if other != sweep and (earlier.setup.model, earlier.setup.data.name) == (setup.model, setup.data.name):
            differing = differences(spec, earlier, model_class(setup.model).config_class)
            log.info("It is not %s, which differs in %s.", other.path.name, ", ".join(differing))
    return sweep
