"""A user's own search space, from the file to the sweep's spec."""

import pytest

from harness.declarations import shipped
from harness.reporting.sweep_diagnostics import edges
from harness.search import spaces
from harness.search.search_space import SearchSpace
from harness.search.space_files import read_space
from harness.search.spaces import built_in_space, configure, own_space, requested_space, space_file
from harness.workspace.records.sweeps import Range
from recommenders.api import SCORING
from recommenders.errors import InputError
from recommenders.registry import MODELS, model_class


@pytest.fixture
def load(tmp_path):
    def load(text, model="diffrec", dataset="demo", encoding="utf-8", **fixed):
        (path := tmp_path / "mine.yaml").write_text(text, encoding=encoding)
        return own_space(model, dataset, fixed, read_space(path, model_class(model).config_class), lambda _: None)

    return load


def test_choices_ranges_conditions_and_constraints(load):
    space = load("""
        axes:
          LR: {low: 1e-5, high: 1E-2, log: yes}
          hidden: [256, 064, "128"]
          dropout: {low: 0, high: 0.3, step: 0.1}
          batch-size: {low: 16, high: 4096, log: true}
          schedule: [linear-variance, cosine]
          noise_min: {values: [1e-4, 0], when: schedule == "linear-variance"}
          steps: 5
          inference_steps: [None, 10, 1]
          l2:
        constraints:
          - Inference_Steps<=steps
    """)
    assert space.axes == {
        "lr": Range(low=1e-5, high=1e-2, log=True),
        "hidden": [64, 128, 256],
        "dropout": [0, 0.1, 0.2, 0.3],
        "batch_size": Range(low=16, high=4096, log=True, integer=True),
        "schedule": ["cosine", "linear-variance"],
        "noise_min": [0, 1e-4],
        "steps": [5],
        "inference_steps": [1, 10, None],
        "l2": [0, 1e-5, 1e-4],
    }
    assert (space.conditions, space.constraints) == (
        {"noise_min": "schedule == 'linear-variance'"},
        ["inference_steps <= steps"],
    )
    assert (space.scoring, space.reference_trial, SearchSpace(space).size) == (["inference_steps"], False, None)


def test_a_space_can_extend_the_built_in_one_and_ask_for_its_reference(load):
    space = load("extends: DiffRec\nreference: true\naxes: {lr: [0.01], dropout: [0, 0.5]}", hidden="8")
    built_in = built_in_space("diffrec", "demo", {"hidden": "8"})
    assert space.axes == built_in.axes | {"lr": [0.01], "dropout": [0, 0.5]}
    assert (space.reference, SearchSpace(space).size) == (built_in.reference, 3 * 4 * 10 * 2 + 1)


def test_a_choice_among_whole_numbers_can_be_typed(load):
    assert load("axes: {hops: [3, 2]}", "cf-diff").axes == {"hops": [2, 3]}
    assert built_in_space("cf-diff", "demo", {"hops": "3"}).reference["hops"] == 3


@pytest.mark.parametrize(
    ("steps", "scored"), [(2, [1, 2, None]), (100, [1, 2, 5, 10, 20, None]), (500, [1, 2, 5, 10, 20])]
)
def test_the_default_space_watches_one_inference_step_and_chooses_among_more(steps, scored):
    space = SearchSpace(built_in_space("diffrec", "demo", {}))
    assert space.size == 5 * 3 * 3 * 4 * 10 + 1
    assert space.definition.reference["inference_steps"] == 1
    assert [variant["inference_steps"] for variant in space.variants(space.config({"steps": steps}))] == scored


@pytest.mark.parametrize(
    "model", [name for name in MODELS if model_class(name).affects.get("inference_steps") == SCORING]
)
def test_the_authors_inference_steps_are_always_among_the_reference_s_choices(model):
    for preset in ["no preset", *space_file(model).presets]:
        space = built_in_space(model, preset, {})
        scored = [space.reference | variant for variant in SearchSpace(space).variants(space.reference)]
        assert configure(model, preset).inference_steps in [config["inference_steps"] for config in scored], preset


def test_inference_steps_that_the_user_chooses_are_not_overruled(load):
    fixed = built_in_space("diffrec", "demo", {"inference_steps": None})
    own = load("extends: diffrec\naxes: {inference_steps: [null]}")
    for space in (fixed, own):
        assert space.reference["inference_steps"] is None
        assert SearchSpace(space).allows({"steps": 1000})
    assert load("axes: {inference_steps: [2, 5]}\nwatch: {Inference_Steps: 5}").reference["inference_steps"] == 5


