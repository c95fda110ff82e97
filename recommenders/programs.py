"""The model that stands for an outside program. Its weights are the lists that the program wrote.

So testing, reloading and recommending only look lists up. The program runs in harness/training/programs.py alone.
"""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_args

import torch
from pydantic import BeforeValidator, create_model
from torch import Tensor, nn

from recommenders.base import Recommender
from recommenders.commands import FILLED_IN, Command
from recommenders.config import ModelConfig
from recommenders.errors import InputError
from recommenders.inputs import Queries, TrainingData
from recommenders.names import find_name
from recommenders.scenarios import SCENARIOS
from recommenders.stages import After, Scorer, Stage, Step

Part = Literal["validation", "test"]
UNLISTED = 0.0  # the score of every item that a list lacks
NUMBER = re.compile(r"-?(0|[1-9]\d*|(?=\.\d))(?P<fraction>(\.\d*)?([eE][-+]?\d{1,2})?)", re.ASCII)


def _typed(value: object) -> object:
    """A program's settings have no declared types, so a value is a number if it looks like one. 007 stays text."""
    if isinstance(value, list):
        return list(map(_typed, value))
    if isinstance(value, bool):
        return str(value).lower()
    number = NUMBER.fullmatch(value) if isinstance(value, str) else None
    if number is None:
        return value
    return float(number[0]) if number["fraction"] else int(number[0])


Value = Annotated[int | float | str | list[Any] | None, BeforeValidator(_typed)]


class ProgramConfig(ModelConfig):
    """Has a setting for each of the command's own placeholders."""

    @classmethod
    def setting_name(cls, typed: str) -> str:
        if typed in FILLED_IN:
            raise InputError(f"The harness fills in {{{typed}}}, so it cannot be a setting.")
        if not find_name(typed, cls.model_fields):
            raise InputError(f"The command has no {{{typed}}}, so that setting would change nothing.")
        return super().setting_name(typed)

    def as_words(self) -> dict[str, str]:
        return {name: json.dumps(value) if isinstance(value, list) else str(value) for name, value in self}


class Program(Recommender[ProgramConfig]):
    scenarios = SCENARIOS
    cold_start = ("users", "items")
    command: ClassVar[Command]
    folder: ClassVar[Path]  # the suite's, in which the command runs
    make_lists: Callable[[], None]  # the harness provides it, since that takes the data's ids and the seed

    def __init__(self, config: ProgramConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.lists = nn.Module()  # for each part: (users, depth), best first, with -1 where there is no item
        for part in get_args(Part):
            self.keep(part, torch.empty(0, 0))
        self.register_load_state_dict_pre_hook(_make_room)  # type: ignore[no-untyped-call]

    @classmethod
    def uses_diffusion(cls) -> bool:
        return cls.command.diffusion

    @classmethod
    def check(cls, config: ProgramConfig, data: TrainingData) -> None:
        if unset := [name for name, value in config if value is None]:
            raise InputError(f"The command's {{{unset[0]}}} has no value. Set it, or search it in the space.")

    def stages(self) -> list[Stage]:
        return [Stage("command", [Step(self.make_lists)], After(1))]

    def keep(self, part: Part, lists: Tensor) -> None:
        self.lists.register_buffer(part, lists.to(self.data.device, torch.int32))

    def depth(self, part: Part) -> int:
        """The largest cut-off for which all of the part's lists are long enough."""
        return self.lists.get_buffer(part).shape[1]

    def scorer(self, part: Part = "test") -> Scorer:
        return partial(self._look_up, self.lists.get_buffer(part))

    def _look_up(self, lists: Tensor, queries: Queries) -> Tensor:
        items = lists[queries.users].long()
        falling = torch.arange(items.shape[1], 0, -1, dtype=torch.float32, device=items.device)
        scores = falling.new_full((len(items), 1 + self.data.item_count), UNLISTED)  # column 0 takes the -1s
        return scores.scatter_(1, items + 1, falling.expand_as(items))[:, 1:]


def _make_room(model: Program, state: Mapping[str, Tensor], *_: object) -> None:
    for part in get_args(Part):
        model.keep(part, torch.empty_like(state[f"lists.{part}"]))


def program_class(file: str, entry: Mapping[str, object]) -> type[Program]:
    """The model of a suite's ``entry``, whose command runs beside ``file``."""
    command = Command.model_validate(entry)
    if taken := [name for name in command.settings if hasattr(ProgramConfig, name)]:
        raise InputError(f"A setting cannot be called {taken[0]}, so give that placeholder another name.")
    settings: dict[str, Any] = dict.fromkeys(command.settings, (Value, None))
    members = {
        "config_class": create_model("Config", __base__=ProgramConfig, **settings),
        "command": command,
        "folder": Path(file).parent,
        "deterministic": command.deterministic,
    }
    return type(command.name, (Program,), members)
