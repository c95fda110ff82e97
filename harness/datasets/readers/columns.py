"""Which column plays which role: from the usual names, or from --columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from recommenders.errors import InputError
from recommenders.names import fold, match_name

USUAL_NAMES = {
    "user": "user userid uid reviewerid customerid",
    "item": "item itemid iid movie movieid asin productid businessid venue venueid poi poiid locationid",
    "rating": "rating overall stars",
    "timestamp": "timestamp time ts date datetime unixreviewtime utctimestamp eventtime createdat",
    "position": "position",  # an order without a time
    "latitude": "latitude lat",
    "longitude": "longitude lon lng",
    "coordinates": "",  # "latitude,longitude" in one cell
    "day": "",  # a day's number; with a clock column it gives a time
    "clock": "",  # the time of day, as HH:MM
    "items": "",  # the rest of a one-line-per-user sequence
}
ROLE_OF = {name: role for role, names in USUAL_NAMES.items() for name in names.split()}
SKIP = "-"


def bare(header: str) -> str:
    """A header without its case, its punctuation or RecBole's type."""
    return fold(re.sub(r":(token|float)(_seq)?\s*$", "", header))


@dataclass(frozen=True)
class ColumnChoice:
    """The parsed --columns flag: roles by column name, or a role for each position. Both are empty without it."""

    named: dict[str, str] = field(default_factory=dict)
    positional: list[str] = field(default_factory=list)
    required: tuple[str, ...] = ("user", "item")
    needs_header: str | None = None  # for a table that --columns does not describe: what its header must hold

    @classmethod
    def parse(cls, text: str | None) -> "ColumnChoice":
        entries = [entry.partition("=") for entry in text.split(",")] if text else []
        if len({equals for _, equals, _ in entries}) > 1:
            raise InputError(f"--columns {text} mixes names with positions. Give role=name for all, or for none.")
        roles = [_role(role.strip()) for role, _, _ in entries]
        if repeated := [role for role in roles if role != SKIP and roles.count(role) > 1]:
            raise InputError(f"--columns gives the role {repeated[0]} twice.")
        if entries and entries[0][1]:
            return cls(named={role: name.strip() or SKIP for role, (_, _, name) in zip(roles, entries, strict=True)})
        if roles and roles != ["user", "items"] and not {"user", "item"} <= set(roles):
            raise InputError(f"--columns {text} must include user and item, or be user,items for sequences.")
        return cls(positional=roles)

    def candidates(self, header: Sequence[str]) -> dict[str, list[int]]:
        """For each role, the positions whose names fit it."""
        chosen = {bare(name): role for role, name in self.named.items() if name != SKIP}
        usual = {name: role for name, role in ROLE_OF.items() if role not in self.named}
        found: dict[str, list[int]] = {}
        for position, name in enumerate(header):
            if role := (usual | chosen).get(bare(name)):
                found.setdefault(role, []).append(position)
        return found

    def is_header(self, cells: Sequence[str]) -> bool:
        return set(self.required) <= set(self.candidates(cells))

    def roles(self, header: Sequence[str], path: Path) -> dict[str, int]:
        """The position of each role that the table has."""
        if self.positional:
            if len(self.positional) != len(header):
                raise InputError(f"{path} has {len(header)} columns, and --columns lists {len(self.positional)}.")
            return {role: position for position, role in enumerate(self.positional) if role != SKIP}
        found = self.candidates(header)
        listed = ", ".join(repr(name) for name in header[:20])
        for role in (*(role for role, name in self.named.items() if name != SKIP), *self.required):
            if role not in found and self.needs_header:
                raise InputError(f"{path} has no {role} column. Its first row holds {listed}. {self.needs_header}")
            if role not in found:
                problem = (
                    f"no column '{self.named[role]}'" if role in self.named else f"no {role} column by a usual name"
                )
                raise InputError(
                    f"{path} has {problem}. Its first row holds {listed}. Name the columns with --columns "
                    "user=NAME,item=NAME or, if there is no header, by position: --columns user,item,rating."
                )
        for role, positions in found.items():
            if len(positions) > 1:
                names = " and ".join(repr(header[position]) for position in positions)
                advice = "Keep one of them." if self.needs_header else f"Choose with --columns {role}=NAME."
                raise InputError(f"In {path}, {names} could each be the {role}. {advice}")
        return {role: positions[0] for role, positions in found.items()}


def _role(typed: str) -> str:
    return (
        SKIP if typed in (SKIP, "_", "") else ROLE_OF.get(fold(typed)) or match_name(typed, USUAL_NAMES, "column role")
    )