def test_only_a_model_that_declares_it_scores_without_training_again(load):
    text = "axes: {inference_steps: [1, 2], sampler: [ddim, ancestral]}"
    assert [SearchSpace(load(text, model)).size for model in ("diffrec", "diffmm")] == [1, 4]


@pytest.mark.slow
@pytest.mark.parametrize("model", [name for name in MODELS if space_file(name).axes])
def test_a_copy_of_a_built_in_file_is_a_valid_space(load, model):
    space = load((shipped("search_spaces") / f"{model}.yaml").read_text(), model, "ml-1m")
    built_in = built_in_space(model, "ml-1m", {})
    assert space.reference == built_in.reference
    assert space.axes == built_in.axes


@pytest.mark.parametrize("model", MODELS)
def test_the_model_accepts_its_wide_space_and_every_preset_lies_inside_it(model, monkeypatch):
    monkeypatch.setattr(spaces, "CHECKED_DRAWS", 100)
    wide = own_space(model, "any", {}, requested_space(model, "Wide"), lambda _: None)
    assert wide.reference_trial
    for name, preset in {"the defaults": {}, **space_file(model).presets}.items():
        if model == "dreamrec":  # its authors' width is too narrow to be worth a share of the trials
            preset = {setting: value for setting, value in preset.items() if setting != "hidden"}
        config = configure(model, "any", preset).model_dump(mode="json")
        assert SearchSpace(wide.model_copy(update={"reference": config})).contains(config), name


@pytest.mark.parametrize("model", ["dreamrec", "preferdiff"])
def test_a_model_that_needs_width_has_it_by_default_and_in_every_trial(model):
    space = built_in_space(model, "beauty", {})
    widths = [space.reference["hidden"], *space.axes["hidden"], *requested_space(model, "wide").axes["hidden"]]
    assert min(widths) >= 1024


def test_the_paper_s_space_is_the_default_and_an_own_model_has_no_wide_one(tmp_path):
    assert requested_space("diffrec", "paper") is requested_space("diffrec", None) is None
    model = "class Model(api.Recommender): config_class, scenarios = api.GradientConfig, ('cf',)"
    (tmp_path / "mine.py").write_text(f"from recommenders import api\n{model}\n")
    with pytest.raises(InputError, match="Only built-in models and their subclasses have a wide space"):
        requested_space(f"{tmp_path}/mine.py:Model", "wide")


