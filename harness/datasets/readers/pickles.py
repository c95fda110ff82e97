"""Reads a pickled SciPy sparse matrix without running anything that the file names.

Even the allowed classes are never loaded. Each is replaced by a placeholder that only stores its arguments.
"""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.datasets.dataset import Integers
from harness.datasets.limits import require_within
from harness.datasets.readers.opening import open_bytes
from recommenders.errors import InputError


class _Inert:
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


STAND_INS = {
    r"scipy\.sparse(\._?coo)?:coo_(matrix|array)": "coo",
    r"scipy\.sparse(\._?csr)?:csr_(matrix|array)": "csr",
    r"scipy\.sparse(\._?csc)?:csc_(matrix|array)": "csc",
    r"numpy\._?core\.multiarray:_reconstruct|numpy:ndarray": "array",
    r"numpy\._?core\.(numeric:_frombuffer|multiarray:scalar)": "buffer",
    r"numpy:dtype": "dtype",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Inert]:
        for pattern, kind in STAND_INS.items():
            if re.fullmatch(pattern, f"{module}:{name}"):
                return type(kind, (_Inert,), {})
        raise pickle.UnpicklingError(f"it refers to {module}.{name}")


def read_matrix(path: Path) -> tuple[tuple[int, int], Integers, Integers, NDArray[Any]]:
    """The shape, and the row, column and value of each stored entry."""
    try:
        with open_bytes(path) as file:
            matrix = _Unpickler(file).load()
        kind = type(matrix).__name__
        if kind not in ("coo", "csr", "csc"):
            raise pickle.UnpicklingError(f"it holds a {kind}")
        state = matrix.state
        height, width = (int(_array(size)[0] if isinstance(size, _Inert) else size) for size in state["_shape"])
        require_within(path, max(height, width), "users or items")
        values = _array(state["data"])
        if kind == "coo":
            rows, columns = map(_array, state.get("coords") or (state["row"], state["col"]))
        else:
            lengths, minor = np.diff(_array(state["indptr"])), _array(state["indices"])
            if lengths.sum() != len(minor):
                raise pickle.UnpicklingError("its index is inconsistent")
            major = np.arange(len(lengths)).repeat(lengths)
            rows, columns = (major, minor) if kind == "csr" else (minor, major)
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        if len(inside) != len(values) or not inside.all() or not np.isfinite(values).all():
            raise pickle.UnpicklingError("it has entries outside its shape, or values that are not finite")
    except InputError:
        raise
    except Exception as error:  # a malformed pickle can raise nearly anything
        cause = f"only a sparse matrix is read, and {error}"
        raise InputError(f"{path} was refused, and none of it was run: {cause}.") from None
    return (height, width), rows.astype(np.int64), columns.astype(np.int64), values


def _array(stored: _Inert) -> NDArray[Any]:
    if type(stored).__name__ == "array":
        dtype, content = stored.state[2], stored.state[4]
    else:
        dtype, content = sorted(stored.arguments[:2], key=lambda argument: not isinstance(argument, _Inert))
    code, byte_order = dtype.arguments[0], dtype.state[1]
    if not re.fullmatch(r"[<>|=][biuf][1248]", byte_order + code):
        raise pickle.UnpicklingError(f"it holds an array of type {code}")
    return np.frombuffer(content, dtype=byte_order + code)
