"""Trains and tests the runs that a study needs of one tuned model. They are kept with its sweep."""

from collections.abc import Sequence
from functools import partial

import torch

from harness.analysis.tuned_model import Change, TunedModel
from harness.evaluation.holdouts import validation_holdout
from harness.evaluation.ranking import DivergedError
from harness.execution.cluster import Cluster
from harness.execution.queue import Entry, Observer, RunQueue, Workflow
from harness.experiments.test_set import evaluate_on_test
from harness.experiments.working import working_on
from harness.training.devices import describe_device
from harness.training.rescoring import LostStateError, timed_validation, verified_model
from harness.training.runs import trained_model
from harness.training.slips import failure_cause
from harness.workspace.layout import Workspace


def run_changes(
    workspace: Workspace, tuned: TunedModel, wanted: Sequence[tuple[Change, int]], cluster: Cluster, observe: Observer
) -> Workflow[list[str]]:
    """Run each ``wanted`` change under its seed, and return a sentence for each that fails."""
    lacking = [(change, seed) for change, seed in wanted if not (change.timed_on or tuned.has_result(change, seed))]
    with working_on(workspace, tuned.sweep, cluster, observe) as (destination, mirror):
        queue = RunQueue(destination, share_stages=not any(change.timed_on for change, _ in wanted))
        trainings = {tuned.folder(change.trained, seed): (change.trained, seed) for change, seed in wanted}
        to_test = {tuned.folder(change.trained, seed) for change, seed in lacking}
        for folder, pair in trainings.items():
            queue.want(folder, tuned.new_run(*pair), partial(tuned.search_data, *pair), need_weights=folder in to_test)
        yield from queue.train()
        failures = []
        for change, seed in wanted:
            trained = queue.entries[tuned.folder(change.trained, seed)]
            cause = trained.run.cause
            if not cause and (change, seed) in lacking:
                try:
                    with cluster.spare_device() as device:
                        _score(workspace, tuned, change, trained, device)
                except (DivergedError, LostStateError) as error:
                    cause = failure_cause(error)
            if cause:
                failures.append(f"{tuned.title}, {change.name or 'as tuned'}, seed {seed} failed: {cause}")
            elif run := tuned.folder(change, seed).load():
                mirror.copy_run(run)
        for folder, (change, _) in trainings.items():
            if change.name and folder.has_test():
                folder.weights.unlink(missing_ok=True)
    return failures


def _score(workspace: Workspace, tuned: TunedModel, change: Change, trained: Entry, device: torch.device) -> None:
    seed, rules = trained.run.seed, trained.run.setup.rules
    dataset = tuned.data(change, seed)
    if not change.scoring:
        if not change.untested:
            evaluate_on_test(workspace, trained.folder, trained.run, dataset, device)
        return
    verified_model(trained.run, trained.folder.weights, dataset.visible, device)
    run = tuned.new_run(change, seed)
    model = trained_model(run, run.config | run.variants[0], trained.folder.weights, dataset.visible, device)
    validation = validation_holdout(dataset.visible, rules.hide_seen, device)
    run.scored = [timed_validation(model, run.variants[0], validation, seed, rules.metric)]
    run.curve = [epoch.model_copy(update={"shared": True}) for epoch in trained.run.curve]
    run.state, run.environment = "complete", trained.run.environment | describe_device(device)
    if change.untested:
        tuned.folder(change, seed).save(run)
    else:
        evaluate_on_test(workspace, tuned.folder(change, seed), run, dataset, device, model)
