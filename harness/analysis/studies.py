"""The studies: which runs each needs, and which figure it reads from them. docs/evaluation.md describes them."""

import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import pairwise
from typing import Literal

import numpy as np

from harness.analysis.tuned_model import Change, TunedModel
from harness.datasets.readers.values import NUMBER
from harness.evaluation.lists import Lists, history_lengths, require_trained_items, stored_lists
from harness.metric_names import DEPTH
from harness.reporting.tables import metric_title
from harness.search.space_files import UNSET
from harness.workspace.analyses import Panel
from harness.workspace.folders import RunFolder
from harness.workspace.records.runs import Run
from harness.workspace.records.setups import Settings
from recommenders.commands import is_command
from recommenders.diffusion.config import ForwardConfig
from recommenders.diffusion.control import idle_settings
from recommenders.diffusion.noise import NOISES
from recommenders.diffusion.schedules import SHAPES
from recommenders.errors import InputError
from recommenders.names import match_name
from recommenders.registry import model_class

STEPS = (2, 5, 10, 20, 50, 100)
PERCENTAGES = (10, 20, 30, 40, 50)

Measure = Callable[[Run, RunFolder], float | None]


@dataclass(frozen=True)
class Reading:
    change: Change
    measure: Measure
    exact: bool = False  # the seed makes no difference to it


@dataclass(frozen=True)
class Curve:
    tuned: TunedModel
    points: Sequence[Reading | None]
    detail: str = ""
    setting: str | None = None  # the one that varies along it, and may turn out to change nothing
    note: str | None = None


@dataclass(frozen=True)
class PanelPlan:
    """A panel that has no series yet, and what will fill it."""

    panel: Panel
    curves: Sequence[Curve]


@dataclass(frozen=True)
class StudyRequest:
    models: Sequence[TunedModel]
    metric: str
    hardware: str
    values: Sequence[str] = field(default_factory=list)
    setting: str | None = None  # the one that the study `setting` varies
    on_test: bool = False  # whether that study reads its figures on test

    def score(self, run: Run, folder: RunFolder) -> float | None:
        return (run.test or {}).get(self.metric)

    def panel(self, title: str, kind: Literal["lines", "points"], x_label: str, points: Sequence[object]) -> Panel:
        y_label = f"Test {metric_title(self.metric)} (%)"
        return Panel(title=title, kind=kind, x_label=x_label, y_label=y_label, points=list(map(str, points)), series=[])

    def whole_numbers(self, default: Sequence[int], low: int, high: int) -> list[int]:
        texts = [value.removesuffix("%").strip() for value in self.values]
        if wrong := [text for text in texts if not (text.isdecimal() and low <= int(text) <= high)]:
            raise InputError(f"For this study, --values takes whole numbers from {low} to {high:,}, not '{wrong[0]}'.")
        return sorted({*map(int, texts)} or default)


def efficiency(request: StudyRequest) -> Iterator[PanelPlan]:
    def earlier_stages(run: Run, folder: RunFolder) -> float | None:
        stages = {epoch.stage for epoch in run.curve if not epoch.final_stage}
        return sum(statistics.median(e.seconds for e in run.curve if e.stage == stage) for stage in stages) or None

    measures: dict[str, Measure] = {
        "Training (s an epoch)": lambda run, _: run.median_seconds["epoch"],
        "Inference (s in all)": lambda run, _: run.inference_seconds,
        "Peak memory (GB)": lambda run, _: run.peak_bytes and run.peak_bytes / 1e9,
    }
    if any(not epoch.final_stage for tuned in request.models for epoch in tuned.trial.curve):
        measures["Earlier stages (s an epoch)"] = earlier_stages
    points = [Reading(Change(timed_on=request.hardware), measure) for measure in measures.values()]
    panel = Panel(
        title=f"Efficiency ({request.hardware})", kind="measures", percent=False, points=list(measures), series=[]
    )
    note = "is a command, whose training and scoring cannot be timed apart"
    curves = [
        Curve(tuned, [None] * len(points), note=note) if is_command(tuned.trial.setup.model) else Curve(tuned, points)
        for tuned in request.models
    ]
    yield PanelPlan(panel, curves)


def choices(setting: str, title: str, default: Sequence[str], request: StudyRequest) -> Iterator[PanelPlan]:
    """The default values, and whichever a model was tuned with."""
    chosen = [str(tuned.config[setting]) for tuned in request.models if setting in tuned.config]
    values = list(dict.fromkeys(request.values or [*default, *chosen]))
    settings: list[Settings | None] = [{setting: value} for value in values]
    curves = [_curve(tuned, setting, settings, request.score) for tuned in request.models]
    _require_taken(curves, values)
    plan = PanelPlan(request.panel(title, "points", setting, values), curves)
    yield plan
    if setting == "schedule":
        yield signal_left(plan)


