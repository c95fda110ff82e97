"""Stands in for a rival that runs outside the harness: python other_tool.py SPLIT_FOLDER LISTS.csv

It ranks the items by how often they follow the user's last item in the training rows, and then by their popularity.
"""

import sys
from pathlib import Path

import pandas as pd

LENGTH = 50


def main(folder: Path, output: Path) -> None:
    train, validation = (pd.read_csv(folder / f"{part}.csv", dtype=str) for part in ("train", "validation"))
    following = train.groupby("user")["item"].shift(-1).groupby(train["item"]).value_counts()
    popularity = train["item"].value_counts() / len(train)  # below 1, so that it only breaks ties
    rows = []
    for user, history in pd.concat([train, validation]).groupby("user")["item"]:
        scores = popularity.add(following.get(history.iloc[-1], 0), fill_value=0).drop(history, errors="ignore")
        rows += [(user, rank, item) for rank, item in enumerate(scores.nlargest(LENGTH).index, 1)]
    pd.DataFrame(rows, columns=["user", "rank", "item"]).to_csv(output, index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
