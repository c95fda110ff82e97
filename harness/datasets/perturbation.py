"""Seeded damage to the training rows alone, for studies of missing and noisy data."""

from dataclasses import replace

import numpy as np

from harness.datasets.dataset import Dataset, Rows, fingerprint
from recommenders.errors import InputError


def remove_rows(dataset: Dataset, share: float, seed: int) -> Dataset:
    """Drop that share of the training rows. Under one seed, a larger share drops the smaller one's rows too."""
    train = dataset.visible.train
    count = round(share * len(train)) if 0 <= share < 1 else len(train)
    if count == len(train):
        raise InputError(f"The share of rows to remove must be at least 0 and leave some, not {share}.")
    kept = np.sort(np.random.default_rng(seed).permutation(len(train))[count:])
    return _with_training(dataset, train[kept], f"{count:,} training rows were removed at random (seed {seed}).")


def add_rows(dataset: Dataset, share: float, seed: int) -> Dataset:
    """Add that share of random pairs that occur in no part of the data.

    Each new row follows a random training row, and takes its user and its time. So users gain rows in proportion to
    their activity, histories stay in order, and a user or an item that is held out whole gains none.
    """
    if not 0 <= share <= 1:
        raise InputError(f"The share of rows to add must be between 0 and 1, not {share}.")
    data, rng = dataset.visible, np.random.default_rng(seed)
    train, width = data.train, data.trained_items
    parts = [part[part.items < width] for part in (train, data.validation, dataset.test)]
    taken = np.unique(np.concatenate([part.users * width + part.items for part in parts]))
    count = round(share * len(train))
    room = width - np.bincount(taken // width)[np.unique(train.users)]
    if count > room.sum():
        raise InputError(f"{count:,} rows cannot be added: only {room.sum():,} pairs are unseen.")

    hosts, pairs = np.arange(0), np.arange(0)
    while len(pairs) < count:
        drawn = rng.integers(len(train), size=count)
        hosts = np.concatenate([hosts, drawn])
        pairs = np.concatenate([pairs, train.users[drawn] * width + rng.integers(width, size=count)])
        firsts = np.sort(np.unique(pairs, return_index=True)[1])
        fresh = firsts[~np.isin(pairs[firsts], taken)][:count]
        hosts, pairs = hosts[fresh], pairs[fresh]

    places = np.concatenate([np.arange(len(train)), hosts])
    order = np.argsort(places, kind="stable")
    noisy = replace(train[places[order]], items=np.concatenate([train.items, pairs % width])[order])
    return _with_training(dataset, noisy, f"{count:,} random pairs were added to the training rows (seed {seed}).")


def _with_training(dataset: Dataset, train: Rows, notice: str) -> Dataset:
    visible = replace(dataset.visible, train=train)
    return replace(
        dataset,
        visible=visible,
        info=dataset.info.model_copy(update={"fingerprint": fingerprint(visible, dataset.test)}),
        provenance=dataset.provenance.model_copy(update={"notices": [*dataset.provenance.notices, notice]}),
    )
