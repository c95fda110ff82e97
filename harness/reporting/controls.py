"""What each diffusion model gains over its control, and what that costs."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from harness.reporting.comparisons import Comparison
from harness.reporting.results import TunedResult
from harness.workspace.records.setups import Settings
from recommenders.diffusion.settings import CORE_SETTINGS, SWITCH


@dataclass(frozen=True)
class Cost:
    """The means over a final's seeds."""

    training_seconds: float  # of all stages, with their validation
    inference_seconds: float  # to score and rank for all validation queries

    @classmethod
    def of(cls, result: TunedResult) -> "Cost":
        final = result.final
        folders = (result.folder.seed(final.trial, seed, seed in final.unlimited_seeds) for seed in result.seeds)
        runs = [run for folder in folders if (run := folder.load())]
        inference = (run.inference_seconds or 0 for run in runs)
        return cls(statistics.fmean(run.seconds for run in runs), statistics.fmean(inference))


@dataclass(frozen=True)
class Gain:
    model: TunedResult
    control: TunedResult
    comparison: Comparison  # the model less its control, in the split's headline metric


def control_pairs(results: Sequence[TunedResult], metric: str) -> list[tuple[TunedResult, TunedResult]]:
    """Each diffusion model that has a control of its own code, with that control. Of several, validation chooses."""
    tuned, pairs = [result for result in results if result.has(metric)], []
    for model in tuned:
        if controls := [other for other in tuned if is_control(other, model) and other.folder in model.same_code]:
            pairs.append((model, max(controls, key=lambda one: one.final.validation[metric].mean)))
    return pairs


def is_control(control: TunedResult, model: TunedResult) -> bool:
    if control.diffusion or not model.diffusion:
        return False
    if model.final.control_model:
        return control.model == model.final.control_model and not control.parent
    return control.model == model.model and _network_settings(control) == _network_settings(model)


def _network_settings(result: TunedResult) -> Settings:
    """Those that the user fixed, less the diffusion's. They keep an ablation from taking its parent's control."""
    return {name: value for name, value in result.fixed.items() if name not in {SWITCH, *CORE_SETTINGS}}
