"""CaDiRec: Cui et al., "Context Matters: Enhancing Sequential Recommendation with Context-aware Diffusion-based
Contrastive Learning", CIKM 2024, arXiv 2405.09369.

A few positions of a history are noised, and a denoiser proposes items for them from the rest. Two draws from its
proposals are the views of a contrastive loss for SASRec. Diffusion never scores an item.

It follows the authors' code (ziqiangcui/CaDiRec at 870f0dd), except that negatives avoid training items only, proposals
are always real items, and a batch with no selected position has a finite loss.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from recommenders.config import Dropout, Share
from recommenders.diffusion.config import DiffusionConfig
from recommenders.diffusion.control import ControlConfig
from recommenders.diffusion.samplers import SamplerName, sample
from recommenders.diffusion.schedules import Schedule, SharedSchedule, unscaled_sqrt
from recommenders.diffusion.sequence_schedules import DiffusionLMSteps
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.contrast import view_contrast
from recommenders.layers.dropout import Drop
from recommenders.layers.losses import pair_loss
from recommenders.layers.packing import Packing
from recommenders.layers.step_embedding import StepEmbedding
from recommenders.layers.transformer import (
    PostNormBlock,
    RelativeAttention,
    Transformer,
    initialise,
    layer_norm,
    small_table,
)
from recommenders.sequential.base import SequenceRecommender
from recommenders.sequential.batches import NextItems, user_windows
from recommenders.sequential.encoder import EncoderConfig, ItemEncoder

EXPANSION = 2  # of the feed-forward layers


class CaDiRecConfig(ControlConfig, EncoderConfig, DiffusionConfig):
    starts_from: ClassVar = "noise"
    diffusion_settings: ClassVar = frozenset({"views"})
    earlier_values: ClassVar = {"step_initialisation": "pytorch", "relative_attention": "deberta-paper"}

    steps: DiffusionLMSteps = 1000
    schedule: Literal["diffusion-lm", SharedSchedule] = "diffusion-lm"
    denoiser_layers: PositiveInt = 2
    """The number of the denoiser's blocks."""
    denoiser_dropout: Dropout = 0.2
    """The dropout in the denoiser."""
    step_initialisation: Literal["bert", "pytorch"] = "bert"
    """Under ``bert`` the step network's weights start at a deviation of 0.02, as the authors' do. ``pytorch`` is
    PyTorch's larger default."""
    relative_attention: Literal["deberta-code", "deberta-paper"] = "deberta-code"
    """When token i attends to token j, ``deberta-code`` uses the offset i - j in both position terms, as the layer that
    the authors import does. ``deberta-paper`` uses j - i for the position-to-content term."""
    selection_rate: Share = 0.1
    """The share of positions that are replaced."""
    proposals: PositiveInt = 10
    """The number of top items from which a replacement is drawn."""
    contrast_weight: NonNegativeFloat = 0.1
    """The weight of the contrastive term, beside the pair loss."""
    rounding_weight: NonNegativeFloat = 0.2
    """The weight of the term that rounds an estimate to its item."""
    mse_weight: NonNegativeFloat = 0.0
    """The weight of the estimate's squared error."""
    views: Literal["one-call", "chain"] = "one-call"
    """``one-call`` proposes from the training call, as the authors' code does. ``chain`` runs a reverse process, and
    only then do ``sampler`` and ``inference_steps`` apply."""
    sampler: SamplerName = "ancestral"

    def authors_schedule(self) -> Schedule:
        return unscaled_sqrt(self.steps)


@dataclass(frozen=True)
class Selected:
    sequences: NextItems
    places: Tensor  # the tokens to noise and replace


class ContextDenoiser(nn.Module):
    """A bidirectional encoder that knows only relative positions."""

    def __init__(self, config: CaDiRecConfig) -> None:
        super().__init__()
        width, dropout = config.hidden, config.denoiser_dropout
        self.step_embedding = StepEmbedding(config.steps, width)
        if config.step_initialisation == "bert":
            initialise(self.step_embedding)
        self.entry = nn.Sequential(layer_norm(width), Drop(config.dropout))
        distances, mirrored = small_table(2 * config.history, width), config.relative_attention == "deberta-paper"
        attentions = (
            RelativeAttention(width, config.heads, dropout, distances, mirrored) for _ in range(config.denoiser_layers)
        )
        self.transformer = Transformer(PostNormBlock(each, EXPANSION * width, dropout) for each in attentions)

    def forward(self, context: Tensor, packing: Packing, places: Tensor, noisy: Tensor, timesteps: Tensor) -> Tensor:
        """The clean estimate at ``places``, with ``noisy`` there and one timestep for each sequence."""
        tokens = context.index_copy(0, places, noisy) + packing.spread(self.step_embedding(timesteps))
        return self.transformer.forward(self.entry(tokens), packing).index_select(0, places)


