"""A request has one origin, and the flags, the API and a suite's keys are derived from the same classes."""

import inspect
from dataclasses import fields

import pytest

from harness import api
from harness.requests import DataRequest, RuleRequest, Search
from harness.sweep_requests import NewSearch, Origin, ShippedConfig, StoredSweep, TakenWinner
from recommenders.errors import InputError
from tests.core.test_suite_files import suite


@pytest.mark.parametrize(
    ("origin", "others", "expected"),
    [
        (Origin(name=""), {"model": "ease", "settings": {}, "tries": ()}, NewSearch("ease", name="")),
        (Origin(sweep="s"), {"model": None, "data": DataRequest(data_dir="here")}, StoredSweep("s")),
        (Origin(parent="Ours"), {"settings": {"l2": 0}, "search": Search()}, TakenWinner("Ours", settings={"l2": 0})),
        (Origin(config="Tuned"), {"model": "ease"}, ShippedConfig("ease")),
    ],
)
def test_the_flags_make_one_kind_of_request(origin, others, expected):
    assert origin.request(**others) == expected


@pytest.mark.parametrize(
    ("origin", "others", "flag"),
    [
        (Origin(sweep="s", control=True), {}, "control"),
        (Origin(sweep="s", config="tuned"), {}, "config"),
        (Origin(sweep="s"), {"search": Search(pruner="none")}, "pruner"),
        (Origin(sweep="s"), {"rules": RuleRequest(time_limit="1m")}, "trial-time-limit"),
        (Origin(parent="Ours", control=True), {}, "control"),
        (Origin(parent="Ours"), {"search": Search(sampler_seed=0)}, "sampler-seed"),
        (Origin(parent="Ours"), {"tries": ("tuned",)}, "try"),
        (Origin(config="tuned"), {"model": "ease", "settings": {"l2": 1}}, "set"),
        (Origin(config="tuned", parent="Ours"), {"model": "ease"}, "from"),
        (Origin(redo=True), {"model": "ease"}, "redo"),
    ],
)
def test_what_an_origin_cannot_use_is_refused_by_its_flag(origin, others, flag):
    with pytest.raises(InputError, match=f"so it takes no --{flag}"):
        origin.request(**others)


def test_the_api_takes_every_flag_of_an_origin_and_of_a_search():
    flags = {one.name for group in (Origin, Search) for one in fields(group)}
    assert flags <= set(inspect.signature(api.tune).parameters)
    with pytest.raises(TypeError, match="trails"):
        api.tune("ease", "demo", trails=3)


def test_a_suite_takes_the_flags_of_the_rules_but_never_uploads_data(tmp_path):
    (cell,) = suite(tmp_path, "{datasets: demo, models: ease, precision: bf16, trial_time_limit: 90s}").cells
    assert cell.request.rules == RuleRequest(precision="bf16", time_limit="90s")
    with pytest.raises(InputError, match="upload_data"):
        suite(tmp_path, "{datasets: demo, models: ease, upload_data: true}")
