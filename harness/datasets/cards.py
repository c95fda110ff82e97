"""Dataset cards: where the files come from, how to read them, and what was published about them."""

import json
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from harness.datasets.dataset import Counts
from harness.datasets.limits import LIMITS
from harness.declarations import Declaration, read_declaration, shipped
from harness.workspace.records.setups import Leak
from recommenders.names import find_name
from recommenders.scenarios import Scenario

TFIDF = "tfidf"

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Name = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
Names = Annotated[list[Name], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
Size = Annotated[int, Field(ge=1, le=LIMITS["users or items"])]
Check = Literal["zero-ratings", "float-ids", "rounded-ids", "missing-ids", "padding", "counts", "lists"]
Fill = Literal["error", "zeros", "mean"]
OrItsFile = BeforeValidator(lambda value: {"file": value} if isinstance(value, str) else value)
OrItsKeys = BeforeValidator(lambda value: json.dumps(value, default=str) if isinstance(value, dict) else value)


class ItemTable(Declaration):
    """A file with one row for each item."""

    example = "{file: items.dat, separator: '::', header: [item, title]}"

    file: str = Field(description="The file's name, which can also stand alone in place of these keys.")
    item: Name | None = Field(None, description="The column of item ids, if it has no usual name.")
    header: Names = Field(default_factory=list, description="The names of all columns, for a table without a header.")
    separator: str | None = Field(None, min_length=1, description="What parts the cells, if it is an unusual mark.")
    quoted: bool | None = Field(None, description="Whether quotation marks enclose cells, if not as in the layout.")
    encoding: str | None = Field(None, description="The text's encoding, if it is not the layout's.")


class FeatureFile(ItemTable):
    """One modality: a table, an array, or a folder with an array for each item."""

    example = "{file: image.npy, ids: items.csv}"

    column: Name | None = Field(None, description="The one column of a table, or array of a container, to take.")
    columns: Names = Field(default_factory=list, description="The columns to take, by default all but the ids.")
    first_id: int | None = Field(None, description="The id of an array's first row, from which the others count up.")
    ids: Annotated[ItemTable, OrItsFile] | None = Field(
        None, description="The file that lists the id of each of an array's rows, in their order."
    )
    missing: Fill = Field("error", description="What an item without a row or a text gets: error, zeros or mean.")
    encoder: str | None = Field(
        None, description="What turns text into features: tfidf, a sentence-transformers model, or FILE.py:FUNCTION."
    )
    flags: Names = Field(default_factory=list, description="Columns of 0 and 1, whose names join the text where 1.")
    words: int = Field(1024, ge=1, le=2**16, description="How many of the most common words tfidf keeps.")
    recipe: str | None = Field(None, description="How ready-made features were made, for the fingerprint and appendix.")

    @property
    def chosen(self) -> list[str]:
        return self.columns if self.column is None else [self.column, *self.columns]

    @property
    def counts_words(self) -> bool:
        return find_name(self.encoder or "", [TFIDF]) is not None

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        if self.ids and self.first_id is not None:
            raise ValueError("give either ids or first_id")
        if self.encoder and (self.recipe or not (self.chosen or self.flags)):
            raise ValueError("an encoder needs the columns of text, as in `columns: [title]`, and takes no recipe")
        if self.flags and not self.encoder:
            raise ValueError("flags become text, so they need an encoder")
        if "words" in self.model_fields_set and not self.counts_words:
            raise ValueError("words goes with `encoder: tfidf`")
        return self


class Dialect(Declaration):
    """How a table is written. Whatever is left out is worked out from the file."""

    columns: str | None = Field(None, description="The columns' roles, by name or by position, as for --columns.")
    separator: str | None = Field(None, min_length=1, description="What parts the cells, if it is an unusual mark.")
    quoted: bool = Field(True, description="False if quotation marks in the file are ordinary characters.")
    encoding: str = Field("utf-8-sig", description="The text's encoding, such as cp1252.")
    date_format: str | None = Field(None, description="A pattern such as %d/%m/%Y, or s, ms, us or ns.")


class Layout(Dialect):
    """One form in which a dataset's files can be found. A name also matches the same file compressed."""

    example = "{files: ratings.csv, features: {image: image.npy}}"

    folder: str | None = Field(None, description="A second folder in the data folder, for files that datasets share.")
    files: Names = Field(default_factory=list, description="The files of interactions, which are joined and split.")
    train: str | None = Field(None, description="The training rows of a given split, in place of files.")
    validation: str | None = Field(None, description="The validation rows of a given split.")
    test: str | None = Field(None, description="The test rows of a given split.")
    context: str | None = Field(None, description="A given split's rows that queries hold and training does not.")
    source: str | None = Field(None, description="The interactions of the source domain.")
    times: str | None = Field(None, description="For a file of sequences, a parallel file with each event's time.")
    places: Annotated[ItemTable, OrItsFile] | None = Field(
        None, description="A table with each item's latitude and longitude, in place of such columns in the log."
    )
    features: dict[str, Annotated[FeatureFile, OrItsFile]] = Field(
        default_factory=dict, description="The file of item features, or of their text, for each modality."
    )
    shape: tuple[Size, Size] | None = Field(
        None, description="The numbers of users and items, if a given split counts them from 0 and some have no row."
    )
    guarded_ids: bool = Field(False, description="True if an apostrophe was put before ids that start like formulas.")
    ignore_users: list[Name] = Field(default_factory=list, description="The ids whose rows are no real user's.")
    ignore_items: list[Name] = Field(default_factory=list, description="The ids whose rows are no real item's.")
    as_is: list[Check] = Field(default_factory=list, description="The reader's checks that are overruled.")

    @model_validator(mode="after")
    def _whole_or_split(self) -> Self:
        split = self.train or self.validation or self.test or self.context
        if bool(self.files) == bool(split) or (split and not (self.train and self.test)):
            raise ValueError("give either files, or train and test (and usually validation)")
        return self

    @property
    def required(self) -> list[str]:
        """The files that must exist. Those about items are not among them, since some scenarios run without."""
        named = (*self.files, self.train, self.validation, self.test, self.context, self.source, self.times)
        return [name for name in named if name]

    @property
    def names(self) -> list[str]:
        """All of the layout's files."""
        tables = [self.places, *self.features.values(), *(feature.ids for feature in self.features.values())]
        return [*self.required, *(table.file for table in tables if table)]

    def without_text(self) -> "Layout":
        ready_made = {modality: feature for modality, feature in self.features.items() if not feature.encoder}
        return self.model_copy(update={"features": ready_made})


class Download(Declaration):
    example = "{url: 'https://example.org/ratings.csv.gz'}"

    url: str = Field(description="The address of a file, or of a zip archive.")
    sha256: Sha256 | None = Field(None, description="The checksum that the download must have.")
    members: dict[str, Sha256 | None] = Field(
        default_factory=dict, description="The files to take out of a zip archive, each with its checksum or null."
    )


class Published(Counts):
    where: str = Field(description="The table or the release that the counts are from.")
    note: str | None = Field(None, description="Why the harness's counts may differ.")
    source: Counts | None = Field(None, description="The counts of the source domain.")
    as_read: Counts | None = Field(None, description="The harness's counts, where the paper counts in another way.")
    results: dict[Scenario, dict[str, tuple[float, float, float, float]]] = Field(
        default_factory=dict, description="Recall, NDCG, MRR and HR at 20, in percent, by scenario and model."
    )


class Card(Declaration):
    example = "{name: shop, layouts: [{files: ratings.csv}]}"

    format: Literal[1] = Field(1, description="The version of the card's format.")
    name: str = Field(min_length=1, description="The dataset's name in tables.")
    description: Text = Field("", description="What the data is, in one line.")
    credit: Text = Field("", description="Who made the data.")
    terms: Text = Field("", description="The publisher's terms of use.")
    synthetic: bool = Field(False, description="True if the data is made up, which every table then says.")
    scenarios: list[Scenario] = Field(
        default_factory=list, description="The scenarios on offer with the default first, or else all that fit."
    )
    protocol: Annotated[str, OrItsKeys] = Field(
        "standard", description="The default protocol: a preset, a file beside the card, or a protocol's keys."
    )
    min_rating: float | None = Field(None, description="The lowest rating that is kept, if the protocol sets none.")
    accept_leaks: list[Leak] = Field(default_factory=list, description="The leaks to allow: twins, future or both.")
    layouts: list[Layout] = Field(
        default_factory=list, description="The forms that the files can have, of which the first that exists is read."
    )
    downloads: list[Download] = Field(default_factory=list, description="Where the first layout's files come from.")
    fallback_downloads: list[Download] = Field(
        default_factory=list, description="A second source of the same files, in case a download fails."
    )
    manual: str | None = Field(None, description="What to do where the publisher offers no direct download.")
    published: dict[str, Published] = Field(
        default_factory=dict, description="A paper's counts and results, for each protocol."
    )


def card_paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("data").glob("*.yaml"))}


def catalogue() -> dict[str, Card]:
    return {name: read_declaration(path, Card) for name, path in card_paths().items()}
