"""DiffuASR: Liu et al., "Diffusion Augmentation for Sequential Recommendation", CIKM 2023, arXiv 2309.12858.

A U-Net learns the first items of long histories from the rest. It then invents items to precede every user's history,
and a BERT4Rec trains on the result. Diffusion never scores an item.

It has four stages: ``pretrain`` trains a first recommender, ``generator`` trains the U-Net on that recommender's item
vectors, ``augment`` invents the items, and ``train`` trains the final recommender. Invented items are never hidden from
a ranking.

The default generator is not that of the authors' code (liuqidong07/DiffuASR at 1649c5a). Theirs makes ten channels of
output from eight, so its predictions span at most 513 of the 640 directions of the noise. The rest of the noise is
never removed, and its items are no better than random ones. The default is wider and predicts the clean vectors.
``--preset authors`` restores theirs, and these departures remain:

- The generator's condition holds no held-out item.
- The diffused vectors are the pre-trained recommender's, frozen and scaled to unit variance.
- Guidance is classifier-free by default. Classifier guidance aims at the first real item, has the usual sign and scale,
  and acts only in sampling.
- The recommenders use the encoder and the masking of ``bert4rec``, without its output layer.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from recommenders.batches import BatchKind
from recommenders.diffusion.config import DiffusionConfig, Steps
from recommenders.diffusion.control import ControlConfig
from recommenders.diffusion.guidance import beyond_condition, unconditional_rows
from recommenders.diffusion.process import Denoiser, Prediction
from recommenders.diffusion.samplers import ReverseStep, SamplerName, reverse_steps, sample
from recommenders.diffusion.schedules import Schedule, SharedSchedule
from recommenders.diffusion.sequence_schedules import scaled_linear
from recommenders.diffusion.timesteps import antithetic_timesteps
from recommenders.errors import InputError
from recommenders.inputs import Histories, Queries, TrainingData
from recommenders.layers.losses import catalogue_loss, pair_loss
from recommenders.layers.packing import Packing
from recommenders.layers.unet import GROUPS, SIDE, UNet
from recommenders.sequential.base import SequenceRecommender, pieces
from recommenders.sequential.batches import Masked, latest, masked_windows
from recommenders.sequential.encoder import EncoderConfig, ItemEncoder
from recommenders.stages import After, Objective, OnLoss, OnValidation, Pass, Stage, Step

WIDTH = SIDE**2  # of the vectors that are diffused, whatever ``hidden`` is


class DiffuASRConfig(ControlConfig, EncoderConfig, DiffusionConfig):
    """The defaults start from the authors' for Yelp. ``lr``, ``l2`` and ``hidden`` are the final recommender's."""

    starts_from: ClassVar = "noise"
    diffusion_settings: ClassVar = frozenset({"guidance"})
    earlier_values: ClassVar = {"augmentation": "diffusion", "generator_width": 8, "prediction": "noise"}

    batch_size: PositiveInt = 512
    history: PositiveInt = 199
    """The number of latest events that the final recommender keeps. The authors' 200 slots include the mask."""
    heads: PositiveInt = 1
    mask_rate: Annotated[float, Field(gt=0, le=1)] = 0.6
    """The share of a history that both recommenders mask."""
    loss: Literal["pair", "cross-entropy"] = "pair"
    """The loss of both recommenders."""
    augmentation: Literal["diffusion", "random", "disabled"] = "diffusion"
    """What invents the items. ``random`` draws them uniformly, and ``disabled`` invents none."""
    invented: PositiveInt = 10
    """The number of items put before each history. The generator learns from users with more than ``invented`` + 2
    training events."""
    augmenter_lr: PositiveFloat = 1e-3
    """The learning rate of the pre-training and the generator, whose vectors always have width 64."""
    augmenter_history: PositiveInt = 199
    """The number of latest events that those two keep."""
    generator_width: Annotated[int, Field(gt=0, multiple_of=GROUPS)] = 32
    """The U-Net's first and last number of channels. The authors' is 8."""
    prediction: Prediction = "x0"
    """What the U-Net predicts. The authors' predicts the noise."""
    generator_patience: PositiveInt = 100
    """The generator stops after this many epochs without a lower training loss."""
    steps: Steps = 1000
    schedule: Literal["scaled-linear", SharedSchedule] = "scaled-linear"
    inference_steps: PositiveInt | None = 5
    sampler: SamplerName = "ddim"
    guidance: Literal["classifier-free", "classifier"] = "classifier-free"
    """The kind of guidance in sampling."""
    guidance_scale: NonNegativeFloat = 1.0
    """The strength of the guidance. 0 is the conditional prediction alone."""

    def authors_schedule(self) -> Schedule:
        return scaled_linear(self.steps)

    def reverse_steps(self) -> list[ReverseStep]:
        """DDIM's spacing, which starts one stride below the top: 800, 600, ..., 0."""
        if not self.diffusion:
            return super().reverse_steps()
        count = self.inference_steps or self.steps
        top = self.steps - self.steps // count if count > 1 else self.steps - 1
        return reverse_steps(self.alpha_bars()[: top + 1], self.sampler, count)


