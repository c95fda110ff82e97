"""The built-in models by name. A model is imported only when it is asked for."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

from recommenders.names import fold, match_name

if TYPE_CHECKING:
    from recommenders.base import Recommender

COLLABORATIVE_MODELS = {
    "diffrec": "recommenders.collaborative.diffrec:DiffRec",
    "ddrm": "recommenders.collaborative.ddrm:DDRM",
    "codigem": "recommenders.collaborative.codigem:Codigem",
    "cf-diff": "recommenders.collaborative.cf_diff:CFDiff",
    "bpr-mf": "recommenders.baselines.bpr_mf:BPRMF",
    "lightgcn": "recommenders.baselines.lightgcn:LightGCN",
    "itemknn": "recommenders.baselines.itemknn:ItemKNN",
    "rp3beta": "recommenders.baselines.rp3beta:RP3Beta",
    "ease": "recommenders.baselines.ease:Ease",
    "ials": "recommenders.baselines.ials:IALS",
    "multivae": "recommenders.baselines.multivae:MultiVAE",
    "popularity": "recommenders.baselines.popularity:Popularity",
}
MULTIMODAL_MODELS = {
    "diffmm": "recommenders.multimodal.diffmm:DiffMM",
    "mcdrec": "recommenders.multimodal.mcdrec:MCDRec",
    "ccdrec": "recommenders.multimodal.ccdrec:CCDRec",
    "bm3": "recommenders.baselines.bm3:BM3",
}

SEQUENTIAL_MODELS = {
    "diffurec": "recommenders.sequential.diffurec:DiffuRec",
    "diffuasr": "recommenders.sequential.diffuasr:DiffuASR",
    "t-diffrec": "recommenders.sequential.t_diffrec:TDiffRec",
    "cadirec": "recommenders.sequential.cadirec:CaDiRec",
    "cddrec": "recommenders.sequential.cddrec:CDDRec",
    "seq-diffrec": "recommenders.sequential.seq_diffrec:SeqDiffRec",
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
ALIASES = {"dimm": "diffmm"}


def model_name(typed: str) -> str:
    return match_name(ALIASES.get(fold(typed), typed), MODELS, "model")


def model_class(name: str) -> "type[Recommender[Any]]":
    return cast("type[Recommender[Any]]", resolve_name(MODELS[model_name(name)]))
