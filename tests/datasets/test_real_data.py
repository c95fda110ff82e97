"""Published counts, and figures that a separate NumPy script computed from the same files."""

import hashlib
from functools import cache

import numpy as np
import pytest

from harness.datasets.cards import catalogue
from harness.datasets.leaks import find_leaks
from harness.datasets.summary import summarise
from harness.evaluation.holdouts import final_holdout, training_data
from harness.evaluation.ranking import evaluate
from recommenders.baselines.popularity import Popularity
from recommenders.config import ModelConfig
from recommenders.errors import InputError
from tests.datasets import plain_ease
from tests.helpers import CPU, call, call_json, parts, prepare

real = cache(prepare)


@pytest.mark.parametrize(
    ("name", "options", "counts"),
    [
        ("ml-1m", {}, (5652, 2468, 223_456)),
        ("beauty", {}, (9895, 8455, 73_528)),
        ("ml-1m", {"protocol": "standard"}, (6040, 3416, 999_611)),
        ("beauty", {"protocol": "standard"}, (22_363, 12_101, 198_502)),
        ("toys", {}, (19_412, 11_924, 167_597)),
        ("s3rec-sequences/Beauty.txt", {}, (22_363, 12_101, 198_502)),
        ("ml-1m_clean", {}, (5949, 2810, 571_531)),
        ("tiktok", {}, (9308, 6710, 68_722)),
        ("baby", {}, (19_445, 7050, 160_792)),
        ("sports", {}, (35_598, 18_357, 296_337)),
        ("nyc-10core", {}, (1083, 5135, 147_938)),
        ("tky-ordered", {}, (2173, 5805, 307_322)),
        ("gowalla-snap-subset", {}, (7720, 3140, 71_711)),
        ("gowalla-partial", {}, (2607, 3664, 44_866)),
        ("cdr-douban", {}, (1672, 5567, 69_709)),
        ("cdr-amazon-clothing-sports", {}, (27_328, 12_655, 170_426)),
        ("cdr-amazon-toys-videogames", {}, (19_457, 8751, 158_984)),
    ],
)
def test_counts(name, options, counts, data_dir):
    assert tuple(summarise(real(name, data_dir=data_dir, **options)).counts.model_dump().values()) == counts


@pytest.mark.parametrize(
    ("name", "options", "sizes", "scores"),
    [
        ("ml-1m", {}, (153_882, 19_723, 49_851), (11.28, 7.98, 12.82, 45.52)),
        ("ml-1m", {"scenario": "sequential"}, (212_152, 5652, 5652), (9.48, 3.56, 1.96, 9.48)),
        # That script gave each of Beauty's nine two-row users a test row. Here users with fewer than three only train.
        ("beauty", {}, (46_456 + 9, 2271, 24_801 - 9), (2.12, 1.02, 1.00, 4.80)),
        ("tiktok", {}, (59_541, 3051, 6130), (5.97, 2.55, 1.52, 5.97)),
    ],
)
def test_split_sizes_and_popularity(name, options, sizes, scores, data_dir):
    dataset = real(name, data_dir=data_dir, **options)
    assert tuple(map(len, parts(dataset))) == sizes
    model = Popularity(ModelConfig(), training_data(dataset.visible, CPU))
    model.count()
    means = evaluate(model.scorer(), final_holdout(dataset, True, CPU)).means
    assert [100 * means[f"{measure}@20"] for measure in ("recall", "ndcg", "mrr", "hr")] == pytest.approx(
        scores, abs=0.1
    )


@pytest.mark.parametrize(
    ("name", "users", "rows", "targets"),
    [
        ("beauty", (20_341, 6263, 6110), (160_178, 17_806, 19_828), 19_235),
        ("ml-1m", (5453, 1046, 1209), (809_685, 89_965, 99_961), 99_932),
    ],
)
def test_the_global_split_of_time_to_split(name, users, rows, targets, data_dir):
    dataset = real(name, data_dir=data_dir, scenario="sequential", protocol="time-to-split")
    assert tuple(len(np.unique(part.users)) for part in parts(dataset)) == users
    assert (tuple(map(len, parts(dataset))), len(final_holdout(dataset, True, CPU).queries)) == (rows, targets)


def test_beauty_s_short_users(data_dir):
    dataset = real("beauty", data_dir=data_dir)
    assert (np.bincount(np.concatenate([rows.users for rows in parts(dataset)])) < 3).sum() == 9
    assert summarise(dataset).held_out["validation"].users_without == 9895 - 1608


def test_tiktok_s_pins_modalities_and_cold_rows(data_dir):
    for item in catalogue()["tiktok"].downloads:
        if item.sha256:
            assert (
                hashlib.sha256((data_dir / "tiktok" / item.url.split("/")[-1]).read_bytes()).hexdigest() == item.sha256
            )
    dataset = real("tiktok", data_dir=data_dir)
    assert (dataset.info.modalities, dataset.info.missing_modalities) == (["image", "audio"], ["text"])
    held = summarise(dataset).held_out.values()
    assert [(part.rows_with_unseen_item, part.users_without_training) for part in held] == [(223, 5), (449, 5)]


def test_yelp_without_ratings_and_ml_100k_as_atomic_files(data_dir):
    with pytest.raises(InputError, match=r"no ratings.*--protocol standard"):
        prepare("yelp", data_dir=data_dir)
    log = prepare("yelp", data_dir=data_dir, protocol="standard").provenance
    assert (log.rows_read, log.dropped["repeated pair"]) == (316_354, 11_830)
    by_card, by_folder = prepare("ml-100k", data_dir=data_dir), prepare(data_dir / "ml-100k")
    assert (by_card.provenance.rows_read, by_card.info) == (100_000, by_folder.info)


@pytest.mark.parametrize(
    ("name", "count"), [("cdr-amazon-clothing-sports", 804), ("cdr-amazon-toys-videogames", 37), ("cdr-douban", 0)]
)
def test_twin_items(name, count, data_dir):
    dataset = real(name, data_dir=data_dir)
    assert dataset.provenance.twin_items == count
    assert find_leaks(dataset.visible, dataset.test, dataset.ids) == []


@pytest.mark.parametrize(
    ("name", "fingerprint"),
    [("cdr-douban", "d6078ad378b5f597"), ("nyc-10core", "8ff67b425ddc45c2"), ("tiktok", "9609cc7f3679b1ec")],
)
def test_data_without_twins_has_the_fingerprint_that_stored_results_hold(name, fingerprint, data_dir):
    assert real(name, data_dir=data_dir).info.fingerprint == fingerprint


def test_ease_for_held_out_users_equals_a_plain_script_on_the_exported_files(data_dir, tmp_path):
    protocol = "{split: {by: users, validation: 0.1, test: 0.1, fold_in: 0.8}}"
    data = ["--dataset", "ml-100k", "--data-dir", data_dir, "--protocol", protocol]
    call("prepare", *data, "--export", "split", cwd=tmp_path)
    found = call_json("train", *data, "--model", "ease", "--set", "l2=500", "--test", "--no-tracking", cwd=tmp_path)
    for metric, expected in plain_ease.figures(tmp_path / "split", 500).items():
        assert found["test"][metric] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["ml-100k", "ml-1m"])
def test_movielens_has_the_same_rows_with_text_features_as_without(name, data_dir):
    plain, with_text = real(name, data_dir=data_dir), real(name, data_dir=data_dir, scenario="multimodal")
    assert with_text.visible.features["text"].shape == (plain.visible.item_count, 1024)
    assert with_text.table("test") == plain.table("test")
