"""Gathers a workspace's finals into the splits on which they can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.datasets.store import is_stored, reopen
from harness.reporting.comparisons import Column, Test
from harness.reporting.published import published_results
from harness.reporting.results import Effort, Result
from harness.workspace.analyses import Analysis
from harness.workspace.layout import SweepFolder, Workspace, best_final
from harness.workspace.records import EVALUATION_RULES, LEAK_LABELS, Leak, Metrics, Setup, deciding_metric
from recommenders.errors import InputError
from recommenders.registry import MODELS, model_titles
from recommenders.scenarios import SCENARIOS

TABLE_4 = ("recall@20", "ndcg@20", "mrr@20", "hr@20")
DU_ET_AL = ("hr@5", "hr@10", "hr@20", "ndcg@5", "ndcg@10", "ndcg@20")


@dataclass(eq=False)
class Split:
    results: list[Result]
    published: dict[str, Metrics]
    leaks: list[Leak]
    test: Test  # the one that decides
    complete: bool  # whether no rival is left out for having been scored under earlier rules
    name: str = ""  # tells it from the report's other splits of its scenario and protocol
    _columns: dict[str, Column] = field(default_factory=dict)

    @property
    def setup(self) -> Setup:
        return self.results[0].final.setup

    @property
    def task(self) -> tuple[str, str]:
        return self.setup.data.scenario, self.setup.data.protocol

    @property
    def label(self) -> str:
        return f"{self.name} [{', '.join(self.task)}]"

    @property
    def headline(self) -> Column:
        """Under the metric that the models were tuned for."""
        return self.column(deciding_metric([result.final.setup for result in self.results]))

    def column(self, metric: str) -> Column:
        if metric not in self._columns:
            self._columns[metric] = Column(self.results, metric, self.test, self.complete)
        return self._columns[metric]


@dataclass(frozen=True)
class Report:
    splits: list[Split]
    studies: list[Analysis]
    notes: list[str]
    stars: Test | None
    chosen_metrics: Sequence[str]

    @property
    def results(self) -> list[Result]:
        return [result for split in self.splits for result in split.results]

    @property
    def evaluation(self) -> int:
        """The version of the evaluation rules, which all of a report's figures share."""
        return self.results[0].final.evaluation

    def title(self, result: Result) -> str:
        return model_titles({result.model for result in self.results})[result.model]

    def metrics(self, split: Split) -> Sequence[str]:
        return self.chosen_metrics or (DU_ET_AL if split.task == ("sequential", "standard") else TABLE_4)

    def seeds_wanted(self, result: Result) -> int:
        """The most that any model of the report was given."""
        counts = (len(one.final.seeds + one.final.failed_seeds) for one in self.results)
        return 1 if result.deterministic else max(counts)


def gather(
    workspace: Workspace,
    sweeps: Sequence[SweepFolder],
    stars: Test | None = "both",
    metrics: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> Report:
    """Only these sweeps can supply a result, but every sweep of the workspace counts in its model's budget."""
    looks, said = workspace.looks(), list(notes)
    groups: dict[tuple[tuple[str, ...], str], list[SweepFolder]] = {}
    for sweep in workspace.sweeps():
        setup = sweep.record.spec.setup
        groups.setdefault((setup.split, setup.model), []).append(sweep)

    found: dict[tuple[str, ...], list[Result]] = {}
    for (split, _), group in groups.items():
        allowed = [sweep for sweep in group if sweep in sweeps]
        said += [f"{sweep.path.name} has no final yet." for sweep in allowed if not sweep.final_record.exists()]
        if not (chosen := best_final(allowed)):
            continue
        result = Result(workspace, *chosen, Effort.of(group, looks))
        if not result.seeds:
            said.append(f"{result.sweep.path.name} has lost its per-query results. harness.final makes them again.")
            continue
        found.setdefault(split, []).append(result)
    if not found:
        raise InputError(" ".join(["There is no result to report. Run `python -m harness.final` first.", *said]))

    rules = max(result.final.evaluation for results in found.values() for result in results)
    splits = []
    for results in found.values():
        if kept := [result for result in results if result.final.evaluation == rules]:
            splits.append(_split(workspace, kept, stars or "both", complete=len(kept) == len(results)))
    said += _outdated(sweeps, rules)
    splits.sort(key=lambda split: (SCENARIOS.index(split.setup.data.scenario), split.setup.split))
    _name(splits)
    if absent := [
        metric for metric in metrics if not any(result.has(metric) for one in splits for result in one.results)
    ]:
        raise InputError(f"No result has the metric {absent[0]}. One of your own is computed where it is tuned for.")
    names = {sweep.path.name for sweep in sweeps}
    studies = [study for study in workspace.analyses() if names & set(study.trials)]
    said += [
        f"The {study.study} study is left out, since it was scored under other evaluation rules. Run it again."
        for study in studies
        if study.evaluation != rules
    ]
    return Report(splits, [study for study in studies if study.evaluation == rules], said, stars, metrics)


def _outdated(sweeps: Sequence[SweepFolder], shown: int) -> list[str]:
    """A sentence on the finals that were scored under earlier rules, for a report that shows the ``shown`` version."""
    names = [sweep.path.name for sweep in sweeps if (final := sweep.final()) and final.evaluation < EVALUATION_RULES]
    fate = "are left out, since they were" if shown == EVALUATION_RULES else "were"
    remedy = "`python -m harness.final` scores them again from their weights, with no training."
    return [f"The finals of {', '.join(names)} {fate} scored under earlier evaluation rules. {remedy}"] if names else []


def model_order(result: Result) -> tuple[bool, int, str]:
    """Baselines first, and a user's own models last among their kind."""
    return result.final.diffusion, [*MODELS, result.model].index(result.model), result.model


def _split(workspace: Workspace, results: list[Result], test: Test, complete: bool) -> Split:
    setup, prepared = results[0].final.setup, workspace.prepared / results[0].sweep.record.prepared
    leaks = reopen(prepared).info.leaks if setup.data.leaks is None and is_stored(prepared) else setup.data.leaks
    return Split(
        sorted(results, key=model_order),
        published_results(results[0].sweep.record, prepared),
        leaks or [],
        test,
        complete,
    )


def _name(splits: Sequence[Split]) -> None:
    def plain(split: Split) -> str:
        data, unhidden = split.setup.data, not split.setup.rules.hide_seen and split.task[0] != "poi"
        details = ["synthetic"] * data.synthetic + [f"no {name}" for name in data.missing_modalities]
        details += ["nothing hidden"] * unhidden + [LEAK_LABELS[leak] for leak in split.leaks]
        return data.name + (f" ({', '.join(details)})" if details else "")

    for split in splits:
        twins = sum((other.task, plain(other)) == (split.task, plain(split)) for other in splits) > 1
        split.name = plain(split) + (f" {split.setup.data.fingerprint[:8]}" if twins else "")
