"""A sweep's decisions and records, with real Optuna and a real MLflow store. The tests play the workers' part."""

import json
import math
import shutil
import sqlite3
from contextlib import closing, nullcontext

import optuna
import pytest

from harness.execution.jobs import Failed, Lost, Trained, WantsStage
from harness.execution.queue import Destination
from harness.experiments.finals import FinalQueue
from harness.experiments.inheritance import inheritable_trials
from harness.experiments.resolving import resolve_sweep
from harness.experiments.single import TrainRequest, train_once
from harness.experiments.sweep import open_sweep
from harness.experiments.sweep_queue import SweepQueue
from harness.reporting.effort import Effort
from harness.reporting.sweep_diagnostics import front, inert_axes
from harness.requests import DataRequest, FinalRequest, Machine, RuleRequest, Search
from harness.search.spaces import built_in_space, paper_grids
from harness.sweep_requests import NewSearch, StoredSweep
from harness.tracking import database as tracking_database
from harness.tracking.mirror import MlflowMirror
from harness.workspace.files import sqlite_url
from harness.workspace.folders import WEIGHTS
from harness.workspace.layout import Workspace
from harness.workspace.migrations import RECORDS
from harness.workspace.records.runs import MOST_SHORTAGES, ranked
from recommenders.errors import InputError, TooLargeError
from recommenders.multimodal.diffmm import DiffMMConfig
from tests.core.scripted import Scripted, train
from tests.helpers import CPU, mlflow_runs


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    mlflow_runs(folder)
    return folder / "mlflow.db"


@pytest.fixture
def workspace(tmp_path, empty_store):
    folder = tmp_path / "é 100%20?"
    folder.mkdir()
    shutil.copy(empty_store, folder)
    return Workspace(folder)


def resolved(workspace, trials=1, model="diffmm", rules=None, search=None, tries=(), **fixed):
    search = Search(trials=trials, **{"sampler": "tpe", "pruner": "asha", "grace": 5} | (search or {}))
    return resolve_sweep(
        workspace, NewSearch(model, DataRequest("demo"), rules or RuleRequest(), fixed, None, search, tries)
    )


def sweep_for(workspace, **options):
    return open_sweep(workspace, resolved(workspace, **options).record)


def destination(sweep, mirror=None):
    return Destination(sweep, sweep.store(None), mirror.copy_run if mirror else lambda _: None, lambda *_: None)


def queue_for(workspace, trials, tracked=False, **options):
    """With ``tracked``, the queue has a ``mirror``."""
    request = resolved(workspace, trials, **options)
    sweep = open_sweep(workspace, request.record)
    mirror = MlflowMirror(workspace, request.record.spec.setup, sweep) if tracked else None
    queue = SweepQueue(destination(sweep, mirror), request, None, inheritable_trials(workspace, sweep))
    queue.mirror = mirror
    return queue


def tracked_runs(queue):
    queue.mirror.flush()
    return {run.info.run_name: run for run in mlflow_runs(queue.mirror.workspace.root)[1]}


def start(queue):
    """The next run, however long its proposal takes."""
    while (entry := queue.start_next()) is None and getattr(queue, "_proposal", None):
        pass
    return entry


def tell(queue, entry, event):
    """What Tune's scheduler and callback do with an event. Says whether the job goes on."""
    queue.receive(entry, event)
    queue.record(entry)
    return entry.run.state == "running"


def play(queue, values, until=None, entry=None):
    """Report a curve for the queue's next run, and return the model that drew it."""
    entry, model = entry or start(queue), Scripted(values)
    for position, epoch in enumerate(train(model, max_epochs=len(values))[:until]):
        if not tell(queue, entry, Trained(position=position, epochs=[epoch])):
            break
    return model


def test_the_grids_are_the_papers():
    assert paper_grids() == {
        "lr": [1e-5, 5e-5, 1e-4, 5e-4, 1e-3],
        "l2": [0, 1e-5, 1e-4],
        "hidden": [64, 128, 256],
        "history": [10, 20, 30, 50, 100, 200],
        "schedule": ["linear", "exponential", "sqrt", "cosine"],
        "steps": [2, 3, 5, 10, 20, 50, 100, 200, 500, 1000],
    }


