"""What MLflow shows of a real sweep, in the workspace's database and on a server. The data is synthetic."""

import json
import math
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from harness import api
from harness.tracking.catching_up import catch_up
from harness.tracking.clients import MlflowClient, artifacts_of, open_client
from harness.tracking.mirror import MlflowMirror
from harness.workspace.files import sqlite_url
from harness.workspace.layout import Workspace
from tests.commands.driving import ends_with, in_background, kill_tree, runs
from tests.commands.inline import INLINE, call
from tests.helpers import ROOT, environment, wait_for

DESCRIPTION = "mlflow.note.content"
MODEL = '''
import time
from pathlib import Path

import torch

from recommenders import api


class Config(api.ModelConfig):
    noise: float = 0.0
    label: str = "plain"


class Blurred(api.Recommender[Config]):
    """Popularity under noise that fades. It breaks in its third epoch at noise 0.5, and waits while `hold` exists."""

    config_class, scenarios = Config, ("cf",)

    def __init__(self, config, data):
        super().__init__(config, data)
        self.counts = torch.nn.Buffer(torch.bincount(data.histories.items, minlength=data.item_count).float())
        self.blur = torch.nn.Buffer(torch.randn(data.item_count, generator=torch.Generator().manual_seed(0)))
        self.epoch = torch.nn.Buffer(torch.tensor(0))

    def stages(self):
        return [api.Stage("main", [api.Step(self.step)], api.OnValidation())]

    def step(self):
        self.epoch += 1
        if self.config.noise == 0.5 and self.epoch == 3:
            raise RuntimeError("the blur broke")
        while Path("hold").exists() and len(list(Path().glob("runs/sweeps/*/trials/*/run.json"))) == 6:
            time.sleep(0.1)

    def score(self, queries):
        return (self.counts + 10 * (self.config.noise + 0.1 / self.epoch) * self.blur).repeat(len(queries), 1)
'''
LABEL = "<b>[a](b)`\n# c"
SWEEP = ["--model", "blurred.py:Blurred", "--dataset", "demo", "--space", "space.yaml", "--sampler", "grid"]
SWEEP += ["--trials", 6, "--max-epochs", 12, "--patience", 12, "--grace", 3]


def project(folder):
    (folder / "blurred.py").write_text(MODEL)
    (folder / "space.yaml").write_text(
        json.dumps({"axes": {"noise": [0.0, 0.5, 2.0, 4.0, 8.0, 16.0], "label": [LABEL]}})
    )
    return folder


class Pages:
    """Follows the links of MLflow's descriptions, as a reader would."""

    def __init__(self, uri):
        self.client = MlflowClient(uri)

    @property
    def start(self):
        experiment = self.client.get_experiment_by_name("demo")
        return experiment.tags.get(DESCRIPTION, "") if experiment else ""

    def tables(self, description):
        """The runs behind each link."""
        for number, key in re.findall(r"\]\(#/experiments/(\d+)/runs\?viewStateShareKey=([\w-]+)", description):
            view = json.loads(self.client.get_experiment(number).tags[f"mlflow.sharedViewState.{key}"])
            yield self.client.search_runs([number], view["searchFilter"], order_by=[f"{view['orderByKey']} DESC"])

    def sweep(self, model="blurred.py:Blurred"):
        return next(
            (run for table in self.tables(self.start) for run in table if run.data.params["model"] == model), None
        )

    def trials(self):
        sweep = self.sweep()
        return next(self.tables(sweep.data.tags[DESCRIPTION])) if sweep else []

    def contents(self):
        """All but what depends on when it was copied."""
        found = {}
        for run in self.client.search_runs([self.client.get_experiment_by_name("demo").experiment_id]):
            curves = {
                name: sorted(
                    (point.step, point.value) for point in self.client.get_metric_history(run.info.run_id, name)
                )
                for name in run.data.metrics
                if name == "val/ndcg_at_20"
            }
            figures = {name: value for name, value in run.data.metrics.items() if not math.isnan(value)}
            files = {file.path for file in artifacts_of(self.client, run.info).list_artifacts()} - {"data"}
            duration = run.info.end_time - run.info.start_time
            found[run.data.tags["harness.key"]] = (run.info.status, duration, run.data.params, figures, curves, files)
        return found


