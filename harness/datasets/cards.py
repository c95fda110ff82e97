"""Dataset cards: where the files come from, how to read them, and what was published about them."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from harness.datasets.dataset import Counts
from harness.declarations import Declaration, read_declaration, shipped
from harness.workspace.records.setups import Leak
from recommenders.scenarios import Scenario

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
FileNames = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Ids = list[Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]]
Check = Literal["zero-ratings", "float-ids", "rounded-ids", "missing-ids", "padding", "counts", "lists"]


class FeatureFile(Declaration):
    file: str
    column: str | None = None  # one column of vectors, where the table holds other things too


Feature = Annotated[FeatureFile, BeforeValidator(lambda value: {"file": value} if isinstance(value, str) else value)]


class Dialect(Declaration):
    """How a table is written. Whatever is left out is worked out from the file."""

    columns: str | None = None
    separator: str | None = Field(default=None, min_length=1)
    quoted: bool = True
    encoding: str = "utf-8-sig"
    date_format: str | None = None


class Layout(Dialect):
    """One form in which a dataset's files can be found. A name also matches the same file compressed."""

    folder: str | None = None  # a second place to look under the data folder, for files that datasets share
    files: FileNames = Field(default_factory=list)
    train: str | None = None
    validation: str | None = None
    test: str | None = None
    source: str | None = None
    times: str | None = None  # for sequences: a parallel file with each event's time
    features: dict[str, Feature] = Field(default_factory=dict)
    ignore_users: Ids = Field(default_factory=list)
    ignore_items: Ids = Field(default_factory=list)
    as_is: list[Check] = Field(default_factory=list)  # the checks that are overruled

    @model_validator(mode="after")
    def _whole_or_split(self) -> Self:
        split = self.train or self.validation or self.test
        if bool(self.files) == bool(split) or (split and not (self.train and self.test)):
            raise ValueError("give either files, or train and test (and usually validation)")
        return self

    @property
    def required(self) -> list[str]:
        """The files that must exist. Feature files are not among them, since a dataset can run without some."""
        return [name for name in (*self.files, self.train, self.validation, self.test, self.source, self.times) if name]

    @property
    def names(self) -> list[str]:
        """All of the layout's files, those of the features too."""
        return [*self.required, *(feature.file for feature in self.features.values())]


class Download(Declaration):
    url: str
    sha256: Sha256 | None = None
    members: dict[str, Sha256 | None] = Field(default_factory=dict)  # the files to take out of a zip archive


class Published(Counts):
    where: str
    note: str | None = None
    source: Counts | None = None
    as_read: Counts | None = None  # what the harness counts in the same files, where the paper counts in another way
    # Recall, NDCG, MRR and HR at 20, in percent, by scenario and model.
    results: dict[Scenario, dict[str, tuple[float, float, float, float]]] = Field(default_factory=dict)


class Card(Declaration):
    format: Literal[1] = 1
    name: str = Field(min_length=1)
    description: str = ""
    credit: str = ""
    terms: str = ""
    synthetic: bool = False
    scenarios: list[Scenario] = Field(default_factory=list)  # the default first; if empty, whatever the files allow
    protocol: str = "standard"
    min_rating: float | None = None  # the lowest rating that is kept, if the protocol sets none
    accept_leaks: list[Leak] = Field(default_factory=list)  # to keep twin items, or a split that is out of time order
    layouts: list[Layout] = Field(default_factory=list)  # empty for the demo, which is generated
    downloads: list[Download] = Field(default_factory=list)
    fallback_downloads: list[Download] = Field(default_factory=list)  # the same files, in case a download fails
    manual: str | None = None  # what to do where the publisher offers no direct download
    published: dict[str, Published] = Field(default_factory=dict)


def card_paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("data").glob("*.yaml"))}


def catalogue() -> dict[str, Card]:
    return {name: read_declaration(path, Card) for name, path in card_paths().items()}
