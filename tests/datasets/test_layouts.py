"""Folders, cards, sequences, matrices and features."""

import gzip
import io
import os
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

from harness.datasets.loading import DataRequest, open_dataset
from harness.datasets.readers.containers import read_vectors
from harness.datasets.summary import summarise
from recommenders.errors import InputError
from tests.datasets.samples import HEADER, ITEMS, ROWS, clean, identity, text
from tests.helpers import named_rows, parts, prepare, write_csv

SPLIT = {"train": [(0, 3), (0, 1), (2, 0)], "valid": [(0, 2)], "test": [(2, 4), (1, 1)]}


def assert_is_the_given_split(dataset):
    found = [sorted(named_rows(dataset, rows)) for rows in parts(dataset)]
    assert found == [sorted((str(user), str(item)) for user, item in pairs) for pairs in SPLIT.values()]


def test_split_tables_are_kept_unfiltered_and_a_leaked_pair_is_reported(tmp_path):
    for name, pairs in SPLIT.items():
        write_csv(tmp_path / f"shop.{name.upper()}.csv", [("user", "item"), *pairs, (0, 3)])
    dataset = prepare(tmp_path)
    assert_is_the_given_split(dataset)
    assert sum(dataset.provenance.dropped.values()) == 3
    (tmp_path / "shop.TRAIN.csv").unlink()
    with pytest.raises(InputError, match="no train file"):
        prepare(tmp_path)


def test_diffrec_s_layout(tmp_path):
    for name, pairs in SPLIT.items():
        np.save(tmp_path / f"{name}_list.npy", pairs)
    np.save(tmp_path / "item_emb.npy", np.ones((5, 3)))
    assert_is_the_given_split(prepare(tmp_path))


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("ending", "compress"), [("", bytes), (".gz", gzip.compress), (".zst", lambda raw: pa.compress(raw, "zstd", True))]
)
def test_a_numpy_file_is_read_whole_or_refused(ending, compress, tmp_path):
    path, matrix = tmp_path / f"m.npy{ending}", np.asfortranarray(np.arange(6).reshape(3, 2))
    path.write_bytes(compress(npy(matrix)))
    assert read_vectors(path, [], [])[1].tolist() == matrix.tolist()
    vast = npy(matrix).replace(b"(3, 2), }" + b" " * 16, b"(3, 20000000000000000), }")
    for content in (npy(matrix)[:-1], npy(matrix[0]), npy(matrix.astype(str)), vast, b"", b"user,item"):
        path.write_bytes(compress(content))
        with pytest.raises(InputError, match=r"must hold a matrix of numbers|is damaged"):
            read_vectors(path, [], [])


def write_matrices(folder, kind=scipy.sparse.coo_matrix, protocol=4):
    for name, pairs in zip(("trn", "val", "tst"), SPLIT.values(), strict=True):
        matrix = kind((np.ones(len(pairs)), np.transpose(pairs)), shape=(np.int64(4), 12))
        (folder / f"{name}Mat.pkl").write_bytes(pickle.dumps(matrix, protocol))


