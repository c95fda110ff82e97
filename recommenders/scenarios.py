"""The five recommendation tasks."""

from typing import Literal, get_args

Scenario = Literal["cf", "sequential", "multimodal", "poi", "cross-domain"]
SCENARIOS: tuple[Scenario, ...] = get_args(Scenario)
