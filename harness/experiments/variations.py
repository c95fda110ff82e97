"""Trains and tests the runs that a study needs of one tuned model. They are kept with its sweep."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.datasets.dataset import SearchData
from harness.evaluation.holdouts import validation_holdout
from harness.evaluation.ranking import DivergedError
from harness.experiments.plans import FixedPlan
from harness.experiments.recording import Observer, Recorder
from harness.experiments.subjects import Change, Subject
from harness.experiments.testing import evaluate_on_test
from harness.search.agenda import Work
from harness.search.jobs import Job
from harness.search.resources import Resources
from harness.tracking.mirror import Mirror
from harness.training.devices import describe_device, using_threads
from harness.training.runs import failure_cause, trained_model
from harness.training.variants import timed_validation
from harness.workspace.layout import RunFolder, Workspace
from harness.workspace.stores import Store


class VariationPlan(FixedPlan):
    def __init__(
        self, recorder: Recorder, store: Store, subject: Subject, wanted: Sequence[tuple[Change, int]]
    ) -> None:
        super().__init__(recorder, store, subject.dataset.visible)
        self.subject = subject
        self.share_stages = not any(change.timed_on for change, _ in wanted)
        self.changes = {subject.folder(change.trained, seed): change.trained for change, seed in wanted}
        rescored = {
            subject.folder(change.trained, seed)
            for change, seed in wanted
            if change.scoring and not subject.folder(change, seed).has_test()
        }
        for folder, seed in {subject.folder(change.trained, seed): seed for change, seed in wanted}.items():
            self.want(folder, subject.new_run(self.changes[folder], seed), need_weights=folder in rescored)

    def data(self, job: Job) -> SearchData:
        return self.subject.data(self.changes[RunFolder(self.sweep.path / job.folder)], job.run.seed).visible


@dataclass
class Variations:
    workspace: Workspace
    subject: Subject
    wanted: Sequence[tuple[Change, int]]  # with a seed
    observe: Observer
    failures: list[str] = field(default_factory=list)

    def work(self, storage: str | None, resources: Resources) -> Work:
        subject, sweep = self.subject, self.subject.sweep
        with sweep.locked(), Mirror(self.workspace, sweep.record.spec.setup, sweep) as mirror:
            recorder = Recorder(sweep, mirror, "seed", self.observe)
            plan = VariationPlan(recorder, sweep.store(storage), subject, self.wanted)
            if plan.waiting:
                with recorder.recording():
                    yield plan
            for change, seed in self.wanted:
                folder = subject.folder(change, seed)
                run = recorder.runs[subject.folder(change.trained, seed)]
                cause = run.cause
                if not (cause or change.timed_on or folder.has_test()):
                    try:
                        with using_threads(resources.threads):
                            self._test(change, seed, recorder, resources)
                    except DivergedError as error:
                        cause = failure_cause(error)
                if cause:
                    self.failures.append(f"{subject.title}, {change.name or 'as tuned'}, seed {seed} failed: {cause}")
                elif change.scoring and (rescored := folder.load()):
                    mirror.copy_run(rescored, "study")
            for folder, change in plan.changes.items():
                if change.name and folder.has_test():
                    folder.weights.unlink(missing_ok=True)

    def _test(self, change: Change, seed: int, recorder: Recorder, resources: Resources) -> None:
        subject, device = self.subject, resources.local_device
        source, dataset = subject.folder(change.trained, seed), subject.data(change, seed)
        trained = recorder.runs[source]
        if not change.scoring:
            evaluate_on_test(self.workspace, source, trained, dataset, device)
            recorder.mirror.copy_run(trained, "seed")
            return
        run, rules = subject.new_run(change, seed), trained.setup.rules
        model = trained_model(run, run.config | run.variants[0], source.weights, dataset.visible, device)
        validation = validation_holdout(dataset.visible, rules.hide_seen, device)
        run.scored = [timed_validation(model, run.variants[0], validation, seed, rules.metric)]
        run.curve = [epoch.model_copy(update={"shared": True}) for epoch in trained.curve]
        run.state, run.environment = "complete", run.environment | describe_device(device)
        evaluate_on_test(self.workspace, subject.folder(change, seed), run, dataset, device, model)
