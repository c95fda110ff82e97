"""A sweep that shares a stage and chooses scoring settings after training, on real Ray. Every figure must replay."""

from collections import Counter
from types import SimpleNamespace

import pytest

from harness.workspace.layout import Workspace
from tests.commands import inline
from tests.commands.driving import numbers, replay, runs
from tests.helpers import call_json, mlflow_runs

pytestmark = pytest.mark.slow

SPACE = """
axes:
  hidden: [8, 16]
  lr: [1e-2, 3e-2]
  inference_steps: [1, 2, 5, 9]
  sampler: [deterministic, ddim]
constraints: [inference_steps <= steps]
presets:
  demo: {steps: 5, inference_steps: 5, layers: 1, denoiser_width: 32, bottleneck: 32, backbone_lr: 0.05}
"""
SWEEP = ["--model", "ddrm", "--dataset", "demo", "--space", "space.yaml", "--sampler", "grid", "--pruner", "none"]
SWEEP += ["--max-epochs", 10]


@pytest.fixture(scope="module")
def job(tmp_path_factory, ray_session):
    folder = tmp_path_factory.mktemp("reuse")
    (folder / "space.yaml").write_text(SPACE)
    machine = ["--concurrency", 2, "--cpus-per-trial", 0.5]
    tuned = call_json("tune", *SWEEP, *machine, cwd=folder)
    (final,) = call_json("final", "--seeds", 2, *machine, cwd=folder)["results"]
    return SimpleNamespace(folder=folder, tuned=tuned, final=final, trials=list(runs(folder).values()))


def test_each_backbone_trains_once_in_the_sweep_and_once_for_each_seed(job):
    sources = Counter((trial.config["hidden"], trial.curve[0].shared) for trial in job.trials)
    assert sources == {(8, False): 1, (8, True): 1, (16, False): 1, (16, True): 1}
    first, second = runs(job.folder, "finals").values()
    assert not any(epoch.shared for epoch in first.curve + second.curve)
    assert first.curve[0].figures != second.curve[0].figures


def test_a_trial_s_score_is_the_best_of_its_allowed_variants(job):
    for trial, listed in zip(job.trials, job.tuned["trials"], strict=True):
        scores = {tuple(one.settings.values()): one.validation["ndcg@20"] for one in trial.scored}
        assert sorted(scores) == [(steps, sampler) for steps in (1, 2, 5) for sampler in ("ddim", "deterministic")]
        config = listed["config"]
        assert listed["score"] == max(scores.values()) == scores[config["inference_steps"], config["sampler"]]
        assert trial.scored[0].validation == trial.best.validation


def test_a_final_stops_early_on_the_settings_that_it_is_tested_with(job):
    best = job.tuned["best"]
    assert best["watched"]["inference_steps"] == 5
    assert job.final["config"] == best["config"]
    assert job.final["watched"] == {}
    assert [run.config for run in runs(job.folder, "finals").values()] == 2 * [best["config"]]


def test_every_trial_and_the_final_replay_exactly(job):
    for trial in job.trials:
        alone = replay(job.folder, "ddrm", trial=str(trial.trial))
        assert (numbers(alone), alone.scored_config) == (numbers(trial), trial.scored_config)
    alone = replay(job.folder, "ddrm", 2, config_file=Workspace(job.folder).sweeps()[0].final_config, test=True)
    for part, figures in {"validation": alone.validation, "test": alone.test}.items():
        assert figures == {name: spread["values"][1] for name, spread in job.final[part].items()}


def test_inline_gives_the_same_scores_and_shares_the_same_stages(job, tmp_path):
    (tmp_path / "space.yaml").write_text(SPACE)
    inline.call("tune", *SWEEP, cwd=tmp_path)
    (final,) = inline.call_json("final", "--seeds", 2, cwd=tmp_path)["results"]
    for kind in ("trials", "finals"):
        here, on_ray = runs(tmp_path, kind).values(), runs(job.folder, kind).values()
        assert list(map(numbers, here)) == list(map(numbers, on_ray))
        assert [run.scored_config for run in here] == [run.scored_config for run in on_ray]
    assert final["test"] == job.final["test"]
    assert sum(run.curve[0].shared for run in runs(tmp_path).values()) == 2


def test_mlflow_has_the_chosen_settings_and_the_front_holds_the_best(job):
    tracked = {run.info.run_name: run.data for run in mlflow_runs(job.folder)[1]}
    for trial in job.tuned["trials"]:
        data = tracked[f"trial {trial['number']}"]
        assert data.params["inference_steps"] == str(trial["config"]["inference_steps"])
        assert (data.metrics["score"], data.metrics["seconds/inference"]) == (
            trial["score"],
            trial["inference_seconds"],
        )
    assert job.tuned["front"][-1]["score"] == job.tuned["best"]["score"]
    assert {"hidden", "lr"} <= set(job.tuned["edges"])
