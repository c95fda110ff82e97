"""Which column plays which role: from the usual names, or from --columns."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.datasets.readers.names import TableKind, column_names
from recommenders.errors import InputError
from recommenders.names import fold, match_name

SKIP = "-"
LINES_OF_ITEMS = (["user", "items"], ["count", "items"])  # as positions: all cells after the first are items


def bare(header: str) -> str:
    """A header without its case, its punctuation or RecBole's type."""
    return fold(re.sub(r":(token|float)(_seq)?\s*$", "", header))


def numbers_rows(header: str) -> bool:
    return bool(re.fullmatch(column_names().row_numbers, bare(header)))


@dataclass(frozen=True)
class ColumnChoice:
    """The parsed --columns flag: roles by column name, or a role for each position. Both are empty without it."""

    named: dict[str, str] = field(default_factory=dict)
    positional: list[str] = field(default_factory=list)
    table: str = "log"  # one of the kinds in columns.yaml

    @classmethod
    def parse(cls, text: str | None, table: str = "log") -> "ColumnChoice":
        kind = column_names().tables[table]
        entries = [entry.partition("=") for entry in text.split(",")] if text else []
        if len({equals for _, equals, _ in entries}) > 1:
            raise InputError(f"{kind.flag} {text} mixes names with positions. Give role=name for all, or for none.")
        roles = [_role(role.strip(), kind) for role, _, _ in entries]
        if repeated := [role for role in roles if role != SKIP and roles.count(role) > 1]:
            raise InputError(f"{kind.flag} gives the role {repeated[0]} twice.")
        if entries and entries[0][1]:
            return cls({role: name.strip() or SKIP for role, (*_, name) in zip(roles, entries, strict=True)}, [], table)
        if roles and roles not in LINES_OF_ITEMS and cls().lacking(roles):
            raise InputError(f"{kind.flag} {text} must include user and item, or be user,items for sequences.")
        return cls({}, roles, table)

    @property
    def kind(self) -> TableKind:
        return column_names().tables[self.table]

    def candidates(self, header: Sequence[str]) -> dict[str, list[int]]:
        """For each role, the positions whose names fit it best."""
        names = [bare(name) for name in header]
        chosen = {bare(name) for name in self.named.values() if name != SKIP}
        found: dict[str, list[int]] = {}
        for role in self.kind.roles:
            usual = [set(tier) - chosen for tier in column_names().roles[role]]
            wanted = usual if role not in self.named else [{bare(self.named[role])} & chosen]
            fits = ([position for position, name in enumerate(names) if name in tier] for tier in wanted)
            if positions := next(filter(None, fits), None):
                found[role] = positions
        if "item" in found and "items" in found:
            del found["item" if "items" in self.named else "items"]
        return found

    def lacking(self, found: Collection[str]) -> list[str]:
        """The required roles that are not among those ``found``. A list of items stands for an item."""
        return [role for role in self.kind.required if role not in found and not (role == "item" and "items" in found)]

    def is_header(self, cells: Sequence[str]) -> bool:
        return not self.lacking(self.candidates(cells))

    def roles(self, header: Sequence[str], path: Path) -> dict[str, int]:
        """The position of each role that the table has."""
        if self.positional:
            if len(self.positional) != len(header):
                raise InputError(f"{path} has {len(header)} columns, and {len(self.positional)} are listed.")
            return {role: position for position, role in enumerate(self.positional) if role != SKIP}
        found = self.candidates(header)
        listed = ", ".join(repr(name) for name in header[:20])
        for role in (*(role for role, name in self.named.items() if name != SKIP), *self.lacking(found)):
            if role not in found:
                wanted = f"column '{self.named[role]}'" if role in self.named else f"{role} column by a usual name"
                raise InputError(f"{path} has no {wanted}. Its first row holds {listed}. {self.kind.advice}")
        for role, positions in found.items():
            if len(positions) > 1:
                names = " and ".join(repr(header[position]) for position in positions)
                advice = f"Choose with {self.kind.flag} {role}=NAME." if self.kind.flag else self.kind.advice
                raise InputError(f"In {path}, {names} could each be the {role}. {advice}")
        return {role: positions[0] for role, positions in found.items()}


def _role(typed: str, kind: TableKind) -> str:
    usual = (role for role in kind.roles if any(fold(typed) in tier for tier in column_names().roles[role]))
    return SKIP if typed in (SKIP, "_", "") else next(usual, None) or match_name(typed, kind.roles, "column role")
