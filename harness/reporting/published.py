"""The published figures that a split can be compared with."""

from pathlib import Path

from harness.datasets.cards import catalogue
from harness.datasets.dataset import Counts
from harness.datasets.store import is_stored, reopen
from harness.datasets.summary import summarise
from harness.workspace.records import Metrics, Setup

COLUMNS = ("recall@20", "ndcg@20", "mrr@20", "hr@20")  # of a card's results, which are percentages


def published_results(setup: Setup, prepared: Path) -> dict[str, Metrics]:
    """By model. Empty unless the protocol, the hiding, the counts and the modalities are all the paper's."""
    data, card = setup.data, catalogue().get(setup.data.name)
    published = card.published.get(data.protocol) if card else None
    if published is None or data.missing_modalities or not setup.rules.hide_seen or not is_stored(prepared):
        return {}
    if not (report := published.results.get(data.scenario)):
        return {}
    found = summarise(reopen(prepared))
    expected = published.as_read or Counts(**published.model_dump(include=set(Counts.model_fields)))
    if (found.counts, found.source) != (expected, published.source):
        return {}
    return {
        model: {name: value / 100 for name, value in zip(COLUMNS, row, strict=True)} for model, row in report.items()
    }
