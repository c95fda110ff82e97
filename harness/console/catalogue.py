"""What harness.catalog lists: the models and the datasets that can be run."""

import inspect
from pathlib import Path

from harness.datasets.cards import Card, catalogue
from harness.datasets.sources import Source, local_files
from harness.search.spaces import space_file
from recommenders import plugins
from recommenders.errors import InputError
from recommenders.registry import ALIASES, MODELS, model_class

Entry = dict[str, object]


def models() -> list[Entry]:
    return [
        {
            "name": name,
            "aliases": [alias for alias, meant in ALIASES.items() if meant == name],
            "scenarios": list(model_class(name).scenarios),
            "axes": list(space_file(name).axes),
            "description": (inspect.getdoc(model_class(name)) or "").partition("\n")[0],
            "settings": model_class(name).config_class().model_dump(mode="json"),
        }
        for name in [*MODELS, *plugins.installed("model")]
    ]


def datasets(data_dir: Path | None) -> list[Entry]:
    return [
        {
            "name": card.name,
            "scenarios": card.scenarios,
            "protocol": card.protocol,
            "files": _availability(card, data_dir),
            "description": card.description,
            "credit": card.credit,
            "terms": card.terms,
        }
        for card in catalogue().values()
    ]


def _availability(card: Card, data_dir: Path | None) -> str:
    if not card.layouts:
        return "generated"
    try:
        local = local_files(Source(card), data_dir)
    except InputError:
        return "incomplete in the data folder"
    if local:
        return "in the data folder"
    return "downloaded on first use" if card.downloads else "manual download"
