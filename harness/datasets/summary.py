"""Counts that describe a split: its size, its cold users and items, and the times at its boundaries."""

import numpy as np

from harness.datasets.dataset import Counts, Dataset, Integers, Rows
from harness.datasets.queries import asked
from harness.workspace.files import Part


class HeldOut(Part):
    """About the validation rows, or the test rows."""

    users: int
    queries: int
    users_without: int
    users_without_training: int
    rows_with_unseen_item: int
    users_tied_at_boundary: int | None  # their first row here has the time of their last row in an earlier part
    users_out_of_order: int | None  # their first row here is older than that row; only in a given split


class Summary(Part):
    counts: Counts  # in a cross-domain task, of the target domain
    source: Counts | None
    overlapping_users: int | None
    training_users: int
    held_out: dict[str, HeldOut]


def summarise(dataset: Dataset) -> Summary:
    data = dataset.visible
    parts = [data.train, data.validation, dataset.test]
    users, source, overlapping = data.user_count, None, None
    if data.source is not None:
        in_target = np.any([_present(part.users, users) for part in parts], axis=0)
        in_source = _present(data.source.users, users)
        source = Counts(users=in_source.sum(), items=data.source_item_count, interactions=len(data.source))
        users, overlapping = int(in_target.sum()), int((in_target & in_source).sum())
    counts = Counts(users=users, items=data.item_count, interactions=sum(map(len, parts)) + len(data.context or ()))

    def describe(held: Rows, earlier: list[Rows]) -> HeldOut:
        covered = _present(held.users, data.user_count)
        tied = out_of_order = None
        if held.times is not None:
            first, last = np.full(data.user_count, np.inf), np.full(data.user_count, -np.inf)
            np.minimum.at(first, held.users, held.times)
            for part in earlier:
                assert part.times is not None
                np.maximum.at(last, part.users, part.times)
            tied, out_of_order = int((first == last).sum()), int((first < last).sum())
        return HeldOut(
            users=int(covered.sum()),
            queries=int(asked(data, earlier, held).sum()),
            users_without=users - int(covered.sum()),
            users_without_training=int((covered & ~_present(data.train.users, data.user_count)).sum()),
            rows_with_unseen_item=int((~_present(data.train.items, data.item_count)[held.items]).sum()),
            users_tied_at_boundary=tied,
            users_out_of_order=out_of_order,
        )

    held_out = {
        "validation": describe(data.validation, data.known),
        "test": describe(dataset.test, [*data.known, data.validation]),
    }
    return Summary(
        counts=counts,
        source=source,
        overlapping_users=overlapping,
        training_users=len(np.unique(data.train.users)),
        held_out=held_out,
    )


def _present(values: Integers, size: int) -> np.typing.NDArray[np.bool_]:
    return np.bincount(values, minlength=size) > 0
