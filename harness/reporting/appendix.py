"""A paper's appendix: the compute that was spent, and for each row every range searched and every value chosen."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from harness.durations import duration
from harness.reporting.report import Report, Split
from harness.reporting.results import TunedResult
from harness.reporting.starts import starts_sentence
from harness.reporting.summary import caveat_sentence, edge_list, legend
from harness.reporting.tables import Table, axis_values, entries, metric_title, setting
from harness.workspace.records.runs import Run
from harness.workspace.records.sweeps import SweepSpec

LIBRARIES = ("direc-harness", "python", "torch")


def appendix_tables(report: Report) -> Iterator[Table]:
    yield from (_compute_table(report, split) for split in report.splits if split.tuned)
    for _, group in groupby(report.splits, key=lambda split: split.task):
        pairs = sorted(
            ((split, result) for split in group for result in split.tuned), key=lambda one: report.position(one[1])
        )
        for row in dict.fromkeys(result.row for _, result in pairs):
            yield _settings_table(report, {split: result for split, result in pairs if result.row == row})


def _compute_table(report: Report, split: Split) -> Table:
    rows, everything = [], list[Run]()
    for result in split.tuned:
        effort = result.effort
        finals, studies = (_runs(result, kind) for kind in ("finals", "studies"))
        times = [effort.seconds, *(sum(run.seconds for run in runs) for runs in (finals, studies))]
        epochs = sum(not epoch.shared for run in effort.runs for epoch in run.curve)
        rows.append(
            entries(
                [report.marked_title(split, result), effort.trials, f"{epochs:,}", *map(duration, [*times, sum(times)])]
            )
        )
        everything += [*effort.runs, *finals, *studies]
    total = sum(run.seconds for run in {run.key: run for run in everything}.values())
    facts = [run.environment for run in everything if run.environment]
    hardware = _distinct(f"{one['device']} ({one.get('threads', '?')}-threaded)" for one in facts if "device" in one)
    versions = [
        f"{name} {found}"
        for name in LIBRARIES
        if (found := _distinct((one[f"version.{name}"] for one in facts if f"version.{name}" in one), " and "))
    ]
    caption = f"Times are training and validation, summed over the runs: {duration(total)} in all."
    caption += f" Hardware: {hardware}." * bool(hardware) + f" Software: {', '.join(versions)}." * bool(versions)
    for modality, recipe in split.setup.data.recipes.items():
        caption += f" The {modality} features: {recipe}."
    header = ["Model", "Trials", "Their epochs", "Search", "Finals", "Studies", "Total"]
    return Table(
        f"Compute spent on {split.label}", header, rows, caption + legend([split]), label=f"compute {split.label}"
    )


def _runs(result: TunedResult, kind: str) -> list[Run]:
    """Those in the folder ``kind`` of each of the row's sweeps. A merge may have brought second copies."""
    paths = (path for sweep in result.effort.sweeps for path in sorted(sweep.path.glob(f"{kind}/*/run.json")))
    return list({run.key: run for run in map(Run.read, paths)}.values())


def _settings_table(report: Report, results: dict[Split, TunedResult]) -> Table:
    """One row's settings, with a column for each of its splits."""
    split, first = next(iter(results.items()))
    specs = {one: [sweep.record.spec for sweep in result.effort.sweeps] for one, result in results.items()}
    every_spec = [spec for some in specs.values() for spec in some]
    searched = [name for spec in every_spec for name in spec.axes]
    rows = []
    for name in dict.fromkeys([*searched, *(name for result in results.values() for name in result.final.config)]):
        ranges = {one: _ranges(name, some) for one, some in specs.items()}
        alike = len(set(ranges.values())) == 1
        shown = ranges[split] if alike else "; ".join(f"on {one.name}: {text}" for one, text in ranges.items())
        chosen = (setting(result.final.config.get(name, "n/a")) for result in results.values())
        rows.append(entries([name, shown, *chosen]))
    title = report.title(first.row)
    return Table(
        f"Settings of {title} [{', '.join(split.task)}]",
        ["Setting", "Searched", *(one.name for one in results)],
        rows,
        " ".join([_method(report, list(results.values()), every_spec), *_weaknesses(report, results)]),
        text_columns=2,
        label=f"settings {first.row.title} {' '.join(split.task)}",
    )


def _weaknesses(report: Report, results: dict[Split, TunedResult]) -> Iterator[str]:
    for split, result in results.items():
        yield from (caveat_sentence(report, split, result, caveat) for caveat in split.caveats(result) if caveat.mark)
        if result.edges:
            yield f"On {split.name}, the winner lies at the edge of its range in {edge_list(result)}."


def _ranges(name: str, specs: Sequence[SweepSpec]) -> str:
    """Every range that one of these sweeps gave the setting."""
    found = (
        axis_values(spec.axes[name]) + (f" when {spec.conditions[name]}" if name in spec.conditions else "")
        for spec in specs
        if name in spec.axes
    )
    return _distinct(found, " | ") or "fixed"


def _method(report: Report, results: Sequence[TunedResult], specs: Sequence[SweepSpec]) -> str:
    parents = _distinct(report.origin(result) for result in results if result.parent)
    parts = [f"It was not tuned, but has the tuned config of {parents}."] if parents else []
    if shipped := [result.setup.rules.metric for result in results if result.folder.record.shipped]:
        parts.append(f"Its config ships with the harness, and was chosen on validation {metric_title(shipped[0])}.")
    if any(spec.axes for spec in specs):
        sweeps = [sweep.record for result in results for sweep in result.effort.sweeps if sweep.record.spec.axes]
        metrics = _distinct(metric_title(spec.setup.rules.metric) for spec in specs)
        samplers = _distinct(sweep.options.sampler for sweep in sweeps)
        pruners = _distinct(sweep.spec.pruner for sweep in sweeps)
        parts.append(f"Chosen on validation {metrics}. Sampler: {samplers}. Pruner: {pruners}.")
    if constraints := _distinct(text for spec in specs for text in spec.constraints):
        parts.append(f"Constraints: {constraints}.")
    if any(spec.reference_trial and spec.axes for spec in specs):
        parts.append("The first trial had the default settings, which can lie outside these ranges.")
    parts += filter(None, map(starts_sentence, results))
    if tried := sum(run.requested for result in results for run in result.effort.runs):
        parts.append(f"{tried} of the trials had configs that were picked by hand.")
    parts.append(f"Training ended after {_distinct(_limits(result) for result in results)}.")
    return " ".join(parts)


def _limits(result: TunedResult) -> str:
    rules = result.setup.rules
    time = f" or {duration(rules.time_limit)}" if rules.time_limit else ""
    freed = ", which the final's seeds were allowed to pass" if result.final.unlimited_seeds else ""
    return f"at least {rules.patience} checks without a gain, or at {rules.max_epochs:,} epochs{time}{freed}"


def _distinct(texts: Iterable[str], separator: str = "; ") -> str:
    return separator.join(dict.fromkeys(texts))
