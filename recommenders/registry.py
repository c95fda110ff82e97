"""The built-in models by name. A model is imported only when it is asked for."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

from recommenders.names import fold, match_name

if TYPE_CHECKING:
    from recommenders.base import Recommender

MODELS = {
    "diffmm": "recommenders.multimodal.diffmm:DiffMM",
    "popularity": "recommenders.baselines.popularity:Popularity",
}
ALIASES = {"dimm": "diffmm"}


def model_name(typed: str) -> str:
    return match_name(ALIASES.get(fold(typed), typed), MODELS, "model")


def model_class(name: str) -> "type[Recommender[Any]]":
    return cast("type[Recommender[Any]]", resolve_name(MODELS[model_name(name)]))
