"""EASE for held-out users, from the files of --export, with NumPy alone: python plain_ease.py FOLDER L2."""

import csv
import json
import sys
from pathlib import Path

import numpy as np

DEPTH = 20


def figures(folder, l2):
    pairs = {}
    for part in ("train", "context", "test"):
        with (folder / f"{part}.csv").open() as file:
            pairs[part] = [(row["user"], row["item"]) for row in csv.DictReader(file)]
    items = {item: column for column, item in enumerate(sorted({item for _, item in pairs["train"]}))}

    def matrix(part, users_of):
        users = {user: row for row, user in enumerate(sorted({user for user, _ in pairs[users_of]}))}
        ones = np.zeros((len(users), len(items)))
        for user, item in pairs[part]:
            if user in users:
                ones[users[user], items[item]] = 1
        return ones

    train, history, answers = matrix("train", "train"), matrix("context", "test"), matrix("test", "test")
    inverse = np.linalg.inv(train.T @ train + l2 * np.eye(len(items)))
    weights = np.eye(len(items)) - inverse / np.diag(inverse)
    scores = np.where(history > 0, -np.inf, history @ weights)
    hits = np.take_along_axis(answers, np.argsort(-scores)[:, :DEPTH], axis=1)
    discounts, counts = 1 / np.log2(np.arange(DEPTH) + 2), answers.sum(1).astype(int)
    ideal = discounts.cumsum()[np.minimum(counts, DEPTH) - 1]
    return {"recall@20": np.mean(hits.sum(1) / counts), "ndcg@20": np.mean(hits @ discounts / ideal)}


if __name__ == "__main__":
    print(json.dumps(figures(Path(sys.argv[1]), float(sys.argv[2]))))
