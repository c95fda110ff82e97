"""Features and places reach the item that they describe, or the command stops. All files are synthetic."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
import yaml
from hypothesis import assume, given
from hypothesis import strategies as st

from harness.datasets.sources import find_source
from recommenders.errors import InputError
from tests.helpers import prepare, write_csv

ITEMS = list(range(1, 9))
SHUFFLED = [3, 8, 1, 6, 2, 7, 5, 4]


def write_log(folder, items=ITEMS, name="ratings.csv"):
    """The last item has one row, so the 5-core drops it."""
    rows = [(user, item, 1_700_000_000 + 9 * user + item) for user in range(6) for item in items[:-1]]
    write_csv(folder / name, [("user", "item", "timestamp"), *rows, (0, items[-1], 1_700_000_000)])
    return folder


def vectors(items):
    """Each item's vector tells its id."""
    return np.array([[item + 0.5, -item] for item in items], dtype=np.float32)


def with_card(folder, **layout):
    (folder / "card.yaml").write_text(yaml.safe_dump({"name": "shop", "layouts": [{"files": "ratings.csv", **layout}]}))
    return folder / "card.yaml"


def assert_joined(path):
    dataset = prepare(path)
    assert list(dataset.visible.features) == ["image"]
    np.testing.assert_array_equal(dataset.visible.features["image"], vectors(map(int, dataset.ids.items.to_pylist())))
    return dataset


def notices(folder):
    return " ".join([*find_source(str(folder), None, None).notices, *prepare(folder).provenance.notices])


@given(first=st.integers(0, 2), before=st.integers(0, 2), after=st.integers(-1, 2))
def test_an_array_is_joined_by_position_only_if_it_has_just_the_raw_ids_rows(tmp_path_factory, first, before, after):
    assume((before, after) != (1, -1))  # a row too many at one end and too few at the other looks like an exact fit
    folder = write_log(tmp_path_factory.mktemp("shop"), range(first, first + 8))
    np.save(folder / "image_feat.npy", vectors(range(first - before, first + 8 + after)))
    if before == after == 0:
        assert f"the items {first} to {first + 7}" in " ".join(assert_joined(folder).provenance.notices)
    else:
        with pytest.raises(InputError, match=f"run from {first} to {first + 7}.*first_id"):
            prepare(folder)
        assert_joined(with_card(folder, features={"image": {"file": "image_feat.npy", "first_id": first - before}}))


def test_a_first_row_of_zeros_is_taken_for_padding_even_where_the_count_fits(tmp_path):
    np.save(write_log(tmp_path) / "image_feat.npy", np.vstack([np.zeros(2), vectors(ITEMS[:-1])]))
    with pytest.raises(InputError, match="if it is padding, first_id is 0"):
        prepare(tmp_path)


def test_an_array_cannot_be_joined_to_ids_that_are_text(tmp_path):
    write_csv(tmp_path / "ratings.csv", [("user", "item"), *((user, f"i{item}") for user, item in np.ndindex(6, 6))])
    np.save(tmp_path / "image_feat.npy", vectors(range(6)))
    with pytest.raises(InputError, match="'i0' is no row number"):
        prepare(tmp_path)


@pytest.mark.parametrize(
    ("header", "row"), [([("title", "item_id")], lambda item: ("A film", item)), ([], lambda item: (item,))]
)
def test_a_list_of_the_items_in_another_order_stops_the_join_until_a_card_names_it(header, row, tmp_path):
    np.save(write_log(tmp_path) / "image_feat.npy", vectors(SHUFFLED))
    write_csv(tmp_path / "films.csv", [*header, *map(row, SHUFFLED)])
    with pytest.raises(InputError, match=r"films\.csv lists as many items in another order"):
        prepare(tmp_path)
    card = with_card(tmp_path, features={"image": {"file": "image_feat.npy", "ids": "films.csv"}})
    assert_joined(card)
    write_csv(tmp_path / "films.csv", [*header, *map(row, SHUFFLED[1:])])
    with pytest.raises(InputError, match=r"has 8 rows, and films\.csv has 7 ids"):
        prepare(card)


def one_file_each(folder):
    (folder / "image_embeddings").mkdir()
    for item in ITEMS:
        np.save(folder / "image_embeddings" / f"{item}.npy", vectors([item]))


def from_pandas(folder):
    table = pd.DataFrame(vectors(SHUFFLED)).assign(item=SHUFFLED).sample(frac=1, random_state=0)
    table.reset_index().to_csv(folder / "image_feat.csv")


