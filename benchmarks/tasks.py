"""The tasks on which starting lists are learned, and on which searches are designed and judged.

A task is a model on a whole real dataset, under that dataset's own protocol, in the model's wide space.
"""

from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent / "trials"
RELATIVES = [{"ml-100k", "ml-1m", "ml-1m_clean"}]


@dataclass(frozen=True)
class Task:
    model: str
    dataset: str
    scenario: str = "cf"

    @property
    def name(self) -> str:
        return f"{self.model}/{self.dataset}"

    @property
    def path(self) -> Path:
        return FOLDER / f"{self.name}.jsonl"

    @property
    def relatives(self) -> set[str]:
        """The datasets, its own among them, from which a search that is judged on it must know nothing."""
        return next((family for family in RELATIVES if self.dataset in family), {self.dataset})


SPARSE_AND_DENSE = ("ml-100k", "tiktok", "beauty", "ml-1m")
# Each model's datasets are those on which a search of it takes minutes on one core, and not hours.
SOURCES = [
    *(Task(model, dataset) for model in ("ials", "itemknn", "rp3beta") for dataset in SPARSE_AND_DENSE),
    *(Task(model, name) for model in ("bpr-mf", "lightgcn") for name in ("ml-100k", "tiktok", "beauty", "nyc-10core")),
    *(Task(model, name) for model in ("diffrec", "multivae") for name in ("ml-100k", "tiktok", "ml-1m", "nyc-10core")),
    *(Task("freedom", dataset, "multimodal") for dataset in ("ml-100k", "tiktok")),
]
TASKS = {task.name: task for task in (*SOURCES, Task("sasrec", "nyc-10core", "sequential"))}

DESIGN = ["bpr-mf/ml-100k", "bpr-mf/nyc-10core", "diffrec/ml-100k", "multivae/ml-100k", "ials/ml-100k", "rp3beta/ml-1m"]
# These judge the search once its design is fixed, so nothing may be chosen on them.
HELD_OUT = [
    "bpr-mf/tiktok",
    "bpr-mf/beauty",
    "lightgcn/ml-100k",
    "lightgcn/nyc-10core",
    "diffrec/nyc-10core",
    "ials/beauty",
    "sasrec/nyc-10core",
    "freedom/tiktok",
]
