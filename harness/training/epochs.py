"""Runs the epochs of one stage, and owns its optimisers."""

import inspect
import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from harness.evaluation.ranking import DivergedError
from harness.heartbeat import beat
from harness.training.devices import keep_freed_memory, without_denormals
from harness.training.losses import loss_figures, wrong_loss
from harness.training.precision import forward_in, products_in
from harness.workspace.records.setups import Rules
from recommenders.base import Recommender
from recommenders.stages import Objective, OptimiserKind, Pass, Stage, Step, Trainer


class Updater:
    """One objective, with its optimiser."""

    def __init__(self, objective: Objective, default: OptimiserKind, rules: Rules) -> None:
        self.objective = objective
        loss: Any = torch.compile(objective.loss) if rules.compile else objective.loss
        self.loss = forward_in(rules.precision, objective.parameters[0].device, loss)
        self.updates = 0
        self.totals: dict[str, Tensor] = {}  # by their curves' names; they stay on the device until the pass ends
        kind = objective.optimiser or default
        takes_decay = objective.weight_decay or "weight_decay" in inspect.signature(kind).parameters
        decay = {"weight_decay": objective.weight_decay} if takes_decay else {}
        self.l2 = objective.l2
        if kind is Recommender.optimiser and not objective.weight_decay and objective.clip_norm is None:
            # Adam's own decay is this penalty, and saves a pass over the gradients.
            kind, decay, self.l2 = partial(torch.optim.Adam, fused=True), {"weight_decay": 2 * objective.l2}, 0.0
        apart = {id(weight) for weights, _ in objective.other_lrs for weight in weights}
        self.optimiser = kind([one for one in objective.parameters if id(one) not in apart], lr=objective.lr, **decay)
        for weights, lr in objective.other_lrs:
            self.optimiser.add_param_group({"params": list(weights), "lr": lr})
        self.lrs = [objective.lr, *(lr for _, lr in objective.other_lrs)]

    def update(self, batch: object) -> Tensor:
        """Returns the batch's loss, and adds it and its parts to ``totals``."""
        if factor := self.objective.lr_factor:
            for group, lr in zip(self.optimiser.param_groups, self.lrs, strict=False):
                group["lr"] = lr * factor(self.updates)
        self.updates += 1
        figures: dict[str, Tensor] = {}
        self.optimiser.step(cast(Any, partial(self._differentiate, batch, figures)))
        for name, value in figures.items():
            self.totals[name] = self.totals.get(name, 0.0) + value.double()
        return figures[f"{self.objective.name}_loss"]

    def _differentiate(self, batch: object, figures: dict[str, Tensor]) -> Tensor:
        objective = self.objective
        for weight in objective.parameters:
            weight.grad = None
        loss, parts = loss_figures(objective.name, self.loss(batch), objective.loss)
        if not loss.requires_grad:
            raise wrong_loss(objective.loss, "has no gradient. Look for .item(), .detach() or torch.no_grad()")
        if not figures:  # L-BFGS calls this several times, and the first is the loss before the update
            figures |= parts
        # Naming the inputs keeps this loss from leaving gradients on another objective's parameters.
        torch.autograd.backward(loss, inputs=[weight for weight in objective.parameters if weight.requires_grad])
        if self.l2:
            for weight in objective.parameters:
                if weight.grad is not None:
                    weight.grad.add_(weight.detach(), alpha=2 * self.l2)
        if objective.clip_norm is not None:
            torch.nn.utils.clip_grad_norm_(objective.parameters, objective.clip_norm)
        return loss.detach()


class StageRunner:
    def __init__(self, model: Recommender[Any], stage: Stage, rules: Rules) -> None:
        keep_freed_memory()
        self.model = model
        self.rules = rules
        self.stage = stage
        if strays := [part for part in stage.epoch if not isinstance(part, Pass | Step | Trainer)]:
            raise TypeError(f"an epoch holds passes, steps and trainers, so {type(strays[0]).__name__} must be one")
        objectives = [objective for part in stage.epoch if isinstance(part, Pass) for objective in part.objectives]
        self.updaters = {objective.name: Updater(objective, type(model).optimiser, rules) for objective in objectives}
        if len(self.updaters) < len(objectives):
            raise ValueError(f"two objectives of the stage '{stage.name}' have the same name")
        trainers = [part for part in stage.epoch if isinstance(part, Trainer)]
        # A trainer's curves have the stage's name, and a further one's have a number too.
        self.trainers = {f"{stage.name}_{n}" if n > 1 else stage.name: one for n, one in enumerate(trainers, 1)}
        if self.trainers.keys() & self.updaters.keys():
            raise ValueError(f"the stage '{stage.name}' has a trainer, so none of its objectives can have that name")

    def run_epoch(self, stream: Callable[[int], AbstractContextManager[None]]) -> dict[str, float]:
        """Run each part under the random stream of its position, and return the mean losses and other figures."""
        figures: dict[str, float] = {}
        for position, part in enumerate(self.stage.epoch):
            self.model.train(not isinstance(part, Step))
            gradients = torch.set_grad_enabled(not isinstance(part, Step))
            products = products_in(self.rules.precision, self.model.data.device)
            with gradients, stream(position), without_denormals(), products:
                figures |= self._run_part(part)
            for name, value in figures.items():
                if not math.isfinite(value):
                    raise DivergedError(f"{name} became {value}")
        return figures

    def total_loss(self, figures: dict[str, float]) -> float:
        """Of an epoch with these ``figures``."""
        names = [f"{name}_loss" for name in (*self.updaters, *self.trainers)]
        if not figures.keys() >= set(names):
            raise ValueError(f"the stage '{self.stage.name}' stops on its loss, so train_epoch() must return that")
        return sum(figures[name] for name in names)

    def _run_part(self, part: Pass | Step | Trainer) -> Mapping[str, float]:
        if isinstance(part, Step):
            return part.run() or {}
        if isinstance(part, Pass):
            return self._run_pass(part)
        loss = part.train_epoch()
        if loss is None:
            return {}
        name = next(name for name, trainer in self.trainers.items() if trainer is part)
        return {curve: float(value) for curve, value in loss_figures(name, loss, part.train_epoch)[1].items()}

    def _run_pass(self, part: Pass) -> dict[str, float]:
        updaters = [self.updaters[objective.name] for objective in part.objectives]
        for updater in updaters:
            updater.totals.clear()
        count = 0
        for batch in part.batches(self.model.data, part.batch_size):
            for updater in updaters:
                updater.update(batch)
            count += 1
            beat()
        if not count:
            raise ValueError(f"a pass of the stage '{self.stage.name}' has no batches")
        self.model.zero_grad()  # frees their memory for validation
        return {name: float(total) / count for updater in updaters for name, total in updater.totals.items()}

    def state_dict(self) -> dict[str, Any]:
        optimisers = {
            name: (updater.updates, updater.optimiser.state_dict()["state"]) for name, updater in self.updaters.items()
        }
        return optimisers | {name: trainer.state_dict() for name, trainer in self.trainers.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, updater in self.updaters.items():
            updater.updates, optimiser_state = state[name]
            updater.optimiser.load_state_dict(updater.optimiser.state_dict() | {"state": optimiser_state})
        for name, trainer in self.trainers.items():
            trainer.load_state_dict(state[name])
