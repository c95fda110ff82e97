"""Gives text ids their numbers, in an order that depends on neither the rows' order nor their split."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.datasets.dataset import Integers


def number(*columns: pa.Array) -> tuple[pa.Array, list[Integers]]:
    """The distinct ids, shortest first and then by text (so 9 comes before 10), and each column as their numbers."""
    encoded = pc.dictionary_encode(pa.concat_arrays(columns))
    ids = encoded.dictionary
    keys = pa.table({"length": pc.utf8_length(ids), "id": ids})
    order = pc.sort_indices(keys, [("length", "ascending"), ("id", "ascending")]).to_numpy()
    numbers = np.argsort(order)[encoded.indices.to_numpy()]
    return ids.take(order), np.split(numbers, np.cumsum([len(column) for column in columns])[:-1])


def renumber(ids: pa.Array, *columns: Integers) -> tuple[pa.Array, list[Integers]]:
    """Drop the ids that no column uses, and number the rest from 0 in the same order."""
    used = np.zeros(len(ids), dtype=bool)
    for column in columns:
        used[column] = True
    numbers = used.cumsum() - 1
    return ids.filter(used), [numbers[column] for column in columns]
