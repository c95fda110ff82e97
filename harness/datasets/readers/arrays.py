"""NumPy files, which must hold plain numbers."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.datasets.limits import require_within
from harness.datasets.readers.opening import open_bytes
from recommenders.errors import InputError


def read_matrix_file(path: Path) -> NDArray[Any]:
    """A two-dimensional array of finite numbers. The header is checked before anything is allocated."""
    npy = np.lib.format
    with open_bytes(path) as file:
        try:
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            shape, fortran_order, dtype = read_header(file)
        except ValueError as error:
            raise InputError(f"{path} is not a NumPy file: {error}.") from None
        if dtype.kind not in "biuf" or len(shape) != 2 or not all(shape):
            raise InputError(f"{path} must hold a matrix of numbers, and holds {dtype} in the shape {shape}.")
        size = math.prod(shape) * dtype.itemsize
        require_within(path, shape[0], "rows")
        require_within(path, size, "bytes")
        content = file.read(size)
    if len(content) < size:
        raise InputError(f"{path} is cut short: it has {len(content):,} of its {size:,} bytes.")
    matrix = np.frombuffer(content, dtype).reshape(shape, order="F" if fortran_order else "C")
    if len(bad := np.argwhere(~np.isfinite(matrix))):
        raise InputError(f"{path}, row {bad[0, 0]}, column {bad[0, 1]} (from 0): {matrix[*bad[0]]} is not finite.")
    return matrix
