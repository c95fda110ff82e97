"""What the GPU path needs of every model, as far as a CPU can show it."""

from contextlib import nullcontext
from itertools import islice

import pytest
import torch
from torch.overrides import TorchFunctionMode

from harness.training.epochs import Updater
from harness.training.precision import forward_in
from harness.training.rehearsals import start
from harness.workspace.records.setups import Rules
from recommenders.base import Recommender
from recommenders.layers import hardware
from recommenders.registry import MODELS, model_class
from recommenders.stages import Step
from tests.models.small import seeded
from tests.models.test_sequential import OPTIONS

GRADIENT_MODELS = [name for name in MODELS if "lr" in model_class(name).config_class.model_fields]
VARIANTS = pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in GRADIENT_MODELS),
        *((name, settings) for name, settings in OPTIONS if settings),
        ("cf-diff", {"hops": 3}),
        ("diff-poi", {"sampler": "reverse-sde", "inference_steps": 2}),
        ("diffcdr", {"activation": "silu"}),
        ("mcdrec", {"refreshed_share": 0.5}),
        ("ccdrec", {"first_pool_epochs": 0}),
    ],
)


class Waits(TorchFunctionMode):
    """Records the calls that would make the host wait for an accelerator."""

    READS = ("item", "tolist", "cpu", "__bool__", "__int__", "__float__", "__index__", "tensor", "new_tensor")
    SIZED_BY_DATA = ("nonzero", "unique", "bincount", "masked_select")

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        indices = () if name not in ("__getitem__", "__setitem__") else args[1]
        indices = indices if isinstance(indices, tuple) else (indices,)
        masked = any(isinstance(index, torch.Tensor) and index.dtype == torch.bool for index in indices)
        unsized = name == "repeat_interleave" and "output_size" not in kwargs
        if masked or unsized or name in self.READS + self.SIZED_BY_DATA:
            self.found.append(name)
        return function(*args, **kwargs)


class CudaAutocast(TorchFunctionMode):
    """Runs in float32 the operations that CUDA's autocast does and the CPU's does not (ATen/autocast_mode.h)."""

    IN_FLOAT32 = (
        "softmax", "log_softmax", "sum", "cumsum", "logsumexp", "exp", "log", "log1p", "pow", "__pow__", "rsqrt",
        "reciprocal", "softplus", "layer_norm", "group_norm", "norm", "cosine_similarity",
    )  # fmt: skip

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in self.IN_FLOAT32 and torch.is_autocast_enabled("cpu"):
            args = [
                one.float() if isinstance(one, torch.Tensor) and one.dtype == torch.bfloat16 else one for one in args
            ]
        return function(*args, **kwargs or {})


def passes(name, settings):
    """Each pass of each stage, after the steps before it."""
    model = start(name, **settings).model
    for stage in model.stages():
        for part in stage.epoch:
            model.train(not isinstance(part, Step))
            if isinstance(part, Step):
                torch.no_grad()(part.run)()
            else:
                yield part, model.data


@VARIANTS
def test_no_step_waits_for_the_device(name, settings, monkeypatch):
    monkeypatch.setattr(hardware, "HOSTS", ())
    for part, data in passes(name, settings):
        updater = Updater(part.objectives[0], Recommender.optimiser, Rules())
        with Waits() as planning:
            batches = part.batches(data, 16)
            updater.loss(next(batches))
        with Waits() as stepping:
            losses = [updater.update(batch) for batch in islice(batches, 2)]
        assert len(losses) == 2
        assert not stepping.found
    with planning:
        float(losses[0])
    assert planning.found[-1] == "__float__"


@VARIANTS
@pytest.mark.parametrize("rules", [nullcontext, CudaAutocast])
def test_bf16_gives_nearly_the_float32_loss_and_float32_gradients(name, settings, rules):
    for part, data in passes(name, settings):
        batch = next(part.batches(data, 16))
        for objective in part.objectives:
            with rules():
                exact, rough = (
                    seeded(forward_in(kind, data.device, objective.loss), batch) for kind in ("float32", "bf16")
                )
            assert rough.item() == pytest.approx(exact.item(), rel=0.05)
            weights = [weight for weight in objective.parameters if weight.requires_grad]
            gradients = [one for one in torch.autograd.grad(rough, weights, allow_unused=True) if one is not None]
            assert all(one.dtype == torch.float32 and one.isfinite().all() for one in gradients)