def test_a_fixed_setting_leaves_the_space_and_beats_the_preset():
    space = built_in_space("diffmm", "tiktok", {"L2": "1e-5", "keep-rate": "1"})
    assert list(space.axes) == ["lr", "hidden", "schedule", "steps"]
    assert space.reference.items() >= {"l2": 1e-5, "keep_rate": 1, "contrast": "main"}.items()
    with pytest.raises(InputError, match=r"rules out part of the grid of steps.*inference_steps"):
        built_in_space("diffmm", "tiktok", {"inference_steps": "3"})


def test_a_named_preset_lies_between_the_dataset_s_and_the_fixed_settings():
    reference = built_in_space("diffmm", "tiktok", {"keep_rate": 0.7}, preset="Baby").reference
    assert reference.items() >= {"contrast": "main", "contrast_weight": 0.1, "keep_rate": 0.7}.items()


def test_a_trial_s_score_is_its_best_check_with_that_check_s_weights(workspace):
    queue = queue_for(workspace, 2)
    first, second = play(queue, [0.1, 0.5, 0.2]), play(queue, [0.1, 0.3, 0.3])
    assert [trial.score for trial in ranked(queue.runs)] == [0.5, 0.3]
    assert first.epoch == second.epoch == 2
    assert not queue.runs[0].converged


def test_laggards_are_pruned_on_their_best_value_but_never_the_reference(workspace):
    queue = queue_for(workspace, 4, tracked=True)
    reference = start(queue)
    play(queue, [0.1, 0.6, 0.1, 0.1, 0.1, 0.1])
    play(queue, [0.1, 0.2, 0.3, 0.4, 0.5, 0.9])
    play(queue, [0.7, 0.1, 0.1, 0.1, 0.1, 0.1])
    play(queue, [0.1] * 5 + [0.8], entry=reference)
    assert [trial.state for trial in queue.runs] == ["complete", "complete", "pruned", "complete"]
    assert queue.runs[2].epochs == 5
    assert ranked(queue.runs)[0].config["schedule"] == "linear-variance"
    tracked = tracked_runs(queue)
    assert tracked["trial 1"].info.status == "FINISHED"
    assert tracked["trial 2"].info.status == "KILLED"
    assert tracked["trial 2"].data.tags["outcome"] == "pruned"


@pytest.mark.parametrize(("schedule", "total"), [("linear", 9), ("linear-variance", 9), (None, 13)])
def test_a_small_space_is_covered_once_and_then_ends(workspace, schedule, total):
    fixed = {"lr": 1e-3, "steps": 5} | ({"schedule": schedule} if schedule else {"hidden": 64})
    queue = queue_for(workspace, 30, **fixed)
    while queue.has_work():
        play(queue, [len(queue.runs) % 7 / 10])
    assert len({str(trial.config) for trial in queue.runs}) == len(queue.runs) == total
    assert queue.stop_reason() == "space-exhausted"


def test_tpe_learns_from_the_scores(workspace):
    queue, rates = queue_for(workspace, 40), paper_grids()["lr"]
    while entry := start(queue):
        play(queue, [0.9 - 0.2 * rates.index(entry.run.config["lr"])], entry=entry)
    assert sum(trial.config["lr"] <= 5e-5 for trial in queue.runs[10:]) >= 20  # by chance, 12 of these 30


def test_a_sweep_goes_on_from_its_records_alone_where_a_crash_left_it(workspace):
    crashed = queue_for(workspace, 3, tracked=True)
    play(crashed, [0.4])
    play(crashed, [0.1, 0.2, 0.6], until=2)
    crashed.mirror.flush()

    queue = queue_for(workspace, 4, tracked=True, search={"sampler_seed": 7})
    for values in ([0.1, 0.2, 0.6], [0.3], [0.2]):
        play(queue, values)
    assert [trial.score for trial in queue.runs] == [0.4, 0.6, 0.3, 0.2]
    assert queue.runs[0] == crashed.runs[0]
    assert queue.runs[1].config == crashed.runs[1].config
    children = {name: run for name, run in tracked_runs(queue).items() if name.startswith("trial")}
    assert [run.info.status for run in children.values()] == ["FINISHED"] * 4
    history = mlflow_runs(workspace.root)[0].get_metric_history(children["trial 1"].info.run_id, "val/ndcg_at_20")
    assert {point.step: point.value for point in history} == {1: 0.1, 2: 0.2, 3: 0.6}
    assert len(history) == 3


