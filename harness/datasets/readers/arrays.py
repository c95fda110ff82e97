"""NumPy files, which must hold plain numbers."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from harness.datasets.limits import require_within
from harness.datasets.readers.opening import open_bytes
from recommenders.errors import InputError


def read_matrix_file(path: Path) -> NDArray[Any]:
    """A two-dimensional array of finite numbers."""
    try:  # These are numpy.load's readers. It seeks backwards itself, which a .zst stream cannot.
        with open_bytes(path) as file:
            is_first_version = npy.read_magic(file) == (1, 0)
            shape, _, _ = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)
        require_within(path, shape[0] if shape else 1, "rows")
        with open_bytes(path) as file:
            matrix = npy.read_array(file, allow_pickle=False)
    except InputError:
        raise
    except (ValueError, MemoryError, OverflowError) as error:
        raise InputError(f"{path} must hold a matrix of numbers, and NumPy cannot read one: {error}") from None
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2 or not matrix.size:
        raise InputError(f"{path} must hold a matrix of numbers, and holds {matrix.dtype} in the shape {matrix.shape}.")
    if len(bad := np.argwhere(~np.isfinite(matrix))):
        raise InputError(f"{path}, row {bad[0, 0]}, column {bad[0, 1]} (from 0): {matrix[*bad[0]]} is not finite.")
    return matrix
