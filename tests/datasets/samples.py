"""A small synthetic ratings table that is a 5-core as it stands."""

import numpy as np

from tests.helpers import prepare, write_csv

HEADER = ["user", "item", "rating", "timestamp"]
USERS = ["007", "7", "NA", "null", "zoë", "a b", "1.0", "=1+1"]
ITEMS = ["01", "1", "nan", "B00X", "1e5", "x-y", "ß"]


def sample_rows():
    rng = np.random.default_rng(0)
    pairs = [(user, item) for user in USERS for item in ITEMS]
    times = 1_700_000_000 + rng.permutation(len(pairs)) * 40_000
    return [[*pairs[n], float(rng.integers(2, 11)) / 2, int(times[n])] for n in rng.permutation(len(pairs))]


ROWS = sample_rows()


def identity(dataset):
    return dataset.info.fingerprint, dataset.ids.users.to_pylist(), dataset.ids.items.to_pylist()


def clean(folder, **options):
    return identity(prepare(write_csv(folder / "clean" / "clean.csv", [HEADER, *ROWS]), **options))


def text(rows=ROWS, header=HEADER, separator=",", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in ([header] if header else []) + list(rows))
