"""The models by name. A model is imported only when it is asked for."""

from collections.abc import Collection
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from recommenders import plugins
from recommenders.errors import InputError
from recommenders.names import find_name, fold, match_name
from recommenders.scenarios import SCENARIOS

if TYPE_CHECKING:
    from recommenders.base import Recommender

COLLABORATIVE_MODELS = {
    "diffrec": "recommenders.collaborative.diffrec:DiffRec",
    "ddrm": "recommenders.collaborative.ddrm:DDRM",
    "codigem": "recommenders.collaborative.codigem:Codigem",
    "cf-diff": "recommenders.collaborative.cf_diff:CFDiff",
    "l-diffrec": "recommenders.collaborative.l_diffrec:LDiffRec",
    "giffcf": "recommenders.collaborative.giffcf:GiffCF",
    "flowcf": "recommenders.collaborative.flowcf:FlowCF",
    "bpr-mf": "recommenders.baselines.bpr_mf:BPRMF",
    "lightgcn": "recommenders.baselines.lightgcn:LightGCN",
    "itemknn": "recommenders.baselines.itemknn:ItemKNN",
    "rp3beta": "recommenders.baselines.rp3beta:RP3Beta",
    "ease": "recommenders.baselines.ease:Ease",
    "slim": "recommenders.baselines.slim:SLIM",
    "bspm": "recommenders.baselines.bspm:BSPM",
    "ials": "recommenders.baselines.ials:IALS",
    "multivae": "recommenders.baselines.multivae:MultiVAE",
    "popularity": "recommenders.baselines.popularity:Popularity",
}
MULTIMODAL_MODELS = {
    "diffmm": "recommenders.multimodal.diffmm:DiffMM",
    "mcdrec": "recommenders.multimodal.mcdrec:MCDRec",
    "ccdrec": "recommenders.multimodal.ccdrec:CCDRec",
    "bm3": "recommenders.baselines.bm3:BM3",
    "freedom": "recommenders.baselines.freedom:Freedom",
    "feature-knn": "recommenders.baselines.feature_knn:FeatureKNN",
}

SEQUENTIAL_MODELS = {
    "diffurec": "recommenders.sequential.diffurec:DiffuRec",
    "diffuasr": "recommenders.sequential.diffuasr:DiffuASR",
    "t-diffrec": "recommenders.sequential.t_diffrec:TDiffRec",
    "cadirec": "recommenders.sequential.cadirec:CaDiRec",
    "cddrec": "recommenders.sequential.cddrec:CDDRec",
    "seq-diffrec": "recommenders.sequential.seq_diffrec:SeqDiffRec",
    "dreamrec": "recommenders.sequential.dreamrec:DreamRec",
    "preferdiff": "recommenders.sequential.preferdiff:PreferDiff",
    "adrec": "recommenders.sequential.adrec:ADRec",
    "gru4rec": "recommenders.baselines.gru4rec:GRU4Rec",
    "sasrec": "recommenders.baselines.sasrec:SASRec",
    "bert4rec": "recommenders.baselines.bert4rec:BERT4Rec",
    "stosa": "recommenders.baselines.stosa:STOSA",
}
POI_MODELS = {
    "diff-poi": "recommenders.poi.diff_poi:DiffPOI",
    "stan": "recommenders.baselines.stan:STAN",
    "visit-count": "recommenders.baselines.visit_count:VisitCount",
}
CROSS_DOMAIN_MODELS = {
    "diffcdr": "recommenders.cross_domain.diffcdr:DiffCDR",
    "ptupcdr": "recommenders.baselines.ptupcdr:PTUPCDR",
    "emcdr": "recommenders.baselines.emcdr:EMCDR",
}

MODELS = COLLABORATIVE_MODELS | MULTIMODAL_MODELS | SEQUENTIAL_MODELS | POI_MODELS | CROSS_DOMAIN_MODELS
FLOOR = "popularity"  # what any personalised model should beat
ALIASES = {"dimm": "diffmm"}
# As their papers spell them: the class's name, unless that cannot hold the spelling.
TITLES = {name: place.rpartition(":")[2] for name, place in MODELS.items()} | {
    title.casefold(): title
    for title in (
        "CODIGEM",
        "CF-Diff",
        "L-DiffRec",
        "FREEDOM",
        "BPR-MF",
        "EASE",
        "iALS",
        "RP3beta",
        "T-DiffRec",
        "Seq-DiffRec",
        "Diff-POI",
        "Visit-count",
    )
}


def model_name(typed: str) -> str:
    """The one spelling of a built-in model's name, or of a user's own."""
    meant = ALIASES.get(fold(typed), typed)
    built_in = find_name(meant, MODELS)
    return (
        built_in
        or plugins.own_name("model", typed)
        or match_name(meant, [*MODELS, *plugins.installed("model")], "model")
    )


def model_title(name: str) -> str:
    """The name in a table."""
    return TITLES.get(name) or name.rpartition(":")[2]


def model_titles(names: Collection[str]) -> dict[str, str]:
    """Where two would have one title, a user's own keeps its whole name."""
    titles = [model_title(name) for name in names]
    return {
        name: title if titles.count(title) == 1 or name in MODELS else name
        for name, title in zip(names, titles, strict=True)
    }


def built_in_ancestor(name: str) -> str | None:
    """The model itself if it is built in, or else the nearest built-in model that it subclasses."""
    built_in = {place: known for known, place in MODELS.items()}
    places = (f"{kind.__module__}:{kind.__name__}" for kind in model_class(name).__mro__)
    return next((built_in[place] for place in places if place in built_in), None)


def model_class(typed: str) -> "type[Recommender[Any]]":
    from recommenders.base import Recommender

    name = model_name(typed)
    kind = resolve_name(MODELS[name]) if name in MODELS else plugins.load("model", name)
    if not (isinstance(kind, type) and issubclass(kind, Recommender)):
        raise InputError(f"{name} is not a subclass of recommenders.api.Recommender.")
    if missing := [part for part in ("config_class", "scenarios") if not hasattr(kind, part)]:
        raise InputError(f"{name} must set {' and '.join(missing)}.")
    if isinstance(kind.scenarios, str) or not set(kind.scenarios) <= set(SCENARIOS):
        raise InputError(f"The scenarios of {name} must be a tuple of some of {', '.join(SCENARIOS)}.")
    return kind
