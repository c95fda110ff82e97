"""What the appendix says of the known configs that a row's search started from."""

from collections import Counter

from harness.reporting.results import TunedResult

PLACES = {
    "workspace": "earlier sweeps in this workspace",
    "list": "the harness's starting list",
    "tuned": "the harness's tuned configs",
    "preset": "the model's presets",
}


def starts_sentence(result: TunedResult) -> str | None:
    """Those searches are not part of the row's budget, so a reader must learn whether they saw this dataset."""
    starts = [run.start for run in result.effort.runs if run.start]
    if not starts:
        return None
    dataset = result.setup.data.name
    counts = Counter(start.kind for start in starts)
    places = " and ".join(f"{count} from {PLACES[kind]}" for kind, count in counts.items())
    sources = sorted({name for start in starts for name in start.datasets})
    chosen_on = f"They were chosen on {', '.join(sources)}, so" if sources else "They name no dataset, so"
    among = "was" if dataset in sources else "was not"
    return f"On {dataset}, the search started from known configs: {places}. {chosen_on} {dataset} {among} a source."
