"""Makes item features from text: by TF-IDF, by a sentence-transformers model, or by the user's function."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from harness.datasets.cards import FeatureFile
from harness.datasets.readers.items import item_columns
from harness.datasets.readers.sheets import Sheet
from harness.datasets.readers.values import labels
from harness.workspace.files import replacing
from recommenders import plugins
from recommenders.errors import InputError, UnavailableError

log = logging.getLogger(__name__)

Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class Encoder:
    encode: Callable[[list[str]], Any]
    recipe: str  # all that decides the features, besides the texts
    cache: Path

    def vectors(self, texts: list[str]) -> Vectors:
        """They are kept, so that another protocol or split of the same items encodes nothing."""
        path = self.cache / f"{hashlib.sha256(json.dumps([self.recipe, texts]).encode()).hexdigest()[:20]}.npy"
        if not path.exists():
            log.info("Encoding %d texts: %s.", len(texts), self.recipe)
            vectors = _checked(self.encode(texts), len(texts))
            with replacing(path) as partial_path, partial_path.open("wb") as file:
                np.save(file, vectors)
        try:
            return _checked(np.load(path), len(texts))
        except (ValueError, EOFError):
            raise InputError(f"{path} is damaged. Delete it, and the texts are encoded again.") from None


def encoder_for(feature: FeatureFile, home: Path, cache: Path, may_run_code: bool) -> Encoder:
    """``home`` is the card's folder, from which a function's file or a model's folder is looked for."""
    name = feature.encoder or ""
    place, colon, function = name.rpartition(":")
    encode: Callable[[list[str]], Any]
    if feature.counts_words:
        encode, method = partial(tfidf, feature.words), f"TF-IDF over at most {feature.words:,} words"
    elif colon or name.endswith(".py"):
        if not may_run_code:
            raise InputError(
                f"The card in {home} would run the code of {name}. To allow that, give --dataset the card."
            )
        own = plugins.own_name("encoder", f"{home / place}:{function}" if place.endswith(".py") else name) or name
        encode = plugins.load("encoder", own, home)
        method = f"the function {function} (source {', '.join(plugins.digests([own]).values())})"
    elif (home / name).is_dir():
        encode, method = partial(sentence_vectors, str(home / name)), f"{name} (files {_folder_digest(home / name)})"
    else:
        encode, method = partial(sentence_vectors, name), name
    fields = [*feature.chosen, *([f"{len(feature.flags)} flags"] if feature.flags else [])]
    fill = {
        "error": "",
        "zeros": ", with zeros for an item without text",
        "mean": ", with the mean for an item without text",
    }
    return Encoder(encode, f"{', '.join(fields)}, encoded by {method}{fill[feature.missing]}", cache)


def _folder_digest(folder: Path) -> str:
    """A model that is trained again in its folder must not be answered from the cache."""
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file()):
        if not name.parts[0].startswith("."):
            with (folder / name).open("rb") as file:
                digest.update(name.as_posix().encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:12]


def text_features(
    sheet: Sheet, feature: FeatureFile, encoder: Encoder, wanted: pa.Array, notices: list[str]
) -> tuple[pa.Array, Vectors]:
    """Those of the ``wanted`` items that have any text, and their vectors. The table's order makes no difference."""
    ids, columns = item_columns(sheet, [*feature.chosen, *feature.flags], notices)
    pieces = [column.cells.to_pylist() for column in columns[: len(feature.chosen)]]
    for name, column in zip(feature.flags, columns[len(feature.chosen) :], strict=True):
        column.require(column.matching(r"(?i)^([01]([.,]0*)?|true|false)$"), "is neither 1 nor 0, as a flag must be")
        pieces.append([name if flagged else "" for flagged in labels(column)])
    texts = pa.array([_joined(row) for row in zip(*pieces, strict=True)], ids.type)
    table = pa.table({"id": ids, "text": texts}).filter(pc.and_(pc.is_in(ids, wanted), pc.not_equal(texts, "")))
    if not len(table):
        raise InputError(f"{sheet.path} has text for none of the log's items, whose ids look like '{wanted[0]}'.")
    if len(table) < len(wanted) and feature.missing != "error":
        notices.append(f"{sheet.path.name} has no text for {len(wanted) - len(table):,} of the log's items.")
    table = table.sort_by("id")
    return table["id"].combine_chunks(), encoder.vectors(table["text"].to_pylist())


def _joined(cells: Sequence[str]) -> str:
    """One line of text. A cell that held a list, in JSON or Parquet, gives its entries."""
    plain = (", ".join(cell[2:-1].splitlines()) if cell.startswith("[\n") else cell for cell in cells)
    return ". ".join(" ".join(cell.split()) for cell in plain if cell)


def tfidf(words: int, texts: list[str]) -> NDArray[np.float64]:
    """Rows of length 1, over the words that the most texts have. Among equally common ones, the alphabet chooses."""
    from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

    try:
        counts = CountVectorizer().fit_transform(texts)
    except ValueError:
        raise InputError(f"TF-IDF finds no word of two letters or more in texts such as '{texts[0]}'.") from None
    # scikit-learn's own max_features breaks ties differently from one processor to the next.
    common = np.sort(np.argsort(-counts.getnnz(axis=0), kind="stable")[:words])
    return np.asarray(TfidfTransformer().fit_transform(counts[:, common]).toarray())


def sentence_vectors(model: str, texts: list[str]) -> Any:
    if find_spec("sentence_transformers") is None:
        raise UnavailableError(f"The encoder {model} needs an extra: pip install 'direc-harness[text]'.")
    from sentence_transformers import SentenceTransformer

    try:
        network = SentenceTransformer(model, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise UnavailableError(
            f"Cannot load the sentence-transformers model {model}: {str(error).splitlines()[0]} An encoder is tfidf, "
            "such a model's name or folder, or FILE.py:FUNCTION."
        ) from None
    return network.encode(texts)


def _checked(result: Any, count: int) -> Vectors:
    problem = f"An encoder must turn a list of {count:,} texts into an array of finite numbers, with a row for each"
    try:
        vectors = np.asarray(result.toarray() if hasattr(result, "toarray") else result, dtype=np.float32)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{problem}: {error}") from None
    if vectors.ndim != 2 or len(vectors) != count or not vectors.size or not np.isfinite(vectors).all():
        raise InputError(f"{problem}. This one has the shape {vectors.shape}.")
    return vectors
