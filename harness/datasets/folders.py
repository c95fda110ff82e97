"""Works out the layout of a user's own file or folder from the files' names."""

import re
from collections.abc import Sequence
from pathlib import Path

from harness.datasets.cards import Dialect, FeatureFile, Layout
from harness.datasets.readers.columns import bare
from harness.datasets.readers.features import feature_sheet
from harness.datasets.readers.opening import plain_name
from harness.datasets.readers.tables import ARRAYS, MATRICES, READERS
from recommenders.errors import InputError
from recommenders.names import match_name

PARTS = {"train": "train|training|trn", "validation": "valid|validation|val|dev|tune", "test": "test|testing|tst"}
MAIN_TABLE = r".*\.inter|(ratings?|interactions?|check-?ins|events)\..*"
FEATURE_FILE = r"(.+?)[-_.]feat(?:ure)?s?"
CARD_ENDINGS = (".yaml", ".yml")
CARD_KEY = rb"""\blayouts["']?\s*:"""
NOT_DATA = r"readme.*|licen[cs]e.*|\..*|~\$.*"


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
    files = sorted(file for file in path.iterdir() if file.is_file() and not re.fullmatch(NOT_DATA, file.name, re.I))
    files = [file for file in files if plain_name(file).suffix in (*READERS, *MATRICES, *ARRAYS)]
    named = {file: re.fullmatch(FEATURE_FILE, plain_name(file).stem) for file in files}
    features = {}
    for _file, match in named.items():
        if match:
            modality = _only([other for other, same in named.items() if same and same[1] == match[1]], "feature files")
            features[match[1]] = FeatureFile(file=modality.name)
    files = [file for file in files if not named[file]]

    parts = {part: [file for file in files if _names_part(file, words)] for part, words in PARTS.items()}
    if parts["train"] and parts["test"]:
        chosen = {part: _only(found, f"{part} files") for part, found in parts.items() if found}
        features |= _atomic_features(chosen["train"])
        return Layout.model_validate({part: file.name for part, file in chosen.items()} | {"features": features}), []
    if present := [found[0].name for found in parts.values() if found]:
        lacking = "test" if parts["train"] else "train"
        problem = f"{path} looks split, since it has {present[0]}, but it has no {lacking} file."
        raise InputError(f"{problem} To have one file split afresh, give --dataset that file.")

    tables = [file for file in files if re.fullmatch(MAIN_TABLE, plain_name(file).name)]
    tables = tables or [file for file in files if plain_name(file).suffix in READERS] or files
    if not tables:
        raise InputError(f"{path} holds no file of interactions: CSV, TSV, Parquet or JSON Lines, plain or compressed.")
    if len(tables) == 2:
        return _two_domains(tables, target)
    table = _only(tables, "tables")
    return Layout(files=[table.name], features=features | _atomic_features(table)), []


def _names_part(file: Path, words: str) -> bool:
    """As in train.csv, trnMat.pkl, train_list.npy and ml-1m.train.inter."""
    return bool(re.search(f"(^|[-_. ])({words})(mat)?($|[-_. ])", plain_name(file).stem))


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