class CaDiRec(SequenceRecommender[CaDiRecConfig]):
    """SASRec with a contrastive loss, whose views a denoiser proposes."""

    config_class = CaDiRecConfig
    small_settings: ClassVar = {
        "hidden": 32,
        "layers": 1,
        "denoiser_layers": 1,
        "history": 10,
        "dropout": 0.1,
        "lr": 0.01,
        "batch_size": 100,
    }

    def __init__(self, config: CaDiRecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.encoder = ItemEncoder(config, data.item_count, causal=True, expansion=EXPANSION)
        self.denoiser = ContextDenoiser(config)
        self.process = config.process()
        self.jitter = nn.Buffer(torch.tensor(config.first_noise_scale()), persistent=False)

    @classmethod
    def memory_needed(cls, config: CaDiRecConfig, data: TrainingData) -> int:
        return 4 * super().memory_needed(config, data)  # a batch is encoded three times, and denoised

    def examples(self, data: TrainingData, batch_size: int) -> Iterator[Selected]:
        windows = user_windows(data, batch_size, self.config.history)
        selected = torch.rand(windows.whole.tokens, device=data.device) < self.config.selection_rate
        return map(Selected, windows.next_items(data), windows.places(selected))

    def loss(self, batch: Selected) -> Tensor:
        diffusion_loss, views = self.propose(batch)
        ranking_loss, contrast_loss = self.recommender_losses(batch.sequences, views)
        return ranking_loss + self.config.contrast_weight * contrast_loss + diffusion_loss

    def propose(self, batch: Selected) -> tuple[Tensor, Tensor]:
        """The denoiser's weighted losses, and the items of the two views, (2, tokens)."""
        config, places, packing, items = self.config, batch.places, batch.sequences.packing, batch.sequences.items
        if not len(places):
            return self.encoder.table.new_zeros(()), items.expand(2, -1)
        exact = self.encoder.vectors(items)
        context = exact.addcmul(self.jitter, torch.randn_like(exact))
        timesteps, rows = self.process.uniform_timesteps(len(packing)), packing.rows[places]
        noisy, clean = self.process.corrupt(context.index_select(0, places), timesteps[rows])
        estimate = self.denoiser.forward(context, packing, places, noisy, timesteps)

        logits = estimate @ self.candidates().T
        selected_in_row = torch.searchsorted(rows, rows, right=True) - torch.searchsorted(rows, rows)
        rounding = (F.cross_entropy(logits, items[places], reduction="none") / selected_in_row).sum() / len(packing)
        loss = config.rounding_weight * rounding
        if config.mse_weight:
            loss = loss + config.mse_weight * F.mse_loss(estimate, clean)

        with torch.no_grad():
            if config.views == "chain":
                logits = self._chain(context, packing, places) @ self.candidates().T
            best = logits.topk(min(config.proposals, self.data.item_count)).indices
            drawn = best.gather(1, torch.randint(best.shape[1], (len(places), 2), device=places.device))
        return loss, items.repeat(2, 1).index_copy_(1, places, drawn.T)

    def _chain(self, context: Tensor, packing: Packing, places: Tensor) -> Tensor:
        def estimate(noisy: Tensor, timesteps: Tensor) -> Tensor:
            return self.denoiser.forward(context, packing, places, noisy, timesteps[:1].expand(len(packing)))

        noise = self.process.noise
        return sample(estimate, noise(context[places]), self.config.reverse_steps(), noise)

    def recommender_losses(self, batch: NextItems, views: Tensor) -> tuple[Tensor, Tensor]:
        """The pair loss and the contrastive loss, from one pass over the sequences and both views."""
        encoder, packing = self.encoder, batch.packing * 3
        own, targets, negatives = encoder.vectors(torch.cat([batch.items, batch.targets, batch.negatives])).chunk(3)
        states = encoder.encode(torch.cat([own, encoder.vectors(views.flatten()).detach()]), packing)
        ranking = pair_loss(states[: len(own)], targets, negatives).mean()
        return ranking, view_contrast(states.index_select(0, packing.last[len(batch.packing) :]))

    def states(self, queries: Queries) -> Tensor:
        return self.encoder.next_states(queries.histories)

    def candidates(self) -> Tensor:
        return self.encoder.catalogue
