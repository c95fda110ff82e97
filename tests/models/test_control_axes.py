"""Which axes the control of a user's model searches, when the model declares no ``diffusion_settings``."""

import pytest

from harness.search.space_files import read_space
from harness.search.spaces import own_space
from recommenders.registry import model_class, model_name

MASKING = """
import torch
import torch.nn.functional as F
from torch import nn

from recommenders import api


class Config(api.ControlConfig, api.GradientConfig):
    hidden: int = 8
    pop_power: float = 0.5  # read in the constructor, but used by the masking alone
    reveal: int = 1  # used by the reverse process alone
    decay_after: int = 100  # used by both, but late
    temperature: float = 1.0  # used by the masking, and by an optional loss of both
    contrast: bool = False
    contrast_weight: float = 0.0
    seed: int = 0  # not the harness's


class Masking(api.Recommender[Config]):
    config_class = Config
    scenarios = ("cf",)
    batches = api.user_rows

    def __init__(self, config, data):
        super().__init__(config, data)
        items = data.item_count
        self.network = nn.Sequential(nn.Linear(items, config.hidden), nn.Linear(config.hidden, items))
        counts = torch.bincount(data.edges[1], minlength=items)
        self.masked_share = nn.Buffer((counts / counts.max()) ** config.pop_power)
        self.updates = nn.Buffer(torch.tensor(0))

    def loss(self, batch):
        config, shown = self.config, batch.rows
        if config.diffusion:
            shown = shown * (torch.rand_like(shown) > self.masked_share / config.temperature)
        logits = self.network(shown)
        loss = F.binary_cross_entropy_with_logits(logits, batch.rows)
        if config.contrast or config.contrast_weight:
            loss = loss + F.cross_entropy(logits / config.temperature, F.normalize(batch.rows, p=1))
        self.updates += 1
        return loss / 10 if self.updates > config.decay_after else loss

    def score(self, queries):
        rows = queries.histories.dense(self.data.item_count)
        if self.config.diffusion:
            rows = rows.scatter(1, self.network(rows).topk(self.config.reveal).indices, 1.0)
        return self.network(rows)


class NeedsItsOwnData(Masking):
    def __init__(self, config, data):
        super().__init__(config, data)
        self.lyrics = data.features["lyrics"]
"""
AXES = """
axes:
  lr: {low: 1e-3, high: 1e-2}
  hidden: [4, 8]
  pop_power: {low: 0, high: 1}
  reveal: [1, 2, 5]
  decay_after: [100, 200]
  temperature: [1, 2]
  contrast: [false, true]
"""
ALL = {"lr", "hidden", "pop_power", "reveal", "decay_after", "temperature", "contrast"}


@pytest.fixture
def searched(tmp_path):
    def searched(name="Masking", axes=AXES, **fixed):
        (tmp_path / "masking.py").write_text(MASKING)
        (tmp_path / "space.yaml").write_text(axes)
        model = model_name(f"{tmp_path}/masking.py:{name}")
        own = read_space(tmp_path / "space.yaml", model_class(model).config_class)
        return set(own_space(model, "demo", fixed, own, lambda _: None).axes)

    return searched


def test_a_control_drops_the_axes_that_only_the_diffusion_uses_and_keeps_all_others(searched):
    assert searched(diffusion=False) == ALL - {"pop_power", "reveal"}


def test_a_setting_that_the_user_fixes_can_leave_another_axis_unused(searched):
    assert searched(diffusion=False, contrast=False) == {"lr", "hidden", "decay_after"}


@pytest.mark.parametrize("weights", ["[0, 1]", "[0.1, 1]", "1"])
def test_an_axis_stays_if_the_control_uses_it_once_a_weight_leaves_zero(searched, weights):
    axes = f"axes: {{temperature: [1, 2], contrast_weight: {weights}}}"
    assert searched(axes=axes, diffusion=False) == {"temperature", "contrast_weight"}


def test_the_model_itself_and_a_space_over_both_keep_every_axis(searched):
    assert searched() == ALL
    assert searched(axes=AXES + "  diffusion: [false, true]") == ALL | {"diffusion"}


def test_an_axis_of_one_value_stays_so_that_a_control_has_its_model_s_fixed_settings(searched):
    assert searched(axes="axes: {hidden: [4, 8], reveal: 5}", diffusion=False) == {"hidden", "reveal"}


def test_a_model_that_cannot_run_on_the_demo_data_keeps_every_axis(searched):
    assert searched("NeedsItsOwnData", diffusion=False) == ALL
