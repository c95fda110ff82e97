"""Item features from text. The texts are made up."""

import re
from collections import Counter
from importlib.util import find_spec

import numpy as np
import pytest
import yaml

from harness.datasets.loading import DataRequest, open_dataset
from recommenders import plugins
from recommenders.errors import InputError
from tests.helpers import prepare, write_csv

FILMS = {
    "f": ("Red sun, red moon", "Western"),
    "a": ("Blue moon", "Drama"),
    "d": ("The last sun", "Drama|Western"),
    "b": ("Café noir", "Crime"),
    "e": ("The blue café", "Comedy"),
    "c": ("Last orders", ""),
}
ENCODER = """
from pathlib import Path


def lengths(texts):
    with Path(__file__).with_name("calls").open("a") as calls:
        calls.write("x")
    return [[len(text), {}] for text in texts]


def too_few(texts):
    return [[1.0]]
"""


@pytest.fixture(autouse=True)
def _forget_encoders():
    yield
    plugins.forget()


def card(folder, films=FILMS, **keys):
    write_csv(folder / "ratings.csv", [("user", "item"), *((user, item) for user in range(6) for item in FILMS)])
    write_csv(folder / "items.csv", [("item", "title", "genres"), *((item, *row) for item, row in films.items())])
    text = {"file": "items.csv", "columns": ["title", "genres"], "encoder": "tfidf"} | keys
    content = {"name": "films", "layouts": [{"files": "ratings.csv", "features": {"text": text}}]}
    (folder / "card.yaml").write_text(yaml.safe_dump(content))
    return folder / "card.yaml"


def features(path):
    return prepare(path).visible.features["text"]


def test_tfidf_equals_its_formula_whatever_the_table_s_order_and_other_rows(tmp_path):
    bags = [Counter(re.findall(r"\w\w+", " ".join(FILMS[item]).lower())) for item in sorted(FILMS)]
    counts = np.array([[bag[word] for word in sorted(set().union(*bags))] for bag in bags])
    weighted = counts * (1 + np.log((1 + len(bags)) / (1 + (counts > 0).sum(0))))
    expected = weighted / np.linalg.norm(weighted, axis=1, keepdims=True)
    for films in (FILMS, {"unrated": ("Green sun", "Drama")} | dict(reversed(FILMS.items()))):
        np.testing.assert_allclose(features(card(tmp_path, films)), expected, atol=1e-6)
    assert features(card(tmp_path, words=3)).shape == (6, 3)


@pytest.mark.parametrize("films", [FILMS | {"a": ("", "")}, {item: FILMS[item] for item in "bcdef"}])
def test_the_card_says_what_an_item_without_text_gets(films, tmp_path):
    with pytest.raises(InputError, match=r"nothing for 1 items, such as 'a'.*missing: zeros"):
        prepare(card(tmp_path, films))
    assert not features(card(tmp_path, films, missing="zeros"))[0].any()
    filled = features(card(tmp_path, films, missing="mean"))
    np.testing.assert_allclose(filled[0], filled[1:].mean(0), atol=1e-6)


def test_the_recipe_is_in_the_fingerprint_even_where_the_numbers_are_equal(tmp_path):
    one, other = prepare(card(tmp_path)), prepare(card(tmp_path, words=500))
    np.testing.assert_array_equal(one.visible.features["text"], other.visible.features["text"])
    assert one.info.fingerprint != other.info.fingerprint
    assert other.info.recipes == {"text": "title, genres, encoded by TF-IDF over at most 500 words"}


def test_a_function_encodes_once_and_again_when_it_or_the_text_changes(tmp_path):
    def encoded(films=FILMS, **options):
        plugins.forget()
        request = DataRequest(str(card(tmp_path, films, encoder="mine.py:lengths")), **options)
        first_row = open_dataset(request, tmp_path / "cache").dataset.visible.features["text"][0]
        return first_row.tolist(), len((tmp_path / "calls").read_text())

    (tmp_path / "mine.py").write_text(ENCODER.format(1))
    assert encoded() == encoded(split_seed=1) == ([len("Blue moon. Drama"), 1], 1)
    (tmp_path / "mine.py").write_text(ENCODER.format(22))
    assert encoded() == ([len("Blue moon. Drama"), 22], 2)
    assert encoded(FILMS | {"a": ("Blue", "")}) == ([4, 22], 3)


def test_a_card_that_comes_along_in_a_folder_runs_no_code(tmp_path):
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    card(tmp_path, encoder="mine.py:lengths")
    with pytest.raises(InputError, match="give --dataset the card"):
        prepare(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"encoder": "mine.py:too_few"}, r"a row for each. This one has the shape \(1, 1\)"),
        ({"columns": ["plot"]}, "has no column 'plot'. Its columns are item, title, genres"),
        ({"columns": []}, "an encoder needs the columns of text"),
        ({"encoders": "tfidf"}, "Did you mean 'encoder'.*as in `{file: image.npy"),
        ({"first_id": 1}, "has ids of its own"),
    ],
)
def test_a_wrong_recipe_is_refused(keys, message, tmp_path):
    (tmp_path / "mine.py").write_text(ENCODER.format(1))
    with pytest.raises(InputError, match=message):
        prepare(card(tmp_path, **keys))


def test_ml_100k_s_flags_of_genre_become_words(tmp_path):
    """The files are synthetic, in the publisher's format."""
    write_csv(tmp_path / "ml-100k/u.data", [(user, item, 5, 9e8) for user, item in np.ndindex(6, 6)], delimiter="\t")
    lines = [f'{item}|"Caf\xe9|01-Jan-1995||none|0|{item % 2}' + "|0" * 17 for item in range(6)]
    (tmp_path / "ml-100k/u.item").write_text("\n".join(lines), encoding="latin-1")
    found = prepare("ml-100k", data_dir=tmp_path, scenario="multimodal").visible.features["text"]
    assert (found > 0).tolist() == [[item % 2 == 1, True] for item in range(6)]  # "action" and "café"


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("sentence_transformers"), reason="needs the extra direc-harness[text]")
def test_a_sentence_transformers_model_in_a_folder_is_known_by_its_files(tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import BoW

    for word, rows in {"moon": [1, 0, 0, 0, 0, 0], "blue": [1, 0, 0, 0, 1, 0]}.items():
        SentenceTransformer(modules=[BoW([word, "sun"])]).save(str(tmp_path / "model"), create_model_card=False)
        films = FILMS | {"a": ("blue moon", ""), "f": ("red", "")}
        request = DataRequest(str(card(tmp_path, films, encoder="model")))
        assert open_dataset(request, tmp_path / "cache").dataset.visible.features["text"][:, 0].tolist() == rows
