"""A user's own models, schedules, noises, samplers and metrics."""

import re
import subprocess
import sys

import numpy as np
import pytest
import torch

from harness import api
from harness.search.spaces import requested_space, space_file
from harness.training.rehearsals import ndcg, scores, trained
from recommenders import plugins
from recommenders.api import ModelConfig, models
from recommenders.diffusion.noise import noise_source
from recommenders.errors import InputError
from recommenders.registry import MODELS, model_class, model_name
from tests.helpers import ROOT, environment, own_project

MODEL = "my_models.py:TasteDiffusion"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(own_project(tmp_path))
    yield tmp_path
    plugins.forget()
    plugins.installed.cache_clear()


def digest(name):
    plugins.forget()
    model_class(name)
    return plugins.digests([name])


def test_a_file_has_one_name_however_it_is_reached(project):
    assert {model_name(typed) for typed in (f"./{MODEL}", f"{project}/{MODEL}", f" {MODEL} ")} == {MODEL}


def test_a_module_path_and_an_entry_point_give_the_same_model(project, monkeypatch):
    site = project / "site"
    (site / "lab-1.dist-info").mkdir(parents=True)
    (site / "lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
    (site / "lab-1.dist-info/entry_points.txt").write_text("[direc_harness.models]\ntaste = lab.nets:TasteDiffusion\n")
    (site / "lab").mkdir()
    (site / "lab/nets.py").write_text((project / "my_models.py").read_text())
    monkeypatch.syspath_prepend(site)
    plugins.installed.cache_clear()
    first, *others = (scores(trained(name)) for name in (MODEL, "lab.nets:TasteDiffusion", model_name("Taste")))
    assert all(torch.equal(first, other) for other in others)


def test_edits_count_in_imported_modules_too_but_comments_do_not(project):
    (project / "own.py").write_text("from my_models import TasteDiffusion\nclass Own(TasteDiffusion): pass\n")
    source, before = (project / "my_models.py").read_text(), digest("own.py:Own")
    (project / "my_models.py").write_text(f"{source}\n\n# a remark\n")
    assert digest("own.py:Own") == before
    (project / "my_models.py").write_text(source.replace("Field(64", "Field(48"))
    assert digest("own.py:Own") != before
    assert model_class("own.py:Own").config_class().hidden == 48


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("none.py:M", "", "There is no file"),
        ("own.py", "", "as in own.py:NAME"),
        ("my_models.py:TasteDifusion", "", "Did you mean 'TasteDiffusion'?"),
        ("own.py:M", "x = 1\ny = x / 0", "own.py, line 2"),
        ("own.py:M", "def broken(:", "SyntaxError"),
        ("own.py:M", "class M: pass", "is not a subclass"),
        ("own.py:M", "from recommenders import api\nclass M(api.Recommender): pass", "must set config_class and"),
        ("no.such.module:M", "", "No module named 'no'"),
    ],
)
def test_a_model_that_cannot_load_says_why(name, source, message, project):
    (project / "own.py").write_text(source)
    with pytest.raises(InputError, match=re.escape(message)):
        model_class(name)


@pytest.mark.parametrize(("kind", "name"), [("schedule", "quadratic"), ("noise", "laplace"), ("sampler", "renoise")])
def test_own_parts_change_a_built_in_model(kind, name):
    own = trained("diffrec", epochs=5, whole=True, **{kind: f"my_parts.py:{name}"})
    assert not torch.equal(scores(own), scores(trained("diffrec", epochs=5, whole=True)))
    assert ndcg(own) > ndcg(trained("popularity"))


def test_every_built_in_model_and_its_config_can_be_subclassed_from_the_api():
    kinds = [model_class(name) for name in MODELS]
    public = {getattr(models, name) for name in models.__all__}
    assert public == {*kinds, *(kind.config_class for kind in kinds)} - {ModelConfig}


def test_a_subclass_has_its_parent_s_spaces_and_presets():
    own = "my_sequential.py:GatedSASRec"
    assert space_file(own) == space_file("sasrec")
    assert requested_space(own, "wide") == requested_space("sasrec", "wide")


def test_the_manual_s_sequential_model_learns(project):
    (block,) = re.findall(r"```python\n([^`]*class Recent\([^`]*)```", (ROOT / "docs/own-models.md").read_text("utf-8"))
    (project / "recent.py").write_text(block)
    data, stopping = api.Data("demo", scenario="sequential"), api.Stopping(max_epochs=10)
    own, floor = (
        api.train(name, data, stopping=stopping, tracking=False) for name in ("recent.py:Recent", "popularity")
    )
    assert own.validation["ndcg@20"] > 2 * floor.validation["ndcg@20"]


def test_own_noise_is_drawn_from_its_quantiles():
    torch.manual_seed(0)
    draws = noise_source("my_parts.py:laplace")(torch.empty(200_000))
    assert (draws.mean(), draws.var(), draws.abs().mean()) == pytest.approx((0, 1, np.sqrt(0.5)), abs=0.02)


def test_an_own_metric_is_computed_beside_the_others():
    stopping = api.Stopping(metric="my_parts.py:precision")
    found = api.train("ease", api.Data("demo", scenario="sequential"), stopping=stopping, tracking=False).validation
    assert found["my_parts.py:precision"] == pytest.approx(found["hr@10"] / 10)  # each query has one relevant item


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"schedule": "own.py:rising"}}, "fall strictly"),
        ({"stopping": api.Stopping(metric="own.py:single")}, "one finite value for each query"),
    ],
)
def test_a_wrong_part_is_refused_before_training(options, message, project):
    (project / "own.py").write_text("def rising(time, final): return time / 2\ndef single(ranking): return 1.0\n")
    with pytest.raises(InputError, match=message):
        api.train("diffrec", "demo", tracking=False, **options)
    assert not (project / "runs/single").exists()


@pytest.mark.slow
def test_the_example_passes_the_contract_and_a_careless_model_does_not(project):
    (project / "careless.py").write_text(
        "import torch\nfrom my_models import TasteDiffusion\n"
        "class Careless(TasteDiffusion):\n"
        "    def score(self, queries): return super().score(queries) + torch.rand(len(queries), 1)\n"
    )
    (project / "test_careless.py").write_text(
        "from harness.contract import Contract\nclass TestIt(Contract):\n    models = 'careless.py:Careless'\n"
    )
    chosen = ["test_my_models.py", "test_careless.py::TestIt::test_scoring_twice_gives_the_same_scores"]
    done = subprocess.run([sys.executable, "-m", "pytest", *chosen], env=environment(), capture_output=True, text=True)
    assert re.search(r"= 1 failed, \d\d passed", done.stdout), done.stdout
    assert "FAILED test_careless.py" in done.stdout
