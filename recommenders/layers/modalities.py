"""What the multimodal models do with item features."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recommenders.errors import InputError
from recommenders.inputs import TrainingData
from recommenders.layers.neighbours import blocks
from recommenders.layers.sparse import SparseMatrix
from recommenders.layers.top import top_items
from recommenders.memory import TRAINED_WEIGHT_BYTES


class ItemFeatures(nn.Module):
    """Each modality's table, which starts as the raw features, and its affine projection."""

    def __init__(self, data: TrainingData, projection: Callable[[int], nn.Module], trainable: bool) -> None:
        super().__init__()
        self.tables = nn.ParameterList(nn.Parameter(raw.clone(), trainable) for raw in data.features.values())
        self.projections = nn.ModuleList(projection(raw.shape[1]) for raw in data.features.values())

    @staticmethod
    def bytes_needed(data: TrainingData, trainable: bool) -> int:
        return (TRAINED_WEIGHT_BYTES if trainable else 8) * sum(raw.numel() for raw in data.features.values())

    def forward(self, items: Tensor | None = None) -> list[Tensor]:
        """One (items, width) for each modality: of these items, or of all."""
        tables = self.tables if items is None else (table.index_select(0, items) for table in self.tables)
        return [project(table) for project, table in zip(self.projections, tables, strict=True)]


def nearest_items(features: Tensor, count: int) -> Tensor:
    """Each item's most similar items by cosine, itself first. An item whose features are all zero has only itself."""
    unit, own = F.normalize(features), torch.arange(len(features), device=features.device)
    nearest = own.new_empty(len(unit), min(count, len(unit)))
    for items in blocks(len(unit), len(unit)):
        cosines = unit[items] @ unit.T
        cosines.diagonal(items.start).fill_(2)
        nearest[items] = top_items(cosines, nearest.shape[1], own[items])
    return torch.where(features.any(1, keepdim=True), nearest, own[:, None])


def item_graph(nearest: Tensor, modalities: Sequence[str], image_weight: float) -> SparseMatrix:
    """FREEDOM's graph, from each modality's ``nearest_items``. Every row sums to 1.

    Images have ``image_weight``, and the other modalities share the rest.
    """
    count, items, links = nearest.shape
    shares = [1 / count] * count
    if count > 1 and "image" in modalities:
        shares = [image_weight if name == "image" else (1 - image_weight) / (count - 1) for name in modalities]
    rows = torch.arange(items, device=nearest.device).repeat_interleave(links).repeat(count)
    values = torch.tensor(shares, device=nearest.device).repeat_interleave(items * links) / links
    return SparseMatrix(rows, nearest.flatten(), values, (items, items))


def require_features(data: TrainingData, model: str) -> None:
    if not data.features:
        raise InputError(f"{model} needs item features, and this dataset has none.")
