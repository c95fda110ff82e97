"""Gathers a workspace's finals and outside lists into a report. This runs none of a user's code."""

from collections.abc import Iterator, Mapping, Sequence

from harness.datasets.store import is_stored, reopen
from harness.reporting.comparisons import Test
from harness.reporting.early_stops import early_stop_notes
from harness.reporting.effort import Effort
from harness.reporting.published import published_results
from harness.reporting.report import Report, Split
from harness.reporting.results import OutsideResult, Result, TunedResult
from harness.workspace.folders import OutsideFolder, RowFolder, SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import EVALUATION_RULES, LedgerEntry
from harness.workspace.records.setups import LEAK_LABELS, Leak
from harness.workspace.rows import Row, best_final, fixed_settings, looks_of, meant_rows, rows_of
from harness.workspace.sources import stored_sources
from harness.workspace.suites import ReportStyle
from recommenders.errors import InputError
from recommenders.scenarios import SCENARIOS


def gather(
    workspace: Workspace,
    chosen: Sequence[RowFolder],
    stars: Test | None = "both",
    style: ReportStyle | None = None,
    notes: Sequence[str] = (),
) -> Report:
    """Only the ``chosen`` can supply a result, but every sweep of the workspace counts in its row's budget."""
    rows, ledger, style = rows_of(workspace.row_folders()), workspace.looks(), style or ReportStyle()
    sweeps = [folder for folder in chosen if isinstance(folder, SweepFolder)]
    said = [*notes, *(f"{sweep.path.name} has no final yet." for sweep in sweeps if not sweep.final_record.exists())]
    groups: dict[tuple[tuple[str, ...], Row], list[RowFolder]] = {}
    for folder, row in rows.items():
        groups.setdefault((folder.record.setup.split, row), []).append(folder)

    found: dict[tuple[str, ...], list[Result]] = {}
    for (split, _), group in groups.items():
        allowed = [folder for folder in group if folder in chosen]
        result = _tuned_result(allowed, group, rows, ledger) or _outside_result(allowed, group, rows, ledger)
        if result and not result.seeds:
            remedy = result.seeds_command(result.seeds_tried)
            said.append(f"{result.folder.path.name} has lost its per-query results. Run `{remedy}`.")
        elif result:
            found.setdefault(split, []).append(result)
    if not found:
        raise InputError(" ".join(["There is no result to report. Run `python -m harness.final` first.", *said]))

    rules = max(result.evaluation for results in found.values() for result in results)
    splits = []
    for results in found.values():
        if kept := [result for result in results if result.evaluation == rules]:
            splits.append(_split(workspace, kept, stars or "both", complete=len(kept) == len(results)))
    splits.sort(key=lambda split: (SCENARIOS.index(split.setup.data.scenario), split.setup.split))
    _name(splits)
    names = {sweep.path.name for sweep in sweeps}
    studies = [study for study in workspace.analyses() if names & set(study.trials)]
    said += [*_outdated(sweeps, rules), *_disclosures(workspace, splits, rows), *_unknown_rows(style, rows)]
    said += early_stop_notes(splits)
    said += [
        f"The {study.study} study is left out, since it was scored under other evaluation rules. Run it again."
        for study in studies
        if study.evaluation != rules
    ]
    return Report(splits, [study for study in studies if study.evaluation == rules], said, stars, style)


def leaks_of(workspace: Workspace, folder: RowFolder) -> list[Leak]:
    """A record of format 1 does not say, so its data is searched for them."""
    leaks, prepared = folder.record.setup.data.leaks, workspace.prepared / folder.record.prepared
    return (reopen(prepared).info.leaks if leaks is None and is_stored(prepared) else leaks) or []


def _tuned_result(
    allowed: Sequence[RowFolder],
    group: Sequence[RowFolder],
    rows: Mapping[RowFolder, Row],
    ledger: Sequence[LedgerEntry],
) -> TunedResult | None:
    if not (best := best_final([folder for folder in allowed if isinstance(folder, SweepFolder)])):
        return None
    sweep, final = best
    parent, counted = sweep.record.parent, [folder for folder in group if isinstance(folder, SweepFolder)]
    counted += [] if parent else _sweeps_without_a_row(sweep, rows)
    runs = {seed: sweep.final_seed(final, seed) for seed in final.seeds}
    return TunedResult(
        row=rows[sweep],
        folder=sweep,
        setup=final.setup,
        runs={seed: folder for seed, folder in runs.items() if folder.has_test(final.evaluation)},
        seeds_tried=len(final.seeds + final.failed_seeds),
        deterministic=len(final.seeds) == 1 and final.validation[final.setup.rules.metric].std == 0,
        diffusion=final.diffusion,
        converged=final.converged,
        evaluation=final.evaluation,
        looks=len(looks_of(counted, rows, ledger)),
        final=final,
        effort=Effort.of(counted),
        fixed=fixed_settings(sweep, rows),
        parent=next((row for folder, row in rows.items() if parent and folder.record.key == parent.key), None),
    )


