"""Search spaces and presets: those declared in search_spaces/, and a user's own laid over them."""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import JsonValue

from harness.declarations import Declaration, about, read_declaration, shipped
from harness.requests import SPACES
from harness.search.control_axes import unused_axes
from harness.search.expressions import Expression
from harness.search.search_space import SearchSpace
from harness.search.space_files import SpaceFile, read_space, typed_value
from harness.workspace.records.setups import Settings
from harness.workspace.records.sweeps import Axis, Space
from recommenders.config import ModelConfig
from recommenders.diffusion.control import idle_settings
from recommenders.diffusion.settings import SWITCH
from recommenders.errors import InputError
from recommenders.names import find_name, match_name
from recommenders.registry import built_in_ancestor, model_class, model_name
from recommenders.stages import SCORING

Choices = dict[str, list[JsonValue]]

MAX_VARIANTS = 200  # each costs a validation pass in every complete trial
CHECKED_CONFIGS = 20_000  # of a larger grid, so many are drawn at random
CHECKED_DRAWS = 2000  # from a space that cannot be listed


class Grids(Declaration):
    format: Literal[1]
    grids: Choices


def space_file(model: str) -> SpaceFile:
    """The file in search_spaces/ of the model, or of the built-in one that it subclasses.

    Any other model gets the paper's grid for each setting that it has.
    """
    config_class = model_class(model).config_class
    if built_in := built_in_ancestor(model):
        return read_space(shipped("search_spaces") / f"{built_in}.yaml", config_class)
    return SpaceFile(Path(), axes=dict.fromkeys(name for name in paper_grids() if name in config_class.model_fields))


def requested_space(model: str, typed: str | None) -> SpaceFile | None:
    """The file that ``--space typed`` means: the model's wide space, or a path. None is the paper's space."""
    name = find_name(typed or "paper", SPACES)
    if name == "paper":
        return None
    if name == "wide" and not built_in_ancestor(model):
        raise InputError(
            f"Only built-in models and their subclasses have a wide space. Give --space a file for {model}."
        )
    path = shipped("search_spaces") / "wide" / f"{built_in_ancestor(model)}.yaml" if name else Path(typed or "")
    return read_space(path, model_class(model).config_class)


def paper_grids() -> Choices:
    return read_declaration(shipped("search_spaces") / "grids.yaml", Grids).grids


def named_preset(model: str, name: str | None) -> Settings:
    """The settings that the model's file in search_spaces/ has under this name. Without a name there are none."""
    presets = space_file(model).presets
    return presets[match_name(name, presets, f"preset of {model}")] if name else {}


def configure(model: str, dataset: str, *overrides: Mapping[str, object]) -> ModelConfig:
    """The config's defaults, then the dataset's preset, then each override."""
    return model_class(model).config_class.from_layers(space_file(model).presets.get(dataset, {}), *overrides)


def built_in_space(model: str, dataset: str, fixed: Mapping[str, object], preset: str | None = None) -> Space:
    """The model's axes, less those that ``fixed`` sets. Values that a fixed setting rules out are refused."""
    reference, file = configure(model, dataset, named_preset(model, preset), fixed), _built_in_file(model, fixed)
    axes = {name: _grid(model, name) for name in file.axes}
    space = _space(model, reference, fixed, replace(file, reference_trial=True), axes)
    points = SearchSpace(space)
    for name, values in points.searched.items():
        assert isinstance(values, list)
        try:
            for point in filter(points.allows, ({name: value} for value in values)):
                reference.from_layers(points.config(point))
        except InputError as error:
            raise InputError(f"--set rules out part of the grid of {name}; set {name} as well. {error}") from None
    return space


def own_space(
    model: str,
    dataset: str,
    fixed: Mapping[str, object],
    own: SpaceFile,
    check: Callable[[ModelConfig], None],
    preset: str | None = None,
) -> Space:
    """The user's space ``own``, less the axes that ``fixed`` sets. ``check`` refuses a config that cannot train."""
    with about(own.path):
        if own.extends is not None:
            with about("extends"):
                if model_name(own.extends) not in (model, built_in_ancestor(model)):
                    raise InputError(f"it names {own.extends}, and this sweep is of {model}.")
            own = _extended(model, own, fixed)
        elif not own.axes:
            raise InputError("it has no axes.")
        axes = {name: _grid(model, name) if axis is None else axis for name, axis in own.axes.items()}
        for name, value in own.watch.items():
            if model_class(model).affects.get(name) != SCORING or not _offers(axes.get(name), value):
                raise InputError(f"watch.{name}: it must be one of the choices of an axis that affects scoring alone.")
        own_preset = own.presets.get(find_name(dataset, own.presets) or "", {})
        reference = configure(model, dataset, own_preset, named_preset(model, preset), fixed)
        space = _space(model, reference, fixed, own, axes)
        _check_conditions(space)
        _check_configs(SearchSpace(space), reference, check)
    return space


