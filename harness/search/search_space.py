"""The trainings that a space holds, and the ways in which each of them can be scored."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from pydantic import JsonValue

from harness.search.expressions import Expression
from harness.workspace.records.setups import Settings
from harness.workspace.records.sweeps import Axis, Range, Space
from recommenders.errors import InputError

MAX_LISTED = 100_000  # a larger grid is drawn from, like a range, and its size is not counted


class SearchSpace:
    """A point has a value for each searched axis. The scoring axes are not searched: each training tries them all."""

    def __init__(self, space: Space) -> None:
        self.definition = space
        self.searched = {name: axis for name, axis in space.axes.items() if name not in space.scoring}
        self._conditions = {name: Expression(text) for name, text in space.conditions.items()}
        self._constraints = [Expression(text) for text in space.constraints]

    def identity(self, point: Settings) -> str:
        """Equal for two points if they train the same model."""
        config = self._settle(point)
        return _spelt(config[name] for name in self.searched)

    def allows(self, point: Settings) -> bool:
        return next(self._variants(point), None) is not None

    def contains(self, config: Settings) -> bool:
        """Whether a sampler could have proposed this whole config."""
        axes = self.definition.axes
        applying = [name for name in axes if name not in self._conditions or self._conditions[name].holds(config)]
        return (
            all(_lies_on(axes[name], config[name]) for name in applying)
            and self._settle({name: config[name] for name in axes}) == config
            and all(constraint.holds(config) for constraint in self._constraints)
        )

    def nearest(self, settings: Settings) -> Settings:
        """The point that is most like ``settings``. Those that are missing are as in the reference."""
        wanted = self.definition.reference | settings
        return {name: nearest_value(axis, wanted[name]) for name, axis in self.searched.items()}

    def difference(self, first: Settings, second: Settings) -> float:
        """The largest share of an axis that lies between their nearest points. It is 1 if they are at opposite ends."""
        first, second = self.nearest(first), self.nearest(second)
        gaps = [_place(axis, first[name]) - _place(axis, second[name]) for name, axis in self.searched.items()]
        return max(map(abs, gaps), default=0)

    def idle_axes(self, config: Settings) -> list[str]:
        """The axes that ``config`` moves from the reference although their condition does not hold."""
        return [name for name, value in self._settle(config).items() if value != config[name]]

    def config(self, point: Settings) -> Settings:
        """The point's whole config. Of its ways to score, early stopping watches the one most like the reference."""
        watched = max(self._variants(point), key=lambda variant: sum(map(self._is_reference, variant.items())))
        return self._settle(point) | watched

    def variants(self, config: Settings) -> list[Settings]:
        """The scoring settings to choose among once ``config`` is trained, its own first. Empty without such axes."""
        if not self.definition.scoring:
            return []
        own = {name: config[name] for name in self.definition.scoring}
        return list({_spelt(variant.values()): variant for variant in (own, *self._variants(config))}.values())

    @cached_property
    def grid(self) -> dict[str, Settings] | None:
        """Every allowed point by its identity, unless they are too many to list."""
        if math.prod(map(_count, self.definition.axes.values())) > MAX_LISTED:
            return None
        return {self.identity(point): point for point in self._product(list(self.searched)) if self.allows(point)}

    @cached_property
    def size(self) -> int | None:
        """The number of distinct trainings: the grid, and the reference if it is a trial and lies off the grid."""
        if self.grid is None:
            return None
        return len(self.grid) + (self.definition.reference_trial and self.identity({}) not in self.grid)

    def untried(self, configs: Iterable[Settings]) -> float:
        """How many of its trainings are not among ``configs``. It is infinite if they are too many to list."""
        return math.inf if self.grid is None else len(self.grid.keys() - set(map(self.identity, configs)))

    def corners(self) -> list[Settings]:
        """Two whole configs: the one with every axis at its low end, and the one with every axis at its high end."""
        ends = {name: _ends(axis) for name, axis in self.searched.items()}
        return [self._settle({name: pair[end] for name, pair in ends.items()}) for end in (0, 1)]

    def require_grid(self) -> None:
        if self.grid is None:
            raise InputError(
                f"--sampler grid needs a space of at most {MAX_LISTED:,} points. Give each range a step, or choices."
            )

    def budget(self, trials: int) -> int:
        return trials if self.size is None else min(trials, self.size)

    def _is_reference(self, setting: tuple[str, JsonValue]) -> bool:
        return self.definition.reference[setting[0]] == setting[1]

    def _settle(self, point: Settings) -> Settings:
        """An axis whose condition does not hold keeps the reference's value."""
        config = self.definition.reference | point
        for name, condition in self._conditions.items():
            if not condition.holds(config):
                config[name] = self.definition.reference[name]
        return config

    def _variants(self, point: Settings) -> Iterator[Settings]:
        for variant in self._product(self.definition.scoring):
            config = self._settle(point | variant)
            if all(constraint.holds(config) for constraint in self._constraints):
                yield {name: config[name] for name in variant}

    def _product(self, names: Sequence[str]) -> Iterator[Settings]:
        for values in itertools.product(*(_values(self.definition.axes[name]) for name in names)):
            yield dict(zip(names, values, strict=True))


def nearest_value(axis: Axis, value: JsonValue) -> JsonValue:
    """Positive numbers are compared by their ratio, so of 1e-4 and 1e-3 it is the second that is nearest to 4e-4.

    None stands for no limit, and so is nearest to the largest number. A word that is no choice becomes the first.
    """
    number = value if isinstance(value, int | float) else math.inf
    if isinstance(axis, Range):
        inside = min(max(number, axis.low), axis.high)
        return round(inside) if axis.integer else float(inside)
    if value in axis:
        return axis[axis.index(value)]
    numbers = [choice for choice in axis if isinstance(choice, int | float)]
    if not numbers:
        return axis[0]
    number = min(max(number, min(numbers)), max(numbers))
    positive = [choice for choice in numbers if choice > 0]
    if number > 0:
        return min(positive, key=lambda choice: abs(math.log(choice / number)))
    return min(numbers, key=lambda choice: abs(choice - number))


def _place(axis: Axis, value: JsonValue) -> float:
    """From 0 at one end of the axis to 1 at the other."""
    if not isinstance(axis, Range):
        return axis.index(value) / max(1, len(axis) - 1)
    assert isinstance(value, int | float)
    low, high, number = (math.log(one) if axis.log else one for one in (axis.low, axis.high, value))
    return (number - low) / (high - low) if low < high else 0


def _spelt(values: Iterable[JsonValue]) -> str:
    """A config's default may be 0 where its grid has 0.0."""
    return repr([float(value) if isinstance(value, int) else value for value in values])


def _lies_on(axis: Axis, value: JsonValue) -> bool:
    if isinstance(axis, Range):
        return isinstance(value, int | float) and axis.low <= value <= axis.high
    return value in axis


def _ends(axis: Axis) -> tuple[JsonValue, JsonValue]:
    if isinstance(axis, Range):
        return (int(axis.low), int(axis.high)) if axis.integer else (axis.low, axis.high)
    numbers = [choice for choice in axis if isinstance(choice, int | float)]
    return (min(numbers), max(numbers)) if numbers else (axis[0], axis[-1])


def _count(axis: Axis) -> float:
    if isinstance(axis, Range):
        return axis.high - axis.low + 1 if axis.integer else math.inf
    return len(axis)


def _values(axis: Axis) -> Sequence[JsonValue]:
    return range(int(axis.low), int(axis.high) + 1) if isinstance(axis, Range) else axis
