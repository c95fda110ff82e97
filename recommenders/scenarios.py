"""The five recommendation tasks."""

from typing import Literal, get_args

Scenario = Literal["cf", "sequential", "multimodal", "poi", "cross-domain"]
SCENARIOS: tuple[Scenario, ...] = get_args(Scenario)
# A model that needs only interactions also runs on multimodal data, and so shows what the features add.
COLLABORATIVE: tuple[Scenario, ...] = ("cf", "multimodal")
