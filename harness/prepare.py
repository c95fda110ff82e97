"""python -m harness.prepare"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast, get_args

from typer import Option

from harness.console import options as opt
from harness.console.output import console, percent, print_json, say, table
from harness.console.running import run
from harness.requests import DataRequest
from recommenders.commands import ExportFormat
from recommenders.errors import InputError
from recommenders.names import match_name

if TYPE_CHECKING:
    from harness.datasets.dataset import Counts
    from harness.datasets.summary import Summary

COUNTED = ("users", "items", "interactions")
FINDINGS = {
    "users": "users",
    "queries": "queries",
    "users_without": "users without any",
    "users_without_training": "users with no training row",
    "rows_with_unseen_item": "rows whose item is not in training",
    "users_tied_at_boundary": "users with a timestamp tie across the boundary",
    "users_out_of_order": "users with a row older than an earlier part's",
}


def prepare(
    request: DataRequest,
    export: Annotated[Path | None, Option(help="Write the split into this folder as CSV, for another tool.")] = None,
    typed_format: Annotated[str, Option("--format", help="csv, or recbole to add its atomic files.")] = "csv",
    workspace: opt.Workspace = Path(),
    as_json: opt.Json = False,
) -> None:
    """Read, filter and split a dataset, and show what came of it beside the published counts."""
    kind = cast(ExportFormat, match_name(typed_format, get_args(ExportFormat), "format"))
    if kind != "csv" and not export:
        raise InputError("--format says what --export writes, so give that too.")

    from harness.datasets.loading import open_dataset
    from harness.datasets.summary import summarise
    from harness.workspace.layout import Workspace

    home = Workspace(workspace)
    opened = open_dataset(request, home.prepared)
    if export:
        from harness.datasets.exports import write_split

        say(f"Wrote {', '.join(map(str, write_split(opened.dataset, home, export, kind)))}.", stderr=True)
    data, summary = opened.dataset, summarise(opened.dataset)
    sizes = {"train": len(data.visible.train), "validation": len(data.visible.validation), "test": len(data.test)}
    sizes |= {"context": len(data.visible.context)} if data.visible.context else {}
    published = opened.card.published.get(data.info.protocol)
    domains = {"": (summary.counts, published)} | (
        {"source ": (summary.source, published and published.source)} if summary.source else {}
    )
    differences = [
        prefix + name
        for prefix, (here, there) in domains.items()
        for name in COUNTED
        if there and getattr(here, name) != getattr(there, name)
    ]
    if as_json:
        counts = summary.counts.model_dump() | {"sparsity": summary.counts.sparsity} | sizes
        comparison = {
            "published": published and published.model_dump(exclude={"as_read", "results"}),
            "differences": differences,
        }
        details = summary.model_dump(exclude={"counts"}) | data.provenance.model_dump()
        print_json(counts | data.info.model_dump() | comparison | details)
        return

    say(f"{data.info.label}, fingerprint {data.info.fingerprint}")
    say(f"From {', '.join(data.provenance.files) or 'the generator'}")
    twins = data.provenance.twin_items
    rows = [row for prefix, (here, there) in domains.items() for row in _count_rows(prefix, here, there)]
    rows += [["overlapping users", f"{summary.overlapping_users:,}"]] if summary.source else []
    rows += [["twin items", f"{twins:,}"]] if twins is not None else []
    rows += [[f"{name} features", f"{matrix.shape[1]:,}"] for name, matrix in data.visible.features.items()]
    rows += [[f"{part} rows", f"{size:,}"] for part, size in sizes.items()]
    console().print(table(None, ["", "here", *(["published"] if published else [])], rows))
    if published and differences:
        say(f"Different from {published.where}: {', '.join(differences)}. {published.note or ''}")
    elif published:
        say(f"The counts match {published.where}.")
    if twins:
        kept = "twins" in (data.info.leaks or [])
        fate = "The card keeps them." if kept else "They were dropped from it; `accept_leaks: [twins]` keeps them."
        say(f"{twins:,} twin items of the source domain stand in the target domain too. {fate}")
    steps = [["read", f"{data.provenance.rows_read:,}"]]
    steps += [[f"dropped: {step}", f"{count:,}"] for step, count in data.provenance.dropped.items()]
    console().print(table(None, ["step", "rows"], steps))
    _print_findings(summary)
    if data.provenance.split_seed is not None:
        say(f"The split is random, with --split-seed {data.provenance.split_seed}.")


def _count_rows(prefix: str, *columns: "Counts | None") -> list[list[str]]:
    present = [counts for counts in columns if counts]
    rows = [[prefix + name, *(f"{getattr(counts, name):,}" for counts in present)] for name in COUNTED]
    return [*rows, [f"{prefix}sparsity", *(f"{percent(counts.sparsity)}%" for counts in present)]]


def _print_findings(summary: "Summary") -> None:
    found = {label: [getattr(part, name) for part in summary.held_out.values()] for name, label in FINDINGS.items()}
    rows = [[label, *(f"{count:,}" for count in counts)] for label, counts in found.items() if None not in counts]
    console().print(table(None, ["held-out rows", *summary.held_out], rows))


if __name__ == "__main__":
    run(prepare)