class Generator(nn.Module):
    """Denoises (batch, invented, 64) vectors, each of which is one channel of an 8 by 8 image."""

    def __init__(self, invented: int, width: int) -> None:
        super().__init__()
        self.unet = UNet(invented, invented, condition=WIDTH, width=width)
        self.no_condition = nn.Parameter(torch.zeros(WIDTH))

    def forward(self, noisy: Tensor, timesteps: Tensor, conditions: Tensor) -> Tensor:
        return self.unet.forward(noisy.reshape(len(noisy), -1, SIDE, SIDE), timesteps, conditions).flatten(2)


class Openings(nn.Module):
    """The items invented for each user."""

    def __init__(self, users: int, invented: int) -> None:
        super().__init__()
        self.items = nn.Buffer(torch.zeros(users, invented, dtype=torch.long))

    def before(self, users: Tensor, histories: Histories) -> Histories:
        rows, items = histories.pairs()
        own_rows = torch.arange(len(users), device=users.device)[:, None].expand(-1, self.items.shape[1]).flatten()
        rows, order = torch.cat([own_rows, rows]).sort(stable=True)
        return Histories.from_sorted(rows, torch.cat([self.items[users].flatten(), items])[order], len(users))


class DiffuASR(SequenceRecommender[DiffuASRConfig]):
    """Diffusion invents the start of each history, and BERT4Rec trains on the result."""

    config_class = DiffuASRConfig
    cold_start = ()  # it invents an opening for each training user
    small_settings: ClassVar = {
        "hidden": 32,
        "layers": 1,
        "history": 15,
        "dropout": 0.0,
        "lr": 0.03,
        "loss": "cross-entropy",
        "batch_size": 400,
        "mask_rate": 0.3,
        "invented": 2,
        "generator_width": 8,
        "augmenter_history": 3,
        "inference_steps": 2,
    }
    affects: ClassVar = (
        dict.fromkeys(["invented", "generator_width", "generator_patience", "guidance"], "generator")
        | dict.fromkeys(["steps", "schedule", "noise", "prediction", "diffusion"], "generator")
        | dict.fromkeys(["inference_steps", "sampler", "guidance_scale"], "augment")
        | dict.fromkeys(["lr", "l2", "weight_decay", "hidden", "history"], "train")
    )

    def __init__(self, config: DiffuASRConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        guide_config = config.model_copy(update={"hidden": WIDTH, "history": config.augmenter_history})
        self.guide = ItemEncoder(guide_config, data.item_count, causal=False)
        self.generator = Generator(config.invented, config.generator_width)
        self.openings = Openings(data.user_count, 0 if config.augmentation == "disabled" else config.invented)
        self.encoder = ItemEncoder(config, data.item_count, causal=False)
        self.process = config.process(config.prediction)

    @classmethod
    def check(cls, config: DiffuASRConfig, data: TrainingData) -> None:
        super().check(config, data)
        if config.augmentation == "diffusion" and not (data.histories.lengths > config.invented + 2).any():
            raise InputError(
                f"DiffuASR learns from users with more than invented + 2 = {config.invented + 2} training events, "
                f"and the most that any has is {int(data.histories.lengths.max())}."
            )
        if WIDTH % config.heads:
            raise InputError(f"heads ({config.heads}) must divide the width of the pre-trained recommender, {WIDTH}.")
        if config.guidance == "classifier" and not config.diffusion:
            raise InputError("guidance=classifier steers a noisy state, and with diffusion=false there is none.")
        if config.guidance == "classifier" and config.augmenter_history < config.invented:
            raise InputError(
                "guidance=classifier reads every invented item: set augmenter_history to invented or more."
            )

    def stages(self) -> Sequence[Stage]:
        config = self.config
        if config.augmentation == "disabled":
            return super().stages()
        if config.augmentation == "random":
            return [Stage("augment", [Step(self.invent_at_random)], After(1), self.openings), *super().stages()]

        def augmenter(name: str, part: nn.Module, batches: BatchKind, loss: Callable[[Any], Tensor]) -> list[Pass]:
            return [
                Pass(batches, config.batch_size, [Objective(name, loss, [*part.parameters()], config.augmenter_lr)])
            ]

        pretrain = augmenter("pretrain", self.guide, self.plain_examples, partial(self.cloze_loss, self.guide))
        generate = augmenter("generator", self.generator, self.real_openings, self.generator_loss)
        return [
            Stage("pretrain", pretrain, OnValidation(config.check_every, lambda: self.guide_score), self.guide),
            Stage("generator", generate, OnLoss(config.generator_patience), self.generator),
            Stage("augment", [Step(self.invent)], After(1), self.openings),
            *super().stages(),
        ]

    def cloze_loss(self, encoder: ItemEncoder, batch: Masked) -> Tensor:
        states = encoder.forward(batch).index_select(0, batch.places)
        if self.config.loss == "pair":
            return pair_loss(states, encoder.vectors(batch.targets), encoder.vectors(batch.negatives)).mean()
        return catalogue_loss(states, encoder.catalogue, batch.targets)

    def plain_examples(self, data: TrainingData, batch_size: int) -> Iterator[Masked]:
        slots = self.config.augmenter_history + 1
        return masked_windows(data, data.histories, batch_size, slots, None, self.config.mask_rate, copies=1)

    def guide_score(self, queries: Queries) -> Tensor:
        states = [self.guide.next_states(piece.histories) for piece in pieces(queries, self.config.augmenter_history)]
        return torch.cat(states) @ self.guide.catalogue.T

    def unit_table(self) -> Tensor:
        """The pre-trained item vectors, scaled to unit variance."""
        table = self.guide.catalogue.detach()
        return table / table.std()

    def conditions(self, histories: Histories) -> Tensor:
        """The sum of each history's latest vectors."""
        recent = latest(histories, self.config.augmenter_history)
        return F.embedding_bag(
            recent.pairs()[1], self.unit_table(), recent.lengths.cumsum(0) - recent.lengths, mode="sum"
        )

    def real_openings(self, data: TrainingData, batch_size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The first items of each long history, (batch, invented, 64), and the condition from the rest."""
        count = self.config.invented
        users = (data.histories.lengths > count + 2).nonzero()[:, 0]
        long = data.histories[users[torch.randperm(len(users), device=data.device)]]
        openings = self.unit_table()[long.items[long.starts[:, None] + torch.arange(count, device=data.device)]]
        conditions = self.conditions(replace(long, starts=long.starts + count))
        return zip(torch.split(openings, batch_size), torch.split(conditions, batch_size), strict=True)

    def generator_loss(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        clean, conditions = batch
        if self.config.guidance == "classifier-free":
            conditions = torch.where(unconditional_rows(conditions), self.generator.no_condition, conditions)
        timesteps = antithetic_timesteps(len(clean), self.process.steps, clean.device)
        noisy, target = self.process.corrupt(clean, timesteps)
        return F.mse_loss(self.generator(noisy, timesteps, conditions), target)

    def guided(self, histories: Histories) -> Denoiser:
        """The generator's prediction for these histories' openings, with guidance."""
        generator, scale, conditions = self.generator, self.config.guidance_scale, self.conditions(histories)

        def classifier_free(noisy: Tensor, timesteps: Tensor) -> Tensor:
            both = torch.cat([conditions, generator.no_condition.expand_as(conditions)])
            conditional, unconditional = generator.forward(noisy.repeat(2, 1, 1), timesteps.repeat(2), both).chunk(2)
            return beyond_condition(conditional, unconditional, scale)

        def classifier(noisy: Tensor, timesteps: Tensor) -> Tensor:
            noise_scale = self.process.noise_scale[timesteps, None, None]
            step = scale * noise_scale * self.guide_gradient(noisy, histories)
            if self.config.prediction == "x0":  # what is taken from the noise is added to the signal
                step = -step * noise_scale / self.process.signal_scale[timesteps, None, None]
            return generator.forward(noisy, timesteps, conditions) - step

        return classifier if self.config.guidance == "classifier" else classifier_free

    def guide_gradient(self, noisy: Tensor, histories: Histories) -> Tensor:
        """Of the log-probability that the pre-trained recommender gives a history's first item, after ``noisy``."""
        guide, (rows, count, _) = self.guide, noisy.shape
        present = histories.lengths > 0
        firsts = guide.vectors(histories.items[histories.starts * present])
        packing = Packing(torch.full_like(histories.starts, count + 1), rows * (count + 1), count + 1)
        with torch.enable_grad():
            noisy = noisy.detach().requires_grad_()
            slots = torch.cat([noisy * guide.catalogue.std(), guide.table[-1].expand(rows, 1, -1)], dim=1)
            states = guide.encode(slots.flatten(0, 1), packing, last_only=True)
            return torch.autograd.grad((F.logsigmoid((states * firsts).sum(1)) * present).sum(), noisy)[0]

    def invented_for(self, histories: Histories) -> Tensor:
        """An opening for each history, (histories, invented). A sampled vector becomes its nearest item by cosine."""
        config, noise, directions = self.config, self.process.noise, F.normalize(self.guide.catalogue)
        state = noise(directions.new_empty(len(histories), config.invented, WIDTH))
        vectors = sample(self.process.clean_estimator(self.guided(histories)), state, config.reverse_steps(), noise)
        return (vectors @ directions.T).argmax(2)

    def invent(self) -> None:
        for start in range(0, self.data.user_count, self.config.batch_size):
            users = slice(start, start + self.config.batch_size)
            self.openings.items[users] = self.invented_for(self.data.histories[users])

    def invent_at_random(self) -> None:
        self.openings.items.random_(self.data.item_count)

    def examples(self, data: TrainingData, batch_size: int) -> Iterator[Masked]:
        histories = self.openings.before(torch.arange(data.user_count, device=data.device), data.histories)
        return masked_windows(
            data, histories, batch_size, self.config.history + 1, None, self.config.mask_rate, copies=1
        )

    def objective(self) -> Objective:
        return replace(super().objective(), parameters=list(self.encoder.parameters()))

    def loss(self, batch: Masked) -> Tensor:
        return self.cloze_loss(self.encoder, batch)

    def states(self, queries: Queries) -> Tensor:
        histories = self.openings.before(queries.users, queries.histories)
        return self.encoder.next_states(latest(histories, self.config.history))

    def candidates(self) -> Tensor:
        return self.encoder.catalogue
