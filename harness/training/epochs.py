"""Runs the epochs of one stage, and owns its optimisers."""

import inspect
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from harness.evaluation.ranking import DivergedError
from harness.heartbeat import beat
from harness.training.devices import keep_freed_memory, without_denormals
from harness.training.precision import forward_in, products_in
from harness.workspace.records.setups import Rules
from recommenders.base import Recommender
from recommenders.stages import Objective, OptimiserKind, Pass, Stage, Step


class Updater:
    """One objective, with its optimiser."""

    def __init__(self, objective: Objective, default: OptimiserKind, rules: Rules) -> None:
        self.objective = objective
        loss = torch.compile(objective.loss) if rules.compile else objective.loss
        self.loss = forward_in(rules.precision, objective.parameters[0].device, loss)
        self.updates = 0
        kind = objective.optimiser or default
        takes_decay = objective.weight_decay or "weight_decay" in inspect.signature(kind).parameters
        decay = {"weight_decay": objective.weight_decay} if takes_decay else {}
        apart = {id(weight) for weights, _ in objective.other_lrs for weight in weights}
        self.optimiser = kind([one for one in objective.parameters if id(one) not in apart], lr=objective.lr, **decay)
        for weights, lr in objective.other_lrs:
            self.optimiser.add_param_group({"params": list(weights), "lr": lr})
        self.lrs = [objective.lr, *(lr for _, lr in objective.other_lrs)]

    def update(self, batch: object) -> Tensor:
        if factor := self.objective.lr_factor:
            for group, lr in zip(self.optimiser.param_groups, self.lrs, strict=False):
                group["lr"] = lr * factor(self.updates)
        self.updates += 1
        loss: Any = self.optimiser.step(cast(Any, partial(self._differentiate, batch)))
        return cast(Tensor, loss)

    def _differentiate(self, batch: object) -> Tensor:
        objective = self.objective
        for weight in objective.parameters:
            weight.grad = None
        loss = self.loss(batch)
        # Naming the inputs keeps this loss from leaving gradients on another objective's parameters.
        torch.autograd.backward(loss, inputs=[weight for weight in objective.parameters if weight.requires_grad])
        if objective.l2:
            for weight in objective.parameters:
                if weight.grad is not None:
                    weight.grad.add_(weight.detach(), alpha=2 * objective.l2)
        if objective.clip_norm is not None:
            torch.nn.utils.clip_grad_norm_(objective.parameters, objective.clip_norm)
        return loss.detach()


class StageRunner:
    def __init__(self, model: Recommender[Any], stage: Stage, rules: Rules) -> None:
        keep_freed_memory()
        self.model = model
        self.rules = rules
        self.stage = stage
        objectives = [objective for part in stage.epoch if isinstance(part, Pass) for objective in part.objectives]
        self.updaters = {objective.name: Updater(objective, type(model).optimiser, rules) for objective in objectives}
        if len(self.updaters) < len(objectives):
            raise ValueError(f"two objectives of the stage '{stage.name}' have the same name")

    def run_epoch(self, stream: Callable[[int], AbstractContextManager[None]]) -> dict[str, float]:
        """Run each part under the random stream of its position, and return the mean losses and other figures."""
        figures: dict[str, float] = {}
        for position, part in enumerate(self.stage.epoch):
            self.model.train(isinstance(part, Pass))
            gradients = torch.set_grad_enabled(isinstance(part, Pass))
            products = products_in(self.rules.precision, self.model.data.device)
            with gradients, stream(position), without_denormals(), products:
                figures |= (part.run() or {}) if isinstance(part, Step) else self._run_pass(part)
            for name, value in figures.items():
                if not math.isfinite(value):
                    raise DivergedError(f"{name} became {value}")
        return figures

    def _run_pass(self, part: Pass) -> dict[str, float]:
        totals: dict[str, Tensor | float] = {objective.name: 0.0 for objective in part.objectives}
        count = 0
        for batch in part.batches(self.model.data, part.batch_size):
            totals = {name: total + self.updaters[name].update(batch).double() for name, total in totals.items()}
            count += 1
            beat()
        self.model.zero_grad()  # frees their memory for validation
        return {f"{name}_loss": float(total) / count for name, total in totals.items()}

    def state_dict(self) -> dict[str, Any]:
        return {
            name: (updater.updates, updater.optimiser.state_dict()["state"]) for name, updater in self.updaters.items()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, updater in self.updaters.items():
            updater.updates, optimiser_state = state[name]
            updater.optimiser.load_state_dict(updater.optimiser.state_dict() | {"state": optimiser_state})
