"""Finds twins: items of the source domain that stand in the target domain too.

A shop that lists a product in two categories gives each listing all of its reviews. A held-out user's source rows then
name their target items. Ids seldom show this, since each domain usually numbers its own items. Audiences do: an item's
*audience* is those of its users who are in both domains, and twins have the same one.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array
from scipy.special import gammaln

from harness.datasets.dataset import Integers, Mask, Rows
from harness.datasets.readers.values import Floats

LEAST_PERCENT = 85  # how much of their audiences twins share; the favourites of a close group of users can reach 80
FEWEST_USERS = 5  # a few very active users are often the whole audience of unrelated items
SIGNIFICANCE = 0.001  # for all pairs of items together; strict, since active users coincide more than random ones
TIMES_CHANCE = 3  # items of one id must share this many times the rows that random audiences would
BLOCK = 2**22  # about the most entries that one sparse product holds


def find_twins(source: Rows, target: Rows, source_ids: pa.Array, target_ids: pa.Array) -> Mask:
    """For each source item, whether the target domain has a twin of it.

    Args:
        source: The source domain's rows, with no pair twice.
        target: The target domain's rows of all parts, with no pair twice. Both domains number their users alike.
        source_ids: The original id of each source item.
        target_ids: The original id of each target item.
    """
    size = max(source.users.max(initial=0), target.users.max(initial=0)) + 1
    activity = np.bincount(source.users, minlength=size) * np.bincount(target.users, minlength=size)
    shared = np.flatnonzero(activity)
    shared = shared[np.argsort(activity[shared], kind="stable")]  # the least active first, for _candidates

    def audiences(rows: Rows, item_count: int) -> csr_array:
        """(items, shared users)"""
        ones = np.ones(len(rows), dtype=np.int32)
        matrix = csr_array((ones, (rows.items, rows.users)), shape=(item_count, size))[:, shared]
        matrix.sort_indices()
        return matrix

    sources, targets = audiences(source, len(source_ids)), audiences(target, len(target_ids))
    return _under_any_id(sources, targets) | _under_one_id(sources, targets, pc.index_in(source_ids, target_ids))


def _under_any_id(sources: csr_array, targets: csr_array) -> Mask:
    """The source items whose common users with some target item are most of the users that either has."""
    source_sizes, target_sizes = _sizes(sources), _sizes(targets)
    tests = (source_sizes >= FEWEST_USERS).sum() * (target_sizes >= FEWEST_USERS).sum()
    twins = np.zeros(len(source_sizes), dtype=bool)
    for left, right in _candidates(sources, targets):
        common, a, b = _common(sources, targets, left, right), source_sizes[left], target_sizes[right]
        alike = (common >= FEWEST_USERS) & (100 * common >= LEAST_PERCENT * (a + b - common))
        chances = _chance(common[alike], a[alike], b[alike], sources.shape[1])
        twins[left[alike][chances * tests <= SIGNIFICANCE]] = True
    return twins


def _under_one_id(sources: csr_array, targets: csr_array, namesakes: pa.Array) -> Mask:
    """The source items whose id is a target item's too, provided that equal ids share their rows.

    An equal id means nothing where both domains count from 0, so these items are judged together. They are twins, even
    those with tiny audiences, if most of their rows in one domain stand in the other and that is not mere popularity.
    """
    named = np.asarray(namesakes.is_valid())
    left, right = np.flatnonzero(named), np.asarray(namesakes.drop_null(), dtype=np.int64)
    common, a, b = _common(sources, targets, left, right).sum(), _sizes(sources)[left], _sizes(targets)[right]
    most = 100 * common >= LEAST_PERCENT * min(a.sum(), b.sum())
    by_chance = a @ b / max(1, sources.shape[1])
    return named if most and common > TIMES_CHANCE * by_chance else np.zeros_like(named)


def _candidates(sources: csr_array, targets: csr_array) -> Iterator[tuple[Integers, Integers]]:
    """Blocks of (source item, target item) pairs, among which is every pair with alike audiences.

    This is the prefix filter of set-similarity joins. If two audiences of 20 have 19 users in common, the first of
    those is among the first 2 of both. The most active users come last, so few of the pairs that they link are formed.
    """
    source_sizes, target_sizes = _sizes(sources), _sizes(targets)
    starts, items_of_user = _prefixes(sources), _prefixes(targets).T.tocsr()
    for block in _blocks(starts @ _sizes(items_of_user)):
        pairs = (starts[block] @ items_of_user).tocoo()
        left, right = pairs.row.astype(np.int64) + block.start, pairs.col.astype(np.int64)
        a, b = source_sizes[left], target_sizes[right]
        close = 100 * np.minimum(a, b) >= LEAST_PERCENT * np.maximum(a, b)
        yield left[close], right[close]


def _prefixes(audiences: csr_array) -> csr_array:
    """Each audience's first users: one more than a twin may lack. An audience that is too small gets none."""
    sizes = _sizes(audiences)
    lengths = np.where(sizes >= FEWEST_USERS, sizes * (100 - LEAST_PERCENT) // 100 + 1, 0)
    prefixes = audiences.copy()
    prefixes.data[np.arange(audiences.nnz) >= (audiences.indptr[:-1] + lengths).repeat(sizes)] = 0
    prefixes.eliminate_zeros()
    return prefixes


def _common(sources: csr_array, targets: csr_array, left: Integers, right: Integers) -> Integers:
    """The number of users that each pair of items has in common."""
    common = np.zeros(len(left), dtype=np.int64)
    for block in _blocks(_sizes(sources)[left] + _sizes(targets)[right]):
        common[block] = _sizes(sources[left[block]] * targets[right[block]])
    return common


def _chance(common: Integers, a: Integers, b: Integers, users: int) -> Floats:
    """An upper bound on the chance that random audiences of a and b users have so many in common.

    It is near 1 for two items that almost everyone has.
    """

    def log_ways(count: Integers | int) -> Floats:
        return np.asarray(gammaln(count + 1) - gammaln(common + 1) - gammaln(count - common + 1))

    return np.exp(np.minimum(0.0, log_ways(a) + log_ways(b) - log_ways(users)))


def _sizes(matrix: csr_array) -> Integers:
    return np.diff(matrix.indptr).astype(np.int64)


def _blocks(costs: Integers) -> Iterator[slice]:
    """Consecutive runs that each cost about BLOCK."""
    starts = np.flatnonzero(np.diff(costs.cumsum() // BLOCK, prepend=-1))
    return (slice(start, end) for start, end in pairwise([*starts, len(costs)]))