def any_setting(request: StudyRequest) -> Iterator[PanelPlan]:
    """It is read on validation by default, because such a plot is soon used to choose a value."""
    if not request.setting:
        raise InputError("Say which setting, as in `harness.analyze setting --setting lr --values 1e-4,1e-3`.")
    name = match_name(
        request.setting, dict.fromkeys(name for tuned in request.models for name in tuned.config), "setting"
    )
    axes = [tuned.sweep.record.spec.axes.get(name) for tuned in request.models]
    searched = [str(value) for axis in axes if isinstance(axis, list) for value in axis]
    if not (values := list(dict.fromkeys(request.values or searched))):
        raise InputError(f"No sweep searched a list of values for {name}, so give --values.")
    numeric = all(re.fullmatch(NUMBER, value) for value in values)
    values = sorted(values, key=float) if numeric else values
    settings: list[Settings | None] = [{name: None if value.casefold() in UNSET else value} for value in values]
    measure: Measure = request.score if request.on_test else lambda run, _: run.validation.get(request.metric)
    curves = [_curve(tuned, name, settings, measure, untested=not request.on_test) for tuned in request.models]
    _require_taken(curves, values)
    panel = request.panel(f"Effect of {name}", "lines" if numeric else "points", name, values)
    panel.y_label = panel.y_label if request.on_test else panel.y_label.replace("Test", "Validation", 1)
    yield PanelPlan(panel, curves)


def signal_left(plan: PanelPlan) -> PanelPlan:
    """The last alpha-bar of each of a panel's runs. Where it differs, the panel compares amounts of noise too."""

    def last_alpha_bar(run: Run, folder: RunFolder) -> float | None:
        config = model_class(run.setup.model).config_class.from_stored(run.config)
        return float(config.alpha_bars()[-1]) if isinstance(config, ForwardConfig) else None

    curves = [
        Curve(curve.tuned, [point and Reading(point.change, last_alpha_bar, exact=True) for point in curve.points])
        for curve in plan.curves
        if any(curve.points)
    ]
    labels = {"title": "Signal left after the last step", "y_label": "alpha-bar at T", "percent": False, "digits": 6}
    return PanelPlan(plan.panel.model_copy(update=labels), curves)


def steps(request: StudyRequest) -> Iterator[PanelPlan]:
    counts = request.whole_numbers(STEPS, 2, 100_000)
    reverse_counts = sorted({1, *counts})
    training: list[Curve] = []
    reverse: list[Curve] = []
    for tuned in request.models:
        config, held = tuned.config, {}
        if "inference_steps" in config:
            held = {"inference_steps": min(counts[0], int(str(config["inference_steps"] or config["steps"])))}
        detail = f"{held['inference_steps']} inference steps" if held else ""
        training.append(_curve(tuned, "steps", [{"steps": count, **held} for count in counts], request.score, detail))
        starts = {config.get("steps"): Change()}
        if held and (longest := training[-1].points[-1]) and counts[-1] > int(str(config["steps"])):
            starts[counts[-1]] = longest.change
        for total, start in starts.items():
            settings: list[Settings | None] = [
                {"inference_steps": count} if count <= int(str(total or 0)) else None for count in reverse_counts
            ]
            reverse.append(
                _curve(tuned, "inference_steps", settings, request.score, f"T = {total}" * bool(held), start)
            )
    plan = PanelPlan(request.panel("Training steps", "lines", "training steps T", counts), training)
    yield plan
    yield signal_left(plan)
    panel = request.panel("Inference steps", "lines", "inference steps", reverse_counts)
    yield PanelPlan(panel, reverse)

    def seconds(curve: Curve) -> Curve:
        points = [point and Reading(point.change, lambda run, _: run.inference_seconds) for point in curve.points]
        return Curve(curve.tuned, points, curve.detail)

    costs = {"title": "Cost of inference", "y_label": "Seconds for all validation queries", "percent": False}
    yield PanelPlan(panel.model_copy(update=costs), [seconds(curve) for curve in reverse if any(curve.points)])


def damage(kind: Literal["missing", "noisy"], request: StudyRequest) -> Iterator[PanelPlan]:
    percentages = request.whole_numbers(PERCENTAGES, 1, 99)
    changes = [Change(), *(Change(damage=(kind, percentage / 100)) for percentage in percentages)]
    request.models[0].data(changes[-1], 1)  # it refuses a share that this data cannot take
    points = [Reading(change, request.score) for change in changes]
    x_label = f"training rows {'removed' if kind == 'missing' else 'added at random'} (%)"
    panel = request.panel(f"{kind.capitalize()} data", "lines", x_label, [0, *percentages])
    yield PanelPlan(panel, [Curve(tuned, points) for tuned in request.models])