@pytest.mark.parametrize(
    ("change", "inside"),
    [
        ({}, True),
        ({"lr": 0.2}, False),
        ({"steps": 3}, False),
        ({"hidden": 7}, False),  # not an axis
        ({"steps": 9, "dropout": 0.1}, True),
        ({"steps": 9, "dropout": 0.5}, False),
        ({"dropout": 0.1}, False),  # its condition does not hold
        ({"steps": 9, "dropout": 0.1, "lr": 0.1}, False),
    ],
)
def test_what_a_space_contains(load, change, inside):
    axes = "{lr: {low: 0.01, high: 0.1}, steps: [2, 9], dropout: {values: [0.1], when: steps > 2}}"
    space = load(f"axes: {axes}\nconstraints: [lr * steps < 0.5]")
    assert SearchSpace(space).contains(space.reference | {"lr": 0.05, "steps": 2} | change) == inside


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(load, encoding):
    assert load("# é\r\naxes:\r\n  lr: [1e-5]\r\n", encoding=encoding).axes == {"lr": [1e-5]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr choice [0.1,0.2]", "must hold keys and their values, as in `axes: {lr: {low"),
        ("axis: {lr: [1]}", "axis: there is no such key. Did you mean 'axes'? The keys here are format, extends"),
        ("lr: [1]\nl2: [2]", "constraints, as in `axes: {lr: {low: 1e-4, high: 1e-2, log: true}"),
        ("axes:\u00a0\n  lr: [1]", "no-break space"),
        ("axes: {history: [10]}", "axes.history: Unknown setting 'history'"),
        ("axes: {lr: {min: 1, max: 2}}", "axes.lr: min, max: there is no such key. The keys here are values, low"),
        ("axes: {lr: [fast]}", "axes.lr: Input should be a valid number"),
        ("axes: {lr: [inf]}", "axes.lr: Input should be a finite number"),
        ("axes: {lr: []}", "axes.lr: an axis takes 1 to"),
        ("axes: {hidden: [1.5]}", "axes.hidden: Input should be a valid integer"),
        ("axes: {dropout: [0,1, 0,2]}", "axes.dropout: "),
        ("axes: {l2: [0,1, 0,2]}", "0.0 is listed twice"),
        ("axes:\n  lr: [1]\n  lr: [2]", "'lr' is given twice"),
        ("axes: {lr: [1], LR: [2]}", "lr is given twice"),
        ("axes:\n- lr: [1]", "without a dash"),
        ("axes:\n\tlr: [1]", "line 2: this is not valid YAML"),
        ("axes: [dropout]", "axes.dropout: it has no built-in grid"),
        ("axes: {lr: {low: 2, high: 1}}", "must be below high"),
        ("axes: {l2: {low: 0, high: 1, log: true}}", "needs a low above 0"),
        ("axes: {l2: {low: 0, high: 1, step: 1e-9}}", "this step makes 1,000,000,001"),
        ("axes: {schedule: {low: cosine, high: sqrt}}", "only a number can have a range"),
        ("axes: [lr]\nwatch: {lr: 1e-3}", "watch.lr: it must be one of the choices of an axis that affects scoring"),
        ("axes: {inference_steps: [1, 2]}\nwatch: {inference_steps: 3}", "watch.inference_steps: it must be"),
        ("extends: ddrm", "extends: it names ddrm"),
        ("axes: {steps: [2, 9], inference_steps: [5]}", "steps=2 inference_steps=5. The model refuses it"),
        ("axes: [lr]\nconstraints: [lr > 1]", "rule out every config"),
        ("axes: [lr]\nconstraints: [rate > 1]", "constraints: Unknown setting 'rate'"),
        ("axes: [lr]\nconstraints: [lr = 1]", "is not a condition"),
        ("axes: [lr]\nconstraints: ['print(1) == lr']", "is not a condition"),
        ("axes: [lr]\nconstraints: ['9**9**9 > lr']", "is not a condition"),
        ("axes: [lr]\nconstraints: [schedule * 9 > lr]", "arithmetic needs numbers"),
        ("axes: {schedule: [linear, sqrt], lr: {when: schedule == 'cosine'}}", "is never true"),
        ("axes: {schedule: , lr: {when: schedule == 'cosin'}}", "names no choice of schedule"),
        ("axes: [lr]\nconstraints: [lr < 1 and 'cosin' != schedule]", "names no choice of schedule"),
        ("axes: [lr]\nconstraints: [steps != '5']", "write 5 in place of '5'"),
        ("axes: {sampler: [ddim], lr: {when: sampler == 'ddim'}}", "chosen after training"),
        ("axes: {lr: {when: l2 > 0}, l2: {when: lr > 0}}", "must be an earlier axis"),
        ("axes: {inference_steps: {low: 1, high: 99}, start_step: [0, 1, 2]}", "the most is 200"),
        ("axes: !!python/object/apply:os.getcwd []", "not valid YAML"),
        pytest.param("[" * 5000, "nested too deeply", id="deep"),
        pytest.param("#" * 200_000, "can have 100,000 bytes", id="long"),
    ],
)
def test_a_wrong_space_is_refused_with_the_file_and_the_key(load, text, message):
    with pytest.raises(InputError, match=r"mine\.yaml: ") as refusal:
        load(text)
    assert message in str(refusal.value)


def test_a_best_value_at_the_edge_is_named(load):
    space = load("axes: {lr: {low: 1e-5, high: 1, log: true}, l2: , hidden: , schedule: , steps: 5}")
    inside = {"lr": 1e-4, "l2": 0, "hidden": 128, "schedule": "linear", "steps": 5}
    assert edges(space, inside) == {}
    found = edges(space, inside | {"lr": 1.1e-5, "l2": 1e-4, "hidden": 1000})
    assert found == {"lr": "lower", "l2": "upper", "hidden": "upper"}


@pytest.mark.parametrize("steps", [1, 20])
def test_neither_one_step_nor_the_last_number_before_all_of_them_is_an_edge(load, steps):
    assert edges(load("axes: {inference_steps: [1, 5, 20, null]}"), {"inference_steps": steps}) == {}
