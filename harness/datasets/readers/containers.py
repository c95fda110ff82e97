"""Loads the containers of arrays. None of them runs anything that a file names."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.numpy
from numpy.lib import format as npy
from numpy.typing import NDArray

from harness.datasets.limits import require_archive_within, require_within
from harness.datasets.readers.columns import ColumnChoice, bare
from harness.datasets.readers.opening import open_bytes, plain_name
from harness.datasets.readers.sheets import TEXT
from recommenders.errors import InputError

Arrays = dict[str, NDArray[Any]]  # by name; a file's only array has none


def _npy(path: Path) -> Arrays:
    with open_bytes(path) as file:  # These are numpy.load's readers. It seeks backwards, which a .zst stream cannot.
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        require_within(path, read_header(file)[0][0], "rows")
    with open_bytes(path) as file:
        return {"": npy.read_array(file, allow_pickle=False)}


def _npz(path: Path) -> Arrays:
    with open_bytes(path) as file, np.load(file, allow_pickle=False) as archive:
        return dict(archive)


def _torch(path: Path) -> Arrays:
    import torch  # only now, since data is prepared without it

    def as_array(value: object) -> NDArray[Any]:
        if not isinstance(value, torch.Tensor):
            return np.asarray(value)
        return (value.float() if value.is_floating_point() else value).detach().to_dense().numpy()

    with open_bytes(path) as file:
        content = torch.load(file, map_location="cpu", weights_only=True)
    named = content if isinstance(content, Mapping) else {"": content}
    return {str(name): as_array(value) for name, value in named.items()}


def _safetensors(path: Path) -> Arrays:
    with open_bytes(path) as file:
        return dict(sorted(safetensors.numpy.load(file.read()).items()))


LOADERS: dict[str, Callable[[Path], Arrays]] = {
    ".npy": _npy,
    ".npz": _npz,
    ".pt": _torch,
    ".pth": _torch,
    ".safetensors": _safetensors,
}


def array_files(folder: Path) -> list[Path]:
    files = (file for file in sorted(folder.iterdir()) if not file.name.startswith("."))
    return [file for file in files if file.suffix.casefold() in LOADERS]


def read_arrays(path: Path) -> Arrays:
    """A folder's arrays have the names of their files."""
    if path.is_dir():
        return {file.stem + name: array for file in array_files(path) for name, array in read_arrays(file).items()}
    if plain_name(path).suffix not in LOADERS:
        raise InputError(f"{path} is not read as an array. Save it as one of {', '.join(LOADERS)}.")
    try:
        require_archive_within(path)
        return LOADERS[plain_name(path).suffix](path)
    except InputError:
        raise
    except Exception as error:  # a malformed container can raise nearly anything
        cause = f"it is damaged, or holds more than plain arrays ({type(error).__name__})"
        raise InputError(f"{path} was refused, and none of it was run: {cause}.") from None


def checked_matrix(matrix: NDArray[Any], path: Path) -> NDArray[Any]:
    """It must have two dimensions, and finite numbers."""
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2 or not matrix.size:
        raise InputError(f"{path} must hold a matrix of numbers, and holds {matrix.dtype} in the shape {matrix.shape}.")
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(f"{path}, row {row}, column {column} (from 0): {matrix[row, column]} is not finite.")
    return matrix


def as_id_list(array: NDArray[Any], path: Path) -> pa.Array:
    if array.ndim != 1 or array.dtype.kind not in "iuUS" or len(np.unique(array)) < len(array):
        raise InputError(f"The ids in {path} must be one list of distinct whole numbers or texts.")
    return pa.array(array.astype(str), TEXT)


def read_vectors(path: Path, chosen: list[str], notices: list[str]) -> tuple[pa.Array | None, NDArray[Any]]:
    """A matrix, and its rows' ids if the container has them: as a list beside it, or as the name of each vector."""
    arrays = read_arrays(path)
    flat = [name for name, array in arrays.items() if array.ndim == 1]
    id_names = [name for name in flat if bare(name) == "ids" or ColumnChoice(table="items").is_header([name])]
    one_each = all(array.ndim == 1 or array.shape[:-1] == (1,) for array in arrays.values())
    if path.is_dir() or (one_each and len(arrays) > 1 and not id_names):
        if not one_each or len({array.size for array in arrays.values()}) != 1:
            raise InputError(f"{path} must hold one vector for each item, and all of one length.")
        return pa.array(list(arrays), TEXT), checked_matrix(np.vstack(list(arrays.values())), path)
    names = chosen or [name for name, array in arrays.items() if array.ndim == 2] or list(arrays)
    if len(names) != 1 or names[0] not in arrays or len(id_names) > 1:
        raise InputError(f"{path} holds the arrays {', '.join(list(arrays)[:20])}. A card's `column` must name one.")
    others = [name for name in arrays if name not in (*names, *id_names)]
    if others and not chosen:
        notices.append(f"{path.name}: not used: {', '.join(others[:20])}. A card's `column` chooses.")
    return as_id_list(arrays[id_names[0]], path) if id_names else None, checked_matrix(arrays[names[0]], path)
