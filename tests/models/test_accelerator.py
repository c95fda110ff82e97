"""What the GPU path needs of every model, as far as a CPU can show it."""

from contextlib import nullcontext
from itertools import islice

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from harness.training.epochs import Updater
from harness.training.precision import forward_in
from harness.training.rehearsals import start
from harness.workspace.records.setups import Rules
from recommenders.base import Recommender
from recommenders.collaborative import cf_diff
from recommenders.layers import hardware
from recommenders.registry import MODELS, model_class
from recommenders.sequential import base
from recommenders.stages import Step
from tests.models import sequences, small
from tests.models.small import seeded
from tests.models.test_sequential import OPTIONS, TRANSFORMERS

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
        *((name, {"diffusion": False}) for name in ("flowcf", "ccdrec", "mcdrec", "diffcdr")),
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


class Largest(TorchDispatchMode):
    """Records the most values that any operation's result has."""

    values = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        sizes = [leaf.numel() for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
        self.values = max([self.values, *sizes])
        return result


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


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_one_long_history_does_not_pad_a_whole_batch_of_queries(name, monkeypatch):
    seen = [[user % sequences.ITEMS] for user in range(300)] + [[*range(20)] * 3]
    model = sequences.build(name, seen, history=60)
    expected = sequences.scored(model, seen)
    monkeypatch.setattr(hardware, "HOSTS", ())
    monkeypatch.setattr(base, "SCORED_CELLS", 1000)
    with Largest() as largest:
        found = sequences.scored(model, seen)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    # One grid of all the queries would have 18,000 cells. A cell's most values are 60 attention weights for two heads.
    assert largest.values <= 1000 * 120


@pytest.mark.parametrize(("width", "copies"), [(256, 10), (3072, 1)])
def test_a_piece_s_keys_queries_and_values_stay_under_a_gigabyte(width, copies, monkeypatch):
    """These are points of the default grids, with histories as uneven as Beauty's."""
    monkeypatch.setattr(hardware, "HOSTS", ())
    queries = sequences.queries([[0] * (200 if user % 100 == 0 else 5) for user in range(5500)])
    pieces = list(base.pieces(queries, 200, width, copies))
    cells = max(copies * len(piece) * (int(piece.histories.lengths.max()) + 1) for piece in pieces)
    assert 0.5e9 < cells * 3 * width * 4 < 1e9
    assert torch.equal(torch.cat([piece.users for piece in pieces]), queries.users)


def test_cf_diff_scores_a_bounded_number_of_tokens_at_once(monkeypatch):
    model = small.build("cf-diff", hidden=10, steps=2)
    expected = small.scores(model)
    monkeypatch.setattr(hardware, "HOSTS", ())
    monkeypatch.setattr(cf_diff, "SCORED_TOKENS", 40)
    lifted = sequences.calls(model.network.lift_row)
    torch.testing.assert_close(small.scores(model), expected)
    assert max(len(tokens) for (tokens,) in lifted) == 4


def test_the_gru_runs_outside_autocast():
    model, found = sequences.build("gru4rec").train(), []
    model.gru.register_forward_hook(lambda _, __, out: found.append((torch.is_autocast_enabled("cpu"), out[0].dtype)))
    forward_in("bf16", model.data.device, model.loss)(sequences.whole_batch(model))
    assert set(found) == {(False, torch.float32)}
