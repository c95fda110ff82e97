"""Chooses a scenario that both the model and the dataset support."""

from collections.abc import Sequence
from typing import cast

from harness.datasets.readers.forms import holds_lists
from harness.datasets.readers.tables import is_table, open_sheet
from harness.datasets.sources import Files
from recommenders.errors import InputError
from recommenders.names import match_name
from recommenders.scenarios import SCENARIOS, Scenario

NEEDS = {
    "multimodal": "item features (a file such as image_feat.csv, or a card's `features`, which can come from text)",
    "poi": "latitude and longitude columns, or a card's `places`",
    "cross-domain": "a source and a target domain",
    "cf": "a single table of interactions",
    "sequential": "a single table of interactions in order",
}


def possible_scenarios(files: Files, has_card: bool) -> list[Scenario]:
    """The scenarios that these files allow. The first is the default, which a stray table of places does not change."""
    layout, first = files.layout, files.paths[files.layout.required[0]]
    if layout.source:
        return ["cross-domain"]
    sheet = open_sheet(first, layout) if is_table(first) else None
    roles = set(sheet.roles) if sheet else set()
    possible: dict[Scenario, bool] = {
        "multimodal": bool(layout.features),
        "poi": "coordinates" in roles or {"latitude", "longitude"} <= roles or bool(layout.places and has_card),
        "sequential": "history" in roles or bool(layout.files and sheet and holds_lists(sheet)),
        "cf": True,
    }
    chosen = [scenario for scenario, allowed in possible.items() if allowed]
    further: dict[Scenario, object] = {"sequential": roles, "poi": layout.places}
    return chosen + [scenario for scenario, allowed in further.items() if allowed and scenario not in chosen]


def choose_scenario(
    requested: str | None, dataset: str, offered: Sequence[Scenario], model: str, supported: Sequence[Scenario]
) -> Scenario:
    wanted = supported
    if requested:
        wanted = [cast(Scenario, match_name(requested, SCENARIOS, "scenario"))]
        if wanted[0] not in supported:
            raise InputError(f"{model} does not work in the scenario {wanted[0]}, only in {', '.join(supported)}.")
    for scenario in offered:
        if scenario in wanted:
            return scenario
    asker = f"The scenario {wanted[0]}" if requested else f"{model} ({', '.join(wanted)})"
    raise InputError(f"{asker} needs {NEEDS[wanted[0]]}, so it does not fit {dataset} ({', '.join(offered)}).")