def test_failures_never_win_and_five_in_a_row_end_the_sweep(workspace):
    queue = queue_for(workspace, 30, tracked=True)
    play(queue, [0.1])
    while entry := start(queue):
        play(queue, [0.9, 0.9], until=1, entry=entry)
        tell(queue, entry, Failed(cause="out of memory"))
    assert queue.stop_reason() == "failures"
    assert [trial.trial for trial in ranked(queue.runs)] == [0]
    failed = [run for run in tracked_runs(queue).values() if run.info.status == "FAILED"]
    assert [run.data.tags["cause"] for run in failed] == ["out of memory"] * 5


def starve(queue):
    """Let every run that the queue still has run out of memory."""
    while entry := start(queue):
        tell(queue, entry, Failed(cause="TooLargeError", out_of_memory=True))


def test_trials_that_lacked_memory_are_trained_by_the_next_command(workspace):
    starved = queue_for(workspace, 7)
    starve(starved)
    assert starved.stop_reason() == "memory"
    assert Effort.of(workspace.sweeps()).trials == 0
    queue = queue_for(workspace, 7)
    finish(queue, lambda _: [0.5])
    assert [run.state for run in queue.runs] == ["complete"] * 7
    assert [run.config for run in queue.runs[:5]] == [run.config for run in starved.runs[:5]]


def test_a_trial_that_lacks_memory_in_every_command_fails_in_the_end(workspace):
    for _ in range(MOST_SHORTAGES):
        starve(queue_for(workspace, 1))
    assert not queue_for(workspace, 1).has_work()


def test_try_trains_a_failed_config_again(workspace):
    queue = over(workspace, "{hidden: [2]}")
    tell(queue, start(queue), Failed(cause="diverged"))
    again = over(workspace, "{hidden: [2]}", tries=[{"hidden": 2}])
    finish(again, lambda _: [0.5])
    assert [run.state for run in again.runs] == ["failed", "complete"]


@pytest.mark.parametrize(("widths", "refused"), [("[100000000, 200000000]", True), ("[8, 200000000]", False)])
def test_a_space_is_refused_if_none_of_it_fits_into_memory(workspace, widths, refused):
    (path := workspace.root / "space.yaml").write_text(f"axes: {{hidden: {widths}}}")
    request = NewSearch("diffrec", DataRequest("demo"), search=Search(space=str(path)))
    with pytest.raises(TooLargeError) if refused else nullcontext():
        resolve_sweep(workspace, request, CPU)


def test_finalists_are_ranked_by_mean_validation_over_all_their_seeds(workspace):
    queue = queue_for(workspace, 4)
    for score in (0.9, 0.8, 0.7, 0.1):
        play(queue, [score])
    finals = FinalQueue(destination(queue.sweep), None, FinalRequest(top=3, seeds=2))
    for score in (0.8, 0.2, 0.6, 0.6, 0.9):
        play(finals, [score])
    tell(finals, start(finals), Failed(cause="diverged"))
    assert {one.trial: one.validation.mean for one in finals.standings()} == {1: 0.6, 0: 0.5}
    assert finals.standings()[0].trial == 1


def test_weights_that_a_crash_left_in_another_store_are_fetched_and_not_trained_again(workspace, tmp_path):
    search = queue_for(workspace, 1)
    play(search, [0.5])
    store = search.sweep.store((tmp_path / "elsewhere").as_uri())
    elsewhere, request = destination(search.sweep)._replace(store=store), FinalRequest(seeds=1)
    crashed = FinalQueue(elsewhere, None, request)
    entry = start(crashed)
    weights = f"{crashed.job(entry, Machine()).place}/{WEIGHTS}"
    with store.writing(weights) as path:
        path.write_bytes(b"weights")
    crashed.receive(entry, Trained(epochs=train(Scripted([0.5]), max_epochs=1)))
    crashed.save(entry)

    assert not FinalQueue(elsewhere, None, request).has_work()
    assert entry.folder.weights.read_bytes() == b"weights"
    assert not store.has(weights)


