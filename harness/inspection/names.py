"""Refuses a mistyped name at once, before a command spends seconds on importing torch."""

from pathlib import Path

from harness.datasets.sources import find_source
from harness.inspection.lookup import folder_named
from harness.requests import DataRequest
from harness.workspace.layout import Workspace
from recommenders.registry import model_name


def check_names(root: Path, data: DataRequest, model: str | None = None, sweep: str | None = None) -> None:
    """Raises InputError if one that is given means nothing. ``root`` is the workspace's."""
    if model:
        model_name(model)
    if data.dataset and not Path(data.dataset).exists():
        find_source(data.dataset, data.data_dir, data.target)
    if sweep:
        folder_named(sweep, Workspace(root).sweeps())
