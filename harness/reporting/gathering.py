"""Gathers a workspace's finals and outside lists into a report. This runs none of a user's code."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from harness.datasets.migrations import with_facts_of_data
from harness.datasets.published import published_results
from harness.inspection.lookup import only_sweeps
from harness.inspection.winners import best_final, looks_of
from harness.reporting.comparisons import Test
from harness.reporting.controls import is_control
from harness.reporting.effort import Effort
from harness.reporting.report import Abandoned, Report, Split
from harness.reporting.results import OutsideResult, Result, TunedResult
from harness.reporting.studies import as_shown, studied_sweeps
from harness.workspace.analyses import Analysis
from harness.workspace.folders import OutsideFolder, RowFolder, SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.provenance import CURRENT, same_code, standing
from harness.workspace.records.runs import EVALUATION_RULES, LedgerEntry
from harness.workspace.records.setups import LEAK_LABELS, deciding_metric
from harness.workspace.rows import Row, meant_rows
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
    rows, ledger, style = workspace.rows(), workspace.looks(), style or ReportStyle()
    sweeps = only_sweeps(chosen)
    said = [*notes, *(f"{sweep.path.name} has no final yet." for sweep in sweeps if not sweep.final_record.exists())]
    groups: dict[tuple[tuple[str, ...], Row], list[RowFolder]] = {}
    for folder, row in rows.items():
        groups.setdefault((folder.record.setup.split, row), []).append(folder)

    found: dict[tuple[str, ...], list[Result]] = {}
    for (split, _), group in groups.items():
        allowed = [folder for folder in group if folder in chosen]
        result = _tuned_result(workspace, allowed, group, rows, ledger) or _outside_result(allowed, group, rows, ledger)
        if result and not result.seeds:
            remedy = result.seeds_command(result.seeds_tried)
            said.append(f"{result.folder.path.name} has lost its per-query results. Run `{remedy}`.")
        elif result:
            found.setdefault(split, []).append(result)
    if not found:
        raise InputError(" ".join(["There is no result to report. Run `python -m harness.final` first.", *said]))

    rules = max(result.evaluation for results in found.values() for result in results)
    splits = []
    for split, results in found.items():
        abandoned = [_abandoned(row, group, rows, ledger) for (on, row), group in groups.items() if on == split]
        if kept := [result for result in results if result.evaluation == rules]:
            splits.append(
                _split(workspace, kept, stars or "both", len(kept) == len(results), [*filter(None, abandoned)])
            )
    splits.sort(key=lambda split: (SCENARIOS.index(split.setup.data.scenario), split.setup.split))
    _name(splits)
    names = {sweep.path.name for sweep in sweeps}
    said += [*_outdated(sweeps, rules), *_disclosures(workspace, splits, rows), *_unknown_rows(style, rows)]
    studied = [study for study in workspace.analyses() if names & set(study.trials)]
    studies, left_out = _standing_studies(workspace, studied, rules, splits, rows)
    # An earlier release's record has no name, and gives way to the same study made since.
    shown = (as_shown(study, rows, style) for study in sorted(studies, key=lambda study: study.name))
    return Report(splits, studies, [*said, *left_out], stars, style, list({one.name: one for one in shown}.values()))


def _tuned_result(
    workspace: Workspace,
    allowed: Sequence[RowFolder],
    group: Sequence[RowFolder],
    rows: Mapping[RowFolder, Row],
    ledger: Sequence[LedgerEntry],
) -> TunedResult | None:
    best = best_final(workspace, only_sweeps(allowed))
    if best is None:
        return None
    sweep, final = best
    counted = only_sweeps(group)
    on_split = [one for one in only_sweeps(rows) if one.record.setup.split == final.setup.split]
    related = [one for one in on_split if one.record.setup.model in (final.setup.model, final.control_model)]
    alike = frozenset(one for one in related if same_code(workspace, sweep, one))
    parent = next((one for one in on_split if sweep.record.parent and one.record.key == sweep.record.parent.key), None)
    searched = [one for one in counted if one in alike and not one.dropped]
    chose_trial = parent is not None and sweep.record.parent is not None and sweep.record.parent.by_number
    effort = Effort.of([*counted, parent] if parent and chose_trial else counted)
    runs = {seed: sweep.final_seed(final, seed) for seed in final.seeds}
    return TunedResult(
        row=rows[sweep],
        folder=sweep,
        setup=final.setup,
        runs={seed: folder for seed, folder in runs.items() if folder.has_test(final.evaluation)},
        seeds_tried=final.seeds_tried,
        deterministic=len(final.seeds) == 1 and final.validation[final.setup.rules.metric].std == 0,
        diffusion=final.diffusion,
        converged=final.converged,
        evaluation=final.evaluation,
        looks=len(looks_of(counted, rows, ledger)),
        final=final,
        trials=sweep.trials(),
        effort=effort,
        search=effort if searched == counted else Effort.of(searched),
        fixed=sweep.record.fixed,
        standing=standing(workspace, sweep),
        same_code=alike,
        shipped=(parent or sweep).record.shipped,
        judged_in=final.setup.rules.metric,
        parent=rows[parent] if parent else None,
    )


def _abandoned(
    row: Row, group: Sequence[RowFolder], rows: Mapping[RowFolder, Row], ledger: Sequence[LedgerEntry]
) -> Abandoned | None:
    """A row whose sweeps were all dropped or left without a final. Its effort would otherwise show nowhere."""
    sweeps = only_sweeps(group)
    if not sweeps or any(sweep.final_record.exists() and not sweep.dropped for sweep in sweeps):
        return None
    return Abandoned(row, Effort.of(sweeps), len(looks_of(sweeps, rows, ledger)))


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


def _standing_studies(
    workspace: Workspace,
    studies: Sequence[Analysis],
    rules: int,
    splits: Sequence[Split],
    rows: Mapping[RowFolder, Row],
) -> tuple[list[Analysis], list[str]]:
    """Those that stand, and a sentence for each of the others that has not been done again."""

    def asked(study: Analysis) -> set[str]:
        return {word for word in _study_command(study, rows) if not word.startswith("--seeds")}

    reasons = [(study, _why_left_out(workspace, study, rules, splits, rows)) for study in studies]
    kept = [study for study, reason in reasons if reason is None]
    return kept, [
        f"The {study.study} study is left out, since {reason}. Run `{shlex.join(_study_command(study, rows))}`."
        for study, reason in reasons
        if reason and not any(asked(study) <= asked(other) for other in kept)
    ]


def _why_left_out(
    workspace: Workspace, study: Analysis, rules: int, splits: Sequence[Split], rows: Mapping[RowFolder, Row]
) -> str | None:
    """A study stands only if each of its models is of today's code, and is the winner that the report shows."""
    if study.evaluation != rules:
        return "it was scored under other evaluation rules"
    shown = {(result.row, result.setup.split): result for split in splits for result in split.tuned}
    for sweep in studied_sweeps(study, rows):
        title, found = rows[sweep].title, standing(workspace, sweep)
        if found != CURRENT:
            return f"it has {title} as it was, and {found.reason}"
        result = shown.get((rows[sweep], sweep.record.setup.split))
        if sweep.dropped or (result and (result.folder, result.final.trial) != (sweep, study.trials[sweep.path.name])):
            return f"it is of an earlier winner of {title}"
    return None


