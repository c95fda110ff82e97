"""What MLflow gets: an experiment for each dataset, a parent run for each sweep, and a child for each trial or seed."""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from mlflow.entities import RunData

from harness.tracking import entries, tracking_server, views
from harness.tracking.artifacts import upload_winner
from harness.tracking.clients import experiment_for, open_client, tagged_runs
from harness.tracking.copies import Copy
from harness.workspace.folders import LOG, RunFolder, SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.provenance import standing
from harness.workspace.records.runs import Metrics, Run, ranked
from harness.workspace.records.setups import Setup

KEY, PARENT = "harness.key", "mlflow.parentRunId"
CURVE_LENGTH, LOG_BYTES = "harness.epochs_logged", "harness.log_bytes"
WHICH_CONFIG = Path(__file__).with_name("which-config.txt")


class Copier:
    """Copies one sweep, or one run on its own. After an error it no longer knows what MLflow has: make another."""

    def __init__(self, workspace: Workspace, setup: Setup, sweep: SweepFolder | None) -> None:
        self.workspace, self.setup, self._sweep = workspace, setup, sweep
        self.server = tracking_server()
        self._client = open_client(workspace)
        self._experiment_id = experiment_for(self._client, workspace, setup.data.name)
        self._copies: dict[str, Copy] | None = None

    def copy_run(self, run: Run) -> None:
        kind = "study" if run.change else "single" if run.trial is None else "seed" if run.seed else "trial"
        seed = f"trial {run.trial} seed {run.seed}" + " refitted" * (run.refit is not None)
        names = {"trial": f"trial {run.trial}", "seed": seed, "study": f"{seed}, {run.change}"}
        origin: dict[str, object] = {"kind": kind} | ({PARENT: self._parent.id} if self._sweep else {})
        if run.inherited_from:
            origin["inherited_from"] = run.inherited_from
        copy = self._copy_of(run.key, names.get(kind, f"{run.setup.model} seed {run.seed}"), origin, [run])

        logged = int(copy.tags.get(CURVE_LENGTH, 0))
        new_epochs = enumerate(run.curve[logged:], logged + 1)
        points = [point for step, epoch in new_epochs for point in entries.points(epoch, step)]
        tags = {"outcome": run.state, CURVE_LENGTH: max(logged, run.epochs), **run.environment}
        if run.test:
            tags["evaluation_rules"] = run.evaluation
        if run.finished:
            tags |= {"cause": run.cause} if run.cause else {"converged": run.converged}
        changed = copy.update(entries.summary(run), self._params(entries.settings(run)), tags, points)
        copy.set_state(run.state, run.seconds)
        if run.state == "failed":
            self._copy_log(run, copy)
        if kind == "trial" and run.trial is not None:
            self._trials[run.trial] = run
            if run.judged and "outcome" in changed:
                self._summarise({}, {})

    def copy_sweep(self, state: str, figures: Metrics, tags: Mapping[str, object], artifacts: Sequence[Path]) -> None:
        self._summarise(figures, {"outcome": state, **tags})
        self._parent.set_state(state, sum(run.seconds for run in self._trials.values() if not run.inherited_from))
        for path in [*artifacts, WHICH_CONFIG] if self.sweep.final_config in artifacts else artifacts:
            self._parent.upload(path)

    def copy_winner(self, run: Run, folder: RunFolder, prepared: Path, upload_data: bool) -> None:
        if folder.weights.exists():
            upload_winner(self._client, self._parent.id, run.key, folder, prepared, upload_data or not self.server)

    def stamp_sweep(self, tag: str, value: str) -> None:
        """Give it this tag, after all else."""
        self._summarise({}, {})
        self._parent.update({}, {}, {tag: value})

    def end_sweep(self) -> None:
        if self._parent.status == "RUNNING":
            self.copy_sweep("interrupted", {}, {}, [])

    def describe_experiment(self) -> None:
        views.describe_experiment(self._client, self._experiment_id, self._stands)

    def sweep_tags(self, tag: str) -> set[str]:
        """The values of ``tag`` among all of the experiment's sweeps."""
        return {run.data.tags.get(tag, "") for run in tagged_runs(self._client, self._experiment_id, "kind", "sweep")}

    @property
    def sweep(self) -> SweepFolder:
        assert self._sweep is not None
        return self._sweep

    @cached_property
    def trials_address(self) -> str:
        """Of the table of the sweep's trials, within MLflow's pages."""
        return views.save_trials_view(self._client, self._experiment_id, self._parent.id, self.sweep.record.spec)

    @cached_property
    def _trials(self) -> dict[int, Run]:
        return {run.trial or 0: run for run in self.sweep.trials()}

    @cached_property
    def _row(self) -> str:
        return self.workspace.rows()[self.sweep].title

    def _summarise(self, figures: Metrics, tags: Mapping[str, object]) -> None:
        """Bring the sweep's best trial and description up to date, and with them the experiment's."""
        parent, spec = self._parent, self.sweep.record.spec
        trials = [run for _, run in sorted(self._trials.items())]
        best = next(iter(ranked(trials)), None)
        tags = {"row": self._row, "split": self.setup.label, **tags}
        if best is not None and best.score is not None:
            figures = {"score": best.score, "trials": sum(run.judged for run in trials), **figures}
            tags["best_trial"] = best.trial
        text = views.sweep_description(spec, best, self.sweep.final(), self.trials_address, WHICH_CONFIG.read_text())
        if text != parent.tags.get(views.DESCRIPTION):  # the user may have written there since this command began
            tags |= views.description_tags(self._client.get_run(parent.id).data.tags, text)
        grids = {f"grid.{name}": axis for name, axis in spec.axes.items()}
        changed = parent.update(figures, self._params({**grids, "pruner": spec.pruner, "grace": spec.grace}), tags)
        if "outcome" in tags or changed & {"score", "row", "split"}:
            self.describe_experiment()

    def _stands(self, copy: RunData) -> bool:
        """A team's server also has the sweeps of other workspaces, which are taken to stand."""
        sweep = self._sweeps_by_key.get(copy.tags.get(KEY, ""))
        return sweep is None or not (sweep.dropped or standing(self.workspace, sweep).state == "stale")

    @cached_property
    def _sweeps_by_key(self) -> dict[str, SweepFolder]:
        return {one.record.key: one for one in self.workspace.row_folders() if isinstance(one, SweepFolder)}

    def _copy_log(self, run: Run, copy: Copy) -> None:
        """A failed run's traceback."""
        for path in self.sweep.path.glob(f"*/*{run.trial:04d}*/{LOG}") if self._sweep else []:
            record, size = RunFolder(path.parent).load(), str(path.stat().st_size)
            if record and record.key == run.key and copy.tags.get(LOG_BYTES) != size:
                copy.upload(path)
                copy.update({}, {}, {LOG_BYTES: size})

    def _params(self, own: Mapping[str, object]) -> dict[str, object]:
        return {"model": self.setup.model, "dataset": self.setup.data.name, **self.setup.rules.model_dump(), **own}

    @cached_property
    def _parent(self) -> Copy:
        own = [run for run in self._trials.values() if not run.inherited_from]
        return self._copy_of(self.sweep.record.key, self.sweep.path.name, {"kind": "sweep"}, own)

    def _copy_of(self, key: str, name: str, tags: Mapping[str, object], runs: Sequence[Run]) -> Copy:
        """Found, or created as of the start of ``runs``. The first that is asked for is the sweep, or a single run."""
        if self._copies is None:
            found = self._search(KEY, key)
            self._copies = found | (self._search(PARENT, found[key].id) if found else {})
        if key not in self._copies:
            described = {f"data.{field}": value for field, value in self.setup.data.model_dump().items()}
            described |= {"code": self.setup.code} if self.setup.code else {}
            texts = entries.texts({KEY: key, "model_version": self.setup.model_version, **described, **tags})
            starts = (run.curve[0].ended_at - run.curve[0].total_seconds for run in runs if run.curve)
            start = entries.milliseconds(min(starts, default=time.time()))
            created = self._client.create_run(self._experiment_id, start, texts, name)
            self._copies[key] = Copy(self._client, created, self._database)
            if PARENT not in tags:
                self._client.log_inputs(created.info.run_id, [entries.dataset(self.setup.data)])
        return self._copies[key]

    def _search(self, tag: str, value: str) -> dict[str, Copy]:
        found = tagged_runs(self._client, self._experiment_id, tag, value)
        return {run.data.tags[KEY]: Copy(self._client, run, self._database) for run in found if KEY in run.data.tags}

    @property
    def _database(self) -> Path | None:
        return None if self.server else self.workspace.tracking_database