CONTAINERS = {
    "npz": lambda folder: np.savez_compressed(folder / "image_feat.npz", vectors(ITEMS)),
    "npz with ids": lambda folder: np.savez(folder / "image_feat.npz", items=vectors(SHUFFLED), ids=SHUFFLED),
    "tensor": lambda folder: torch.save(torch.tensor(vectors(ITEMS)).bfloat16(), folder / "image_feat.pt"),
    "tensors by id": lambda folder: torch.save(
        dict(zip(SHUFFLED, torch.tensor(vectors(SHUFFLED)), strict=True)), folder / "image_feat.pth"
    ),
    "safetensors": lambda folder: safetensors.numpy.save_file({"x": vectors(ITEMS)}, folder / "image_feat.safetensors"),
    "one file each": one_file_each,
    "pandas' row numbers": from_pandas,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_each_container_gives_the_same_features(container, tmp_path):
    CONTAINERS[container](write_log(tmp_path))
    assert_joined(tmp_path)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("image_feat.pt", lambda path, thing: torch.save(thing, path)),
        ("image_feat.npz", lambda path, thing: np.savez(path, np.array([thing]))),
        ("image_feat.npy", lambda path, thing: np.save(path, np.array([thing]))),
        ("image_feat.pkl", lambda path, thing: path.write_bytes(pickle.dumps(thing))),
    ],
)
def test_a_container_runs_no_code(name, save, tmp_path):
    save(write_log(tmp_path) / name, Touches(tmp_path / "ran"))
    with pytest.raises(InputError, match=r"none of it was run|is not read as an array"):
        prepare(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_every_file_of_a_folder_is_used_or_named(tmp_path):
    np.save(write_log(tmp_path) / "image_feat.npy", vectors(ITEMS))
    np.save(tmp_path / "user_feat.npy", vectors(ITEMS))
    (tmp_path / "posters").mkdir()
    (tmp_path / "model.bin").touch()
    assert_joined(tmp_path)
    assert "describes users: user_feat.npy" in notices(tmp_path)
    assert "Not used: model.bin, posters." in notices(tmp_path)
    np.save(tmp_path / "text_emb.npy", vectors(ITEMS))
    with pytest.raises(InputError, match=r"text_emb\.npy may be one more modality"):
        prepare(tmp_path)
    with_card(tmp_path, features={"image": "image_feat.npy"})
    assert "Not used: model.bin, posters, text_emb.npy." in notices(tmp_path)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (lambda row: row, "numbers the rows"),
        (lambda row: f"{row + 1}.250,75", "thousands separator"),
        (lambda row: "[1 2 ... 8 9]", "shortened when it was saved"),
        (lambda row: "Some title", "its `encoder` makes them from text"),
    ],
)
def test_a_column_that_is_no_feature_is_refused_until_a_card_leaves_it_out(cell, message, tmp_path):
    rows = [(item, cell(row), *vectors([item])[0]) for row, item in enumerate(SHUFFLED)]
    write_csv(write_log(tmp_path) / "image_feat.csv", [("item", "other", "x", "y"), *rows])
    with pytest.raises(InputError, match=message):
        prepare(tmp_path)
    dataset = assert_joined(with_card(tmp_path, features={"image": {"file": "image_feat.csv", "columns": ["x", "y"]}}))
    assert "image_feat.csv: not used: other" in " ".join(dataset.provenance.notices)


@pytest.mark.parametrize("named", [True, False])
def test_places_come_from_a_table_of_their_own(named, tmp_path):
    rows = [(item, 40 + item / 8, -70 - item / 8) for item in SHUFFLED]
    write_csv(write_log(tmp_path) / "venues.csv", [("venue_id", "lat", "lon"), *rows] if named else rows)
    places = {"file": "venues.csv", "header": ["item", "latitude", "longitude"]}
    dataset = prepare(tmp_path if named else with_card(tmp_path, places=places), scenario="poi")
    assert dataset.visible.coordinates.tolist() == [[40 + item / 8, -70 - item / 8] for item in ITEMS[:-1]]


@pytest.mark.parametrize("where", ["start", "end"])
def test_padding_is_found_by_its_place_whatever_its_spelling(where, tmp_path):
    walks = [[(user + step) % 9 for step in range(6 + user % 4)] for user in range(18)]
    filled = [[9] * (9 - len(walk)) + walk if where == "start" else walk + [9] * (9 - len(walk)) for walk in walks]
    plain, padded = (
        write_csv(tmp_path / name, [("user", "items"), *enumerate(lines)])
        for name, lines in {"plain.csv": walks, "padded.csv": filled}.items()
    )
    with pytest.raises(InputError, match=f"'9' looks like padding, as it only fills the {where}"):
        prepare(padded)
    assert prepare(padded, ignore_items="9").info.fingerprint == prepare(plain).info.fingerprint
