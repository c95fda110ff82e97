"""Keeps a command's output from replacing a file that the workspace has read or depends on."""

from collections.abc import Iterable
from pathlib import Path

from harness.datasets.store import input_files, input_names
from harness.workspace.layout import Workspace
from recommenders.errors import InputError


def protect_inputs(
    workspace: Workspace, outputs: Iterable[Path], other_names: Iterable[str] = (), flag: str = "--output"
) -> None:
    """Raise InputError if writing any of ``outputs`` would replace an input, or one of the workspace's records.

    A file's name is enough to protect it, because a project that was moved or copied has its data under new paths.
    ``other_names`` are the file names of data that was prepared outside this workspace.
    """
    names = {name.casefold() for name in (*input_names(workspace.prepared), *other_names)}
    inputs = [path for path in input_files(workspace.prepared) if path.exists()]
    for path in filter(Path.exists, outputs):
        if any(map(path.samefile, inputs)):
            raise InputError(f"{flag} would replace {path}, which a dataset was read from. Choose another path.")
        if path.name.casefold() in names:
            raise InputError(
                f"{flag} would replace {path}, and a dataset was read from a file of that name. Choose another path."
            )
        if any(map(path.resolve().is_relative_to, workspace.record_folders)):
            raise InputError(f"{flag} would replace {path}, which is part of the workspace. Choose another path.")
