"""NumPy files, which must hold plain numbers."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.datasets.limits import require_within
from harness.datasets.readers.opening import open_bytes
from recommenders.errors import InputError


def read_matrix_file(path: Path) -> NDArray[Any]:
    """A two-dimensional array of finite numbers."""
    with open_bytes(path) as file:
        try:  # numpy.load's reader of .npy. numpy.load itself seeks backwards, which a .zst stream cannot.
            matrix = np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, MemoryError, OverflowError) as error:
            raise InputError(f"{path} must hold a matrix of numbers, and NumPy cannot read one: {error}") from None
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2 or not matrix.size:
        raise InputError(f"{path} must hold a matrix of numbers, and holds {matrix.dtype} in the shape {matrix.shape}.")
    require_within(path, len(matrix), "rows")
    if len(bad := np.argwhere(~np.isfinite(matrix))):
        raise InputError(f"{path}, row {bad[0, 0]}, column {bad[0, 1]} (from 0): {matrix[*bad[0]]} is not finite.")
    return matrix