def test_a_broken_tracking_store_loses_nothing_and_catches_up(workspace, caplog, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "no-such-scheme://nowhere")
    play(queue_for(workspace, 1, tracked=True), [0.1, 0.5])
    request = TrainRequest("popularity", DataRequest("demo"))
    missed, _ = train_once(workspace, request, CPU, lambda _: None)
    assert "goes on without it" in caplog.text
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    again = queue_for(workspace, 1, tracked=True)
    assert not again.has_work()
    train_once(workspace, request, CPU, lambda _: None)
    scores = [run.data.metrics["score"] for run in mlflow_runs(workspace.root)[1] if run.data.tags["kind"] != "sweep"]
    assert sorted(scores) == [missed.score, missed.score, 0.5]
    assert workspace.untracked_runs() == []


def test_a_tracking_store_that_recovers_is_brought_up_to_date_by_the_same_command(workspace):
    queue = queue_for(workspace, 2, tracked=True)
    with queue.mirror as mirror, closing(sqlite3.connect(workspace.tracking_database)) as database:
        entry = start(queue)
        mirror.flush()
        database.execute("ALTER TABLE metrics RENAME TO away")
        play(queue, [0.1, 0.5], entry=entry)
        play(queue, [0.2])
        mirror.flush()
        assert mirror.behind
        database.execute("ALTER TABLE away RENAME TO metrics")
    found = {run.info.run_name: run.data.metrics.get("score") for run in mlflow_runs(workspace.root)[1]}
    assert found == {queue.sweep.path.name: 0.5, "trial 0": 0.5, "trial 1": 0.2}


@pytest.mark.parametrize("named_by_uri", [False, True])
def test_a_command_stuck_in_setting_up_mlflow_holds_up_no_other(workspace, named_by_uri, caplog, monkeypatch):
    monkeypatch.setattr(tracking_database, "SETUP_WAIT_SECONDS", 0.1)
    if named_by_uri:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", sqlite_url(workspace.tracking_database))
    with tracking_database.setting_up(workspace):
        queue = queue_for(workspace, 1, tracked=True)
        play(queue, [0.1, 0.5])
        queue.mirror.flush()
        assert queue.mirror.behind
        assert "Another command is still setting up MLflow" in caplog.text
    assert tracked_runs(queue)["trial 0"].data.metrics["score"] == 0.5


def test_a_trial_fails_only_if_it_keeps_losing_its_worker_without_getting_further(workspace):
    queue = queue_for(workspace, 1)
    for reached in (1, 2, 3, 4, 4, 4):
        entry = start(queue)
        play(queue, [0.1] * 9, until=reached, entry=entry)
        assert not tell(queue, entry, Lost())
    assert start(queue) is None
    assert "killed 3 times" in queue.runs[0].cause


def test_one_trial_trains_a_shared_stage_and_another_takes_over_if_it_fails(workspace):
    queue = queue_for(workspace, 3)
    entries = [start(queue) for _ in range(3)]
    assert [tell(queue, entry, WantsStage(key=stage)) for entry, stage in zip(entries, "aab", strict=True)] == [
        True,
        False,
        True,
    ]
    assert start(queue) is None
    tell(queue, entries[0], Failed(cause="diverged"))
    assert start(queue) is entries[1]
    assert tell(queue, entries[1], WantsStage(key="a"))


def test_only_what_changes_a_score_starts_a_new_sweep(workspace, caplog):
    caplog.set_level("INFO")
    first = sweep_for(workspace)
    assert sweep_for(workspace, model="Di_MM", layers="1", trials=9, search={"sampler": "random"}) == first
    assert sweep_for(workspace, rules=RuleRequest(max_epochs=9), layers=2) != first
    assert f"The earlier sweep {first.path.name} differs in max_epochs, layers, so" in caplog.text
    assert f"python -m harness.tune --sweep {first.path.name}" in caplog.text
    assert sweep_for(workspace, search={"pruner": "none"}) != first
    with first.locked(), pytest.raises(InputError, match="Another command"):
        sweep_for(workspace).require_free()


