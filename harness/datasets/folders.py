"""Proposes the layout of a user's own file or folder from the files' names."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.datasets.cards import Dialect, FeatureFile, Layout
from harness.datasets.readers.columns import ColumnChoice, bare
from harness.datasets.readers.features import feature_sheet
from harness.datasets.readers.names import file_names
from harness.datasets.readers.opening import plain_name
from harness.datasets.readers.tables import ARRAYS, MATRICES, READERS, is_table, open_sheet
from recommenders.errors import InputError
from recommenders.names import match_name

CARD_ENDINGS = (".yaml", ".yml")
CARD_KEY = rb"""\blayouts["']?\s*:"""
CARD_ADVICE = "A card can say which file is which, as in {name: mine, layouts: [{train: A, validation: B, test: C}]}."


def own_card(path: Path) -> Path | None:
    """The path itself if it is a card, or the card that a folder holds. Other YAML files have no ``layouts`` key."""
    if not path.is_dir():
        return path if path.suffix.casefold() in CARD_ENDINGS else None
    files = [file for file in sorted(path.iterdir()) if file.is_file() and not file.name.startswith(".")]
    files = [file for file in files if file.suffix.casefold() in CARD_ENDINGS]
    cards = [file for file in files if re.search(CARD_KEY, file.read_bytes())]
    if len(cards) > 1:
        raise InputError(f"{path} holds several cards: {', '.join(card.name for card in cards)}. Give --dataset one.")
    return cards[0] if cards else None


def own_layout(path: Path, target: str | None) -> tuple[Layout, list[str]]:
    """The layout, relative to the folder (or the file's folder), and notices about what was assumed."""
    if path.is_file():
        return Layout(files=[path.name], features=_atomic_features(path)), []
    names = file_names()
    files = [file for file in sorted(path.iterdir()) if file.is_file() and not _matches(names.not_data, file)]
    files = [file for file in files if plain_name(file).suffix in (*READERS, *MATRICES, *ARRAYS)]
    named = {file: re.fullmatch(names.features, plain_name(file).stem) for file in files}
    features = {}
    for match in filter(None, named.values()):
        modality = _only([other for other, same in named.items() if same and same[1] == match[1]], "feature files")
        features[match[1]] = FeatureFile(file=modality.name)
    files = [file for file in files if not named[file]]

    parts, notices = _parts(path, files)
    if parts:
        features |= _atomic_features(parts["train"])
        return Layout.model_validate(
            {part: file.name for part, file in parts.items()} | {"features": features}
        ), notices
    if files and all(_matches(names.pieces, file) for file in files):
        return Layout(files=[file.name for file in files], features=features), []

    tables = [file for file in files if _matches(names.main_table, file)]
    tables = tables or [file for file in files if plain_name(file).suffix in READERS] or files
    if not tables:
        raise InputError(
            f"{path} holds no file of interactions: CSV, TSV, Parquet, JSON or .xlsx, plain or compressed."
        )
    if len(tables) > 1 and 0 < len(aside := [file for file in tables if _describes_one_side(file)]) < len(tables):
        tables = [file for file in tables if file not in aside]
        notices = [f"Not used, since it describes users or items: {', '.join(file.name for file in aside)}."]
    if len(tables) == 2:
        layout, domains = _two_domains(tables, target)
        return layout, notices + domains
    table = _only(tables, "tables")
    return Layout(files=[table.name], features=features | _atomic_features(table)), notices


def _matches(pattern: str, file: Path) -> re.Match[str] | None:
    return re.fullmatch(pattern, plain_name(file).name)


def _parts(folder: Path, files: Sequence[Path]) -> tuple[dict[str, Path], list[str]]:
    """The file of each part, if the folder is already split, and notices."""
    names = file_names()
    numbered = {match[1]: file for file in files if (match := _matches(names.numbered_parts, file))}
    if len(numbered) == len(names.parts):
        listed = ", ".join(file.name for file in numbered.values())
        return dict(zip(names.parts, numbered.values(), strict=True)), [
            f"{listed} are read as train, validation and test."
        ]
    if numbered:
        raise InputError(f"{folder} has some numbered parts of a split, but not three. {CARD_ADVICE}")
    found = {
        str(part): [
            file for file in files if re.search(rf"(^|[-_. ])({words})(mat)?\d*($|[-_. ])", plain_name(file).stem)
        ]
        for part, words in names.parts.items()
    }
    if found["train"] and found["test"]:
        return {part: _only(some, f"{part} files") for part, some in found.items() if some}, []
    if present := [(part, some[0].name) for part, some in found.items() if some]:
        (part, name), lacking = present[0], "test" if found["train"] else "train"
        raise InputError(
            f"In {folder}, {name} looks like a {part} file, but there is no {lacking} file. {CARD_ADVICE} To have one "
            "file split afresh, give --dataset that file."
        )
    return {}, []


def _describes_one_side(file: Path) -> bool:
    """Whether it has one row for each item and no user, or the other way round."""
    for role in ("item", "user") if is_table(file) else ():
        with suppress(InputError):
            sheet = open_sheet(file, Dialect(), ColumnChoice(required=(role,), needs_header="It needs one."))
            if sheet.roles.keys() & {"user", "item", "items"} == {role}:
                (ids,) = sheet.sample([sheet.roles[role]])
                return len(ids.distinct()[0].lines) == len(ids.lines)
    return False


def _only(files: Sequence[Path], what: str) -> Path:
    if len(files) > 1:
        names = ", ".join(file.name for file in files[:10])
        raise InputError(f"{files[0].parent} holds several {what}: {names}. Give --dataset one file, or write a card.")
    return files[0]


def _two_domains(tables: Sequence[Path], target: str | None) -> tuple[Layout, list[str]]:
    by_name = {plain_name(file).stem: file for file in tables}
    if len(by_name) < 2:
        _only(tables, "tables")
    stem = target and (plain_name(Path(target)).stem if target not in by_name else target)
    chosen = by_name[match_name(stem, by_name, "target domain")] if stem else tables[1]
    source = next(file for file in tables if file != chosen)
    notice = f"The two tables are taken for domains: {source.name} is the source, and {chosen.name} the target."
    return Layout(files=[chosen.name], source=source.name), [] if target else [f"{notice} --target chooses."]


def _atomic_features(table: Path) -> dict[str, FeatureFile]:
    """Each float_seq column of the .item file beside a RecBole .inter file is a modality."""
    if plain_name(table).suffix != ".inter":
        return {}
    items = [file for file in sorted(table.parent.iterdir()) if plain_name(file).suffix == ".item"]
    items = [file for file in items if plain_name(table).name.startswith(plain_name(file).stem + ".")]
    header = feature_sheet(items[0], Dialect(quoted=False)).header if items else []
    return {bare(name): FeatureFile(file=items[0].name, column=name) for name in header if name.endswith(":float_seq")}
