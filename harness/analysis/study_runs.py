"""Trains and tests the runs that a study needs of one tuned model. They are kept with its sweep."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.analysis.tuned_model import Change, TunedModel
from harness.datasets.dataset import SearchData
from harness.evaluation.holdouts import validation_holdout
from harness.evaluation.ranking import DivergedError
from harness.execution.agenda import Work
from harness.execution.jobs import Job
from harness.execution.queue import FixedQueue
from harness.execution.recording import Observer, Recorder
from harness.execution.resources import Resources
from harness.experiments.test_set import evaluate_on_test
from harness.tracking.mirror import MlflowMirror
from harness.training.devices import describe_device, using_threads
from harness.training.rescoring import timed_validation
from harness.training.runs import failure_cause, trained_model
from harness.workspace.layout import RunFolder, Workspace
from harness.workspace.stores import Store


class StudyQueue(FixedQueue):
    def __init__(
        self, recorder: Recorder, store: Store, tuned: TunedModel, wanted: Sequence[tuple[Change, int]]
    ) -> None:
        super().__init__(recorder, store, tuned.dataset.visible)
        self.tuned = tuned
        self.share_stages = not any(change.timed_on for change, _ in wanted)
        self.changes = {tuned.folder(change.trained, seed): change.trained for change, seed in wanted}
        rescored = {
            tuned.folder(change.trained, seed)
            for change, seed in wanted
            if change.scoring and not tuned.folder(change, seed).has_test()
        }
        for folder, seed in {tuned.folder(change.trained, seed): seed for change, seed in wanted}.items():
            self.want(folder, tuned.new_run(self.changes[folder], seed), need_weights=folder in rescored)

    def data(self, job: Job) -> SearchData:
        return self.tuned.data(self.changes[RunFolder(self.sweep.path / job.folder)], job.run.seed).visible


@dataclass
class StudyRuns:
    workspace: Workspace
    tuned: TunedModel
    wanted: Sequence[tuple[Change, int]]  # with a seed
    observe: Observer
    failures: list[str] = field(default_factory=list)

    def work(self, storage: str | None, resources: Resources) -> Work:
        tuned, sweep = self.tuned, self.tuned.sweep
        with sweep.locked(), MlflowMirror(self.workspace, sweep.record.spec.setup, sweep) as mirror:
            recorder = Recorder(sweep, mirror, "seed", self.observe)
            plan = StudyQueue(recorder, sweep.store(storage), tuned, self.wanted)
            if plan.waiting:
                with recorder.recording():
                    yield plan
            for change, seed in self.wanted:
                folder = tuned.folder(change, seed)
                run = recorder.runs[tuned.folder(change.trained, seed)]
                cause = run.cause
                if not (cause or change.timed_on or folder.has_test()):
                    try:
                        with using_threads(resources.threads):
                            self._test(change, seed, recorder, resources)
                    except DivergedError as error:
                        cause = failure_cause(error)
                if cause:
                    self.failures.append(f"{tuned.title}, {change.name or 'as chosen'}, seed {seed} failed: {cause}")
                elif change.scoring and (rescored := folder.load()):
                    mirror.copy_run(rescored, "study")
            for folder, change in plan.changes.items():
                if change.name and folder.has_test():
                    folder.weights.unlink(missing_ok=True)

    def _test(self, change: Change, seed: int, recorder: Recorder, resources: Resources) -> None:
        tuned, device = self.tuned, resources.local_device
        source, dataset = tuned.folder(change.trained, seed), tuned.data(change, seed)
        trained = recorder.runs[source]
        if not change.scoring:
            evaluate_on_test(self.workspace, source, trained, dataset, device)
            recorder.mirror.copy_run(trained, "seed")
            return
        run, rules = tuned.new_run(change, seed), trained.setup.rules
        model = trained_model(run, run.config | run.variants[0], source.weights, dataset.visible, device)
        validation = validation_holdout(dataset.visible, rules.hide_seen, device)
        run.scored = [timed_validation(model, run.variants[0], validation, seed, rules.metric)]
        run.curve = [epoch.model_copy(update={"shared": True}) for epoch in trained.curve]
        run.state, run.environment = "complete", run.environment | describe_device(device)
        evaluate_on_test(self.workspace, tuned.folder(change, seed), run, dataset, device, model)
