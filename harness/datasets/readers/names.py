"""The tables in data/reading/, from which the layout of a user's files is proposed."""

import re
from functools import cache
from typing import Literal

from harness.declarations import Declaration, read_declaration, shipped


class TableKind(Declaration):
    roles: list[str]
    required: list[str]
    flag: str | None = None
    advice: str = ""


class ColumnNames(Declaration):
    format: Literal[1]
    tables: dict[str, TableKind]
    row_numbers: str
    roles: dict[str, list[list[str]]]
    numbered_splits: list[str]
    missing: list[str]
    padding: list[str]
    shapes: dict[str, dict[str, str]]


class FileNames(Declaration):
    format: Literal[1]
    parts: dict[Literal["train", "validation", "test"], str]
    numbered_parts: str
    pieces: str
    main_table: str
    features: str
    embeddings: str
    of_users: str
    not_data: str

    def part_named(self, word: str) -> int | None:
        """0 for a word that means train, 1 for validation and 2 for test."""
        fits = [bool(re.fullmatch(words, word, re.IGNORECASE)) for words in self.parts.values()]
        return fits.index(True) if any(fits) else None


@cache
def column_names() -> ColumnNames:
    return read_declaration(shipped("data") / "reading" / "columns.yaml", ColumnNames)


@cache
def file_names() -> FileNames:
    return read_declaration(shipped("data") / "reading" / "folders.yaml", FileNames)