def pages_of(folder):
    return Pages(sqlite_url(folder / "mlflow.db"))


def assert_shows(pages, folder):
    """The table of trials is ranked, and tells the truth of each."""
    trials = [run for run in runs(folder).values() if run.setup.model != "popularity"]
    shown = pages.trials()
    scores = sorted((trial.score for trial in trials if trial.score is not None), reverse=True)
    assert [run.data.metrics["score"] for run in shown[: len(scores)]] == scores
    assert [math.isnan(run.data.metrics["score"]) for run in shown[len(scores) :]] == [True] * (6 - len(scores))
    by_name = {run.info.run_name: run for run in shown}
    for trial in trials:
        run = by_name[f"trial {trial.trial}"]
        assert run.data.tags["outcome"] == trial.state
        assert next(iter(run.data.metrics)) == "score"
        if trial.state != "running":
            assert run.info.end_time - run.info.start_time == round(trial.seconds * 1000)
    (failed,) = (run for run in shown if run.info.status == "FAILED")
    traceback = artifacts_of(pages.client, failed.info).download_artifacts("output.log")
    assert "RuntimeError: the blur broke" in Path(traceback).read_text()
    assert all(math.isnan(value) for name, value in failed.data.metrics.items() if name.startswith("best_val/"))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Two sweeps on one split and one on another, with their finals."""
    folder = project(tmp_path_factory.mktemp("tracked"))
    call("tune", *SWEEP, cwd=folder)
    for scenario in ("cf", "sequential"):
        call("tune", "--model", "popularity", "--dataset", "demo", "--scenario", scenario, cwd=folder)
    call("final", "--seeds", 2, "--top", 1, cwd=folder)
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    return Workspace(shutil.copytree(finished, tmp_path / "copy"))


def test_the_start_page_leads_to_each_split_s_sweeps_and_on_to_their_ranked_trials(finished):
    pages = pages_of(finished)
    tables = list(pages.tables(pages.start))
    assert [[run.data.tags["data.scenario"] for run in table] for table in tables] == [["cf", "cf"], ["sequential"]]
    for paragraph, (best, *_) in zip(pages.start.split("\n\n"), tables, strict=True):
        tags, score = best.data.tags, best.data.metrics["score"]
        assert paragraph.startswith(f"{tags['row']} is best on {tags['split']}, with validation ndcg@20 {score:.2%}.")
    assert_shows(pages, finished)


def test_the_start_page_names_no_dropped_or_stale_sweep_as_the_best(copy):
    pages = pages_of(copy.root)
    ours, rival = pages.sweep(), pages.sweep("popularity")
    call("sweeps", "drop", rival.info.run_name, cwd=copy.root)
    assert pages.start.startswith(f"{ours.data.tags['row']} is best")
    (copy.root / "blurred.py").write_text(MODEL.replace("10 * (", "11 * ("))
    call("sweeps", "check", cwd=copy.root)
    assert pages.start.startswith(f"Every sweep with a score on {ours.data.tags['split']} is dropped or stale.")
    call("sweeps", "accept-edit", ours.info.run_name, "--reason", "a test", cwd=copy.root)
    assert pages.start.startswith(f"{ours.data.tags['row']} is best")


def test_a_sweep_says_what_won_and_which_config_to_take(finished):
    pages = pages_of(finished)
    best, (result, settings, advice) = pages.trials()[0], pages.sweep().data.tags[DESCRIPTION].split("\n\n")
    assert result.startswith(f"Best: {best.info.run_name}, with validation ndcg@20 {best.data.metrics['score']:.2%}.")
    assert settings == f"    noise={best.data.params['noise']} label={json.dumps(LABEL)}"
    assert "Take final-config.yaml" in advice


def test_a_description_that_the_user_has_added_to_stays(copy):
    client = open_client(copy)
    pages = pages_of(copy.root)
    sweep = pages.sweep()
    notes = [f"{text} My note." for text in (pages.start, sweep.data.tags[DESCRIPTION])]
    client.set_experiment_tag(sweep.info.experiment_id, DESCRIPTION, notes[0])
    client.set_tag(sweep.info.run_id, DESCRIPTION, notes[1])
    (folder,) = (one for one in copy.sweeps() if one.path.name == sweep.info.run_name)
    with MlflowMirror(copy, folder.record.setup, folder) as mirror:
        mirror.copy_sweep("interrupted", {}, {}, [])
    assert pages.sweep().info.status == "KILLED"
    assert [pages.start, pages.sweep().data.tags[DESCRIPTION]] == notes


def test_a_lost_database_is_made_again_in_full(finished, copy, caplog):
    caplog.set_level("INFO", "harness")
    copy.tracking_database.unlink()
    shutil.rmtree(copy.artifacts)
    catch_up(copy, copy.sweeps(), upload_data=False)
    assert re.findall(r"to MLflow \((\d) of 3\)", caplog.text) == ["1", "2", "3"]
    assert pages_of(copy.root).contents() == pages_of(finished).contents()
    assert_shows(pages_of(copy.root), copy.root)


def test_only_a_sweep_that_mlflow_lacks_is_copied(copy, caplog):
    caplog.set_level("INFO", "harness")

    def copied():
        caplog.clear()
        catch_up(copy, copy.sweeps(), upload_data=False)
        return re.findall(r"Copying (\S+) to MLflow", caplog.text)

    assert copied() == []
    pages = pages_of(copy.root)
    assert pages.sweep().info.artifact_uri.startswith(copy.artifacts.as_uri())  # it has followed the move
    deleted = pages.sweep("popularity")
    pages.client.delete_run(deleted.info.run_id)
    assert copied() == [deleted.info.run_name]
    sweep = copy.sweeps()[0]
    sweep.trial(0).save(sweep.trials()[0])
    assert copied() == [sweep.path.name]
    assert copied() == []


def test_a_workspace_that_is_up_to_date_needs_no_import_of_mlflow(finished):
    script = """
