"""The tables of learning curves on which searches are compared. curves.py records them, and search.py replays them."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recordings import Curve, recorded

from harness.workspace.records.setups import Rules, Settings

FOLDER = Path(__file__).parent / "tables"


@dataclass(frozen=True)
class Table:
    model: str
    dataset: str
    scenario: str
    max_epochs: int
    axes: dict[str, list[Any]]
    fixed: Settings = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.model}-{self.dataset}"

    @property
    def path(self) -> Path:
        return FOLDER / f"{self.name}.jsonl"

    @property
    def rules(self) -> Rules:
        return Rules(max_epochs=self.max_epochs)

    @property
    def points(self) -> list[Settings]:
        return [dict(zip(self.axes, values, strict=True)) for values in itertools.product(*self.axes.values())]

    def curves(self) -> list[Curve]:
        """Those that have been recorded so far."""
        return recorded(self.path)


# The search was designed on these.
DESIGN = [
    Table(
        "diffrec", "ml-100k", "cf", 100,
        {"lr": [5e-5, 1e-4, 5e-4, 1e-3], "hidden": [64, 128, 256], "schedule": ["linear", "cosine"],
         "steps": [2, 5, 20, 100]},
        {"bottleneck": 0, "inference_steps": 1, "check_every": 1},
    ),
    Table(
        "bpr-mf", "ml-100k", "cf", 100,
        {"lr": [3e-4, 1e-3, 3e-3, 1e-2, 3e-2], "l2": [0, 1e-4, 1e-3, 1e-2, 1e-1], "hidden": [16, 32, 64, 128]},
    ),
    Table(
        "sasrec", "ml-100k", "sequential", 80,
        {"lr": [3e-4, 1e-3, 3e-3, 1e-2], "hidden": [16, 32, 64], "history": [5, 10], "dropout": [0.1, 0.3, 0.5]},
        {"layers": 1},
    ),
    Table(
        "bm3", "tiktok", "multimodal", 40,
        {"lr": [1e-3, 3e-3, 1e-2, 3e-2], "l2": [0.01, 0.1], "layers": [1, 2], "dropout": [0.3, 0.5],
         "contrast_weight": [0.5, 2]},
        {"hidden": 32, "batch_size": 16384},
    ),
]  # fmt: skip
# These judge it, so nothing may be chosen on them.
KEPT_APART = [
    Table(
        "multivae", "ml-100k", "cf", 100,
        {"lr": [1e-4, 5e-4, 1e-3, 3e-3], "hidden": [64, 128, 256], "latent": [32, 64], "dropout": [0.1, 0.5],
         "anneal_updates": [200, 20000]},
    ),
    Table(
        "bpr-mf", "beauty", "cf", 60,
        {"lr": [1e-3, 3e-3, 1e-2, 3e-2, 1e-1], "l2": [0, 1e-4, 1e-3, 1e-2, 1e-1], "hidden": [8, 16, 32]},
    ),
    Table(
        "lightgcn", "ml-100k", "cf", 100,
        {"lr": [1e-3, 3e-3, 1e-2, 3e-2], "l2": [1e-5, 1e-4, 1e-3, 1e-2], "hidden": [16, 64], "layers": [1, 3]},
    ),
]  # fmt: skip
TABLES = {table.name: table for table in DESIGN + KEPT_APART}
