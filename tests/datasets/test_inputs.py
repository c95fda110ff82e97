"""A workspace knows which files its prepared data was read from."""

import os
import shutil

import pytest

from harness.datasets.cards import card_paths
from harness.datasets.loading import open_dataset
from harness.datasets.store import INPUTS, input_files, input_names, reopen
from harness.requests import DataRequest
from tests.datasets.samples import HEADER, ITEMS, ROWS
from tests.helpers import call, write_csv


@pytest.fixture
def shop(tmp_path):
    folder = tmp_path.resolve() / "shop"
    write_csv(folder / "r.csv", [HEADER, *ROWS])
    write_csv(folder / "text.csv", [("item", "x"), *((item, 1) for item in ITEMS)])
    (folder / "shop.yaml").write_text("name: shop\nlayouts: [{files: r.csv, features: {text: text.csv}}]")
    return folder


def opened(dataset, tmp_path):
    return open_dataset(DataRequest(str(dataset)), tmp_path / "cache")


def test_the_card_and_its_files_are_known_by_their_resolved_paths(shop, tmp_path, monkeypatch):
    assert input_files(tmp_path / "cache") == []
    (tmp_path / "link").symlink_to(shop)
    monkeypatch.chdir(tmp_path)
    opened("link/shop.yaml", tmp_path)
    assert input_files(tmp_path / "cache") == sorted(shop.iterdir())


@pytest.mark.parametrize("name", ["a copy #1 %20é", os.fsdecode(b"caf\xe9")])
def test_a_copy_that_hits_the_cache_is_an_input_too(name, shop, tmp_path):
    copy = shutil.copytree(shop, shop.with_name(name))
    assert opened(shop / "shop.yaml", tmp_path).folder == opened(copy / "shop.yaml", tmp_path).folder
    assert input_files(tmp_path / "cache") == sorted([*shop.iterdir(), *copy.iterdir()])


def test_all_datasets_of_a_workspace_count(shop, tmp_path):
    opened(shop / "r.csv", tmp_path)
    opened("demo", tmp_path)
    assert set(input_files(tmp_path / "cache")) == {shop / "r.csv", card_paths()["demo"].resolve()}


def test_without_its_paths_a_dataset_opens_and_gives_its_file_names(shop, tmp_path):
    first = opened(shop / "shop.yaml", tmp_path)
    (first.folder / INPUTS).unlink()
    assert reopen(first.folder).info == first.dataset.info
    assert input_files(tmp_path / "cache") == []
    assert input_names(tmp_path / "cache") == ["r.csv", "text.csv"]


def test_no_path_is_in_what_may_be_shared(shop, tmp_path):
    assert str(shop) not in call("prepare", "--dataset", shop / "shop.yaml", "--json", cwd=tmp_path).stdout
    holders = [path.name for path in tmp_path.glob("runs/data/*/*") if os.fsencode(shop) in path.read_bytes()]
    assert holders == [INPUTS]
