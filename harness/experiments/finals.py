"""Finals: a sweep's best configs on fresh seeds. The best on mean validation, and only that one, meets test."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence

import torch

from harness.datasets.dataset import SearchData
from harness.datasets.reopening import sweep_dataset
from harness.evaluation.ranking import CollapsedError
from harness.execution.cluster import Cluster
from harness.execution.queue import Destination, Entry, Observer, RunQueue, Workflow
from harness.experiments.configs import ConfigFile
from harness.experiments.finished import FinalOutcome, final_stamp, finished_finals, free_sweeps
from harness.experiments.floors import popularity_score
from harness.experiments.resolving import resolve_sweep
from harness.experiments.sweep import run_sweep
from harness.experiments.test_set import validate_again
from harness.experiments.tested_seeds import meet_test
from harness.experiments.working import working_on
from harness.requests import FinalRequest
from harness.sweep_requests import TakenWinner
from harness.training.runs import refit_run, trained_model
from harness.training.slips import failure_cause
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.finals import Final, Finalist, SeedStats
from harness.workspace.records.runs import EVALUATION_RULES, Metrics, Run, ranked
from recommenders.diffusion.control import is_control
from recommenders.registry import model_class, model_name

log = logging.getLogger(__name__)

UNLIMITED_EPOCHS = 1_000_000


def seeds_of(model: str, count: int) -> list[int]:
    return [1] if model_class(model).deterministic else list(range(1, count + 1))


def seed_run(sweep: SweepFolder, trial: Run, seed: int, unlimited: bool = False) -> Run:
    """``trial`` again under another seed. Early stopping watches the scoring settings that the sweep chose.

    If the trial has stored seeds that watched other settings, the new one does too, since their results are averaged.
    """
    setup, first = trial.setup.model_copy(), sweep.seed(trial.trial or 0, 1).load()
    config, variants = (first.config, first.variants) if first else (trial.scored_config, [])
    if unlimited:
        setup.rules = setup.rules.model_copy(update={"max_epochs": UNLIMITED_EPOCHS, "time_limit": None})
    return Run(setup=setup, config=config, variants=variants, seed=seed, trial=trial.trial)


class FinalQueue(RunQueue):
    """The seeds of the finalists."""

    def __init__(self, destination: Destination, data: SearchData, request: FinalRequest) -> None:
        super().__init__(destination)
        model, self.data = self.sweep.record.spec.setup.model, data
        self.deterministic, self.seeds = model_class(model).deterministic, seeds_of(model, request.seeds)
        self.finalists = {trial.trial or 0: trial for trial in ranked(self.sweep.trials())[: request.top]}
        for number, trial in self.finalists.items():
            for seed in self.seeds:
                limited, freed = (self.sweep.seed(number, seed, unlimited).load() for unlimited in (False, True))
                wanted = request.until_converged and not (limited and limited.converged)
                unlimited = wanted or bool(freed and freed.state == "complete")
                folder = self.sweep.seed(number, seed, unlimited)
                fresh = seed_run(self.sweep, trial, seed, unlimited)
                self.want(folder, fresh, lambda: data, not folder.per_query.exists())

    @property
    def precedents(self) -> list[Run]:
        return list(self.finalists.values())

    def complete(self, trial: int) -> list[Entry]:
        return [one for one in self.entries.values() if one.run.trial == trial and one.run.state == "complete"]

    def update_scores(self, device: torch.device) -> None:
        """Validate again, from their weights, the runs that were scored under earlier evaluation rules."""
        for entry in self.entries.values():
            run, weights = entry.run, entry.folder.weights
            if run.state == "complete" and run.evaluation < EVALUATION_RULES:
                try:
                    validate_again(run, trained_model(run, run.scored_config, weights, self.data, device), self.data)
                except CollapsedError as error:
                    run.state, run.cause, run.test = "failed", failure_cause(error), None
                self.save(entry)

    def disqualify_collapsed(self) -> bool:
        """Fail the finalists that only lucky ties had put first, under earlier rules. Says whether there were any."""
        found = False
        for number, trial in self.finalists.items():
            causes = [run.cause or "" for run in self.runs if run.trial == number]
            if trial.evaluation < EVALUATION_RULES and all(CollapsedError.__name__ in cause for cause in causes):
                trial.state, trial.cause, found = "failed", causes[0], True
                self.sweep.trial(number).save(trial)
        return found

    def standings(self) -> list[Finalist]:
        """The finalists that completed the most seeds, by mean validation."""
        scores = {trial: [entry.run.score or 0 for entry in self.complete(trial)] for trial in self.finalists}
        most = max([1, *map(len, scores.values())])
        finalists = [
            Finalist(trial=trial, validation=SeedStats.of(values, self.deterministic))
            for trial, values in scores.items()
            if len(values) == most
        ]
        return sorted(finalists, key=lambda finalist: -finalist.validation.mean)

    def over_seeds(self, results: Sequence[Metrics]) -> dict[str, SeedStats]:
        shared = [name for name in results[0] if all(name in result for result in results)]
        return {name: SeedStats.of([result[name] for result in results], self.deterministic) for name in shared}

    def winning_seeds(self) -> list[Entry]:
        return self.complete(standings[0].trial) if (standings := self.standings()) else []


def run_finals(
    workspace: Workspace,
    wanted: Sequence[SweepFolder] | TakenWinner,
    request: FinalRequest,
    cluster: Cluster,
    observe: Observer,
) -> Iterator[FinalOutcome]:
    """The final of one trial, or of each sweep that no other command is working on. Each is yielded as it ends."""
    if isinstance(wanted, TakenWinner):
        return cluster.run([_run_final_of_trial(workspace, wanted, request, cluster, observe)])
    return cluster.run(run_final(workspace, sweep, request, cluster, observe) for sweep in free_sweeps(wanted))


def _run_final_of_trial(
    workspace: Workspace, taken: TakenWinner, request: FinalRequest, cluster: Cluster, observe: Observer
) -> Workflow[FinalOutcome]:
    """The final of a trial that need not have won. It gets a sweep of its own, so the winner's final stays as it is."""
    swept = yield from run_sweep(workspace, resolve_sweep(workspace, taken, cluster.device), cluster, observe)
    if swept.best is None:
        cause = next((trial.cause for trial in swept.trials if trial.cause), swept.stop_reason)
        return FinalOutcome(swept.sweep, None, f"its config did not train ({cause})")
    return (yield from run_final(workspace, swept.sweep, request, cluster, observe))


