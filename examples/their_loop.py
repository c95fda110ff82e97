"""A rival that keeps its authors' training loop. The harness still stops it early, pauses it and resumes it."""

from typing import Any

import torch
from torch import Tensor, nn

from recommenders import api


class Solver(api.Trainer):
    """As a paper's code might have it, less the loop over epochs and the evaluation."""

    def __init__(self, network: nn.Module, data: api.TrainingData, config: api.GradientConfig) -> None:
        self.network, self.data, self.batch_size = network, data, config.batch_size
        self.optimiser = torch.optim.Adam(network.parameters(), config.lr, weight_decay=config.weight_decay)
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.optimiser, 0.98)

    def train_epoch(self) -> Tensor:
        losses = []
        for batch in api.user_rows(self.data, self.batch_size):
            loss = -(self.network(batch.rows).log_softmax(1) * batch.rows).sum(1).mean()
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
            losses.append(loss.detach())
        self.schedule.step()
        return torch.stack(losses).mean()

    def state_dict(self) -> dict[str, Any]:
        return {"optimiser": self.optimiser.state_dict(), "schedule": self.schedule.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimiser.load_state_dict(state["optimiser"])
        self.schedule.load_state_dict(state["schedule"])


class AutoencoderConfig(api.GradientConfig):
    lr: float = 0.01
    batch_size: int = 64
    hidden: int = 64


class Autoencoder(api.Recommender[AutoencoderConfig]):
    config_class = AutoencoderConfig
    scenarios = ("cf",)

    def __init__(self, config: AutoencoderConfig, data: api.TrainingData) -> None:
        super().__init__(config, data)
        items, hidden = data.item_count, config.hidden
        self.network = nn.Sequential(nn.Dropout(0.5), nn.Linear(items, hidden), nn.Tanh(), nn.Linear(hidden, items))

    def stages(self) -> list[api.Stage]:
        solver = Solver(self.network, self.data, self.config)
        return [api.Stage("train", [solver], api.OnValidation(self.config.check_every))]

    def score(self, queries: api.Queries) -> Tensor:
        scores: Tensor = self.network(queries.histories.dense(self.data.item_count))
        return scores
