"""Finds what --dataset means, and the files that belong to it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from harness.datasets.cards import Card, Layout, card_paths
from harness.datasets.download import cache_folder, download_all
from harness.datasets.folders import left_aside, own_card, own_layout
from harness.datasets.limits import require_within
from harness.datasets.readers.opening import plain_name
from harness.declarations import read_declaration
from recommenders.errors import InputError, UnavailableError
from recommenders.names import find_name, match_name


@dataclass(frozen=True)
class Source:
    card: Card
    home: Path | None = None  # the folder of a user's own files or card
    notices: list[str] = field(default_factory=list)
    card_path: Path | None = None  # None if the card was worked out from the files' names
    may_run_code: bool = True  # False for a card that came along in a folder


@dataclass(frozen=True)
class Files:
    layout: Layout
    paths: dict[str, Path]  # where each of the layout's files is; missing feature files are left out


def find_source(typed: str, data_dir: Path | None, target: str | None) -> Source:
    """A catalogue name comes first, then a path, then a name or path inside the data folder."""
    if data_dir is not None and not data_dir.is_dir():
        raise InputError(f"The data folder {data_dir} (--data-dir or HARNESS_DATA_DIR) does not exist.")
    if not typed.strip():
        raise InputError("--dataset is empty. Give a catalogue name, a file, a folder or a card.")
    cards = card_paths()
    if name := find_name(typed, cards):
        return Source(read_declaration(cards[name], Card), card_path=cards[name])
    path = Path(os.path.expanduser(typed))  # noqa: PTH111 (Path.expanduser raises on a name such as ~r.csv)
    if not path.exists():
        own = sorted(entry.name for entry in data_dir.iterdir() if entry.is_dir()) if data_dir else []
        if data_dir and (data_dir / typed).exists():
            path = data_dir / typed
        elif len(path.parts) > 1 or path.suffix:
            raise InputError(f"There is no file or folder {path}.")
        else:
            name = match_name(typed, [*cards, *own], "dataset")  # raises unless the data folder has that name
            path = (data_dir or Path()) / name
    if card_path := own_card(path):
        card = read_declaration(card_path, Card)
        if not card.layouts:
            raise InputError(f"{card_path}: layouts must list the dataset's files.")
        if card_path == path:
            return Source(card, card_path.parent, card_path=card_path)
        named = [name for layout in card.layouts for name in (*layout.names, layout.folder) if name]
        notices = [
            f"The folder is read as its card {card_path.name} says.",
            *left_aside(path, [card_path.name, *named]),
        ]
        return Source(card, path, notices, card_path, may_run_code=False)
    layout, notices = own_layout(path, target)
    if path.is_file():
        return Source(Card(name=path.name, layouts=[layout]), path.parent, notices)
    return Source(Card(name=path.resolve().name, layouts=[layout]), path, notices)


def local_files(source: Source, data_dir: Path | None) -> Files | None:
    """The user's copy, if there is one. An incomplete copy is an error, and never a reason to download."""
    card = source.card
    roots = [source.home] if source.home else []
    roots += [data_dir / card.name] if data_dir and (card.downloads or not source.home) else []
    for layout in card.layouts:
        shared = [base / layout.folder for base in (source.home or data_dir,) if base and layout.folder]
        for folder in (*roots, *shared):
            if files := _found(layout, folder):
                return files
    if roots and roots[-1].is_dir() and not (roots[-1] == source.home and card.downloads):
        wanted = ", or ".join(" and ".join(layout.required) for layout in card.layouts)
        raise InputError(f"{roots[-1]} must hold {wanted}. {card.manual or ''}".strip())
    return None


def obtain_files(source: Source, data_dir: Path | None) -> Files:
    files = local_files(source, data_dir) or _downloaded(source.card, data_dir)
    for path in files.paths.values():
        require_within(path, path.stat().st_size, "bytes")
    return files


def download_folder(card: Card) -> Path:
    return cache_folder() / Path(card.layouts[0].folder or card.name).name


def _downloaded(card: Card, data_dir: Path | None) -> Files:
    layout, folder = card.layouts[0], download_folder(card)
    names = ", ".join(layout.names)
    place = f"{data_dir / card.name}" if data_dir else f"DIR/{card.name}, and give --data-dir DIR"
    if not card.downloads:
        raise InputError(f"{card.name} needs a manual download. {card.manual or ''} Put {names} in {place}.")
    if not all((folder / name).exists() for name in layout.names):
        try:
            download_all(card.downloads, card.fallback_downloads, folder)
        except InputError as error:
            raise UnavailableError(f"{error} To work without the download, put {names} in {place}.") from None
    if files := _found(layout, folder):
        return files
    raise InputError(f"The downloads of {card.name} do not give {' and '.join(layout.required)}.")


def _found(layout: Layout, folder: Path) -> Files | None:
    """The layout's files in the folder, or in a folder inside it, as an unpacked archive leaves them."""
    if not folder.is_dir():
        return None
    if files := _found_in(layout, folder):
        return files
    inside = (_found_in(layout, entry) for entry in sorted(folder.iterdir()) if entry.is_dir() and entry.name[0] != ".")
    found = [files for files in inside if files]
    return found[0] if len(found) == 1 else None


def _found_in(layout: Layout, folder: Path) -> Files | None:
    paths = {}
    for name in layout.names:
        exact = folder / name
        siblings = sorted(exact.parent.iterdir()) if exact.parent.is_dir() and not exact.is_file() else [exact]
        found = [path for path in siblings if path.is_file() or (path.is_dir() and name not in layout.required)]
        if matches := [path for path in found if plain_name(path) == plain_name(exact)]:
            paths[name] = matches[0]
    return Files(layout, paths) if set(layout.required) <= set(paths) else None
