"""DiffRec: Wang et al., "Diffusion Recommender Model", SIGIR 2023, arXiv 2304.04971.

A tanh network learns to recover a user's row of the interaction matrix from a copy with a little noise and much
dropout. To score, it runs the reverse process from the user's own row, not from noise.

It follows the authors' code (YiyanXu/DiffRec at d35a6c6). Timesteps are importance-sampled, and the loss always has its
SNR weights, as theirs has whatever its flag says. Users without held-out items are left out of the metrics, where
theirs counts them as zeros.
"""

from collections.abc import Callable
from typing import ClassVar, TypeVar

from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from recommenders.collaborative.row_diffusion import RowDiffusion, RowDiffusionConfig
from recommenders.config import Dropout
from recommenders.diffusion.config import Steps
from recommenders.diffusion.encoded_chain import EncodedChain
from recommenders.diffusion.process import Denoiser
from recommenders.inputs import TrainingData
from recommenders.layers.losses import decoded_errors
from recommenders.layers.mirror_mlp import MirrorMLP
from recommenders.layers.sparse import SparseMatrix
from recommenders.memory import autoencoder_bytes


class DiffRecConfig(RowDiffusionConfig):
    batch_size: PositiveInt = 400
    steps: Steps = 100
    hidden: PositiveInt = 1000
    """The width of the hidden layer. The authors' ``dims`` of [200,600] is ``hidden=600`` with ``bottleneck=200``."""
    bottleneck: NonNegativeInt = 0
    """If it is not 0, there are three hidden layers, of widths ``hidden``, this and ``hidden``. The default search
    holds it at 0, whatever the preset has."""
    dropout: Dropout = 0.5
    """The dropout on the noisy row. At the authors' noise levels it is the main corruption."""


ConfigT = TypeVar("ConfigT", bound=DiffRecConfig)


class DiffRec(RowDiffusion[ConfigT]):
    """Diffusion over a user's row of interactions."""

    config_class = DiffRecConfig
    small_settings: ClassVar = {"hidden": 64, "steps": 5, "batch_size": 50, "lr": 0.003}

    def __init__(self, config: ConfigT, data: TrainingData) -> None:
        super().__init__(config, data)
        widths = [config.bottleneck, config.hidden] if config.bottleneck else [config.hidden]
        self.network = MirrorMLP(data.item_count, widths, config.dropout)

    @classmethod
    def memory_needed(cls, config: ConfigT, data: TrainingData) -> int:
        return autoencoder_bytes(data, config.hidden, config.batch_size)

    def denoiser(self, rows: SparseMatrix) -> Denoiser:
        return self.network.forward

    def errors(self, rows: SparseMatrix, timesteps: Tensor) -> Tensor:
        if self.process.prediction == "noise":
            return super().errors(rows, timesteps)
        hidden = self.network.last_hidden(self.process.noisy_rows(rows, timesteps), timesteps)
        return decoded_errors(hidden, self.network.decode, rows)

    def encoded_chain(self) -> tuple[EncodedChain, Callable[[SparseMatrix], Denoiser]]:
        return self.network.reverse_chain(self.config.reverse_steps()), lambda rows: self.network.core