def long_tail(request: StudyRequest) -> Iterator[PanelPlan]:
    require_trained_items(request.models[0].dataset)
    panel = request.panel("Long tail", "lines", "fifths of the items by training count", ["head", 2, 3, 4, "tail"])
    panel.y_label = "Test Recall@20 (%)"
    yield _from_lists(request, panel, lambda lists, _: lists.recall_by_popularity())


def beyond_accuracy(request: StudyRequest) -> Iterator[PanelPlan]:
    require_trained_items(request.models[0].dataset)
    names = ["Coverage", "Gini", "Novelty (bits)", "Miscalibration of popularity"]
    panel = Panel(title="Top-20 lists", kind="measures", percent=False, points=names, series=[])
    yield _from_lists(
        request, panel, lambda lists, _: [lists.coverage(), lists.gini(), lists.novelty(), lists.miscalibration()]
    )
    panel = request.panel(
        "Accuracy by activity", "lines", "fifths of the users by training rows", ["most", 2, 3, 4, "fewest"]
    )
    yield _from_lists(
        request, panel, lambda lists, folder: lists.by_activity(folder.queries()[request.metric].to_numpy())
    )


def history_length(request: StudyRequest) -> Iterator[PanelPlan]:
    """The values are the longest history of each group but the last. By default they make five groups of like size."""
    lengths = history_lengths(request.models[0].dataset)
    fifths = np.quantile(lengths, [0.2, 0.4, 0.6, 0.8], method="inverted_cdf").astype(int).tolist()
    bounds = [
        bound
        for bound in request.whole_numbers(sorted(set(fifths)), 0, 10**9)
        if lengths.min() <= bound < lengths.max()
    ]
    spans = [(below + 1, most) for below, most in pairwise([int(lengths.min()) - 1, *bounds, int(lengths.max())])]
    groups = [(lengths >= least) & (lengths <= most) for least, most in spans]
    points = [
        f"{least if least == most else f'{least} to {most}'} ({group.sum():,})"
        for (least, most), group in zip(spans, groups, strict=True)
    ]

    def means(_: Lists, folder: RunFolder) -> list[float | None]:
        values = folder.queries()[request.metric].to_numpy()
        return [float(values[group].mean()) if group.any() else None for group in groups]

    yield _from_lists(
        request, request.panel("Accuracy by history length", "lines", "events in the history (queries)", points), means
    )


def _from_lists(
    request: StudyRequest, panel: Panel, figures: Callable[[Lists, RunFolder], list[float | None]]
) -> PanelPlan:
    """The final's own test lists answer these, so they need no further look."""

    @cache
    def of(folder: RunFolder) -> list[float | None]:
        return figures(Lists(request.models[0].dataset, stored_lists(folder.queries())[:, :DEPTH]), folder)

    def figure(position: int, run: Run, folder: RunFolder) -> float | None:
        return of(folder)[position]

    points = [Reading(Change(), partial(figure, position)) for position in range(len(panel.points))]
    return PanelPlan(panel, [Curve(tuned, points) for tuned in request.models])


def _curve(
    tuned: TunedModel,
    setting: str,
    settings: Sequence[Settings | None],
    measure: Measure,
    detail: str = "",
    start: Change | None = None,
    untested: bool = False,
) -> Curve:
    if setting not in tuned.config:
        return Curve(tuned, [None] * len(settings), note=f"has no setting {setting}")
    if setting in idle_settings(model_class(tuned.trial.setup.model).config_class.from_stored(tuned.config)):
        return Curve(tuned, [None] * len(settings), note="has no diffusion")
    points: list[Reading | None] = []
    note = None
    for values in settings:
        try:
            change = None if values is None else replace(tuned.with_settings(values, start), untested=untested)
            points.append(Reading(change, measure) if change else None)
        except InputError as error:
            points.append(None)
            note = note or f"refuses {setting}={(values or {})[setting]}. {str(error).rstrip('.')}"
    return Curve(tuned, points, detail, setting, note)


def _require_taken(curves: Sequence[Curve], values: Sequence[str]) -> None:
    able = [curve for curve in curves if curve.setting]
    for position, value in enumerate(values):
        if able and not any(curve.points[position] for curve in able):
            raise InputError(f"No model takes '{value}': {able[0].tuned.title} {able[0].note}.")


STUDIES: dict[str, Callable[[StudyRequest], Iterator[PanelPlan]]] = {
    "efficiency": efficiency,
    "schedule": partial(choices, "schedule", "Noise schedule", list(SHAPES)),
    "steps": steps,
    "noise": partial(choices, "noise", "Noise distribution", list(NOISES)),
    "missing": partial(damage, "missing"),
    "noisy": partial(damage, "noisy"),
    "long-tail": long_tail,
    "beyond-accuracy": beyond_accuracy,
    "history-length": history_length,
    "setting": any_setting,
}
WITHOUT_VALUES = ("efficiency", "long-tail", "beyond-accuracy")
