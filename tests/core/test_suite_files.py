import re

import pytest

from harness.declarations import MAX_BYTES
from harness.suites.files import narrowed, read_suite
from harness.suites.running import check_suite
from harness.workspace.layout import Workspace
from recommenders.errors import InputError
from recommenders.registry import model_class
from recommenders.scenarios import SCENARIOS
from tests.helpers import CPU, PAPER_S_FOURTEEN, own_project


def suite(folder, text, **changes):
    (folder / "suite.yaml").write_text(text)
    return read_suite(str(folder / "suite.yaml"), None, changes)


def test_eval4direc_has_the_paper_s_fourteen_diffusion_models_on_three_datasets_each():
    cells = read_suite("Eval4DiRec", None, {}).cells
    diffusion = [cell.request.model for cell in cells if model_class(cell.request.model).uses_diffusion()]
    assert len(set(diffusion)) == 14 == len(diffusion) / 3
    assert set(diffusion) == set(PAPER_S_FOURTEEN)


@pytest.mark.parametrize("name", ["eval4direc", "du2023", "demo"])
def test_each_shipped_cell_s_model_fits_its_scenario(name):
    for cell in read_suite(name, None, {}).cells:
        assert cell.request.data.scenario in model_class(cell.request.model).scenarios, cell


def test_the_demo_covers_every_scenario():
    assert {cell.request.data.scenario for cell in read_suite("demo", None, {}).cells} == set(SCENARIOS)


def test_a_suite_s_space_serves_every_model_that_names_none(tmp_path):
    text = "{datasets: demo, space: wide, models: [ease, {model: ials, space: paper}]}"
    assert [cell.request.search.space for cell in suite(tmp_path, text).cells] == ["wide", "paper"]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ("{name: B, from: C}", "Unknown earlier entry 'C'"),
        ("{from: A, set: {lr: 1}}", "needs a `name`"),
        ("{name: a, model: ease}", "listed twice"),
        ("{name: B, from: A, space: wide}", "need `retune: true`"),
        ("{name: B, from: A, try: {lr: 0.1}}", "need `retune: true`"),
        ("{name: B, model: diffrec, config: tuned, try: {lr: 0.1}}", "takes the place of"),
        ("{name: B, model: diffrec, try: [{lr: 0.1}, {lr: fast}]}", "B: try.lr"),
        ("{name: B, from: A, set: {gaet: 0}}", "Unknown setting 'gaet'"),
        ("{name: B, from: A}, {name: C, from: B, retune: true}", "no search to repeat"),
    ],
)
def test_a_slip_in_an_ablation_is_refused_on_reading(entries, message, tmp_path):
    with pytest.raises(InputError, match=re.escape(message)):
        suite(tmp_path, f"{{datasets: demo, models: [{{name: A, model: diffrec}}, {entries}]}}")


def test_two_names_for_one_sweep_and_an_ablation_that_cannot_train_are_skipped(tmp_path):
    models = "sasrec, {name: Same, model: sasrec}, {name: Odd, from: SASRec, set: {heads: 7}}, {name: Next, from: Odd}"
    outcomes = check_suite(Workspace(tmp_path), suite(tmp_path, f"{{datasets: demo, models: [{models}]}}").cells, CPU)
    assert [outcome.state for outcome in outcomes] == ["waiting", "skipped", "skipped", "skipped"]
    assert "the same sweep as sasrec" in outcomes[1].reason


def test_a_row_s_retuned_ablation_and_control_try_its_configs_on_the_axes_that_they_have(tmp_path):
    ours = "{name: Ours, model: diffrec, try: [{LR: 3e-3, hidden: 77, steps: 7}, {steps: 9}]}"
    ablation = "{name: Narrow, from: Ours, set: {hidden: 8}, retune: true, try: {lr: 0.02}}"
    cells = suite(tmp_path, f"{{datasets: demo, space: wide, models: [{ours}, {ablation}]}}", controls=True).cells
    tried = {}
    for outcome in check_suite(Workspace(tmp_path), cells, CPU):
        reference = outcome.resolved.record.spec.reference
        tried[outcome.cell.name] = [dict(config.items() - reference.items()) for config in outcome.resolved.tries]
    assert tried == {
        "Ours": [{"lr": 3e-3, "hidden": 77, "steps": 7}, {"steps": 9}],
        "Ours w/o diffusion": [{"lr": 3e-3, "hidden": 77}],
        "Narrow": [{"lr": 3e-3, "steps": 7}, {"steps": 9}, {"lr": 0.02}],
        "Narrow w/o diffusion": [{"lr": 3e-3}, {"lr": 0.02}],
    }


