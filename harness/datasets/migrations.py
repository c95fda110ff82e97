"""Completes an old record with what only its data can tell. workspace/migrations.py cannot, since it opens no data."""

from pathlib import Path

from harness.datasets.published import has_published_counts
from harness.datasets.store import is_stored, reopen
from harness.workspace.records.sweeps import OutsideLists, Sweep


def with_facts_of_data(record: Sweep | OutsideLists, cache: Path) -> Sweep | OutsideLists:
    """Release f9e358a looked neither for leaks nor at a paper's counts. ``cache`` holds the prepared datasets."""
    folder = cache / record.prepared
    if record.setup.data.leaks is not None or not is_stored(folder):
        return record
    dataset = reopen(folder)
    completed = record.model_copy(deep=True)
    completed.setup.data.leaks = dataset.info.leaks
    completed.as_published = has_published_counts(dataset)
    return completed
