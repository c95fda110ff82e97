"""The common form of all table formats: a header, and batches of text cells with their line numbers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.datasets.dataset import Integers, Mask
from harness.datasets.limits import require_within
from harness.datasets.readers.opening import unpacked_size
from recommenders.errors import InputError

TEXT = pa.large_string()
BATCH_ROWS = 512  # small batches are freed early, which keeps Python's garbage collection cheap
# Every kind of space, and the marks of zero width that come along when text is copied from a web page.
INVISIBLE = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u200e\u200f\u2060\ufeff"

Line = tuple[int, Sequence[str]]
Batch = tuple[Integers, list[pa.Array]]  # line numbers, and the chosen columns


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: list[str]
    roles: dict[str, int]
    batches: Callable[[Sequence[int]], Iterator[Batch]]
    unit: str = "line"
    notices: list[str] = field(default_factory=list)
    guessed: bool = False  # whether its columns were taken to be in the usual order

    def sample(self, positions: Sequence[int]) -> list["Column"]:
        """The first rows of these columns."""
        return self._columns(positions, islice(self.batches(positions), 1))

    def read(self, positions: Sequence[int]) -> list["Column"]:
        """These columns, without the spaces and the invisible marks round their cells."""
        if self.unit == "line":
            unpacked_size(self.path)
        return self._columns(positions, self.batches(positions))

    def left_aside(self, used: Iterable[int], advice: str) -> list[str]:
        """A notice that names the other columns, if there are any."""
        others = [self.header[position] or "(unnamed)" for position in sorted({*range(len(self.header))} - {*used})]
        named = ", ".join([name for name in others if name != "-"][:20])
        return [f"{self.path.name}: not used: {named}. {advice}."] if named else []

    def _columns(self, positions: Sequence[int], source: Iterable[Batch]) -> list["Column"]:
        batches, rows = [], 0
        for batch in source:
            batches.append(batch)
            rows += len(batch[0])
            require_within(self.path, rows, "rows")
        if not rows:
            raise InputError(f"{self.path} has no rows of data.")
        lines = np.concatenate([lines for lines, _ in batches])
        joined = (pa.concat_arrays([cells[n] for _, cells in batches]) for n in range(len(positions)))
        trimmed = (pc.utf8_trim(cells, INVISIBLE) for cells in joined)
        names = [self.header[position] for position in positions]
        return [Column(self, name, lines, cells) for name, cells in zip(names, trimmed, strict=True)]


@dataclass(frozen=True)
class Column:
    sheet: Sheet
    name: str
    lines: Integers
    cells: pa.Array

    def __getitem__(self, rows: Integers | Mask) -> "Column":
        cells = self.cells.filter(rows) if rows.dtype == bool else self.cells.take(rows)
        return Column(self.sheet, self.name, self.lines[rows], cells)

    def distinct(self) -> tuple["Column", Integers]:
        """The first row with each value, and each row's index among those, so that a value is converted once."""
        places = np.asarray(pc.dictionary_encode(self.cells).indices, dtype=np.int64)
        return self[np.flatnonzero(np.diff(np.maximum.accumulate(places), prepend=-1))], places

    def holding(self, cells: pa.Array) -> "Column":
        return Column(self.sheet, self.name, self.lines, cells)

    def refuse(self, row: int, problem: str) -> NoReturn:
        value = self.cells[row].as_py()
        shown = repr(value[:60]) if value else "an empty value"
        place = f"{self.sheet.path}, {self.sheet.unit} {self.lines[row]}, column '{self.name}'"
        raise InputError(f"{place}: {shown} {problem}.")

    def require(self, good: Mask, problem: str) -> None:
        if not good.all():
            self.refuse(int(good.argmin()), problem)

    def matching(self, pattern: str) -> Mask:
        return np.asarray(pc.match_substring_regex(self.cells, pattern))


def list_cell(entries: Iterable[str]) -> str:
    """A list as one cell. Line breaks part its entries, since no id has any."""
    return "[\n" + "\n".join(entries) + "]"


def batched(lines: Iterable[Line], positions: Sequence[int]) -> Iterator[Batch]:
    """Turn rows of cells into batches of columns."""
    remaining = iter(lines)
    while batch := list(islice(remaining, BATCH_ROWS)):
        numbers, rows = zip(*batch, strict=True)
        cells = pa.array([row[position] for position in positions for row in rows], TEXT, from_pandas=False)
        yield np.array(numbers), [cells.slice(start, len(rows)) for start in range(0, len(cells), len(rows))]
