"""The published figures that a split can be compared with."""

from harness.datasets.cards import Card, Published, card_paths
from harness.datasets.dataset import Counts, Dataset
from harness.datasets.summary import summarise
from harness.declarations import read_declaration
from harness.workspace.records.runs import Metrics
from harness.workspace.records.setups import DataInfo
from harness.workspace.records.sweeps import OutsideLists, Sweep

COLUMNS = ("recall@20", "ndcg@20", "mrr@20", "hr@20")  # of a card's results, which are percentages


def has_published_counts(dataset: Dataset) -> bool:
    published = _published(dataset.info)
    if published is None:
        return False
    found = summarise(dataset)
    expected = published.as_read or Counts(**published.model_dump(include=set(Counts.model_fields)))
    return (found.counts, found.source) == (expected, published.source)


def published_results(record: Sweep | OutsideLists) -> dict[str, Metrics]:
    """By model. Empty unless the protocol, the hiding, the counts and the modalities are all the paper's."""
    setup = record.setup
    published = _published(setup.data)
    if published is None or setup.data.refit or setup.data.missing_modalities or not setup.rules.hide_seen:
        return {}
    if not record.as_published:
        return {}
    rows = published.results.get(setup.data.scenario, {})
    return {model: {name: value / 100 for name, value in zip(COLUMNS, row, strict=True)} for model, row in rows.items()}


def _published(data: DataInfo) -> Published | None:
    path = card_paths().get(data.name)
    return read_declaration(path, Card).published.get(data.protocol) if path else None
