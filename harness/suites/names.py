"""Finds a suite's file, and refuses a mistyped name in it before a command spends seconds on importing torch."""

from pathlib import Path

from harness.datasets.sources import find_source
from harness.declarations import about, read_declaration, shipped
from harness.suites.schema import SuiteFile
from recommenders.names import match_name
from recommenders.registry import model_name


def shipped_suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted((shipped("search_spaces") / "suites").glob("*.yaml"))}


def suite_path(typed: str) -> Path:
    path = Path(typed).expanduser()
    if path.suffix or path.is_file():
        return path
    return shipped_suites()[match_name(typed, shipped_suites(), "suite")]


def check_suite_names(typed: str, data_dir: Path | None) -> None:
    """Of the suite itself, its keys, its built-in models and its datasets. ``read_suite`` checks the rest."""
    path = suite_path(typed)
    file = read_declaration(path, SuiteFile)
    with about(path):
        for group in file.whole_groups():
            for entry in group.models:
                if entry.model and ":" not in entry.model:
                    model_name(entry.model)
            for data in group.datasets:
                if not (path.parent / data.dataset).exists():
                    find_source(data.dataset, data_dir, data.target)
