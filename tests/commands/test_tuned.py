"""The tuned configs that ship with the package."""

import runpy
from functools import cache

import pytest

from harness.declarations import read_declaration
from harness.experiments import tuned
from harness.experiments.resolving import resolve_sweep
from harness.experiments.tuned import TunedConfig
from harness.requests import DataRequest
from harness.sweep_requests import ShippedConfig
from harness.workspace.layout import Workspace
from recommenders.errors import InputError
from recommenders.registry import model_class
from tests.helpers import ROOT, call, call_json, own_project, prepare

SHIPPED = sorted(tuned.folder().glob("*/*.yaml"))
EACH = pytest.mark.parametrize("path", SHIPPED, ids=lambda path: f"{path.parent.name}/{path.stem}")
EASE = ["--model", "ease", "--dataset", "demo"]


@EACH
def test_a_shipped_config_is_of_its_model_s_present_version(path):
    config = read_declaration(path, TunedConfig)
    kind = model_class(config.model)
    assert config.model_version == kind.version, "the model has changed: tune it again, and run benchmarks/ship.py"
    assert config.model == path.parent.name
    assert kind.config_class.from_stored(config.config).model_dump(mode="json").items() >= config.config.items()


@cache
def split_of(dataset, scenario, protocol, data_dir):
    """Many configs share a split, which is prepared once."""
    return prepare(dataset, data_dir=data_dir, scenario=scenario, protocol=protocol).info


@EACH
def test_a_shipped_config_is_of_today_s_split(path, data_dir):
    config = read_declaration(path, TunedConfig)
    split = split_of(config.dataset, config.scenario, config.protocol, data_dir)
    assert split.fingerprint == config.fingerprint
    assert split.label == config.label


def test_the_manual_s_tables_are_those_of_the_shipped_configs():
    script = runpy.run_path(str(ROOT / "benchmarks/results.py"))
    rows, page = script["read_results"](), script["PAGE"].read_text("utf-8")
    assert script["with_tables"](page, rows) == page, "run benchmarks/results.py"
    assert len(rows)
    for row in rows.itertuples():
        path = tuned.folder() / row.model / f"{row.dataset}-{row.scenario}-{row.protocol}.yaml"
        search = read_declaration(path, TunedConfig).search
        assert (search.trials, search.seconds) == (row.trials, row.search_seconds)
        assert 100 * search.validation == pytest.approx(row.validation, abs=0.001)


@pytest.mark.slow
def test_a_winner_ships_and_serves_a_run_a_suite_and_a_search_on_other_data(ray_session, tmp_path, monkeypatch):
    monkeypatch.setattr(tuned, "folder", lambda: tmp_path / "tuned")
    (first := tmp_path / "first").mkdir()
    user = own_project(tmp_path / "user")
    assert "No tuned config of ease" in call("train", *EASE, "--config", "tuned", cwd=user, status=2).stderr
    call("tune", *EASE, "--trials", 3, "--metric", "recall@20", cwd=first)
    (final,) = call_json("final", cwd=first)["results"]
    sweeps = Workspace(first).sweeps()
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    path = runpy.run_path(str(ROOT / "benchmarks/ship.py"))["ship"](sweeps[0], sweeps)

    trained = call_json("train", *EASE, "--config", "tuned", "--no-tracking", cwd=user)
    assert trained["config"] == final["config"]
    assert trained["validation"]["recall@20"] == final["validation"]["recall@20"]["mean"]

    (user / "suite.yaml").write_text("{datasets: demo, scenario: cf, models: [{model: ease, config: tuned}]}")
    (split,) = call_json("benchmark", "suite.yaml", cwd=user)["report"]["splits"]
    assert [(row["name"], row["trials"], row["config"]) for row in split["results"]] == [
        ("ease", 3 + 1, final["config"])
    ]
    assert "includes the 3 trials" in (user / "runs/report/report.md").read_text()

    other = ["--model", "ease", "--dataset", "ratings.csv", "--protocol", "eval4direc"]
    for command in ("train", "tune"):
        assert "is other data" in call(command, *other, "--config", "tuned", cwd=user, status=2).stderr
        assert "nothing hidden" in call(command, *EASE, "--config", "tuned", "--keep-seen", cwd=user, status=2).stderr
    path.write_text(path.read_text().replace(f"l2: {final['config']['l2']}", "l2: 77.0"))
    trials = call_json("tune", *other, "--try", "tuned", "--trials", 2, cwd=user)["trials"]
    assert [trial["config"]["l2"] for trial in trials] == [500, 77]

    monkeypatch.setattr(model_class("ease"), "version", 2)
    with pytest.raises(InputError, match="No tuned config"):
        resolve_sweep(Workspace(user), ShippedConfig("ease", DataRequest("demo")))