def _built_in_file(model: str, overruled: Iterable[str]) -> SpaceFile:
    """The model's file, less what it says about scoring settings whose values the user has chosen.

    For example, it rules out the whole reverse chain at 500 steps, but a user who asks for that must get it.
    """
    file = space_file(model)
    chosen = file.watch.keys() & set(map(model_class(model).config_class.setting_name, overruled))
    return replace(
        file,
        constraints=[text for text in file.constraints if not Expression(text).settings & chosen],
        watch={name: value for name, value in file.watch.items() if name not in chosen},
    )


def _extended(model: str, own: SpaceFile, fixed: Iterable[str]) -> SpaceFile:
    """``own``, laid over the model's built-in space."""
    built_in = _built_in_file(model, [*fixed, *(name for name, axis in own.axes.items() if axis is not None)])
    return replace(
        own,
        axes=dict.fromkeys(built_in.axes) | own.axes,
        constraints=built_in.constraints + own.constraints,
        watch=built_in.watch | own.watch,
    )


def _offers(axis: Axis | None, value: JsonValue) -> bool:
    return isinstance(axis, list) and value in axis


def _grid(model: str, name: str) -> Axis:
    """The model's own values for an axis, or else the paper's."""
    if own := space_file(model).axes.get(name):
        return own
    with about(f"axes.{name}"):
        if (grid := paper_grids().get(name)) is None:
            raise InputError("it has no built-in grid, so give its values.")
        return [typed_value(model_class(model).config_class, name, value) for value in grid]


def _space(
    model: str, reference: ModelConfig, fixed: Mapping[str, object], file: SpaceFile, axes: Mapping[str, Axis]
) -> Space:
    pinned = {reference.setting_name(name) for name in fixed}
    unpinned = {name: axis for name, axis in axes.items() if name not in pinned}
    idle = set() if SWITCH in unpinned else idle_settings(reference) | unused_axes(model, reference, unpinned)
    free = {name: axis for name, axis in unpinned.items() if name not in idle}
    affects = model_class(model).affects
    scoring = {name: axis for name, axis in free.items() if affects.get(name) == SCORING and isinstance(axis, list)}
    if (count := math.prod(map(len, scoring.values()))) > MAX_VARIANTS:
        raise InputError(
            f"{', '.join(scoring)} make {count:,} ways to score each model, and the most is {MAX_VARIANTS}."
        )
    return Space(
        axes=free,
        reference=reference.model_dump(mode="json")
        | {name: file.watch[name] for name in scoring if name in file.watch},
        reference_trial=file.reference_trial,
        scoring=sorted(scoring),
        conditions={name: text for name, text in file.conditions.items() if name in free},
        constraints=sorted({text for text in file.constraints if not Expression(text).settings & idle}),
    )


def _check_conditions(space: Space) -> None:
    unsettled = set(space.conditions)
    for name, text in space.conditions.items():
        named = Expression(text).settings
        if late := named & unsettled:
            raise InputError(f"axes.{name}.when: {min(late)} has a condition too, so it must be an earlier axis.")
        if name not in space.scoring and (late := named & set(space.scoring)):
            raise InputError(
                f"axes.{name}.when: {min(late)} is chosen after training, so training cannot depend on it."
            )
        unsettled.remove(name)


def _check_configs(points: SearchSpace, reference: ModelConfig, check: Callable[[ModelConfig], None]) -> None:
    space = points.definition
    # A condition on fixed settings alone may well be false; one on an axis that is never true is a slip.
    conditions = {name: Expression(text) for name, text in space.conditions.items()}
    unmet = {name: condition for name, condition in conditions.items() if condition.settings & set(space.axes)}
    for trained in _some_trainings(points):
        for config in (trained | variant for variant in points.variants(trained) or [{}]):
            unmet = {name: condition for name, condition in unmet.items() if not condition.holds(config)}
            try:
                with about("The model refuses it"):
                    check(reference.model_validate(config))
            except InputError as error:
                point = " ".join(f"{name}={config[name]}" for name in space.axes)
                raise InputError(f"{point}. {error} Add a constraint that rules it out.") from None
    if unmet:
        name = next(iter(unmet))
        raise InputError(f"axes.{name}.when: '{unmet[name].text}' is never true.")


def _some_trainings(points: SearchSpace) -> Iterator[Settings]:
    from harness.search.proposals import Proposer  # only now, so that a single training needs no Optuna

    source, space = random.Random(0), points.definition
    count = CHECKED_CONFIGS // math.prod(
        len(axis) for name in space.scoring if isinstance(axis := space.axes[name], list)
    )
    if points.grid is None:
        chosen = list(filter(points.allows, Proposer(points).random_points(min(count, CHECKED_DRAWS))))
    else:
        chosen = source.sample(list(points.grid.values()), min(count, len(points.grid)))
    if not chosen:
        raise InputError("constraints: they rule out every config.")
    if space.reference_trial:
        yield space.reference
    yield from map(points.config, chosen)
