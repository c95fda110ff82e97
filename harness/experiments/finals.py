"""Finals: a sweep's best configs on fresh seeds. The best on mean validation, and only that one, meets test."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch

from harness.datasets.dataset import Dataset
from harness.datasets.store import reopen
from harness.evaluation.names import METRICS
from harness.experiments.configs import write_config
from harness.experiments.recording import Observer, Recorder
from harness.experiments.setups import new_run
from harness.experiments.testing import evaluate_on_test
from harness.search.dispatch import dispatch
from harness.search.resources import Resources
from harness.search.runtime import local_ray
from harness.search.worker import Job, Report
from harness.tracking.mirror import Mirror
from harness.training.models import load_weights
from harness.training.runs import untrained_model
from harness.workspace.layout import RunFolder, SweepFolder, Workspace
from harness.workspace.records import Final, Finalist, Run, Spread, ranked
from recommenders.registry import model_class

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FinalOutcome:
    sweep: SweepFolder
    final: Final | None = None
    failure: str | None = None


class FinalPlan:
    """The seeds that the finalists still lack. One that failed before is tried again."""

    def __init__(self, sweep: SweepFolder, recorder: Recorder, top: int, seeds: int) -> None:
        setup = sweep.record.spec.setup
        self.sweep = sweep
        self.recorder = recorder
        self.deterministic = model_class(setup.model).deterministic
        self.seeds = [1] if self.deterministic else list(range(1, seeds + 1))
        self.finalists = {trial.trial or 0: trial.config for trial in ranked(sweep.trials())[:top]}
        self.waiting: list[RunFolder] = []
        for trial, config in self.finalists.items():
            for seed in self.seeds:
                folder = sweep.seed(trial, seed)
                run = folder.load() or new_run(setup, config, seed, trial)
                if run.state == "failed" or (run.finished and run.test is None and not folder.weights.exists()):
                    run = new_run(setup, config, seed, trial)
                recorder.adopt(folder, run)
                if not run.finished:
                    self.waiting.append(folder)

    def next_job(self) -> Job | None:
        if not self.waiting:
            return None
        folder = self.waiting.pop(0)
        run = self.recorder.runs[folder.path]
        self.recorder.start(folder, run)
        return Job(run=run, folder=folder.path, keep_weights=True)

    def on_report(self, job: Job, report: Report) -> bool:
        run = self.recorder.apply(RunFolder(job.folder), report)
        self.recorder.save(RunFolder(job.folder))
        return not run.finished

    def out_of_time(self) -> bool:
        return False

    def runs(self, trial: int) -> list[Run]:
        return [self.recorder.runs[self.sweep.seed(trial, seed).path] for seed in self.seeds]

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
    *,
    top: int,
    seeds: int,
    resources: Resources,
    watch: Callable[[], AbstractContextManager[Observer]],
) -> Iterator[FinalOutcome]:
    with ExitStack() as stack:
        for sweep in sweeps:
            stack.enter_context(sweep.locked())

        @cache
        def ray_scratch() -> Path:  # Ray starts when the first seed needs it, and then serves every sweep
            return stack.enter_context(local_ray(resources))

        for sweep in sweeps:
            setup = sweep.record.spec.setup
            dataset = reopen(workspace.prepared / sweep.record.prepared)
            with watch() as observe:
                plan = FinalPlan(sweep, Recorder(Mirror(workspace, setup, sweep), "seed", observe), top, seeds)
                log.info(
                    "Final of %s: %d of %d runs to do.", sweep.path.name, len(plan.waiting), len(plan.recorder.runs)
                )
                if len(plan.finalists) < top:
                    log.info("Only %d of its trials are complete, so there are no more finalists.", len(plan.finalists))
                try:
                    if plan.waiting:
                        dispatch(plan, dataset.visible, resources, ray_scratch())
                finally:
                    plan.recorder.interrupt()
            yield _conclude(workspace, plan, dataset, resources)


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
    for run in runs:
        if run.test is None:
            folder = sweep.seed(winner, run.seed)
            model = untrained_model(run, dataset.visible, torch.device("cuda" if resources.gpu else "cpu"))
            load_weights(model, folder.weights)
            evaluate_on_test(workspace, folder, run, model, dataset)
            mirror.copy_run(run, "seed")

    final = Final(
        setup=sweep.record.spec.setup,
        trial=winner,
        config=runs[0].config,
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
