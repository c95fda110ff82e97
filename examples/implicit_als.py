"""An outside rival: ALS from the library implicit. It knows nothing of the harness, and rivals.yaml tunes it."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix


def main() -> None:
    parser = argparse.ArgumentParser()
    kinds = {"data": Path, "out": Path, "seed": int, "factors": int, "regularization": float, "alpha": float}
    for name, kind in kinds.items():
        parser.add_argument(f"--{name}", type=kind, required=True)
    given = parser.parse_args()

    train, users, items = (
        pd.read_csv(given.data / f"{name}.csv", dtype=str, na_filter=False) for name in ("train", "users", "items")
    )
    user_ids, item_ids = pd.Index(users["user"]), pd.Index(items["item"])
    pairs = user_ids.get_indexer(train["user"]), item_ids.get_indexer(train["item"])
    matrix = csr_matrix((np.ones(len(train), np.float32), pairs), shape=(len(user_ids), len(item_ids)))

    model = AlternatingLeastSquares(given.factors, given.regularization, given.alpha, random_state=given.seed)
    model.fit(matrix, show_progress=False)

    # The harness hides the seen items, and users.csv says how long each list must be to leave enough.
    lengths = users["length"].to_numpy(int)
    top, _ = model.recommend(np.arange(len(user_ids)), matrix, N=lengths.max(), filter_already_liked_items=False)
    rows, ranks = np.nonzero(np.arange(lengths.max()) < lengths[:, None])
    lists = pd.DataFrame({"user": user_ids[rows], "item": item_ids[top[rows, ranks]], "rank": ranks + 1})
    lists.to_csv(given.out, index=False)


if __name__ == "__main__":
    main()
