"""Finals: a sweep's best configs on fresh seeds. The best on mean validation, and only that one, meets test."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from harness.datasets.dataset import Dataset, SearchData
from harness.datasets.store import reopen
from harness.evaluation.ranking import CollapsedError
from harness.execution.agenda import Work
from harness.execution.queue import FixedQueue
from harness.execution.ray.cluster import Cluster
from harness.execution.recording import Observer, Recorder
from harness.execution.resources import Resources
from harness.experiments.configs import write_config
from harness.experiments.setups import new_run
from harness.experiments.test_set import evaluate_on_test, validate_again
from harness.tracking.mirror import MlflowMirror
from harness.training.devices import using_threads
from harness.training.runs import failure_cause, trained_model
from harness.workspace.layout import RunFolder, SweepFolder, Workspace
from harness.workspace.records import EVALUATION_RULES, Final, Finalist, Metrics, Run, SeedStats, ranked
from harness.workspace.stores import Store
from recommenders.registry import model_class

log = logging.getLogger(__name__)

UNLIMITED_EPOCHS = 1_000_000


def seeds_of(model: str, count: int) -> list[int]:
    return [1] if model_class(model).deterministic else list(range(1, count + 1))


def seed_run(trial: Run, seed: int, unlimited: bool = False) -> Run:
    """The sweep's choice of scoring settings stands: a seed does not choose again."""
    setup = trial.setup
    if unlimited:
        rules = setup.rules.model_copy(update={"max_epochs": UNLIMITED_EPOCHS, "time_limit": None})
        setup = setup.model_copy(update={"rules": rules})
    return new_run(setup, trial.config, seed, trial.trial, [trial.chosen.settings] if trial.chosen else [])


class FinalQueue(FixedQueue):
    """The seeds that the finalists still lack."""

    def __init__(
        self, recorder: Recorder, store: Store, data: SearchData, top: int, seeds: int, until_converged: bool = False
    ) -> None:
        super().__init__(recorder, store, data)
        model, trials = self.sweep.record.spec.setup.model, self.sweep.trials()
        for trial in trials:  # in case MLflow missed the end of the sweep
            trial.state = "interrupted" if trial.state == "running" else trial.state
            recorder.mirror.copy_run(trial, "trial")
        self.deterministic, self.seeds = model_class(model).deterministic, seeds_of(model, seeds)
        self.finalists = {trial.trial or 0: trial for trial in ranked(trials)[:top]}
        self.folders: dict[tuple[int, int], RunFolder] = {}
        for number, trial in self.finalists.items():
            for seed in self.seeds:
                limited, freed = (self.sweep.seed(number, seed, unlimited).load() for unlimited in (False, True))
                wanted = until_converged and not (limited and limited.converged)
                unlimited = wanted or bool(freed and freed.state == "complete")
                folder = self.folders[number, seed] = self.sweep.seed(number, seed, unlimited)
                self.want(folder, seed_run(trial, seed, unlimited))

    def runs(self, trial: int) -> list[Run]:
        return [self.recorder.runs[self.folders[trial, seed]] for seed in self.seeds]

    def complete_runs(self, trial: int) -> list[Run]:
        return [run for run in self.runs(trial) if run.state == "complete"]

    def update_scores(self, data: SearchData, device: torch.device) -> None:
        """Validate again, from their weights, the runs that were scored under earlier evaluation rules."""
        for folder, run in self.recorder.runs.items():
            if run.state == "complete" and run.evaluation < EVALUATION_RULES:
                try:
                    validate_again(run, trained_model(run, run.scored_config, folder.weights, data, device), data)
                except CollapsedError as error:
                    run.state, run.cause, run.test = "failed", failure_cause(error), None
                self.recorder.save(folder)

    def disqualify_collapsed(self) -> bool:
        """Fail the finalists that only lucky ties had put first, under earlier rules. Says whether there were any."""
        found = False
        for number, trial in self.finalists.items():
            causes = [run.cause or "" for run in self.runs(number)]
            if trial.evaluation < EVALUATION_RULES and all(CollapsedError.__name__ in cause for cause in causes):
                trial.state, trial.cause, found = "failed", causes[0], True
                self.sweep.trial(number).save(trial)
        return found

    def standings(self) -> list[Finalist]:
        """The finalists that completed the most seeds, by mean validation."""
        scores = {trial: [run.score or 0 for run in self.complete_runs(trial)] for trial in self.finalists}
        most = max([1, *map(len, scores.values())])
        finalists = [
            Finalist(trial=trial, validation=SeedStats.of(values, self.deterministic))
            for trial, values in scores.items()
            if len(values) == most
        ]
        return sorted(finalists, key=lambda finalist: -finalist.validation.mean)

    def spreads(self, results: Sequence[Metrics]) -> dict[str, SeedStats]:
        return {name: SeedStats.of([result[name] for result in results], self.deterministic) for name in results[0]}


