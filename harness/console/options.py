"""The flags that several commands share, besides the requests of harness/requests.py. It imports nothing slow."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Option

from recommenders.errors import InputError
from recommenders.names import match_name

if TYPE_CHECKING:
    from harness.reporting.comparisons import Test
    from harness.workspace import layout
    from harness.workspace.folders import RowFolder, SweepFolder

MODEL = Option(help="A name that `python -m harness.catalog` lists, or your own as FILE.py:CLASS.")
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="A model setting. Repeat it for more.")]
Workspace = Annotated[Path, Option(help="The folder that holds runs/ and mlflow.db.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]
Only = Annotated[list[str] | None, Option(help="Only these. Repeat it for more.", rich_help_panel="Selection")]
Stars = Annotated[str, Option(help="The test behind the stars: both (users and seeds), users, seeds or none.")]


@dataclass(frozen=True)
class SweepFlags:
    model: Only = None
    dataset: Only = None
    scenario: Only = None
    protocol: Only = None
    sweep: Only = None
    name: Annotated[
        list[str] | None, Option(help="Only this row. Repeat it for more.", rich_help_panel="Selection")
    ] = None

    def folders(self, workspace: "layout.Workspace") -> "list[RowFolder]":
        """The sweeps and the outside lists."""
        from harness.inspection.lookup import matching_folders

        models, datasets, scenarios, protocols, sweeps = map(
            listed, (self.model, self.dataset, self.scenario, self.protocol, self.sweep)
        )
        return matching_folders(workspace, models, datasets, scenarios, protocols, sweeps, self.name or [])

    def sweeps(self, workspace: "layout.Workspace") -> "list[SweepFolder]":
        from harness.inspection.lookup import only_sweeps

        return only_sweeps(self.folders(workspace))


def listed(given: list[str] | None) -> list[str]:
    """A repeated flag's values. Commas part them too, unless they are in a mapping or the name of a file."""
    whole = [value.startswith("{") or Path(value).exists() for value in given or []]
    parts = (
        part for value, one in zip(given or [], whole, strict=True) for part in ([value] if one else value.split(","))
    )
    return [part.strip() for part in parts if part.strip()]


def star_test(typed: str) -> "Test | None":
    name = match_name(typed, ["both", "users", "seeds", "none"], "test")
    return None if name == "none" else cast("Test", name)


def tried_settings(text: str) -> dict[str, object]:
    """The config of one --try. A comma starts another setting only before a key, so that a value can be a list."""
    return settings(re.split(r",(?=[^,=]*=)", text), "--try")


def settings(assignments: list[str] | None, flag: str = "--set") -> dict[str, object]:
    """The values stay text; the model's config converts them to each setting's type."""
    parsed: dict[str, object] = {}
    for assignment in assignments or []:
        key, equals, value = (piece.strip() for piece in assignment.partition("="))
        if not (key and equals and value):
            raise InputError(f"{flag} takes KEY=VALUE, as in {flag} lr=1e-4, not '{assignment}'.")
        parsed[key] = None if value.casefold() in ("none", "null") else value
    return parsed
