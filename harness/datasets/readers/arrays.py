"""NumPy files, which must hold plain numbers."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from harness.datasets.limits import require_within
from harness.datasets.readers.opening import open_bytes
from recommenders.errors import InputError


def read_array(path: Path) -> NDArray[Any]:
    try:  # These are numpy.load's readers. It seeks backwards itself, which a .zst stream cannot.
        with open_bytes(path) as file:
            is_first_version = npy.read_magic(file) == (1, 0)
            shape, _, _ = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)
        require_within(path, shape[0] if shape else 1, "rows")
        with open_bytes(path) as file:
            return npy.read_array(file, allow_pickle=False)
    except InputError:
        raise
    except (ValueError, MemoryError, OverflowError) as error:
        raise InputError(f"{path} must hold a matrix of numbers, and NumPy cannot read one: {error}") from None


def checked_matrix(matrix: NDArray[Any], path: Path) -> NDArray[Any]:
    """It must have two dimensions, and finite numbers."""
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2 or not matrix.size:
        raise InputError(f"{path} must hold a matrix of numbers, and holds {matrix.dtype} in the shape {matrix.shape}.")
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(f"{path}, row {row}, column {column} (from 0): {matrix[row, column]} is not finite.")
    return matrix
