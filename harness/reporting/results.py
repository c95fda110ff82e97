"""Gathers a workspace's finals into the splits on which they can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.reporting.cells import Budget, Cell
from harness.reporting.comparisons import Column, Test
from harness.reporting.published import published_results
from harness.workspace.analyses import Analysis
from harness.workspace.layout import SweepFolder, Workspace, best_final
from harness.workspace.records import Metrics, Setup, deciding_metric, ranked
from recommenders.errors import InputError
from recommenders.registry import MODELS, model_titles
from recommenders.scenarios import SCENARIOS

TABLE_4 = ("recall@20", "ndcg@20", "mrr@20", "hr@20")
DU_ET_AL = ("hr@5", "hr@10", "hr@20", "ndcg@5", "ndcg@10", "ndcg@20")


@dataclass(eq=False)
class Split:
    cells: list[Cell]
    published: dict[str, Metrics]
    name: str = ""  # tells it from the report's other splits of its scenario and protocol
    _columns: dict[str, Column] = field(default_factory=dict)

    @property
    def setup(self) -> Setup:
        return self.cells[0].final.setup

    @property
    def task(self) -> tuple[str, str]:
        return self.setup.data.scenario, self.setup.data.protocol

    @property
    def label(self) -> str:
        return f"{self.name} [{', '.join(self.task)}]"

    @property
    def headline(self) -> Column:
        """Under the metric that the models were tuned for."""
        return self.column(deciding_metric([cell.final.setup for cell in self.cells]))

    def column(self, metric: str) -> Column:
        if metric not in self._columns:
            self._columns[metric] = Column(self.cells, metric)
        return self._columns[metric]


@dataclass(frozen=True)
class Results:
    splits: list[Split]
    studies: list[Analysis]
    notes: list[str]
    stars: Test | None
    chosen_metrics: Sequence[str]

    @property
    def cells(self) -> list[Cell]:
        return [cell for split in self.splits for cell in split.cells]

    def title(self, cell: Cell) -> str:
        return model_titles({cell.model for cell in self.cells})[cell.model]

    def metrics(self, split: Split) -> Sequence[str]:
        return self.chosen_metrics or (DU_ET_AL if split.task == ("sequential", "standard") else TABLE_4)

    def seeds_wanted(self, cell: Cell) -> int:
        """The most that any model of the report was given."""
        counts = (len(one.final.seeds + one.final.failed_seeds) for one in self.cells)
        return 1 if cell.deterministic else max(counts)


def gather(
    workspace: Workspace,
    sweeps: Sequence[SweepFolder],
    stars: Test | None = "users",
    metrics: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> Results:
    """Only these sweeps can supply a result, but every sweep of the workspace counts in its model's budget."""
    looks, said = workspace.looks(), list(notes)
    groups: dict[tuple[tuple[str, ...], str], list[SweepFolder]] = {}
    for sweep in workspace.sweeps():
        setup = sweep.record.spec.setup
        groups.setdefault((setup.split, setup.model), []).append(sweep)

    found: dict[tuple[str, ...], list[Cell]] = {}
    for (split, _), group in groups.items():
        allowed = [sweep for sweep in group if sweep in sweeps]
        said += [f"{sweep.path.name} has no final yet." for sweep in allowed if not sweep.final_record.exists()]
        if not (chosen := best_final(allowed)):
            continue
        cell, best = Cell(workspace, *chosen, Budget.of(group, looks)), chosen[1]
        if not cell.seeds:
            said.append(f"{cell.sweep.path.name} has lost its per-query results. harness.final makes them again.")
            continue
        if any(trial.trial not in [best.trial, *best.candidates] for trial in ranked(cell.sweep.trials())[:1]):
            said.append(f"{cell.sweep.path.name} has found a better trial since its final. Run harness.final again.")
        found.setdefault(split, []).append(cell)
    if not found:
        raise InputError(" ".join(["There is no result to report. Run `python -m harness.final` first.", *said]))

    splits = [_split(workspace, cells) for cells in found.values()]
    splits.sort(key=lambda split: (SCENARIOS.index(split.setup.data.scenario), split.setup.split))
    _name(splits)
    if absent := [metric for metric in metrics if not any(cell.has(metric) for one in splits for cell in one.cells)]:
        raise InputError(f"No result has the metric {absent[0]}. One of your own is computed where it is tuned for.")
    names = {sweep.path.name for sweep in sweeps}
    studies = [study for study in workspace.analyses() if names & set(study.trials)]
    return Results(splits, studies, said, stars, metrics)


def model_order(cell: Cell) -> tuple[bool, int, str]:
    """Baselines first, and a user's own models last among their kind."""
    return cell.final.diffusion, [*MODELS, cell.model].index(cell.model), cell.model


def _split(workspace: Workspace, cells: list[Cell]) -> Split:
    prepared = workspace.prepared / cells[0].sweep.record.prepared
    return Split(sorted(cells, key=model_order), published_results(cells[0].final.setup, prepared))


def _name(splits: Sequence[Split]) -> None:
    def plain(split: Split) -> str:
        data, unhidden = split.setup.data, not split.setup.rules.hide_seen and split.task[0] != "poi"
        details = ["synthetic"] * data.synthetic + [f"no {name}" for name in data.missing_modalities]
        details += ["nothing hidden"] * unhidden
        return data.name + (f" ({', '.join(details)})" if details else "")

    for split in splits:
        twins = sum((other.task, plain(other)) == (split.task, plain(split)) for other in splits) > 1
        split.name = plain(split) + (f" {split.setup.data.fingerprint[:8]}" if twins else "")