def test_a_new_setting_or_record_key_restarts_nothing(workspace, monkeypatch):
    first = sweep_for(workspace)
    stored = json.loads((first.path / "sweep.json").read_text())
    monkeypatch.setattr(DiffMMConfig, "earlier_values", {"picks": stored["spec"]["reference"].pop("picks")})
    stored["spec"]["setup"]["rules"]["key_of_a_later_release"] = 1
    (first.path / "sweep.json").write_text(json.dumps(stored))
    assert sweep_for(workspace) == first
    assert sweep_for(workspace, picks=7) != first


def test_a_stored_sweep_keeps_its_budget_and_sampler_unless_given_others(workspace):
    name = sweep_for(workspace, trials=7, search={"sampler": "random"}, layers=2).path.name
    stored = resolve_sweep(workspace, StoredSweep(sweep=name))
    assert stored.trials == 7
    assert stored.options.sampler == "random"
    assert stored.record.spec.reference["layers"] == 2
    assert resolve_sweep(workspace, StoredSweep(sweep=name, search=Search(trials=9))).trials == 9


def finish(queue, curve):
    """Play every run that the queue still has, and return how many that was. ``curve`` maps a config to its values."""
    played = 0
    while entry := start(queue):
        played += bool(play(queue, curve(entry.run.config), entry=entry))
    return played


def over(workspace, axes, trials=30, search=None, **options):
    (path := workspace.root / "space.yaml").write_text(f"axes: {axes}")
    return queue_for(workspace, trials, search={"space": str(path), "sampler": "grid"} | (search or {}), **options)


def narrower_is_better(config):
    return [0.9 - 0.1 * math.log2(config["hidden"])] * 6


def test_a_tried_config_comes_after_the_reference_and_is_never_pruned_or_repeated(workspace):
    tries = [{"LR": "0.02", "hidden": "512"}]
    queue = queue_for(workspace, 3, tries=tries)
    finish(queue, narrower_is_better)
    assert queue.runs[1].config == queue.runs[0].config | {"lr": 0.02, "hidden": 512}
    assert queue.runs[1].state == "complete"
    assert len(queue.runs) == 3
    assert not queue_for(workspace, 3, tries=tries).has_work()


def test_try_goes_beyond_a_spent_budget_and_gives_a_pruned_config_its_full_run(workspace):
    finish(over(workspace, "{hidden: [2, 4]}"), narrower_is_better)
    queue = over(workspace, "{hidden: [2, 4]}", tries=[{"hidden": 4}])
    assert queue.stop_reason() == "time-budget"
    finish(queue, narrower_is_better)
    assert [run.state for run in queue.runs] == ["complete", "pruned", "complete"]
    assert queue.runs[2].config == queue.runs[1].config
    assert queue.stop_reason() == "space-exhausted"


@pytest.mark.parametrize(
    ("tried", "message"),
    [
        ({"picks": 2}, "picks is not an axis"),
        ({"lr": "fast"}, "lr: Input should be a valid number"),
        ({"rate": 1}, "Unknown setting 'rate'"),
        ({"lr": 0.5, "hidden": 4}, "lr applies only when hidden == 2"),
    ],
)
def test_a_wrong_try_is_refused_before_a_sweep_exists(workspace, tried, message):
    with pytest.raises(InputError, match=f"--try: .*{message}"):
        over(workspace, "{hidden: [2, 4], lr: {values: [0.1], when: hidden == 2}}", tries=[tried])
    assert workspace.sweeps() == []


def test_widening_an_axis_trains_only_the_new_values_and_counts_no_trial_twice(workspace):
    first = over(workspace, "{hidden: [2, 4]}")
    finish(first, narrower_is_better)
    wider = over(workspace, "{hidden: [2, 4, 8, 16]}", trials=1)
    assert finish(wider, narrower_is_better) == 1
    assert [run.config["hidden"] for run in wider.sweep.trials()] == [2, 4, 8]
    assert [run.state for run in wider.runs] == ["complete", "pruned", "pruned"]
    assert wider.runs[0].inherited_from == f"{first.sweep.path.name}:0"
    assert wider.runs[0].score == first.runs[0].score
    effort = Effort.of(workspace.sweeps())
    assert effort.trials == 3
    assert effort.seconds == pytest.approx(sum(run.seconds for run in [*first.runs, wider.runs[2]]))
    assert not over(workspace, "{hidden: [2, 4, 8, 16]}", trials=1).has_work()


