"""How a suite adds the controls, and how a report pairs them with their models. The results are synthetic."""

import pytest

from harness.experiments.controls import control_request
from harness.reporting.documents import report_files, report_json
from harness.reporting.gathering import gather
from harness.requests import Search
from harness.suites.files import narrowed
from harness.suites.running import check_suite
from harness.sweep_requests import NewSearch
from harness.workspace.layout import Workspace
from recommenders.errors import InputError
from tests.core.stored_results import seeds_by_users, store_final
from tests.core.test_suite_files import suite
from tests.helpers import CPU, own_project

WITH_BACKBONES = """
from recommenders import api

class OnBM3(api.models.MCDRec):
    control_model = "bm3"

class OnFreedom(api.models.CCDRec):
    control_model = "freedom"
"""


def store(workspace, model, level, name=None, **fixed):
    values, row = seeds_by_users(level, rng_seed=round(1000 * level)), {"name": name, "fixed": fixed}
    facts = {"diffusion": False} if fixed.get("diffusion") is False else {}
    facts |= {"control_model": "bm3"} if model == "mcdrec" else {}
    return store_final(workspace, model, values, row=row, settings=fixed, **facts)


def reported(workspace):
    (split,) = report_json(gather(workspace, workspace.sweeps()))["splits"]
    return split


def test_a_suite_gives_each_diffusion_model_its_control_under_the_same_budget(tmp_path):
    (tmp_path / "mine.py").write_text(WITH_BACKBONES)
    on_bm3, on_freedom = f"{tmp_path}/mine.py:OnBM3", f"{tmp_path}/mine.py:OnFreedom"
    entries = f"{{model: '{on_bm3}', set: {{hidden: 128, steps: 5}}}}, freedom, '{on_freedom}'"
    models = f"[ease, {{model: diffmm, set: {{hidden: 8}}}}, {entries}]"
    text = f"{{datasets: demo, trials: 7, space: wide, models: {models}}}"
    cells = suite(tmp_path, text, controls=True).cells
    names = ["ease", "diffmm", "DiffMM w/o diffusion", on_bm3, "bm3", "freedom", on_freedom]
    assert [cell.name for cell in cells] == names
    assert (cells[2].request.settings, cells[4].request.settings) == (
        {"hidden": 8, "diffusion": False},
        {"hidden": 128},
    )
    assert {cell.request.search for cell in cells} == {Search(trials=7, space="wide")}
    assert [cell.name for cell in narrowed(cells, [], [on_freedom], [])] == ["freedom", on_freedom]
    assert len(suite(tmp_path, text).cells) == 5


def test_an_ablation_and_a_listed_control_get_no_further_row(tmp_path):
    models = "[diffrec, {name: Plain, model: diffrec, set: {diffusion: false}}, {name: B, from: DiffRec, set: {l2: 1}}]"
    cells = suite(tmp_path, f"{{datasets: demo, controls: true, models: {models}}}").cells
    assert [cell.name for cell in cells] == ["diffrec", "Plain", "B"]


def test_a_model_without_diffusion_has_no_control():
    with pytest.raises(InputError, match="no diffusion model"):
        control_request(NewSearch("ease"))


def test_the_example_model_has_a_control_and_one_that_declares_none_is_refused(tmp_path):
    text = "{datasets: demo, controls: true, models: ['my_models.py:TasteDiffusion']}"
    assert suite(own_project(tmp_path), text).cells[1].name == "TasteDiffusion w/o diffusion"
    source = (tmp_path / "my_models.py").read_text().replace("api.ControlConfig, ", "")
    (tmp_path / "bare.py").write_text(source)
    with pytest.raises(InputError, match="has no control yet"):
        suite(tmp_path, text.replace("my_models", "bare"))


def test_the_report_gives_each_model_s_gain_with_its_interval_and_cost(tmp_path):
    workspace = Workspace(tmp_path)
    store(workspace, "diffrec", 0.25, steps=5)
    store(workspace, "diffrec", 0.2, "Plain <b>", diffusion=False)
    store(workspace, "diffrec", 0.3, "Narrow", hidden=8)  # no control has its width
    store(workspace, "mcdrec", 0.1)
    store(workspace, "bm3", 0.15)
    first, second = reported(workspace)["controls"]
    assert [(one["name"], one["control"]) for one in (first, second)] == [
        ("diffrec (steps=5)", "Plain <b>"),
        ("mcdrec", "bm3"),
    ]
    assert first["interval"][0] < 0.05 < first["interval"][1] < 0.06
    assert second["gain"] == pytest.approx(-0.05, abs=0.005)
    assert ("beats its control" in first["verdict"], "loses to its control" in second["verdict"]) == (True, True)
    assert first["cost"] == first["control_cost"] == {"training_seconds": 2, "inference_seconds": 1}
    files = report_files(gather(workspace, workspace.sweeps()))
    assert all(b"What diffusion adds" in files[name] for name in ("report.html", "report.md", "details.tex"))
    assert b"Plain <b>" not in files["report.html"]


def test_a_control_on_its_own_does_not_pass_for_its_model(tmp_path):
    store(workspace := Workspace(tmp_path), "diffrec", 0.2, diffusion=False)
    (result,) = reported(workspace)["results"]
    assert (result["title"], result["diffusion"]) == ("DiffRec (diffusion=False)", False)


def test_an_added_control_is_skipped_with_its_model(tmp_path):
    text = "{datasets: demo, scenario: cf, controls: true, models: [{model: diffrec, config: tuned}]}"
    model, control = check_suite(Workspace(tmp_path), suite(tmp_path, text).cells, CPU)
    assert (model.state, control.state) == ("skipped", "skipped")
    assert control.reason == "It is the control of diffrec, which cannot run."
