"""api.open, and the suites, reports, studies and outside lists of harness.api. The data is synthetic."""

import json
import shutil
import subprocess
import sys
import tarfile

import pandas as pd
import pytest

from harness import api
from harness.workspace.layout import Workspace
from tests.commands.inline import MACHINE, call, call_json
from tests.core.stored_results import DATA, seeds_by_users, store_final
from tests.helpers import ROOT, environment, own_project

METRIC = "ndcg@20"
SUITE = """
seeds: 2
trials: 2
max_epochs: 2
groups:
  - {datasets: ratings.csv, scenario: cf, models: [ease, {model: bpr-mf, name: Ours, set: {hidden: 8}}]}
  - {datasets: demo, scenario: poi, models: [visit-count]}
"""
WITHOUT_TORCH = """
import sys
from harness import api

for path in sys.argv[1:]:
    opened = api.open(path)
    frames = [opened.sweeps, opened.results, opened.trials(), opened.curves(), opened.per_user()]
    assert all(map(len, [*frames, opened.study("long-tail")]))
assert len(api.open(sys.argv[1]).lists("Markov"))
print(sorted({"torch", "ray", "mlflow", "optuna"} & set(sys.modules)))
"""


def unpacked(release, folder):
    with tarfile.open(ROOT / f"tests/fixtures/workspace-{release}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def assert_agrees(opened, report):
    """Each seed's figure is the report's to the last bit, and the means differ only by the order of a sum."""
    results, per_user, compared = opened.results, opened.per_user(), 0
    for split in report["splits"]:
        for row in split["results"]:
            seeds, users = (
                frame[(frame["name"] == row["name"]) & frame["split"].str.contains(split["data"]["fingerprint"])]
                for frame in (results, per_user)
            )
            assert seeds["seed"].tolist() == row["seeds"]
            for metric, figures in row["test"].items():
                assert seeds[metric].tolist() == figures["values"]
                assert seeds[metric].mean() == pytest.approx(figures["mean"], rel=1e-14)
                if "/" not in metric:
                    assert users[metric].mean() == pytest.approx(figures["mean"], rel=1e-14)
            compared += len(seeds)
    assert compared == len(results) > 0


def test_a_frozen_workspace_and_its_archive_give_their_release_s_figures_without_torch_or_a_write(tmp_path):
    before = files_in(unpacked("aa76204", tmp_path))
    then = json.loads((tmp_path / "report-aa76204.json").read_text())
    for path in (tmp_path, tmp_path / "archive-aa76204.zip"):
        assert_agrees(api.open(path), then)
    command = [sys.executable, "-c", WITHOUT_TORCH, tmp_path, tmp_path / "archive-aa76204.zip"]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
    assert files_in(tmp_path) == before

    opened = api.open(tmp_path)
    assert opened.trials("diffrec")["sweep"].nunique() == 2
    assert set(opened.trials("bpr-mf")["state"]) == {"paused", "interrupted"}
    assert opened.sweeps["started"].is_monotonic_increasing
    with pytest.raises(api.InputError, match="no test result of bpr-mf"):
        opened.per_user(["ease", "bpr-mf"])
    with pytest.raises(api.InputError, match="without --with-data"):
        api.open(tmp_path / "archive-aa76204.zip").lists("ease")
    with pytest.raises(api.InputError, match="Did you mean 'DiffRec'"):
        opened.trials("difrec")


def test_the_first_release_s_workspace_opens(tmp_path):
    opened = api.open(unpacked("f9e358a", tmp_path))
    (split,) = json.loads((tmp_path / "report-f9e358a.json").read_text())["splits"]
    means = opened.results.groupby("name")[METRIC].mean().to_dict()
    assert means == {row["model"]: pytest.approx(row["test"][METRIC]["mean"], rel=1e-14) for row in split["results"]}
    assert set(opened.curves("ddrm")["stage"]) == {"backbone", "denoisers"}
    assert set(opened.study("missing")["seed"]) == {1, 2}
    assert opened.lists("ease")["rank"].max() == 20


def test_a_row_on_several_splits_is_told_apart_and_shows_the_report_s_choice(tmp_path):
    home = Workspace(tmp_path)
    places = [DATA, DATA.model_copy(update={"fingerprint": "1" * 16})]
    places.append(DATA.model_copy(update={"name": "other", "fingerprint": "2" * 16}))
    for level, data in enumerate(places, 1):
        store_final(home, "bpr-mf", seeds_by_users(level / 10, seeds=2, users=5), data)
    loser = store_final(home, "bpr-mf", seeds_by_users(0.01, seeds=2, users=5))
    store_final(home, "bpr-mf", seeds_by_users(0.7, seeds=2, users=5)).drop("a slip")
    opened = api.open(tmp_path)
    with loser.locked():
        assert_agrees(opened, api.report(workspace=tmp_path))
    assert opened.per_user("BPR_MF")["split"].nunique() == 3
    assert set(opened.per_user("bpr-mf", dataset="other")["dataset"]) == {"other"}
    assert (len(opened.sweeps), len(opened.trials("bpr-mf")), len(opened.trials(loser.path.name))) == (5, 4, 1)


def test_a_workspace_without_a_result_gives_empty_frames_and_other_paths_are_refused(tmp_path):
    (tmp_path / "notes.zip").write_text("no archive")
    for path, message in {"": "nor a workspace", "gone.zip": "nor a workspace", "notes.zip": "Cannot open"}.items():
        with pytest.raises(api.InputError, match=message):
            api.open(tmp_path / path)
    (tmp_path / "runs").mkdir()
    assert (len(api.open(tmp_path).results), len(api.open(tmp_path).sweeps)) == (0, 0)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = own_project(tmp_path_factory.mktemp("project"))
    (folder / "suite.yaml").write_text(SUITE)
    return folder, api.benchmark(folder / "suite.yaml", note="the first", machine=MACHINE, workspace=folder)


@pytest.mark.slow
def test_a_suite_from_python_gives_the_command_s_json_and_frames_that_agree_with_it(job, tmp_path):
    folder, done = job
    again = call_json("benchmark", folder / "suite.yaml", "--note", "no new sweep", cwd=folder)
    assert json.loads(json.dumps(done)) == again
    call("archive", tmp_path / "paper.zip", "--with-data", cwd=folder)
    opened, archived = api.open(folder), api.open(tmp_path / "paper.zip")
    for one in (opened, archived):
        assert_agrees(one, done["report"])
    pd.testing.assert_frame_equal(opened.lists(), archived.lists())
    assert opened.sweeps["note"].tolist() == ["the first"] * 3
    assert opened.per_user("visit-count")["query"].max() > 1

    curves, trials = opened.curves("Ours"), opened.trials("Ours")
    assert curves[curves["seed"] == 0].groupby("trial")[METRIC].max().tolist() == trials["score"].tolist()
    assert set(curves["seed"]) == {0, 1, 2}


@pytest.mark.slow
def test_the_lists_are_in_the_data_s_ids_and_score_as_their_row_does(job, tmp_path):
    folder = shutil.copytree(job[0], tmp_path / "copy")
    opened, columns = api.open(folder), ["user", "rank", "item"]
    lists = opened.lists("Ours")
    winner = api.load(name="Ours", seed=2, workspace=folder)
    pd.testing.assert_frame_equal(
        lists[lists["seed"] == 2][columns].reset_index(drop=True), winner.recommend(as_tested=True)[columns]
    )
    sizes = {len(weights) for weights in winner.module.parameters()}
    assert sizes <= {len(winner.users), len(winner.items), len(winner.users) + len(winner.items)}
    assert (winner.users[0], winner.items[0][0], winner.module.training) == ("00000", "é", False)

    files = [tmp_path / f"{seed}.csv" for seed in (1, 2)]
    for file, (_, one) in zip(files, lists.groupby("seed"), strict=True):
        one[columns].to_csv(file, index=False)
    scored = api.score("Again", job[0] / "ratings.csv", files, workspace=folder)
    assert scored[METRIC].tolist() == pytest.approx(opened.results.query("name == 'Ours'")[METRIC].tolist())
    assert opened.sweeps.iloc[-1][["name", "test"]].tolist() == ["Again", pytest.approx(scored[METRIC].mean())]

    laid_out = api.report(dataset="ratings.csv", reference="Ours", labels={"ease": "Rival"}, workspace=folder)
    flags = ["--dataset", "ratings.csv", "--reference", "Ours", "--label", "ease=Rival"]
    assert json.loads(json.dumps(laid_out)) == call_json("report", *flags, cwd=folder)


@pytest.mark.slow
def test_a_study_from_python_is_the_command_s_and_its_frame_has_the_same_means(job):
    folder, _ = job
    done = api.analyze("history-length", name="Ours", seeds=2, metric=METRIC, machine=MACHINE, workspace=folder)
    flags = ["--name", "Ours", "--seeds", 2, "--metric", METRIC]
    assert json.loads(json.dumps(done)) == call_json("analyze", "history-length", *flags, cwd=folder)
    frame, panel = api.open(folder).study("history-length"), done["studies"][0]["panels"][0]
    means = frame[frame["panel"] == panel["title"]].groupby("x", sort=False)["value"].mean()
    assert means.tolist() == pytest.approx([one["mean"] for one in panel["series"][0]["values"] if one])
    assert not frame["stale"].any()
