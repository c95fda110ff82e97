"""A new sequential recommender, as a variation of a built-in one.

SASRec predicts the next item from its Transformer's state. Here a learnt gate mixes the last item's own vector into
that state, and the loss smooths its labels. Each idea has a setting, so that an ablation can turn it off.
"""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from recommenders import api


class GatedSASRecConfig(api.models.SASRecConfig):
    gate: bool = True
    smoothing: float = Field(0.1, ge=0, lt=1)


class GatedSASRec(api.models.SASRec):
    config_class = GatedSASRecConfig
    config: GatedSASRecConfig

    def __init__(self, config: GatedSASRecConfig, data: api.TrainingData) -> None:
        super().__init__(config, data)
        self.gate = nn.Linear(2 * config.hidden, config.hidden) if config.gate else None

    def gated(self, states: Tensor, last_items: Tensor) -> Tensor:  # (n, hidden) and (n,) -> (n, hidden)
        if self.gate is None:
            return states
        last = F.layer_norm(self.encoder.vectors(last_items), states.shape[1:])
        return torch.lerp(states, last, torch.sigmoid(self.gate(torch.cat([states, last], dim=1))))

    def loss(self, batch: api.NextItems) -> Tensor:
        scores = self.gated(self.encoder(batch), batch.items) @ self.candidates().T
        return F.cross_entropy(scores, batch.targets, label_smoothing=self.config.smoothing)

    def states(self, queries: api.Queries) -> Tensor:
        sequences = api.query_sequences(queries.histories, self.encoder.spare)
        return self.gated(self.encoder(sequences, last_only=True), sequences.items[sequences.packing.last])
