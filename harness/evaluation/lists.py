"""What top-20 lists show besides their accuracy. docs/evaluation.md has the formulas."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from scipy.spatial.distance import jensenshannon

from harness.datasets.dataset import Dataset, Integers, Rows
from harness.evaluation.holdouts import final_holdout
from recommenders.errors import InputError

GROUPS = 5
HEAD_SHARE, TAIL_SHARE = 0.2, 0.2  # of the training rows, for calibration


def stored_lists(queries: pa.Table) -> Integers:
    """From a run's per-query results, in the shape (queries, 20 or more)."""
    return np.asarray(queries["top"].combine_chunks().flatten(), dtype=np.int64).reshape(len(queries), -1)


def history_lengths(dataset: Dataset) -> Integers:
    """How many events each test query holds. In cross-domain data, they are the user's source rows."""
    data, queries = dataset.visible, final_holdout(dataset, False, torch.device("cpu")).queries
    if data.source is not None:
        return np.bincount(data.source.users, minlength=data.user_count).take(queries.users.tolist())
    return queries.histories.lengths.numpy()


def require_trained_items(dataset: Dataset) -> None:
    if dataset.visible.cold_start == "items":
        raise InputError("This study goes by items' training rows, and under a split by items no test item has any.")


def equal_groups(counts: Integers) -> Integers:
    """Each one's group, from 0 for the largest counts. Equal counts keep their order."""
    groups = np.empty_like(counts)
    groups[np.argsort(-counts, kind="stable")] = np.arange(len(counts)) * GROUPS // len(counts)
    return groups


@dataclass(frozen=True)
class Lists:
    dataset: Dataset
    top: Integers  # (test queries, 20); -1 pads

    def recall_by_popularity(self) -> list[float | None]:
        """Over the queries that have a relevant item in the group. None if there are none."""
        queries, items, found = self._answers
        groups = equal_groups(self._counts)[items]
        return [_recall(queries[groups == group], found[groups == group]) for group in range(GROUPS)]

    def by_activity(self, values: NDArray[np.float64]) -> list[float | None]:
        """The mean of the queries' values in equally large groups of test users, the most active first."""
        data = self.dataset.visible
        known = self._histories if data.source is None else data.source
        activity = np.bincount(known.users, minlength=data.user_count)
        users, rows = np.unique(self._users, return_inverse=True)
        groups = equal_groups(activity[users])[rows]
        return [float(values[groups == group].mean()) if group in groups else None for group in range(GROUPS)]

    def coverage(self) -> float:
        return float((self._exposure > 0).mean())

    def gini(self) -> float:
        shares = np.sort(self._exposure) / self._exposure.sum()
        return float((2 * np.arange(1, len(shares) + 1) - len(shares) - 1) @ shares / len(shares))

    def novelty(self) -> float:
        """Mean self-information in bits. Adding one keeps an item without training rows finite."""
        train, width = self.dataset.visible.train, self.dataset.visible.item_count
        audience = np.bincount(np.unique(train.users * width + train.items) % width, minlength=width)
        bits = -np.log2((audience + 1) / (len(np.unique(train.users)) + 1))
        return float(bits @ self._exposure / self._exposure.sum())

    def miscalibration(self) -> float | None:
        """The Jensen-Shannon divergence of a list's head, middle and tail from its user's training rows'."""
        data, order = self.dataset.visible, np.argsort(-self._counts, kind="stable")
        bands = np.empty_like(order)
        before = (self._counts[order].cumsum() - self._counts[order]) / self._counts.sum()
        bands[order] = np.digitize(before, [HEAD_SHARE, 1 - TAIL_SHARE])
        history = _tally(self._histories.users, bands[self._histories.items], data.user_count)[self._users]
        queries, ranks = np.nonzero(self.top >= 0)
        listed = _tally(queries, bands[self.top[queries, ranks]], len(self.top))
        known = history.any(1) & listed.any(1)
        if not known.any():
            return None
        return float(np.mean(np.nan_to_num(jensenshannon(history[known], listed[known], 2, axis=1)) ** 2))

    @property
    def _histories(self) -> Rows:
        """The test users' training rows or, if they have none by design, the rows that are folded in."""
        data = self.dataset.visible
        return data.context if data.cold_start == "users" and data.context else data.train

    @cached_property
    def _counts(self) -> Integers:
        return np.bincount(self.dataset.visible.train.items, minlength=self.dataset.visible.item_count)

    @cached_property
    def _exposure(self) -> Integers:
        return np.bincount(self.top[self.top >= 0], minlength=self.dataset.visible.item_count)

    @cached_property
    def _test(self) -> tuple[Integers, Integers, Integers]:
        holdout = final_holdout(self.dataset, False, torch.device("cpu"))
        queries, items = holdout.relevant.pairs()
        return holdout.queries.users.numpy(), queries.numpy(), items.numpy()

    @property
    def _users(self) -> Integers:
        return self._test[0]

    @property
    def _answers(self) -> tuple[Integers, Integers, NDArray[np.bool_]]:
        """The query and the item of each relevant pair, and whether the list has it."""
        _, queries, items = self._test
        return queries, items, np.asarray((self.top[queries] == items[:, None]).any(1))


def _recall(queries: Integers, found: NDArray[np.bool_]) -> float | None:
    _, rows = np.unique(queries, return_inverse=True)
    return float(np.mean(np.bincount(rows, found) / np.bincount(rows))) if len(queries) else None


def _tally(rows: Integers, bands: Integers, count: int) -> NDArray[np.float64]:
    return np.bincount(rows * 3 + bands, minlength=3 * count).reshape(count, 3).astype(np.float64)