@dataclass
class Finals:
    """A sweep's final. If every finalist loses a seed, it has both a failure and a result from the other seeds."""

    workspace: Workspace
    sweep: SweepFolder
    observe: Observer
    top: int
    seeds: int
    until_converged: bool = False
    upload_data: bool = False
    final: Final | None = None
    failure: str | None = None

    def work(self, storage: str | None, resources: Resources) -> Work:
        sweep = self.sweep
        dataset = reopen(self.workspace.prepared / sweep.record.prepared)
        with sweep.locked(), MlflowMirror(self.workspace, sweep.record.spec.setup, sweep) as mirror:
            while True:
                recorder = Recorder(sweep, mirror, "seed", self.observe)
                store = sweep.store(storage)
                plan = FinalQueue(recorder, store, dataset.visible, self.top, self.seeds, self.until_converged)
                log.info("Final of %s: %d of %d runs to do.", sweep.path.name, len(plan.waiting), len(recorder.runs))
                if (count := len(plan.finalists)) < self.top:
                    log.info("Only %d of its trials are complete, so there are no more finalists.", count)
                if plan.waiting:
                    with recorder.recording():
                        yield plan
                with using_threads(resources.threads):
                    plan.update_scores(dataset.visible, resources.local_device)
                if not plan.disqualify_collapsed():
                    break
            failed = [run for run in recorder.runs.values() if run.state == "failed"]
            causes = "; ".join(f"trial {run.trial}, seed {run.seed}: {run.cause}" for run in failed)
            if plan.standings():
                self.final = self._conclude(plan, dataset, resources)
            if self.final is None or self.final.failed_seeds:
                self.failure = f"no finalist completed every seed ({causes})"
            elif failed:
                log.warning("A finalist with a failed seed cannot win (%s). Running this again retries it.", causes)

    def _conclude(self, plan: FinalQueue, dataset: Dataset, resources: Resources) -> Final:
        sweep, mirror, standings = plan.sweep, plan.recorder.mirror, plan.standings()
        setup, winner = sweep.record.spec.setup, standings[0].trial
        runs = plan.complete_runs(winner)
        for run in runs:
            folder = plan.folders[winner, run.seed]
            if not folder.has_test():
                with using_threads(resources.threads):
                    evaluate_on_test(self.workspace, folder, run, dataset, resources.local_device)
                mirror.copy_run(run, "seed")

        seeds = [run.seed for run in runs]
        unlimited = [run for run in runs if run.setup.rules != setup.rules]
        final = Final(
            setup=setup,
            trial=winner,
            config=runs[0].scored_config,
            watched=runs[0].watched,
            seeds=seeds,
            failed_seeds=[seed for seed in plan.seeds if seed not in seeds],
            unlimited_seeds=[run.seed for run in unlimited],
            diffusion=model_class(setup.model).uses_diffusion(),
            at=time.time(),
            converged=all(run.converged for run in runs),
            candidates=list(plan.finalists),
            finalists=standings,
            validation=plan.spreads([run.validation for run in runs]),
            test=plan.spreads([run.test or {} for run in runs]),
        )
        final.write(sweep.final_record)
        write_config((unlimited or runs)[0], sweep.final_config)
        figures = {f"test_mean/{name}": spread.mean for name, spread in final.test.items()}
        figures |= {f"test_std/{name}": spread.std for name, spread in final.test.items() if spread.std is not None}
        files = [*sweep.path.glob("*.yaml"), *sweep.figures.glob("*.png")]  # the sweep's too, which MLflow may lack
        mirror.copy_sweep("complete", figures, {"final_trial": winner}, [sweep.final_record, *files])
        best = runs[seeds.index(final.best_seed)]
        prepared = self.workspace.prepared / sweep.record.prepared
        mirror.copy_winner(best, plan.folders[winner, best.seed], prepared, self.upload_data)
        return final


def run_finals(finals: Sequence[Finals], cluster: Cluster) -> None:
    for one in finals:  # a sweep that is in use is refused now, not hours later
        with one.sweep.locked():
            pass
    cluster.run(one.work(cluster.request.storage, cluster.resources) for one in finals)