@pytest.mark.parametrize("kind", [scipy.sparse.coo_matrix, scipy.sparse.csr_array, scipy.sparse.csc_matrix])
@pytest.mark.parametrize("protocol", [3, 5])
def test_diffmm_s_layout_keeps_its_whole_catalogue(kind, protocol, tmp_path):
    write_matrices(tmp_path, kind, protocol)
    np.save(tmp_path / "image_feat.npy", np.arange(12, dtype=np.float16)[:, None])
    dataset = prepare(tmp_path)
    assert_is_the_given_split(dataset)
    assert (dataset.info.scenario, dataset.visible.user_count) == ("multimodal", 4)
    assert dataset.visible.features["image"][:, 0].tolist() == list(range(12))


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_pickle_of_anything_else_is_refused_unrun(tmp_path):
    write_matrices(tmp_path)
    trap = MakesFolder(tmp_path / "ran")
    nested = scipy.sparse.coo_matrix(np.eye(2))
    nested.data = np.array([trap, trap])
    for content in (trap, nested, {"train": [1]}, np.array([None])):
        (tmp_path / "trnMat.pkl").write_bytes(pickle.dumps(content))
        with pytest.raises(InputError, match="none of it was run"):
            prepare(tmp_path)
    write_matrices(tmp_path)
    np.save(tmp_path / "image_feat.npy", np.array([[trap]]))
    with pytest.raises(InputError, match="none of it was run"):
        prepare(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_matrix_past_the_limit_is_refused_before_it_is_numbered(tmp_path):
    write_matrices(tmp_path)
    (tmp_path / "trnMat.pkl").write_bytes(pickle.dumps(scipy.sparse.coo_matrix(([1], ([0], [0])), shape=(10**12, 5))))
    with pytest.raises(InputError, match="users or items, which is the limit"):
        prepare(tmp_path)


def test_sequences_keep_their_order_and_take_times_from_a_parallel_file(tmp_path):
    walks = {f"u{n}": [f"i{(n + step) % 7}" for step in range(5 + n % 3)] for n in range(14)}
    (tmp_path / "walks.txt").write_text("".join(f"{user} {' '.join(items)}\n" for user, items in walks.items()))
    dataset = prepare(tmp_path / "walks.txt")
    assert dataset.info.scenario == "sequential"
    assert "file order" in " ".join(dataset.provenance.notices)
    assert dict(named_rows(dataset, dataset.test)) == {user: items[-1] for user, items in walks.items()}

    times = [f"{user} {' '.join(str(2_000_000_000 - n) for n in range(len(items)))}" for user, items in walks.items()]
    (tmp_path / "times.txt").write_text("\n".join(times))
    (tmp_path / "card.yaml").write_text(
        "name: w\nlayouts: [{files: walks.txt, times: times.txt, columns: 'user,items'}]"
    )
    dataset = prepare(tmp_path / "card.yaml")
    assert dict(named_rows(dataset, dataset.test)) == {user: items[0] for user, items in walks.items()}
    (tmp_path / "times.txt").write_text("\n".join([times[0] + " 5", *times[1:]]))
    with pytest.raises(InputError, match=r"times\.txt, line 1.*same events"):
        prepare(tmp_path / "card.yaml")


VECTORS = {item: [n, n + 0.5] for n, item in enumerate([*reversed(ITEMS), "never rated"])}


@pytest.mark.parametrize("form", ["columns", "parquet", "jsonl", "atomic"])
def test_features_join_by_id(form, tmp_path):
    frame = pd.DataFrame({"item_id": list(VECTORS), "vector": list(VECTORS.values())})
    write_csv(tmp_path / ("shop.inter" if form == "atomic" else "ratings.csv"), [HEADER, *ROWS], delimiter="\t")
    if form == "columns":
        write_csv(
            tmp_path / "text_features.csv", [("0", "Item", "1"), *((a, item, b) for item, (a, b) in VECTORS.items())]
        )
    elif form == "parquet":
        frame.to_parquet(tmp_path / "text_feat.parquet")
    elif form == "jsonl":
        frame.to_json(tmp_path / "text-features.jsonl", orient="records", lines=True)
    else:
        lines = [(item, "A title", f"{a} {b}") for item, (a, b) in VECTORS.items()]
        write_csv(
            tmp_path / "shop.item", [("item_id:token", "title:token_seq", "text:float_seq"), *lines], delimiter="\t"
        )
    dataset = prepare(tmp_path)
    assert dataset.visible.features["text"].tolist() == [VECTORS[item] for item in dataset.ids.items.to_pylist()]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(item, 1) for item in ITEMS[1:]], "nothing for 1 items, such as '01'"),
        ([(item, 1) for item in [*ITEMS, "1"]], "line 9.*earlier line"),
        ([(item, "inf" if item == "1" else 1) for item in ITEMS], "line 3, column 'x': 'inf' is not a number"),
    ],
)
def test_bad_features_are_refused(rows, message, tmp_path):
    write_csv(tmp_path / "ratings.csv", [HEADER, *ROWS])
    write_csv(tmp_path / "text_feat.csv", [("item", "x"), *rows])
    with pytest.raises(InputError, match=message):
        prepare(tmp_path)


def test_a_folder_s_main_table_is_found_and_an_unclear_one_is_refused(tmp_path):
    for name in ("ratings", "tags", "movies"):
        write_csv(tmp_path / "ml" / f"{name}.csv", [HEADER, *(ROWS if name == "ratings" else ROWS[:3])])
    assert identity(prepare("ML", data_dir=tmp_path)) == clean(tmp_path)
    (tmp_path / "ml" / "ratings.csv").rename(tmp_path / "ml" / "stars.csv")
    with pytest.raises(InputError, match=r"several tables: movies\.csv, stars\.csv, tags\.csv"):
        prepare(tmp_path / "ml")


def test_two_tables_are_two_domains(tmp_path):
    write_csv(tmp_path / "books.csv", [HEADER, *ROWS])
    write_csv(tmp_path / "music.csv", [HEADER, *(row for row in ROWS if row[1] != "1" and row[0] != "NA")])
    default, swapped = summarise(prepare(tmp_path)), summarise(prepare(tmp_path, target="Books"))
    assert (default.counts.items, default.source.items, default.overlapping_users) == (6, 7, 7)
    assert (swapped.counts, swapped.source) == (default.source, default.counts)
    with pytest.raises(InputError, match="needs a single table"):
        prepare(tmp_path, scenario="cf")


