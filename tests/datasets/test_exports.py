"""What the harness exports, it reads back the same. The data is synthetic."""

import csv

import pytest

from harness.evaluation.holdouts import final_holdout, validation_holdout
from recommenders.scenarios import SCENARIOS
from tests.datasets.samples import HEADER, ITEMS, ROWS, identity
from tests.helpers import CPU, call, lists, named_rows, parts, prepare, write_csv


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


def atomic_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_recbole_s_files_have_the_rows_and_the_features(tmp_path):
    folder = exported(tmp_path, "demo", "--scenario", "multimodal", "--format", "recbole")
    for path in [*folder.glob("*.csv"), *folder.glob("exported*")]:
        path.unlink()
    assert {path.name for path in folder.iterdir()} == {
        "out.train.inter",
        "out.valid.inter",
        "out.test.inter",
        "out.item",
    }
    original, again = prepare("demo", scenario="multimodal"), prepare(folder, scenario="multimodal")
    for ours, theirs in zip(parts(original), parts(again), strict=True):
        assert named_rows(again, theirs) == named_rows(original, ours)
    for modality, matrix in original.visible.features.items():
        assert (again.visible.features[modality] == matrix).all()


@pytest.mark.parametrize("protocol", ["standard", "time-to-split", "{extends: time-to-split, queries: last}"])
def test_recbole_s_sequential_files_have_the_harness_s_own_queries(protocol, tmp_path):
    folder = exported(tmp_path, "demo", "--scenario", "sequential", "--protocol", protocol, "--format", "recbole")
    dataset = prepare("demo", scenario="sequential", protocol=protocol)
    ids = dataset.ids.items.to_pylist()
    holdouts = {"valid": validation_holdout(dataset.visible, True, CPU), "test": final_holdout(dataset, True, CPU)}
    for part, holdout in holdouts.items():
        pairs = zip(lists(holdout.queries.histories), lists(holdout.relevant), strict=True)
        expected = [(" ".join(ids[item] for item in history[-50:]), ids[answer]) for history, (answer,) in pairs]
        rows = atomic_rows(folder / f"out.{part}.inter")
        assert [(row["item_id_list:token_seq"], row["item_id:token"]) for row in rows] == expected
