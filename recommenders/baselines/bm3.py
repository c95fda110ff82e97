"""BM3: Zhou et al., "Bootstrap Latent Representations for Multi-modal Recommendation", WWW 2023, arXiv 2207.05969.

LightGCN vectors are trained on positive pairs alone. A predictor brings a user close, in cosine, to a detached and
dropped-out copy of the item, and the reverse. It must also bring each modality's features to that item, and to their
own dropped-out copy. Features reach the scores only through the predictor that they help to train.

It follows the authors' code (enoche/BM3 at ef82a33), except that it takes any number of modalities. Theirs chooses the
grid point on test.
"""

from typing import ClassVar

from pydantic import PositiveInt
from torch import Tensor

from recommenders.base import Recommender
from recommenders.batches import Pairs, pairs
from recommenders.inputs import TrainingData
from recommenders.layers.bootstrap import Bootstrap, BootstrapConfig
from recommenders.layers.modalities import ItemFeatures, require_features
from recommenders.stages import Scorer


class BM3Config(BootstrapConfig):
    batch_size: PositiveInt = 2048


class BM3(Recommender[BM3Config]):
    """A self-supervised multimodal recommender that needs no negatives."""

    config_class = BM3Config
    scenarios = ("multimodal",)
    batches = pairs
    small_settings: ClassVar = {"hidden": 32, "batch_size": 1024, "lr": 0.01}

    def __init__(self, config: BM3Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.network = Bootstrap(config, data)

    @classmethod
    def check(cls, config: BM3Config, data: TrainingData) -> None:
        require_features(data, "BM3")

    @classmethod
    def memory_needed(cls, config: BM3Config, data: TrainingData) -> int:
        return ItemFeatures.bytes_needed(data, config.train_features)

    def loss(self, batch: Pairs) -> Tensor:
        network = self.network
        return network.loss(batch, *network.propagate(network.graph, network.items), network.features(batch.items))

    def scorer(self) -> Scorer:
        return self.network.scorer(self.network.items)
