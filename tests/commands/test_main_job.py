"""Tune, final and MLflow from the command line, on real Ray."""

import ipaddress
import json
import statistics
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pyarrow.parquet as pq
import pytest
import yaml

from harness.workspace.layout import Workspace
from tests.helpers import (
    GUARDED,
    call,
    call_json,
    command,
    demo,
    environment,
    mlflow_runs,
    wait_for,
    write_split_folder,
)

SMALL = ["--set", "hidden=16", "--set", "steps=3", "--set", "denoiser_width=32"]
TUNE = ["--model", "dimm", "--dataset", "demo", "--max-epochs", 7, "--pruner", "asha", "--grace", 5, *SMALL]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A sweep, watched from outside while it runs, and then its final."""
    folder = tmp_path_factory.mktemp("thèse de Zoë")
    seen = SimpleNamespace(folder=folder, sockets=set(), children={}, log=folder / "network.log")
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        guarded = environment(PYTHONPATH=GUARDED, NETWORK_LOG=str(seen.log))
        tuning = psutil.Popen(
            command("tune", *TUNE, "--trials", 5, "--json"), cwd=folder, env=guarded, stdout=out, stderr=err
        )

    def observe():
        with suppress(psutil.Error):
            for process in [tuning, *tuning.children(recursive=True)]:
                seen.children[process] = " ".join(process.cmdline()) or seen.children.get(process, "")
                for socket in process.net_connections("inet"):
                    seen.sockets |= {(socket.status, end.ip) for end in (socket.laddr, socket.raddr) if end}
        return tuning.poll() is not None

    wait_for(observe, 600)
    assert tuning.returncode == 0, (folder / "err").read_text()
    seen.tuned = json.loads((folder / "out").read_text())
    seen.looks_after_tuning = Workspace(folder).looks()
    (seen.final,) = call_json("final", "--seeds", 3, "--top", 2, cwd=folder)["results"]
    (seen.sweep,) = Workspace(folder).sweeps()
    return seen


def test_the_sweep_starts_from_the_authors_settings_and_reports_its_best(job):
    trials = job.tuned["trials"]
    assert ([trial["number"] for trial in trials], job.tuned["stop_reason"]) == ([0, 1, 2, 3, 4], "trials")
    assert trials[0]["config"]["schedule"] == "linear-variance"
    assert {(trial["config"]["hidden"], trial["config"]["steps"]) for trial in trials} == {(16, 3)}
    assert {(trial["state"], trial["epochs"]) for trial in trials} == {("complete", 7), ("pruned", 5)}
    assert {path.name for path in job.sweep.path.glob("trials/*/*")} == {"run.json"}
    assert job.tuned["best"] == max((t for t in trials if t["state"] == "complete"), key=lambda trial: trial["score"])
    assert "Next: python -m harness.final --seeds 5" in (job.folder / "err").read_text()


def test_ray_stays_on_loopback_contacts_nothing_and_ends_with_the_command(job):
    assert any(status == "LISTEN" for status, _ in job.sockets)
    addresses = {ipaddress.ip_address(ip) for _, ip in job.sockets}
    assert [ip for ip in addresses if not (getattr(ip, "ipv4_mapped", None) or ip).is_loopback] == []
    assert any("raylet" in line for line in job.children.values())
    assert [line for line in job.children.values() if "dashboard.py" in line] == []  # it would ask clouds for metadata
    log = job.log.read_text()
    assert "default_worker.py" in log
    assert "blocked" not in log
    wait_for(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in job.children), 30)


def test_the_network_guard_can_fail(tmp_path):
    script = "import sys; sys.audit('socket.connect', None, ('elsewhere.invalid', 80))"  # the event, without a socket
    guarded = environment(PYTHONPATH=GUARDED, NETWORK_LOG=str(tmp_path / "log"))
    assert subprocess.run([sys.executable, "-c", script], env=guarded, capture_output=True).returncode == 1
    assert "blocked elsewhere.invalid" in (tmp_path / "log").read_text()


def test_mlflow_s_telemetry_is_off():
    script = "import harness.tracking.clients, mlflow.telemetry.utils as t; print(t.is_telemetry_disabled())"
    assert subprocess.check_output([sys.executable, "-c", script], env={}, text=True).strip() == "True"


def test_only_the_winner_on_validation_meets_test(job):
    finalists = job.final["finalists"]
    winner = max(finalists, key=lambda finalist: finalist["validation"]["mean"])["trial"]
    assert (job.final["trial"], job.final["seeds"], job.final["dataset"]) == (winner, [1, 2, 3], "demo")
    assert len(finalists) == min(2, sum(trial["state"] == "complete" for trial in job.tuned["trials"]))
    assert job.looks_after_tuning == []
    assert [(look.config, look.seed) for look in Workspace(job.folder).looks()] == [
        (job.final["config"], n) for n in (1, 2, 3)
    ]
    for finalist in finalists:
        for seed in (1, 2, 3):
            folder = job.sweep.seed(finalist["trial"], seed)
            assert folder.weights.exists()
            assert folder.per_query.exists() == (folder.load().test is not None) == (finalist["trial"] == winner)


def test_the_reported_figures_follow_from_the_per_query_results(job):
    tables = [pq.read_table(job.sweep.seed(job.final["trial"], seed).per_query) for seed in (1, 2, 3)]
    values = [statistics.fmean(table["ndcg@20"].to_pylist()) for table in tables]
    expected = {"values": values, "mean": statistics.fmean(values), "std": statistics.stdev(values)}
    assert job.final["test"]["ndcg@20"] == {name: pytest.approx(value) for name, value in expected.items()}
    assert len(set(values)) == 3
    assert tables[0]["user"].to_pylist() == demo("multimodal").ids.users.to_pylist()


def test_running_both_again_redoes_nothing(job):
    assert call_json("tune", *TUNE, "--trials", 5, cwd=job.folder) == job.tuned
    printed = call("final", "--seeds", 3, "--top", 2, cwd=job.folder).stdout
    recall = job.final["test"]["recall@20"]
    assert f"{100 * recall['mean']:.2f} ± {100 * recall['std']:.2f}" in printed
    assert "synthetic" in printed
    assert len(Workspace(job.folder).looks()) == 3


def test_mlflow_mirrors_everything(job):
    client, runs = mlflow_runs(job.folder)
    (parent,) = [run for run in runs if run.data.tags["kind"] == "sweep"]
    children = {run.info.run_name: run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id}
    assert len(runs) - 1 == len(children) == 5 + 3 * len(job.final["finalists"])
    assert "RUNNING" not in {run.info.status for run in runs}
    for trial in job.tuned["trials"]:
        data = children[f"trial {trial['number']}"].data
        assert (data.tags["outcome"], data.metrics["score"]) == (trial["state"], trial["score"])
        assert data.params["lr"] == str(trial["config"]["lr"])
        assert data.tags["data.fingerprint"] == demo("multimodal").info.fingerprint
        assert {"version.torch", "version.source", "device"} <= set(data.tags)
        assert not any(name.startswith("test") for name in data.metrics)
    for curve in ("val/ndcg_at_20", "train/recommender_loss", "seconds/epoch"):
        history = client.get_metric_history(children["trial 0"].info.run_id, curve)
        assert sorted(point.step for point in history) == list(range(1, 8))
    seed = children[f"trial {job.final['trial']} seed 2"]
    assert seed.data.metrics["test/recall_at_20"] == job.final["test"]["recall@20"]["values"][1]
    artifacts = {artifact.path for artifact in client.list_artifacts(parent.info.run_id)}
    files = {"best-config.yaml", "final-config.yaml", "final.json", "which-config.txt"}
    assert artifacts == {"winner", "data", "history.png", "curves.png", "front.png", *files}


def test_train_replays_a_trial_and_a_final(job, tmp_path):
    threads = job.sweep.trials()[0].environment["threads"]
    same = ["--model", "diffmm", "--dataset", "demo", "--no-tracking", "--threads", threads]
    assert call_json("train", *same, "--trial", 0, cwd=job.folder)["validation"] == job.tuned["trials"][0]["validation"]
    assert yaml.safe_load(job.sweep.final_config.read_text())["config"] == job.final["config"]
    replay = call_json("train", *same, "--config", job.sweep.final_config, "--seed", 2, "--test", cwd=tmp_path)
    assert replay["test"] == {name: spread["values"][1] for name, spread in job.final["test"].items()}
    assert (len(Workspace(tmp_path).looks()), (tmp_path / "mlflow.db").exists()) == (1, False)


def test_the_sweeps_the_models_and_the_datasets_are_listed(job):
    listed = call_json("catalog", "--workspace", job.folder, cwd=job.folder)
    (sweep,) = call_json("sweeps", "list", cwd=job.folder)["sweeps"]
    assert (sweep["trials"], sweep["best"], sweep["test_looks"]) == (5, job.tuned["best"]["score"], 3)
    assert {"diffmm", "tiktok"} <= {entry["name"] for entry in listed["models"] + listed["datasets"]}


@pytest.mark.slow
def test_changing_the_test_labels_changes_no_trial_and_no_winner(tmp_path, ray_session):
    dataset = demo("multimodal")
    other_labels = (dataset.test.items + 1) % dataset.visible.item_count
    one_at_a_time, budget = ["--threads", 1, "--concurrency", 1], ["--trials", 7, "--grace", 5]
    budget += ["--sampler", "tpe", "--pruner", "asha"]  # the default search also weighs measured seconds, which vary
    small = ["--max-epochs", 6, "--set", "denoiser_width=16", "--set", "steps=2", "--set", "batch_size=2048"]
    flags = ["--model", "diffmm", *budget, *small, *one_at_a_time]
    sweeps = [  # each in its own workspace, or the second would start from the first one's best
        call_json("tune", *flags, "--dataset", folder, "--workspace", f"{folder}-workspace", cwd=tmp_path)
        for folder in (
            write_split_folder(dataset, tmp_path / "a"),
            write_split_folder(dataset, tmp_path / "b", other_labels),
        )
    ]
    assert sweeps[0]["data"]["fingerprint"] != sweeps[1]["data"]["fingerprint"]
    for trial in (trial for sweep in sweeps for trial in (*sweep["trials"], sweep["best"])):
        del trial["inference_seconds"]
    assert (sweeps[0]["trials"], sweeps[0]["best"]) == (sweeps[1]["trials"], sweeps[1]["best"])
    (first,), (second,) = (
        call_json("final", "--seeds", 2, "--top", 2, *one_at_a_time, cwd=tmp_path / f"{name}-workspace")["results"]
        for name in "ab"
    )
    assert (first["finalists"], first["config"]) == (second["finalists"], second["config"])
    assert first["test"]["recall@20"]["mean"] > 2 * second["test"]["recall@20"]["mean"]
