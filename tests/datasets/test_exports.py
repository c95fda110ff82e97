"""What the harness exports, it reads back the same. The data is synthetic."""

import pytest

from recommenders.scenarios import SCENARIOS
from tests.datasets.samples import HEADER, ITEMS, ROWS, identity
from tests.helpers import call, prepare, write_csv


def exported(folder, dataset, *flags):
    call("prepare", "--dataset", dataset, *flags, "--export", "out", cwd=folder)
    return folder / "out"


@pytest.mark.parametrize(
    ("scenario", "protocol"),
    [
        *((scenario, "standard") for scenario in SCENARIOS),
        ("cf", "{split: {by: users, fold_in: 3}}"),
        ("multimodal", "{split: items}"),
        ("sequential", "{extends: time-to-split, queries: last, cutoffs: [50]}"),
    ],
)
def test_an_export_has_the_fingerprint_of_its_dataset(scenario, protocol, tmp_path):
    original = prepare("demo", scenario=scenario, protocol=protocol)
    again = prepare(exported(tmp_path, "demo", "--scenario", scenario, "--protocol", protocol))
    assert identity(again) == identity(original)
    assert again.info.cutoffs == original.info.cutoffs


def test_odd_ids_and_a_modality_called_item_survive(tmp_path):
    write_csv(tmp_path / "shop/ratings.csv", [HEADER, *ROWS])
    write_csv(tmp_path / "shop/item_feat.csv", [("item", "size"), *((item, len(item) / 4) for item in ITEMS)])
    assert identity(prepare(exported(tmp_path, "shop"))) == identity(prepare(tmp_path / "shop"))


def test_two_domains_are_read_back_without_the_card(tmp_path):
    folder = exported(tmp_path, "demo", "--scenario", "cross-domain")
    (folder / "exported.yaml").unlink()
    assert identity(prepare(folder)) == identity(prepare("demo", scenario="cross-domain"))
