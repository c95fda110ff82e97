"""Finals: a sweep's best configs on fresh seeds. The best on mean validation, and only that one, meets test."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass

import torch

from harness.datasets.dataset import Dataset
from harness.datasets.store import reopen
from harness.evaluation.names import METRICS
from harness.experiments.configs import write_config
from harness.experiments.plans import RunPlan
from harness.experiments.recording import Observer, Recorder
from harness.experiments.setups import new_run
from harness.experiments.testing import evaluate_on_test
from harness.search.cluster import Cluster
from harness.search.resources import Resources
from harness.tracking.mirror import Mirror
from harness.workspace.layout import SweepFolder, Workspace
from harness.workspace.records import Final, Finalist, Run, Spread, ranked
from harness.workspace.stores import Store
from recommenders.registry import model_class

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FinalOutcome:
    sweep: SweepFolder
    final: Final | None = None
    failure: str | None = None


class FinalPlan(RunPlan):
    """The seeds that the finalists still lack. One that failed before is tried again."""

    keep_weights = True

    def __init__(self, recorder: Recorder, store: Store, top: int, seeds: int) -> None:
        super().__init__(recorder, store)
        setup, trials = self.sweep.record.spec.setup, self.sweep.trials()
        for trial in trials:  # in case MLflow missed the end of the sweep
            trial.state = "interrupted" if trial.state == "running" else trial.state
            recorder.mirror.copy_run(trial, "trial")
        self.deterministic = model_class(setup.model).deterministic
        self.seeds = [1] if self.deterministic else list(range(1, seeds + 1))
        self.finalists = {trial.trial or 0: trial for trial in ranked(trials)[:top]}
        for number, trial in self.finalists.items():
            for seed in self.seeds:
                folder = self.sweep.seed(number, seed)
                run = recorded = folder.load()
                if not run or run.state == "failed" or (run.finished and not (run.test or folder.weights.exists())):
                    # The sweep's choice of scoring settings stands: a seed does not choose again.
                    run = new_run(setup, trial.config, seed, number, [trial.chosen.settings] if trial.chosen else [])
                recorder.adopt(folder, run, run is recorded)
                if run.finished or (recorded and run is not recorded):
                    self.tidy(folder)
                if not run.finished:
                    self.waiting.append(folder)

    def runs(self, trial: int) -> list[Run]:
        return [self.recorder.runs[self.sweep.seed(trial, seed)] for seed in self.seeds]

    def standings(self) -> list[Finalist]:
        """The finalists that completed every seed, by mean validation."""
        finalists = [
            Finalist(
                trial=trial, validation=Spread.of([run.score or 0 for run in self.runs(trial)], self.deterministic)
            )
            for trial in self.finalists
            if all(run.state == "complete" for run in self.runs(trial))
        ]
        return sorted(finalists, key=lambda finalist: -finalist.validation.mean)


def run_finals(
    workspace: Workspace,
    sweeps: Sequence[SweepFolder],
    cluster: Cluster,
    *,
    top: int,
    seeds: int,
    watch: Callable[[], AbstractContextManager[Observer]],
) -> Iterator[FinalOutcome]:
    with ExitStack() as stack:
        for sweep in sweeps:
            stack.enter_context(sweep.locked())

        for sweep in sweeps:
            dataset = reopen(workspace.prepared / sweep.record.prepared)
            with Mirror(workspace, sweep.record.spec.setup, sweep) as mirror:
                with watch() as observe:
                    recorder = Recorder(sweep, mirror, "seed", observe)
                    plan = FinalPlan(recorder, sweep.store(cluster.request.storage), top, seeds)
                    log.info(
                        "Final of %s: %d of %d runs to do.", sweep.path.name, len(plan.waiting), len(recorder.runs)
                    )
                    if (count := len(plan.finalists)) < top:
                        log.info("Only %d of its trials are complete, so there are no more finalists.", count)
                    if plan.waiting:
                        with recorder.recording():
                            cluster.run(plan, dataset.visible, plan.store)
                outcome = _conclude(workspace, plan, dataset, cluster.resources)
            yield outcome


def _conclude(workspace: Workspace, plan: FinalPlan, dataset: Dataset, resources: Resources) -> FinalOutcome:
    sweep, mirror, standings = plan.sweep, plan.recorder.mirror, plan.standings()
    failed = [run for run in plan.recorder.runs.values() if run.state == "failed"]
    causes = "; ".join(f"trial {run.trial}, seed {run.seed}: {run.cause}" for run in failed)
    if not standings:
        return FinalOutcome(sweep, failure=f"no finalist completed every seed ({causes})")
    if failed:
        log.warning("A finalist with a failed seed cannot win (%s). Running this again retries it.", causes)

    winner = standings[0].trial
    runs = plan.runs(winner)
    torch.set_num_threads(resources.threads)
    device = torch.device("cuda" if resources.gpus and torch.cuda.is_available() else "cpu")  # a head may have no GPU
    for run in runs:
        if run.test is None:
            evaluate_on_test(workspace, sweep.seed(winner, run.seed), run, dataset, device)
            mirror.copy_run(run, "seed")

    final = Final(
        setup=sweep.record.spec.setup,
        trial=winner,
        config=runs[0].scored_config,
        watched=runs[0].watched,
        seeds=plan.seeds,
        converged=all(run.converged for run in runs),
        finalists=standings,
        validation={name: Spread.of([run.validation[name] for run in runs], plan.deterministic) for name in METRICS},
        test={name: Spread.of([(run.test or {})[name] for run in runs], plan.deterministic) for name in METRICS},
    )
    final.write(sweep.final_record)
    write_config(runs[0], sweep.final_config)
    figures = {f"test_mean/{name}": spread.mean for name, spread in final.test.items()}
    figures |= {f"test_std/{name}": spread.std for name, spread in final.test.items() if spread.std is not None}
    mirror.copy_sweep("complete", figures, {"final_trial": winner}, [sweep.final_record, sweep.final_config])
    return FinalOutcome(sweep, final)
