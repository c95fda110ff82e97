"""Proposes the layout of a user's own file or folder from the files' names, and accounts for every file."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from harness.datasets.cards import Dialect, FeatureFile, Layout
from harness.datasets.readers.columns import ColumnChoice, bare
from harness.datasets.readers.containers import LOADERS, array_files
from harness.datasets.readers.names import file_names
from harness.datasets.readers.opening import plain_name
from harness.datasets.readers.sheets import Sheet
from harness.datasets.readers.tables import MATRICES, READERS, UNREAD, open_sheet
from recommenders.errors import InputError
from recommenders.names import match_name

CARD_ENDINGS = (".yaml", ".yml")
CARD_KEY = rb"""\blayouts["']?\s*:"""
EXPORTED = ("source.csv", "context.csv")  # beside a split, as --export writes them
MOST_NAMED = 50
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
    """The layout, relative to the folder (or the file's folder), and notices about what was assumed or left aside."""
    if path.is_file():
        return Layout(files=[path.name], features=_atomic_features(path)), []
    entries = _entries(path)
    endings = (*READERS, *MATRICES, ".npy")
    files = [file for file in entries if file.is_file() and plain_name(file).suffix in endings and not _modality(file)]
    keys, notices = _interactions(path, files, target)
    layout = Layout.model_validate(keys)
    if not layout.source:
        features = _features(entries) | _atomic_features(path / layout.required[0])
        places = _places([file for file in entries if file.name not in layout.required], path / layout.required[0])
        layout = Layout.model_validate(keys | {"features": features, "places": places})
        notices += [f"{places} gives the places of --scenario poi."] if places else []
    return layout, notices + left_aside(path, layout.names)


def left_aside(folder: Path, used: Collection[str]) -> list[str]:
    """Notices that name every file and subfolder that is not ``used``."""
    stems = {plain_name(Path(Path(name).parts[0])) for name in used}
    others = [entry for entry in _entries(folder) if plain_name(entry) not in stems]
    of_users = [entry for entry in others if re.fullmatch(file_names().of_users, _modality(entry) or "")]
    groups = {"Not used, since it describes users: {}.": of_users}
    groups["Not used: {}. A card can name one as `features`, `places` or `source`."] = sorted({*others} - {*of_users})
    return [notice.format(_listed(entries)) for notice, entries in groups.items() if entries]


def _entries(folder: Path) -> list[Path]:
    return [entry for entry in sorted(folder.iterdir()) if not _matches(file_names().not_data, entry)]


def _listed(files: Sequence[Path]) -> str:
    more = f" and {len(files) - MOST_NAMED:,} more" if len(files) > MOST_NAMED else ""
    return ", ".join(file.name for file in files[:MOST_NAMED]) + more


def _modality(entry: Path) -> str | None:
    """What its name says that it holds the features of."""
    names, name = file_names(), plain_name(entry)
    if entry.is_dir():
        match = re.fullmatch(names.features, name.name) or re.fullmatch(names.embeddings, name.name)
        return match[1] if match and array_files(entry) else None
    match = re.fullmatch(names.features, name.stem)
    return match[1] if match and name.suffix in (*READERS, *MATRICES, *LOADERS, *UNREAD) else None


def _features(entries: Sequence[Path]) -> dict[str, FeatureFile]:
    names = file_names()
    found: dict[str, list[Path]] = {}
    for entry in entries:
        modality = _modality(entry)
        if modality and not re.fullmatch(names.of_users, modality):
            found.setdefault(modality, []).append(entry)
    for entry in entries if found else ():
        match = re.fullmatch(names.embeddings, plain_name(entry).stem)
        if match and plain_name(entry).suffix in LOADERS and not re.fullmatch(names.of_users, match[1]):
            raise InputError(f"{entry} may be one more modality. Name it {match[1]}_feat, or give a card `features`.")
    return {modality: FeatureFile(file=_only(files, "feature files").name) for modality, files in found.items()}


def _places(entries: Sequence[Path], log: Path) -> str | None:
    """The only table of items that has coordinates, unless the log has its own."""
    quick = [
        file for file in entries if plain_name(file).suffix in (".csv", ".tsv", ".txt", ".dat", ".item", ".parquet")
    ]
    tables = [file.name for file in quick if _roles(file) >= {"latitude", "longitude"} and _describes_one_side(file)]
    return tables[0] if len(tables) == 1 and "latitude" not in _roles(log) else None


def _interactions(folder: Path, files: Sequence[Path], target: str | None) -> tuple[dict[str, object], list[str]]:
    """The keys of a layout that name the files of interactions, and notices."""
    names = file_names()
    parts, notices = _parts(folder, files)
    if parts:
        beside = {plain_name(file).stem: file for file in files if plain_name(file).name in EXPORTED}
        notices += [f"{file.name} is read as the split's {key}, as --export writes it." for key, file in beside.items()]
        parts |= beside
        return {part: file.name for part, file in parts.items()}, notices
    if files and all(_matches(names.pieces, file) for file in files):
        return {"files": [file.name for file in files]}, []
    tables = [file for file in files if _matches(names.main_table, file)]
    tables = tables or [file for file in files if plain_name(file).suffix in READERS] or list(files)
    if not tables:
        raise InputError(f"{folder} holds no file of interactions: CSV, TSV, Parquet, JSON or .xlsx, plain or packed.")
    if len(tables) > 1:
        tables = [file for file in tables if not _describes_one_side(file)] or tables
    return _two_domains(tables, target) if len(tables) == 2 else ({"files": _only(tables, "tables").name}, [])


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


def _sheet(file: Path) -> Sheet | None:
    """The table, if its header has a column of items or of users."""
    for kind in ("items", "users"):
        with suppress(InputError):
            return open_sheet(file, Dialect(), ColumnChoice(table=kind))
    return None


def _roles(file: Path) -> set[str]:
    sheet = _sheet(file)
    return set(ColumnChoice().candidates(sheet.header)) if sheet else set()


def _describes_one_side(file: Path) -> bool:
    """Whether it has one row for each item and no user, or the other way round."""
    sheet = _sheet(file)
    if sheet and len(_roles(file) & {"user", "item", "items"}) == 1:
        with suppress(InputError):
            (ids,) = sheet.sample(list(sheet.roles.values()))
            return len(ids.distinct()[0].lines) == len(ids.lines)
    return False


def _only(files: Sequence[Path], what: str) -> Path:
    if len(files) > 1:
        raise InputError(f"{files[0].parent} holds several {what}: {_listed(files)}. Give --dataset one, or a card.")
    return files[0]


def _two_domains(tables: Sequence[Path], target: str | None) -> tuple[dict[str, object], list[str]]:
    by_name = {plain_name(file).stem: file for file in tables}
    if len(by_name) < 2:
        _only(tables, "tables")
    stem = target and (plain_name(Path(target)).stem if target not in by_name else target)
    chosen = by_name[match_name(stem, by_name, "target domain")] if stem else tables[1]
    source = next(file for file in tables if file != chosen)
    notice = f"The two tables are taken for domains: {source.name} is the source, and {chosen.name} the target."
    return {"files": chosen.name, "source": source.name}, [] if target else [f"{notice} --target chooses."]


def _atomic_features(table: Path) -> dict[str, FeatureFile]:
    """Each float_seq column of the .item file beside a RecBole .inter file is a modality."""
    if plain_name(table).suffix != ".inter":
        return {}
    items = [file for file in sorted(table.parent.iterdir()) if plain_name(file).suffix == ".item"]
    items = [file for file in items if plain_name(table).name.startswith(plain_name(file).stem + ".")]
    header = open_sheet(items[0], Dialect(quoted=False), ColumnChoice(table="items")).header if items else []
    return {bare(name): FeatureFile(file=items[0].name, column=name) for name in header if name.endswith(":float_seq")}
