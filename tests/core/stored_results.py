"""Writes finals with given per-user values into a workspace, so that reports can be tested without training.

The values are synthetic.
"""

from uuid import uuid4

import numpy as np
import pyarrow as pa

from harness.metric_names import METRICS
from harness.workspace.built_in import built_in_digest
from harness.workspace.folders import SweepFolder
from harness.workspace.records.finals import Final, SeedStats
from harness.workspace.records.runs import Epoch, Run
from harness.workspace.records.setups import DataInfo, Rules, Setup
from harness.workspace.records.sweeps import SearchOptions, SourceRecord, Sweep, SweepSpec
from recommenders.registry import model_class

DATA = DataInfo(name="made-up", scenario="cf", protocol="standard", fingerprint="0" * 16, synthetic=True, leaks=[])


def seeds_by_users(level, seeds=5, users=300, seed_luck=0.002, rng_seed=0):
    """A model's values, on users whose difficulty is the same for every model."""
    difficulty, rng = np.random.default_rng(99).uniform(0, 0.2, users), np.random.default_rng(rng_seed)
    return level + difficulty + rng.normal(0, seed_luck, (seeds, 1)) + rng.normal(0, 0.02, (seeds, users))


def store_final(workspace, model, values, data=DATA, row=None, settings=None, metric="ndcg@20", axes=None, **facts):
    """``values`` has a row for each seed, and stands for every metric.

    ``row`` goes into the sweep's record, ``settings`` into its config, and ``facts`` into the final's record.
    """
    kind = model_class(model)
    setup = Setup(model=model, model_version=kind.version, data=data, rules=Rules(metric=metric))
    config = kind.config_class(**settings or {}).model_dump(mode="json")
    sweep = SweepFolder(workspace.runs / "sweeps" / f"{model}-{uuid4().hex[:8]}")
    spec = SweepSpec(axes=axes or {}, reference=config, setup=setup, pruner="none", grace=0)
    asked = {"options": SearchOptions(trials=1, sampler="forecast", sampler_seed=0), "fixed": {}} | (row or {})
    Sweep(spec=spec, prepared="none", data_flags=[], **asked).write(sweep.path / "sweep.json")
    sweep.save_source(SourceRecord.of(built_in_digest(model)))
    for seed, by_user in enumerate([values[0], *values]):
        means = dict.fromkeys(METRICS, float(by_user.mean()))
        timing = {"seconds": 1, "validation_seconds": 1, "ended_at": 0}
        epoch = Epoch(
            stage="train", final_stage=True, number=1, figures={}, validation=means, stop="patience", **timing
        )
        run = Run(setup=setup, config=config, seed=seed, trial=0, state="complete", curve=[epoch])
        run.evaluation = facts.get("evaluation", run.evaluation)
        if seed == 0:
            sweep.trial(0).save(run)
            continue
        users = [str(user) for user in range(len(by_user))]
        sweep.seed(0, seed).save_queries(pa.table({"user": users, "top": users, **dict.fromkeys(METRICS, by_user)}))
        sweep.seed(0, seed).save(run.model_copy(update={"test": means}))
    spreads = dict.fromkeys(METRICS, SeedStats.of(values.mean(1).tolist(), kind.deterministic))
    given = {"seeds": list(range(1, len(values) + 1)), "converged": True, "diffusion": kind.uses_diffusion()}
    given |= {"watched": {}, "failed_seeds": [], "at": 0, "candidates": [0]} | facts
    final = Final(setup=setup, trial=0, config=config, finalists=[], validation=spreads, test=spreads, **given)
    final.write(sweep.final_record)
    return sweep


def add_trials(sweep, count, seconds=1):
    """Further trials, which score below the first."""
    first = sweep.trial(0).load()
    for number in range(1, count + 1):
        epoch = first.curve[0].model_copy(update={"validation": dict.fromkeys(METRICS, 0.01), "seconds": seconds})
        sweep.trial(number).save(first.model_copy(update={"key": uuid4().hex, "trial": number, "curve": [epoch]}))