@pytest.mark.parametrize(
    ("axes", "options", "inherited"),
    [
        ("{hidden: [2, 4]}", {"search": {"pruner": "none"}}, [2]),
        ("{hidden: [2, 4]}", {"search": {"pruner": "pause"}}, []),  # whose own trials skip checks
        ("{hidden: [4, 8]}", {}, []),  # the trial that 4 lost to is not in this space
        ("{hidden: [2, 4, 8]}", {"rules": RuleRequest(patience=3)}, []),
        ("{hidden: [2, 4, 8]}", {"picks": 2}, []),
        ("{hidden: [2, 4, 8]}", {"model": "bpr-mf"}, []),
    ],
)
def test_a_trial_that_could_end_otherwise_is_not_inherited(workspace, axes, options, inherited):
    finish(over(workspace, "{hidden: [2, 4]}"), narrower_is_better)
    assert [run.config["hidden"] for run in over(workspace, axes, **options).runs] == inherited


@pytest.mark.parametrize(("epochs", "inherited"), [(22, 0), (60, 1)])
def test_a_trial_that_an_earlier_rule_stopped_on_its_plateau_is_not_inherited(workspace, epochs, inherited):
    first = over(workspace, "{hidden: [2]}")
    play(first, [0.1] * epochs)
    first.runs[0].curve[-1].stop = "patience"
    first.sweep.trial(0).save(first.runs[0])
    assert len(over(workspace, "{hidden: [2, 4]}").runs) == inherited


def test_a_trial_is_trained_again_for_more_ways_to_score(workspace):
    finish(over(workspace, "{hidden: [2], inference_steps: [1, 2]}", model="diffrec"), narrower_is_better)
    assert over(workspace, "{hidden: [2], inference_steps: [1, 2, 3]}", model="diffrec").runs == []
    assert len(over(workspace, "{hidden: [2, 4], inference_steps: [1, 2]}", model="diffrec").runs) == 1


def test_an_inherited_reference_is_still_trial_0(workspace):
    finish(queue_for(workspace, 2), narrower_is_better)
    queue = queue_for(workspace, 1, search={"pruner": "median"})
    assert queue.runs[0].config == queue.spec.reference
    assert queue.runs[0].inherited_from
    assert start(queue).run.config != queue.spec.reference


def test_an_axis_is_called_inert_only_if_changing_it_alone_did_nothing(workspace):
    queue = over(workspace, "{hidden: [2, 4, 8], picks: [1, 2], layers: [1]}", search={"pruner": "none"})
    finish(queue, narrower_is_better)
    assert inert_axes(queue.spec, queue.runs) == ["picks"]
    assert inert_axes(queue.spec, queue.runs[:4]) == []  # two comparisons are too few


def test_a_sweep_that_had_an_own_sampler_needs_to_be_given_one_again(workspace):
    request = NewSearch("ease", DataRequest("demo"), own_sampler=optuna.samplers.RandomSampler())
    name = open_sweep(workspace, resolve_sweep(workspace, request).record).path.name
    with pytest.raises(InputError, match="last ran with your own RandomSampler"):
        resolve_sweep(workspace, StoredSweep(sweep=name))
    assert resolve_sweep(workspace, StoredSweep(sweep=name, search=Search(sampler="gp"))).options.sampler == "gp"
    with pytest.raises(InputError, match="a name or an Optuna sampler"):
        resolve_sweep(workspace, StoredSweep(sweep=name, own_sampler=optuna.samplers.RandomSampler))


def test_the_front_keeps_what_nothing_cheaper_matches(workspace):
    queue = queue_for(workspace, 4)
    for score, seconds in [(0.5, 3), (0.2, 1), (0.2, 2), (0.4, 4)]:
        play(queue, [score])
        queue.runs[-1].curve[0].validation_seconds = seconds
    assert [point.trial for point in front(queue.runs)] == [1, 0]


def test_a_record_from_a_later_release_is_refused(workspace):
    record = sweep_for(workspace).path / "sweep.json"
    record.write_text(record.read_text().replace(f'"format": {RECORDS.current}', '"format": 99'))
    with pytest.raises(InputError, match="has format 99"):
        sweep_for(workspace)
