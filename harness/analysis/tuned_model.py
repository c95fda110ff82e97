"""A tuned model under study, and the ways in which a study's runs depart from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from pydantic import JsonValue

from harness.datasets.dataset import Dataset, SearchData
from harness.datasets.perturbation import add_rows, remove_rows
from harness.experiments.finals import seed_run, seeds_of
from harness.inspection.winners import best_final
from harness.workspace.folders import RunFolder, SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.runs import EVALUATION_RULES, Run, ranked
from harness.workspace.records.setups import Settings, deciding_metric
from recommenders import plugins
from recommenders.errors import InputError
from recommenders.registry import model_class
from recommenders.stages import SCORING

TIMED_EPOCHS = 3  # of each stage
DAMAGES = {"missing": remove_rows, "noisy": add_rows}


@dataclass(frozen=True)
class Change:
    """With nothing set, it is the tuned config itself, whose runs are the final's."""

    training: Settings = field(default_factory=dict)
    scoring: Settings = field(default_factory=dict)  # applied to the weights that the rest of the change trains
    damage: tuple[Literal["missing", "noisy"], float] | None = None
    timed_on: str | None = None  # a few epochs on this hardware, and no test
    untested: bool = False  # its figure is read on validation

    @property
    def name(self) -> str:
        def spelt(settings: Mapping[str, JsonValue]) -> str:
            return " ".join(
                [*(f"{key}={value}" for key, value in settings.items()), *plugins.digests(settings.values()).values()]
            )

        parts = [
            spelt(self.training),
            f"scored with {spelt(self.scoring)}" if self.scoring else None,
            self.damage and f"{self.damage[0]}={self.damage[1]}",
            self.timed_on and f"timed on {self.timed_on}",
        ]
        return ", ".join(filter(None, parts))

    @property
    def trained(self) -> "Change":
        return replace(self, scoring={})


@dataclass(frozen=True, eq=False)
class TunedModel:
    sweep: SweepFolder
    trial: Run
    title: str
    dataset: Dataset
    seed_count: int

    @cached_property
    def config(self) -> Settings:
        stored = self.trial.scored_config
        return model_class(self.trial.setup.model).config_class.from_stored(stored).model_dump(mode="json")

    def seeds(self, change: Change) -> list[int]:
        """A deterministic model still meets another damage under each seed."""
        return (
            list(range(1, self.seed_count + 1)) if change.damage else seeds_of(self.trial.setup.model, self.seed_count)
        )

    def folder(self, change: Change, seed: int) -> RunFolder:
        number = self.trial.trial or 0
        return self.sweep.study_run(number, seed, change.name) if change.name else self.sweep.seed(number, seed)

    def data(self, change: Change, seed: int) -> Dataset:
        return DAMAGES[change.damage[0]](self.dataset, change.damage[1], seed) if change.damage else self.dataset

    def search_data(self, change: Change, seed: int) -> SearchData:
        return self.data(change, seed).visible

    def has_result(self, change: Change, seed: int) -> bool:
        """A final's own seeds need their lists too, which some studies read."""
        folder = self.folder(change, seed)
        if (run := folder.load()) is None or run.evaluation != EVALUATION_RULES:
            return False
        return run.state == "complete" if change.untested else bool(run.test and (change.name or folder.has_test()))

    def with_settings(self, settings: Settings, start: Change | None = None) -> Change:
        """The change that lays ``settings`` over ``start``, and retrains only if one of them needs it."""
        kind, before = model_class(self.trial.setup.model), (start or Change()).training
        config = kind.config_class.from_layers(self.config, before, settings).model_dump(mode="json")
        typed = {name: config[name] for name in settings}
        if all(kind.affects.get(name) == SCORING for name in settings):
            return Change(before, typed)
        watched = seed_run(self.sweep, self.trial, 1).config
        kind.config_class.from_stored(watched, before, typed)  # refuses a config that early stopping could not validate
        return Change({} if config == self.config else before | typed)

    def new_run(self, change: Change, seed: int) -> Run:
        run = seed_run(self.sweep, self.trial, seed)
        run.change, run.config = change.name or None, run.config | change.training
        chosen = {
            name: value for variant in run.variants for name, value in variant.items() if name not in change.training
        }
        run.variants = [chosen | change.scoring] if chosen or change.scoring else []
        code = run.setup.code | plugins.digests((change.training | change.scoring).values())
        run.setup = run.setup.model_copy(update={"data": self.data(change, seed).info, "code": code})
        if change.timed_on:
            run.setup.rules = run.setup.rules.model_copy(update={"max_epochs": TIMED_EPOCHS, "time_limit": None})
        return run

    def runs(self, change: Change) -> list[Run]:
        """Those that have a result."""
        runs = (self.folder(change, seed).load() for seed in self.seeds(change))
        return [
            run for run in runs if run and run.state == "complete" and (run.test or change.timed_on or change.untested)
        ]


def tuned_trial(workspace: Workspace, sweeps: Sequence[SweepFolder]) -> tuple[SweepFolder, Run]:
    """Of one row's sweeps: the winner of their finals or, before any final, their best trial."""
    if chosen := best_final(workspace, sweeps):
        sweep, best = chosen
        if trial := sweep.trial(best.trial).load():
            return sweep, trial
        raise InputError(f"{sweep.path.name} has lost the record of trial {best.trial}, which won its final.")
    metric = deciding_metric([sweep.record.spec.setup for sweep in sweeps])
    return max(((sweep, ranked(sweep.trials())[0]) for sweep in sweeps), key=lambda pair: pair[1].validation[metric])