def _study_command(study: Analysis, rows: Mapping[RowFolder, Row]) -> list[str]:
    sweeps = studied_sweeps(study, rows)
    data = sweeps[0].record.setup.data
    place = [f"--dataset={data.name}", f"--scenario={data.scenario}", f"--protocol={data.protocol}"]
    names = [f"--name={rows[sweep].name}" for sweep in sweeps]
    return ["python", "-m", "harness.analyze", *study.arguments, *place, *names]


def _disclosures(workspace: Workspace, splits: Sequence[Split], rows: Mapping[RowFolder, Row]) -> Iterator[str]:
    """What a reader cannot see from the tables: dropped sweeps, accepted edits, and controls that are left out."""
    accepted = [source for source in stored_sources(workspace).values() if source.stands_for]
    for split in splits:
        for folder, row in rows.items():
            if folder.record.setup.split == split.setup.split and (dropped := folder.dropped):
                yield f"{folder.path.name}, of {row.title}, was dropped ({dropped.reason})."
        for result in split.tuned:
            title = result.row.title
            reasons = [source.reason for source in accepted if source.stands_for in result.setup.code.values()]
            reasons += [check.accepted for check in result.folder.source.checks.values() if check.accepted]
            for reason in reasons:
                yield f"On {split.label}, an edit to the source of {title} was declared harmless ({reason})."
            for other in split.tuned:
                if is_control(other, result) and other.folder not in result.same_code:
                    yield f"On {split.label}, {title} is not set against {other.row.title}, which other code made."


def _unknown_rows(style: ReportStyle, rows: Mapping[RowFolder, Row]) -> list[str]:
    unknown = [name for name in style.named_rows if not meant_rows(name, rows.values())]
    return [f"The suite's `report` names the row '{name}', which this workspace does not have." for name in unknown]


def _split(
    workspace: Workspace, results: list[Result], test: Test, complete: bool, abandoned: list[Abandoned]
) -> Split:
    record = with_facts_of_data(results[0].folder.record, workspace.prepared)
    tuned = [result for result in results if isinstance(result, TunedResult)]
    results = [_among(result, tuned) if isinstance(result, TunedResult) else result for result in results]
    return Split(results, published_results(record), record.setup.data.leaks or [], test, complete, abandoned)


def _among(result: TunedResult, shown: Sequence[TunedResult]) -> TunedResult:
    """The result, with what depends on the other rows of its split."""
    taken = result.folder.record.parent
    winners = [(one.folder.record.key, one.final.trial) for one in shown if one.row == result.parent]
    moved_on = (
        taken is not None and not taken.by_number and any(winner != (taken.key, taken.trial) for winner in winners)
    )
    return replace(result, judged_in=deciding_metric([one.setup for one in shown]), parent_has_moved_on=moved_on)


def _name(splits: Sequence[Split]) -> None:
    def plain(split: Split) -> str:
        data, unhidden = split.setup.data, not split.setup.rules.hide_seen and split.task[0] != "poi"
        details = ["synthetic"] * data.synthetic + [f"no {name}" for name in data.missing_modalities]
        details += [f"given split {data.given_split}"] * bool(data.given_split) + ["refitted"] * data.refit
        details += [f"new {data.cold_start}"] if data.cold_start else []
        details += ["nothing hidden"] * unhidden + [LEAK_LABELS[leak] for leak in split.leaks]
        return data.name + (f" ({', '.join(details)})" if details else "")

    for split in splits:
        twins = sum((other.task, plain(other)) == (split.task, plain(split)) for other in splits) > 1
        split.name = plain(split) + (f" {split.setup.data.fingerprint[:8]}" if twins else "")