import sys, pathlib
from harness.tracking.catching_up import Workspace, catch_up
home = Workspace(pathlib.Path())
catch_up(home, home.sweeps(), False)
print(len(home.sweeps()), {"mlflow", "torch"} & set(sys.modules))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=finished, env=environment(), text=True)
    assert printed.strip() == "3 set()"


def test_winners_share_one_copy_of_their_data(finished, tmp_path, monkeypatch):
    assert len(list(finished.glob("runs/artifacts/**/arrays.safetensors"))) == 2  # one for each split
    pages = pages_of(finished)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", pages.client.tracking_uri)
    for run in (
        run for table in pages.tables(pages.start) for run in table if run.data.params["model"] == "popularity"
    ):
        expected = api.load(sweep=run.info.run_name, workspace=finished).recommend(k=2)
        assert api.load(mlflow_run=run.info.run_id, workspace=tmp_path).recommend(k=2).equals(expected)


@pytest.mark.slow
def test_a_database_from_the_cache_has_the_tables_that_mlflow_makes(tmp_path, monkeypatch):
    def made(name):
        workspace = Workspace(tmp_path / name)
        assert [one.name for one in open_client(workspace).search_experiments()] == ["Default"]
        with closing(sqlite3.connect(workspace.tracking_database)) as connection:
            return [line for line in connection.iterdump() if not line.startswith('INSERT INTO "experiments"')]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    first = made("first")
    (blank,) = tmp_path.glob("cache/*/*.db")
    written = blank.stat().st_mtime_ns
    assert (made("second"), blank.stat().st_mtime_ns) == (first, written)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["cut short", "no folder"])