def _sweeps_without_a_row(shown: SweepFolder, rows: Mapping[RowFolder, Row]) -> list[SweepFolder]:
    """The model's sweeps on the split whose own rows have no result. Their effort would otherwise show nowhere."""
    setup = shown.record.setup
    siblings = [
        folder
        for folder, row in rows.items()
        if isinstance(folder, SweepFolder) and (row.model, folder.record.setup.split) == (setup.model, setup.split)
    ]
    with_results = {rows[sweep] for sweep in siblings if sweep.final_record.exists() and not sweep.dropped}
    return [sweep for sweep in siblings if rows[sweep] not in with_results]


def _outside_result(
    allowed: Sequence[RowFolder],
    group: Sequence[RowFolder],
    rows: Mapping[RowFolder, Row],
    ledger: Sequence[LedgerEntry],
) -> OutsideResult | None:
    """The latest lists of that name. They have no validation score, and to take the best would be to choose on test."""
    candidates = [folder for folder in allowed if isinstance(folder, OutsideFolder)]
    if (folder := max(candidates, key=lambda one: one.record.at, default=None)) is None:
        return None
    record = folder.record
    return OutsideResult(
        row=rows[folder],
        folder=folder,
        setup=record.setup,
        runs={seed: folder.seed(seed) for seed in record.seeds if folder.seed(seed).has_test(record.evaluation)},
        seeds_tried=len(record.seeds),
        deterministic=record.deterministic,
        diffusion=record.diffusion,
        converged=None,
        evaluation=record.evaluation,
        looks=len(looks_of(group, rows, ledger)),
    )


def _outdated(sweeps: Sequence[SweepFolder], shown: int) -> list[str]:
    """A sentence on the finals that were scored under earlier rules, for a report that shows the ``shown`` version."""
    names = [sweep.path.name for sweep in sweeps if (final := sweep.final()) and final.evaluation < EVALUATION_RULES]
    fate = "are left out, since they were" if shown == EVALUATION_RULES else "were"
    remedy = "`python -m harness.final` scores them again from their weights, with no training."
    return [f"The finals of {', '.join(names)} {fate} scored under earlier evaluation rules. {remedy}"] if names else []


def _disclosures(workspace: Workspace, splits: Sequence[Split], rows: Mapping[RowFolder, Row]) -> Iterator[str]:
    """What a reader cannot see from the tables: dropped sweeps, accepted edits, and ablations of an earlier winner."""
    accepted = [source for source in stored_sources(workspace).values() if source.stands_for]
    for split in splits:
        for folder, row in rows.items():
            if folder.record.setup.split == split.setup.split and (dropped := folder.dropped):
                yield f"{folder.path.name}, of {row.title}, was dropped ({dropped.reason})."
        winners = {result.row: (result.folder.record.key, result.final.trial) for result in split.tuned}
        for result in split.tuned:
            title, parent = result.row.title, result.folder.record.parent
            if parent and result.parent in winners and winners[result.parent] != (parent.key, parent.trial):
                yield (
                    f"On {split.label}, {title} has the config of an earlier winner of {result.parent.title}, and not "
                    "that of the one shown. Run the command that made it again."
                )
            for source in accepted:
                if source.stands_for in result.setup.code.values():
                    yield f"On {split.label}, an edit to the source of {title} was declared harmless ({source.reason})."


def _unknown_rows(style: ReportStyle, rows: Mapping[RowFolder, Row]) -> list[str]:
    unknown = [name for name in style.named_rows if not meant_rows(name, rows.values())]
    return [f"The suite's `report` names the row '{name}', which this workspace does not have." for name in unknown]


def _split(workspace: Workspace, results: list[Result], test: Test, complete: bool) -> Split:
    first = results[0].folder
    published = published_results(first.record, workspace.prepared / first.record.prepared)
    return Split(results, published, leaks_of(workspace, first), test, complete)


def _name(splits: Sequence[Split]) -> None:
    def plain(split: Split) -> str:
        data, unhidden = split.setup.data, not split.setup.rules.hide_seen and split.task[0] != "poi"
        details = ["synthetic"] * data.synthetic + [f"no {name}" for name in data.missing_modalities]
        details += [f"given split {data.given_split}"] * bool(data.given_split) + ["refitted"] * data.refit
        details += ["nothing hidden"] * unhidden + [LEAK_LABELS[leak] for leak in split.leaks]
        return data.name + (f" ({', '.join(details)})" if details else "")

    for split in splits:
        twins = sum((other.task, plain(other)) == (split.task, plain(split)) for other in splits) > 1
        split.name = plain(split) + (f" {split.setup.data.fingerprint[:8]}" if twins else "")
