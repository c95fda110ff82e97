"""Which column plays which role: from the usual names, or from --columns."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.datasets.readers.names import column_names
from recommenders.errors import InputError
from recommenders.names import fold, match_name

SKIP = "-"
LINES_OF_ITEMS = (["user", "items"], ["count", "items"])  # as positions: all cells after the first are items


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
        if roles and not (roles in LINES_OF_ITEMS or ("user" in roles and {"item", "items"} & set(roles))):
            raise InputError(f"--columns {text} must include user and item, or be user,items for sequences.")
        return cls(positional=roles)

    def candidates(self, header: Sequence[str]) -> dict[str, list[int]]:
        """For each role, the positions whose names fit it best."""
        names = [bare(name) for name in header]
        chosen = {bare(name) for name in self.named.values() if name != SKIP}
        found: dict[str, list[int]] = {}
        for role, tiers in column_names().roles.items():
            usual = [set(tier) - chosen for tier in tiers]
            wanted = usual if role not in self.named else [{bare(self.named[role])} & chosen]
            fits = ([position for position, name in enumerate(names) if name in tier] for tier in wanted)
            if positions := next(filter(None, fits), None):
                found[role] = positions
        if "item" in found and "items" in found:
            del found["item" if "items" in self.named else "items"]
        return found

    def lacking(self, found: Collection[str]) -> list[str]:
        """The required roles that are not among those ``found``. A list of items stands for an item."""
        return [role for role in self.required if role not in found and not (role == "item" and "items" in found)]

    def is_header(self, cells: Sequence[str]) -> bool:
        return not self.lacking(self.candidates(cells))

    def roles(self, header: Sequence[str], path: Path) -> dict[str, int]:
        """The position of each role that the table has."""
        if self.positional:
            if len(self.positional) != len(header):
                raise InputError(f"{path} has {len(header)} columns, and --columns lists {len(self.positional)}.")
            return {role: position for position, role in enumerate(self.positional) if role != SKIP}
        found = self.candidates(header)
        listed = ", ".join(repr(name) for name in header[:20])
        for role in (*(role for role, name in self.named.items() if name != SKIP), *self.lacking(found)):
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
    roles = column_names().roles
    usual = (role for role, tiers in roles.items() if any(fold(typed) in tier for tier in tiers))
    return SKIP if typed in (SKIP, "_", "") else next(usual, None) or match_name(typed, roles, "column role")