def test_a_row_s_own_try_must_lie_on_its_axes(tmp_path):
    cells = suite(tmp_path, "{datasets: demo, models: {model: diffrec, set: {lr: 0.1}, try: {lr: 0.2}}}").cells
    (outcome,) = check_suite(Workspace(tmp_path), cells, CPU)
    assert outcome.state == "skipped"
    assert "lr is not an axis" in outcome.reason


def test_aliases_that_stand_for_billions_of_values_are_refused(tmp_path):
    levels = ", ".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12))
    with pytest.raises(InputError, match="with its aliases written out"):
        suite(tmp_path, f"{{datasets: demo, models: [{{model: ease, set: {{a0: &a0 [0], {levels}}}}}]}}")


def test_narrowing():
    cells = read_suite("eval4direc", None, {}).cells
    kept = narrowed(cells, ["CF"], ["EASE", "bpr_mf"], ["ML1M"])
    assert list(map(str, kept)) == ["ease on ml-1m (cf)", "bpr-mf on ml-1m (cf)"]
    with pytest.raises(InputError, match="No cell of the suite matches"):
        narrowed(cells, ["poi"], ["ease"], [])


def test_paths_start_from_the_file_and_flags_override_it(tmp_path):
    text = (own_project(tmp_path) / "my_suite.yaml").read_text() + "patience: 7\nmax_epochs: 9\n"
    own = suite(tmp_path, text, patience=2).cells[-1].request
    assert own.model == f"{tmp_path}/my_models.py:TasteDiffusion"
    assert own.search.space == str(tmp_path / "my_space.yaml")
    assert own.data.dataset == str(tmp_path / "ratings.csv")
    assert own.rules.patience == 2
    assert own.rules.max_epochs == 9


def test_models_that_share_one_scenario_run_in_it(tmp_path):
    cells = suite(tmp_path, "datasets: demo\nmodels: [ease, SASRec]").cells
    assert {cell.request.data.scenario for cell in cells} == {"sequential"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "suite.yaml"),
        ("datasets: demo", "needs models and datasets"),
        ("datasets: demo\nmodels: [eas]", "Did you mean 'ease'?"),
        ("datasets: demo\nmodels: [ease, EASE]", "listed twice"),
        ("datasets: demo\nmodels: ease\ntrails: 3", "trails: there is no such key. Did you mean 'trials'?"),
        ("datasets: demo\nmodels: {model: ease, grid: wide}", "preset, set, try, as in `{model: FILE.py:CLASS"),
        ("datasets: demo\nmodels: ease\ntrials: 0", "trials"),
        ("datasets: demo\nmodels: ease\nmetric: auc", "Unknown metric"),
        ("datasets: demo\nmodels: {model: ease, set: {lr: 1}}", "ease: set.lr"),
        ("datasets: demo\nmodels: {model: ease, space: none.yaml}", "none.yaml"),
        ("datasets: missing.csv\nmodels: ease", "missing.csv"),
        ("models: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("datasets: demo\nmodels: ease\nmodels: ials", "line 3: 'models' is given twice"),
        pytest.param("#" * (MAX_BYTES + 1), "100,000 bytes", id="large"),
    ],
)
def test_a_slip_is_refused_with_its_place(text, message, tmp_path):
    with pytest.raises(InputError, match=re.escape(message)):
        suite(tmp_path, text)


def test_the_real_cells_that_cannot_run_say_why(data_dir, tmp_path):
    whole = read_suite("eval4direc", data_dir, {"trials": 3})
    cells = narrowed(whole.cells, ["cf"], ["ease"], ["yelp"]) + narrowed(whole.cells, [], ["bm3"], ["baby", "tiktok"])
    yelp, tiktok, baby = check_suite(Workspace(tmp_path), cells, CPU)
    assert yelp.state == baby.state == "skipped"
    assert tiktok.resolved.trials == 3
    assert "rating" in yelp.reason
    assert "features" in baby.reason


def test_an_entry_tries_the_shipped_configs_as_the_flag_does(tmp_path):
    (cell,) = suite(tmp_path, "{datasets: demo, models: [{model: ease, try: [tuned, {l2: 3}]}]}").cells
    assert cell.request.tries == ("tuned", {"l2": 3})


def test_a_cold_suite_makes_cold_sweeps(tmp_path):
    cells = suite(tmp_path, "{datasets: demo, cold: true, models: ease}").cells
    (outcome,) = check_suite(Workspace(tmp_path), cells, CPU)
    assert outcome.resolved.record.spec.cold