def test_a_card_covers_encodings_and_thresholds_and_refuses_unknown_keys(tmp_path):
    (tmp_path / "r.dat").write_bytes(text(separator="~").encode("latin-1"))
    card = tmp_path / "shop.yaml"
    card.write_text("name: shop\nlayouts: [{files: r.dat, separator: '~', encoding: latin-1}]\nmin_rating: 1.5")
    assert prepare(card).provenance.dropped["rating is below 1.5"] == sum(row[2] < 1.5 for row in ROWS) > 0
    card.write_text("name: shop\nlayouts: [{files: r.dat, seperator: '~'}]")
    with pytest.raises(InputError, match=r"shop\.yaml: layouts\.0\.seperator"):
        prepare(card)
    card.write_text(f"name: !!python/object/apply:os.mkdir ['{tmp_path}/ran']")
    with pytest.raises(InputError, match="not valid YAML"):
        prepare(card)
    assert not (tmp_path / "ran").exists()


def test_a_folder_is_read_as_its_card_says(tmp_path):
    write_csv(tmp_path / "ratings.csv", [HEADER, *ROWS])
    (tmp_path / "space.yaml").write_text("axes: {l2: [1, 10]}")
    assert identity(prepare(tmp_path)) == clean(tmp_path)
    card = "name: shop\nlayouts: [{files: ratings.csv}]\nmin_rating: 1.5"
    (tmp_path / "shop.yaml").write_text(card)
    assert prepare(tmp_path).info == prepare(tmp_path / "shop.yaml").info
    (tmp_path / "other.yml").write_text(card)
    with pytest.raises(InputError, match=r"several cards: other\.yml, shop\.yaml"):
        prepare(tmp_path)


def test_target_cannot_overrule_a_card(tmp_path):
    (tmp_path / "shop.yaml").write_text("name: shop\nlayouts: [{source: books.csv, files: music.csv}]")
    for name in ("books", "music"):
        write_csv(tmp_path / f"{name}.csv", [HEADER, *ROWS])
    with pytest.raises(InputError, match="--target chooses"):
        prepare(tmp_path / "shop.yaml", target="books")


def test_a_threshold_that_a_given_split_does_not_meet_is_refused(tmp_path):
    write_csv(tmp_path / "train.csv", [HEADER[:3], (0, 0, 4), (0, 1, 2)])
    write_csv(tmp_path / "test.csv", [HEADER[:3], (0, 2, 5)])
    card = tmp_path / "shop.yaml"
    card.write_text("name: shop\nlayouts: [{train: train.csv, test: test.csv}]\nmin_rating: 2")
    assert sum(map(len, parts(prepare(card)))) == 3
    card.write_text("name: shop\nlayouts: [{train: train.csv, test: test.csv}]\nmin_rating: 4")
    with pytest.raises(InputError, match=r"min_rating.*1 of its rows are rated below 4"):
        prepare(card)


def test_the_cache_follows_content_and_protocol_and_notices_damage(tmp_path):
    def opened(**options):
        return open_dataset(DataRequest(str(tmp_path / "r.csv"), **options), tmp_path / "cache")

    write_csv(tmp_path / "r.csv", [HEADER, *ROWS])
    first = opened()
    written = (first.folder / "dataset.json").stat().st_mtime_ns
    assert identity(opened().dataset) == identity(first.dataset)
    assert (first.folder / "dataset.json").stat().st_mtime_ns == written
    assert {path.suffix for path in first.folder.iterdir()} == {".json", ".parquet", ".safetensors"}
    assert opened(scenario="sequential").folder != first.folder
    with pytest.raises(InputError, match="No rows are left"):
        opened(protocol="eval4direc")

    arrays = first.folder / "arrays.safetensors"
    for damaged in (arrays.read_bytes()[:-1] + b"\x01", b"short"):
        arrays.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            opened()
    write_csv(tmp_path / "r.csv", [HEADER, *ROWS[1:]])
    assert opened().dataset.info.fingerprint != first.dataset.info.fingerprint


def test_the_cache_key_stays_when_a_record_or_a_card_gains_a_field(tmp_path):
    """Only raising pipeline.VERSION may change this key."""
    path = write_csv(tmp_path / "r.csv", [("user", "item"), *np.ndindex(5, 5)])
    assert open_dataset(DataRequest(str(path)), tmp_path / "cache").folder.name == "d3d1be140c30db0e06ad"
