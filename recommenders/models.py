"""The built-in models and their configs, to subclass. Users reach this module as ``api.models``."""

from recommenders.baselines.bert4rec import BERT4Rec, BERT4RecConfig
from recommenders.baselines.bm3 import BM3, BM3Config
from recommenders.baselines.bpr_mf import BPRMF, BPRConfig
from recommenders.baselines.bspm import BSPM, BSPMConfig
from recommenders.baselines.ease import Ease, EaseConfig
from recommenders.baselines.emcdr import EMCDR, EMCDRConfig
from recommenders.baselines.feature_knn import FeatureKNN, FeatureKNNConfig
from recommenders.baselines.freedom import Freedom, FreedomConfig
from recommenders.baselines.gru4rec import GRU4Rec, GRU4RecConfig
from recommenders.baselines.ials import IALS, IALSConfig
from recommenders.baselines.itemknn import ItemKNN, ItemKNNConfig
from recommenders.baselines.lightgcn import LightGCN, LightGCNConfig
from recommenders.baselines.multivae import MultiVAE, MultiVAEConfig
from recommenders.baselines.popularity import Popularity
from recommenders.baselines.ptupcdr import PTUPCDR, PTUPCDRConfig
from recommenders.baselines.rp3beta import RP3Beta, RP3BetaConfig
from recommenders.baselines.sasrec import SASRec, SASRecConfig
from recommenders.baselines.slim import SLIM, SLIMConfig
from recommenders.baselines.stan import STAN, STANConfig
from recommenders.baselines.stosa import STOSA, STOSAConfig
from recommenders.baselines.visit_count import VisitCount, VisitCountConfig
from recommenders.collaborative.cf_diff import CFDiff, CFDiffConfig
from recommenders.collaborative.codigem import Codigem, CodigemConfig
from recommenders.collaborative.ddrm import DDRM, DDRMConfig
from recommenders.collaborative.diffrec import DiffRec, DiffRecConfig
from recommenders.collaborative.flowcf import FlowCF, FlowCFConfig
from recommenders.collaborative.giffcf import GiffCF, GiffCFConfig
from recommenders.collaborative.l_diffrec import LDiffRec, LDiffRecConfig
from recommenders.cross_domain.diffcdr import DiffCDR, DiffCDRConfig
from recommenders.multimodal.ccdrec import CCDRec, CCDRecConfig
from recommenders.multimodal.diffmm import DiffMM, DiffMMConfig
from recommenders.multimodal.mcdrec import MCDRec, MCDRecConfig
from recommenders.poi.diff_poi import DiffPOI, DiffPOIConfig
from recommenders.sequential.adrec import ADRec, ADRecConfig
from recommenders.sequential.cadirec import CaDiRec, CaDiRecConfig
from recommenders.sequential.cddrec import CDDRec, CDDRecConfig
from recommenders.sequential.diffuasr import DiffuASR, DiffuASRConfig
from recommenders.sequential.diffurec import DiffuRec, DiffuRecConfig
from recommenders.sequential.dreamrec import DreamRec, DreamRecConfig
from recommenders.sequential.preferdiff import PreferDiff, PreferDiffConfig
from recommenders.sequential.seq_diffrec import SeqDiffRec, SeqDiffRecConfig
from recommenders.sequential.t_diffrec import TDiffRec, TDiffRecConfig

__all__ = [
    "BM3",
    "BPRMF",
    "BSPM",
    "DDRM",
    "EMCDR",
    "IALS",
    "PTUPCDR",
    "SLIM",
    "STAN",
    "STOSA",
    "ADRec",
    "ADRecConfig",
    "BERT4Rec",
    "BERT4RecConfig",
    "BM3Config",
    "BPRConfig",
    "BSPMConfig",
    "CCDRec",
    "CCDRecConfig",
    "CDDRec",
    "CDDRecConfig",
    "CFDiff",
    "CFDiffConfig",
    "CaDiRec",
    "CaDiRecConfig",
    "Codigem",
    "CodigemConfig",
    "DDRMConfig",
    "DiffCDR",
    "DiffCDRConfig",
    "DiffMM",
    "DiffMMConfig",
    "DiffPOI",
    "DiffPOIConfig",
    "DiffRec",
    "DiffRecConfig",
    "DiffuASR",
    "DiffuASRConfig",
    "DiffuRec",
    "DiffuRecConfig",
    "DreamRec",
    "DreamRecConfig",
    "EMCDRConfig",
    "Ease",
    "EaseConfig",
    "FeatureKNN",
    "FeatureKNNConfig",
    "FlowCF",
    "FlowCFConfig",
    "Freedom",
    "FreedomConfig",
    "GRU4Rec",
    "GRU4RecConfig",
    "GiffCF",
    "GiffCFConfig",
    "IALSConfig",
    "ItemKNN",
    "ItemKNNConfig",
    "LDiffRec",
    "LDiffRecConfig",
    "LightGCN",
    "LightGCNConfig",
    "MCDRec",
    "MCDRecConfig",
    "MultiVAE",
    "MultiVAEConfig",
    "PTUPCDRConfig",
    "Popularity",
    "PreferDiff",
    "PreferDiffConfig",
    "RP3Beta",
    "RP3BetaConfig",
    "SASRec",
    "SASRecConfig",
    "SLIMConfig",
    "STANConfig",
    "STOSAConfig",
    "SeqDiffRec",
    "SeqDiffRecConfig",
    "TDiffRec",
    "TDiffRecConfig",
    "VisitCount",
    "VisitCountConfig",
]  # fmt: skip
