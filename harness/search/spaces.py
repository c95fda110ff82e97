"""Search spaces and presets, as declared in search_spaces/."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field, JsonValue

from harness.declarations import Declaration, read_declaration, shipped
from harness.workspace.records import Settings, Space
from recommenders.config import ModelConfig
from recommenders.errors import InputError
from recommenders.registry import model_class

Axes = dict[str, list[JsonValue]]


class Grids(Declaration):
    format: Literal[1]
    grids: Axes


class SpaceFile(Declaration):
    format: Literal[1]
    axes: list[str]
    grids: Axes = Field(default_factory=dict)  # the model's own, where the paper has none for an axis
    presets: dict[str, Settings] = Field(default_factory=dict)


def space_file(model: str) -> SpaceFile:
    return read_declaration(shipped("search_spaces") / f"{model}.yaml", SpaceFile)


def paper_grids() -> Axes:
    return read_declaration(shipped("search_spaces") / "grids.yaml", Grids).grids


def configure(model: str, dataset: str, *overrides: Mapping[str, object]) -> ModelConfig:
    """The config's defaults, then the dataset's preset, then each override."""
    return model_class(model).config_class.from_layers(space_file(model).presets.get(dataset, {}), *overrides)


def built_in_space(model: str, dataset: str, fixed: Mapping[str, object]) -> Space:
    """The model's axes, less those that ``fixed`` sets. Values that a fixed setting rules out are refused."""
    reference = configure(model, dataset, fixed)
    pinned = {reference.setting_name(name) for name in fixed}
    grids = paper_grids() | space_file(model).grids
    axes: Axes = {}
    for axis in space_file(model).axes:
        if axis not in pinned:
            try:
                axes[axis] = [getattr(configure(model, dataset, fixed, {axis: value}), axis) for value in grids[axis]]
            except InputError as error:
                raise InputError(f"--set rules out part of the grid of {axis}; set {axis} as well. {error}") from None
    return Space(axes=dict(axes), reference=reference.model_dump(mode="json"))
