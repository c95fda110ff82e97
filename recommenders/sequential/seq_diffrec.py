"""A reconstruction of DiffRec: Du et al., "Sequential Recommendation with Diffusion Models", arXiv 2304.04541.

The target takes the last slot of the sequence, and only that slot is noised. A bidirectional Transformer recovers it,
under squared error and cross-entropy. Scoring predicts straight from the noisiest step, and averages several draws.

It is unrelated to the collaborative DiffRec. The authors released no code, so its figures are not a reproduction. The
method is known here from the abstract and from others' summaries, which also say that steps are importance-sampled.
This project chose the rest:

- Every prefix is an example. The blocks are post-norm, and the head is tied to the item table.
- The two terms of the loss weigh alike, and there is no prior term.
- Items are jittered by the first step's noise, in training only.
- Item vectors enter the diffusion at a fixed length. Left free, they grow until the network can read the target from
  its own slot, and the loss then falls while validation gets worse.
- The item table starts at deviation 0.02, tokens are normalised on entry, the step's sinusoid has a twentieth of its
  usual size, and attention starts by passing on the mean of its inputs. With BERT's plain start, validation stays near
  popularity's for several epochs.
- All the default sizes are this project's.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from recommenders.config import Dropout
from recommenders.diffusion.config import DiffusionConfig
from recommenders.diffusion.control import ControlConfig
from recommenders.diffusion.query_noise import QueryNoise
from recommenders.diffusion.samplers import SamplerName, sample
from recommenders.diffusion.schedules import Schedule, SharedSchedule, unscaled_sqrt
from recommenders.diffusion.sequence_schedules import DiffusionLMSteps
from recommenders.diffusion.timesteps import ImportanceSampler
from recommenders.inputs import Queries, TrainingData
from recommenders.layers.losses import weighted_catalogue_loss, with_bias
from recommenders.layers.norms import unit_rows
from recommenders.layers.packing import Packing
from recommenders.layers.step_embedding import interleaved_codes
from recommenders.layers.transformer import PostNormBlock, SelfAttention, Transformer, layer_norm, small_table
from recommenders.sequential.base import SequenceConfig, SequenceRecommender, pieces
from recommenders.sequential.batches import Prefixes, prefixes, query_sequences
from recommenders.stages import SCORING

POSITION_DEVIATION = 0.2
STEP_CODE_SIZE = 0.05  # at full size, the codes of a thousand steps drown the items in most coordinates
PASS_THROUGH = 2.0  # the multiple of the identity that attention's value and output maps start with


class SeqDiffRecConfig(ControlConfig, SequenceConfig, DiffusionConfig):
    starts_from: ClassVar = "noise"
    diffusion_settings: ClassVar = frozenset({"draws"})

    hidden: PositiveInt = 128
    dropout: Dropout = 0.2
    steps: DiffusionLMSteps = 1000
    schedule: Literal["diffusion-lm", SharedSchedule] = "diffusion-lm"
    inference_steps: PositiveInt | None = 1
    sampler: SamplerName = "ancestral"
    draws: PositiveInt = 10
    """The number of estimates that scoring averages."""
    item_scale: PositiveFloat = 0.2
    """The root mean square of an item's vector in the diffusion. The jitter is 0.153 at 1,000 steps and 0.84 at 2, so
    fewer ``steps`` call for a larger scale."""

    def authors_schedule(self) -> Schedule:
        return unscaled_sqrt(self.steps)


class SeqDiffRec(SequenceRecommender[SeqDiffRecConfig]):
    """Diffusion of a sequence's last slot (a reconstruction: the authors released no code)."""

    config_class = SeqDiffRecConfig
    version = 2
    small_settings: ClassVar = {
        "hidden": 16,
        "layers": 1,
        "history": 2,
        "steps": 2,
        "item_scale": 1,
        "draws": 2,
        "lr": 0.02,
    }
    affects: ClassVar = {"inference_steps": SCORING, "sampler": SCORING, "draws": SCORING}

    def __init__(self, config: SeqDiffRecConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        width = config.hidden
        self.table = small_table(data.item_count + 1, width)
        self.positions = nn.Parameter(torch.randn(config.history + 1, width) * POSITION_DEVIATION)
        self.item_bias = nn.Parameter(torch.zeros(data.item_count))
        self.step_codes = nn.Buffer(STEP_CODE_SIZE * interleaved_codes(config.steps, width), persistent=False)
        self.entry = layer_norm(width)
        attentions = [SelfAttention(width, config.heads, config.dropout) for _ in range(config.layers)]
        self.transformer = Transformer(PostNormBlock(each, 4 * width, config.dropout) for each in attentions)
        # The last slot holds noise, so only attention can bring it the history. It starts by passing on the mean.
        for each in attentions:
            for weight in (each.project.weight[-width:], each.output.weight):
                weight.detach().diagonal().add_(PASS_THROUGH)
        self.process = config.process()
        self.jitter = nn.Buffer(torch.tensor(config.first_noise_scale()), persistent=False)
        self.timesteps = ImportanceSampler(self.process.steps)
        self.query_noise = QueryNoise(config.noise)
        self.draws = config.draws if config.diffusion else 1  # a control's would all be alike

    def examples(self, data: TrainingData, batch_size: int) -> Iterator[Prefixes]:
        return prefixes(data, batch_size, self.config.history, with_target=True)

    def vectors(self, items: Tensor) -> Tensor:
        """Their length is fixed. Left free, it grows until the target can be read through the noise."""
        return self.config.item_scale * math.sqrt(self.config.hidden) * unit_rows(self.table.index_select(0, items))

    def denoise(self, slots: Tensor, packing: Packing, noisy: Tensor, timesteps: Tensor) -> Tensor:
        """The clean estimate, with ``noisy`` in place of each sequence's last slot."""
        tokens = slots.index_copy(0, packing.last, noisy) + self.positions.index_select(0, packing.ages)
        tokens = tokens + self.step_codes.index_select(0, packing.spread(timesteps))
        return self.transformer.forward(self.entry(tokens), packing, last_only=True)

    def loss(self, batch: Prefixes) -> Tensor:
        packing, exact = batch.packing, self.vectors(batch.items)
        slots = exact.addcmul(self.jitter, torch.randn_like(exact))
        timesteps, weights = self.timesteps.draw(len(packing))
        noisy, clean = self.process.corrupt(slots.index_select(0, packing.last), timesteps)
        estimate = self.denoise(slots, packing, noisy, timesteps)
        clean = torch.where(timesteps[:, None] == 0, exact.index_select(0, packing.last), clean)
        errors, shares = (estimate - clean).square().mean(1), weights / len(packing)
        head = with_bias(estimate, self.table[:-1], self.item_bias)
        rounding, each_rounding = weighted_catalogue_loss(*head, batch.targets, shares)
        self.timesteps.record(timesteps, errors + each_rounding)
        return (shares * errors).sum() + rounding

    def states(self, queries: Queries) -> Tensor:
        draws, width = self.draws, self.config.hidden
        sequences = query_sequences(queries.histories, self.data.item_count, with_slot=True)
        packing, slots = sequences.packing * draws, self.vectors(sequences.items).repeat(draws, 1)
        copies = torch.arange(len(packing), device=slots.device)
        noise = self.query_noise.for_queries(queries[copies % len(queries)], parts=copies // len(queries))
        start = self.process.noised(slots.index_select(0, packing.last), -1, noise)
        estimates = sample(partial(self.denoise, slots, packing), start, self.config.reverse_steps(), noise)
        return estimates.view(draws, -1, width).mean(0)

    def logits(self, states: Tensor) -> Tensor:
        return F.linear(states, self.table[:-1], self.item_bias)

    def score(self, queries: Queries) -> Tensor:
        parts = pieces(queries, self.config.history, self.config.hidden, copies=self.draws)
        return self.logits(torch.cat([self.states(piece) for piece in parts]))
