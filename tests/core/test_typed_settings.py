"""Settings as they are typed after --set and --try."""

import pytest

from harness.console.options import settings, tried_settings
from recommenders.config import ModelConfig
from recommenders.errors import InputError


class Config(ModelConfig):
    widths: list[int] = [8]  # noqa: RUF012
    rates: tuple[float, ...] | None = None
    blocks: list[list[int]] = []  # noqa: RUF012
    note: str = ""
    lr: float = 0.1


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("widths=[48,24]", [48, 24]),
        ("widths = [48, 24]", [48, 24]),
        ("widths=48,24", [48, 24]),
        ("widths=48", [48]),
        ("widths=[]", []),
        ("rates=[1e-4,0.5]", (1e-4, 0.5)),
        ("blocks=[[1,2],[3]]", [[1, 2], [3]]),
        ("note=[48,24]", "[48,24]"),
    ],
)
def test_a_value_is_a_list_where_its_setting_is_one(typed, value):
    name = typed.partition("=")[0].strip()
    assert getattr(Config.from_layers(settings([typed])), name) == value
    assert Config.from_layers(tried_settings(f"{typed},lr=0.5")) == Config(**{name: value, "lr": 0.5})


@pytest.mark.parametrize(
    ("typed", "message"), [("widths=[48,", "write a list as"), ("widths=[a]", "widths.0"), ("lr=[1]", "valid number")]
)
def test_a_wrong_list_is_refused(typed, message):
    with pytest.raises(InputError, match=message):
        Config.from_layers(settings([typed]))