def run_final(
    workspace: Workspace, sweep: SweepFolder, request: FinalRequest, cluster: Cluster, observe: Observer
) -> Workflow[FinalOutcome]:
    """Train the seeds that the sweep's finalists still lack, and test the winner. Give this to ``cluster.run``."""
    if finished := finished_finals(workspace, [sweep], request):
        return finished[sweep]
    dataset = sweep_dataset(workspace, sweep)
    with working_on(workspace, sweep, cluster, observe) as (destination, mirror):
        while True:
            queue = FinalQueue(destination, dataset.visible, request)
            log.info("Final of %s: %d of %d runs to do.", sweep.path.name, len(queue.waiting), queue.total)
            if (count := len(queue.finalists)) < request.top:
                log.info("Only %d of its trials are complete, so there are no more finalists.", count)
            yield from queue.train()
            with cluster.spare_device() as device:
                queue.update_scores(device)
            if not queue.disqualify_collapsed():
                break
        # Each of the winner's seeds, with the run that meets test: itself, or its repeat on the validation rows too.
        standings = queue.standings()
        tested, refits = {entry: entry for entry in queue.winning_seeds()}, RunQueue(destination)
        if sweep.record.setup.data.refit:
            for entry in tested:
                folder = entry.folder.refitted
                refits.want(folder, refit_run(entry.run), entry.data, not folder.per_query.exists())
                tested[entry] = refits.entries[folder]
            yield from refits.train()
        meet_test(workspace, queue, tested.values(), cluster)
        final, failed = None, [run for run in (*queue.runs, *refits.runs) if run.state == "failed"]
        if tested := {seed: entry for seed, entry in tested.items() if entry.run.state == "complete"}:
            with cluster.spare_device() as device:
                popularity = popularity_score(workspace, sweep, dataset.visible, device)
            final = _conclude(queue, standings, tested, popularity)
            final.stamp = None if failed else final_stamp(sweep, request)
            final.write(sweep.final_record)
        mirror.copy_all(request.upload_data)
    causes = "; ".join(f"trial {run.trial}, seed {run.seed}: {run.cause}" for run in failed)
    if final is None or final.failed_seeds:
        return FinalOutcome(sweep, final, f"no finalist completed every seed ({causes})")
    if failed:
        log.warning("A finalist with a failed seed cannot win (%s). Running this again retries it.", causes)
    return FinalOutcome(sweep, final, None)


def _conclude(
    queue: FinalQueue, standings: list[Finalist], tested: Mapping[Entry, Entry], popularity: float | None
) -> Final:
    sweep, setup = queue.sweep, queue.sweep.record.setup
    runs = [entry.run for entry in tested]
    seeds, unlimited = [run.seed for run in runs], [run for run in runs if run.setup.rules != setup.rules]
    kind = model_class(setup.model)
    final = Final(
        setup=setup,
        trial=standings[0].trial,
        config=runs[0].scored_config,
        watched=runs[0].watched,
        seeds=seeds,
        failed_seeds=[seed for seed in queue.seeds if seed not in seeds],
        unlimited_seeds=[run.seed for run in unlimited],
        diffusion=kind.uses_diffusion() and not is_control(kind.config_class.from_stored(runs[0].config)),
        control_model=kind.control_model and model_name(kind.control_model),
        at=time.time(),
        converged=all(run.converged for run in runs),
        candidates=list(queue.finalists),
        finalists=standings,
        popularity=popularity,
        validation=queue.over_seeds([run.validation for run in runs]),
        test=queue.over_seeds([entry.run.test or {} for entry in tested.values()]),
    )
    ConfigFile.of((unlimited or runs)[0]).write(sweep.final_config)
    return final