def test_a_broken_cache_only_costs_time(fault, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    open_client(Workspace(tmp_path / "first"))
    (blank,) = tmp_path.glob("cache/*/*.db")
    blank.write_bytes(blank.read_bytes()[:5000])
    if fault == "no folder":
        monkeypatch.setenv("XDG_CACHE_HOME", str(blank))
    assert open_client(Workspace(tmp_path / "second")).create_experiment("one") == "1"


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("server")
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]

    def listening():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    serve = f"-m mlflow server --backend-store-uri sqlite:///server.db --host 127.0.0.1 --port {port} --workers 1"
    quiet = environment(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")  # importing the tracking has turned telemetry off
    process = psutil.Popen([sys.executable, *serve.split()], cwd=home, env=quiet)
    try:
        wait_for(listening)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield SimpleNamespace(home=home, pages=Pages(f"http://127.0.0.1:{port}"))
    finally:
        kill_tree(process)


def watch_live(pages, folder):
    """Holds a sweep in its last trial, looks at it, and lets it end."""
    (folder / "hold").touch()
    with in_background("tune", *SWEEP, *INLINE, cwd=folder) as process:
        wait_for(lambda: process.poll() is not None or "Its trials in MLflow" in process.printed())
        wait_for(
            lambda: process.poll() is not None or sum("score" in run.data.metrics for run in pages().trials()) == 6
        )
        assert {trial.state for trial in runs(folder).values()} >= {"running", "paused", "failed"}
        assert pages().sweep().info.status == "RUNNING"
        assert_shows(pages(), folder)
        (folder / "hold").unlink()
        assert "MLflow failed" not in ends_with(process, 0)
    assert pages().sweep().info.status == "FINISHED"
    assert_shows(pages(), folder)


@pytest.mark.slow
def test_a_live_sweep_shows_its_paused_and_failed_trials(tmp_path):
    watch_live(lambda: pages_of(tmp_path), project(tmp_path))


@pytest.mark.slow
def test_a_server_follows_a_live_sweep_and_catches_up_with_finished_ones(server, finished, tmp_path, caplog):
    (live := tmp_path / "live").mkdir()
    watch_live(lambda: server.pages, project(live))
    assert not (live / "mlflow.db").exists()

    caplog.set_level("INFO", "harness")
    home = Workspace(finished)
    for _ in range(2):
        catch_up(home, home.sweeps(), upload_data=False)
    assert caplog.text.count("to MLflow (") == 3
    assert server.pages.contents().items() >= pages_of(finished).contents().items()
    assert list(server.home.rglob("arrays.safetensors")) == []

    catch_up(home, home.sweeps(), upload_data=True)
    assert len(list(server.home.rglob("arrays.safetensors"))) == 2
    sweep = server.pages.sweep("popularity")
    expected = api.load(sweep=sweep.info.run_name, workspace=finished).recommend(k=2)
    assert api.load(mlflow_run=sweep.info.run_id, workspace=tmp_path / "elsewhere").recommend(k=2).equals(expected)


@pytest.mark.slow
@pytest.mark.parametrize("release", ["aa76204", "f9e358a"])
def test_what_an_earlier_release_tracked_is_completed_in_place(release, tmp_path):
    shutil.unpack_archive(ROOT / f"tests/fixtures/workspace-{release}.tar.xz", tmp_path, filter="data")
    (database,) = tmp_path.rglob("mlflow.db")
    home, pages = Workspace(database.parent), pages_of(database.parent)
    experiments = [one.experiment_id for one in pages.client.search_experiments()]
    before = {run.info.run_id for run in pages.client.search_runs(experiments)}
    catch_up(home, home.sweeps(), upload_data=False)
    assert {run.info.run_id for run in pages.client.search_runs(experiments)} == before
    starts = " ".join(one.tags.get(DESCRIPTION, "") for one in pages.client.search_experiments())
    shown = {run.info.run_name: run for table in pages.tables(starts) for run in table}
    for sweep in home.sweeps():
        (trials,) = pages.tables(shown[sweep.path.name].data.tags[DESCRIPTION])
        scores = {run.info.run_name: run.data.metrics["score"] for run in trials}
        assert scores.items() >= {f"trial {one.trial}": one.score for one in sweep.trials() if one.score}.items()
