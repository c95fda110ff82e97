"""The tasks on which starting lists are learned, and on which searches are designed and judged.

A task is a model on a whole real dataset, under that dataset's own protocol, in the model's wide space.
"""

from dataclasses import dataclass
from pathlib import Path

from harness.requests import Search

YARDSTICK = Search(sampler="tpe", pruner="none")  # 30 trials, with no starts
FOLDER = Path(__file__).parent / "trials"
OWN_SPACE = Path(__file__).parent / "edited_model.yaml"
OWN_MODELS = {
    "own": f"{Path(__file__).parents[1]}/examples/my_models.py:TasteDiffusion",
    "own-residual": f"{Path(__file__).parent}/edited_model.py:WithResidual",
    "own-rare-items": f"{Path(__file__).parent}/edited_model.py:WithRareItems",
    "own-normed": f"{Path(__file__).parent}/edited_model.py:WithNormedTaste",
}
RELATIVES = [{"ml-100k", "ml-1m", "ml-1m_clean"}]


@dataclass(frozen=True)
class Task:
    model: str
    dataset: str
    scenario: str = "cf"
    before_edit: "Task | None" = None  # for a user's own model, which is then known by that task's trials alone

    @property
    def is_own(self) -> bool:
        return self.model in OWN_MODELS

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


# Each model's datasets are those on which a search of it takes minutes on one core, and not hours.
COMMON = ("ml-100k", "tiktok", "nyc-10core")
SOURCES = [
    *(Task(model, name) for model in ("ials", "itemknn", "rp3beta", "slim") for name in (*COMMON, "beauty", "ml-1m")),
    *(Task(model, name) for model in ("bpr-mf", "lightgcn") for name in (*COMMON, "beauty")),
    *(Task("diffrec", name) for name in (*COMMON, "ml-1m")),
    *(Task("freedom", name, "multimodal") for name in ("ml-100k", "tiktok")),
]
EDITS = [Task(model, "ml-100k", before_edit=Task("own", "ml-100k")) for model in OWN_MODELS if model != "own"]
TASKS = {task.name: task for task in (*SOURCES, *EDITS, Task("sasrec", "nyc-10core", "sequential"))}

DESIGN = ["bpr-mf/nyc-10core", "diffrec/ml-100k", "ials/ml-100k", "ials/ml-1m", "itemknn/tiktok", "rp3beta/ml-1m"]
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
