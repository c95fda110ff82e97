"""Lets a command, or a function of the API, take a group of requests.py as one parameter."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any, TypeVar

T = TypeVar("T")


def with_groups_spread(function: Callable[..., T]) -> Callable[..., T]:
    """A parameter whose type is a dataclass becomes a keyword for each of its fields, and so a flag.

    For example, ``tune(search: Search)`` is then called as ``tune(trials=8)``.
    """
    signature = inspect.signature(function)
    groups: dict[str, Any] = {}
    spread_out: list[inspect.Parameter] = []
    for name, parameter in signature.parameters.items():
        members = [parameter]
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            members = list(inspect.signature(groups[name]).parameters.values())
        spread_out += [one.replace(kind=one.KEYWORD_ONLY) for one in members] if groups else members

    @wraps(function)
    def spread(*positional: object, **given: object) -> T:
        for name, group in groups.items():
            own = given.keys() & inspect.signature(group).parameters.keys()
            given[name] = group(**{key: given.pop(key) for key in own})
        return function(*positional, **given)

    spread.__signature__ = signature.replace(parameters=spread_out)  # type: ignore[attr-defined]
    spread.__annotations__ = {one.name: one.annotation for one in spread_out}
    return spread
