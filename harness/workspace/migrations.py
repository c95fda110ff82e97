"""Brings what an earlier release stored up to today's format. It happens on reading, and leaves the file as it is.

To change a stored format, add a step to its list. tests/commands/test_frozen_*.py open real old workspaces.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recommenders.errors import InputError

Content = dict[str, Any]
UNRECORDED = "not recorded"  # stands for the sampler of a sweep whose release did not store it


@dataclass(frozen=True)
class Format:
    """A stored format: its oldest released version, and a step from each version to the next."""

    oldest: int
    steps: Sequence[Callable[[Content], Content]] = ()

    @property
    def current(self) -> int:
        return self.oldest + len(self.steps)

    def upgrade(self, content: Content, path: Path) -> Content:
        """``content`` in the current version. Its key ``format`` says which it is in, and ``path`` is for messages."""
        found: Any = content.get("format")
        if found not in range(self.oldest, self.current + 1):
            later = isinstance(found, int) and found > self.current
            advice = "Upgrade direc-harness." if later else "No release wrote that format."
            raise InputError(f"{path} has format {found}, and this release reads up to {self.current}. {advice}")
        for step in self.steps[found - self.oldest :]:
            content = step(content)
        return content | {"format": self.current}


def _records_1_to_2(record: Content) -> Content:
    """Results did not say under which evaluation rules they were scored."""
    return record | {"evaluation": 1}


def _records_2_to_3(record: Content) -> Content:
    """A run that lacked memory had failed for good, and a study did not keep its command."""
    if "panels" in record:
        study, _, setting = record["study"].partition("setting-")
        return record | {"arguments": ["setting", f"--setting={setting}"] if setting else [study]}
    if re.search("TooLargeError|MemoryError|of memory|allocate memory", record.get("cause") or ""):
        return record | {"shortages": 1}
    return record


def _checkpoint_3_to_4(checkpoint: Content) -> Content:
    """AdamW's state was a tuple for each weight, and is now as torch.optim has it."""
    names = ("exp_avg", "exp_avg_sq", "step")
    optimisers = {
        objective: (updates, {weight: dict(zip(names, values, strict=True)) for weight, values in state.items()})
        for objective, (updates, state) in checkpoint["optimisers"].items()
    }
    return checkpoint | {"optimisers": optimisers}


RECORDS = Format(1, [_records_1_to_2, _records_2_to_3])
CHECKPOINTS = Format(3, [_checkpoint_3_to_4])
SHARED_STAGES = Format(1)
WEIGHTS = Format(1)
PER_QUERY = Format(1)


def completed_sweep(record: Content, path: Path) -> Content:
    """The record of a sweep at ``path``, with what release f9e358a did not store worked out from the files around it.

    This is no step of RECORDS, because release aa76204 passed these gaps on into its own format.
    """
    completed = record | {"as_published": record.get("as_published") or False}
    if record.get("options") is None:  # without a budget, it is finished with the trials that it has begun
        begun = len(list(path.parent.glob("trials/*/run.json")))
        completed["options"] = {"trials": begun or 1, "sampler": UNRECORDED, "sampler_seed": 0}
    if record.get("fixed") is None or record.get("fixed_is_inferred"):
        with suppress(KeyError, TypeError):  # the record is damaged, and validating it says how
            completed |= {"fixed": _inferred_fixed(record["spec"], path), "fixed_is_inferred": True}
    return completed


def _inferred_fixed(spec: Content, path: Path) -> Content:
    """The unsearched settings in which a sweep differs from another one with the same code and split."""
    differing = set()
    for other in _comparable_specs(spec, path):
        for name, value in other["reference"].items():
            if name not in other["scoring"] and value != spec["reference"].get(name, value):
                differing.add(name)
    unsearched = differing - set(spec["axes"])
    return {name: value for name, value in spec["reference"].items() if name in unsearched}


def _comparable_specs(spec: Content, path: Path) -> Iterator[Content]:
    own = _code_and_split(spec["setup"])
    for sibling in path.parent.parent.glob(f"*/{path.name}"):
        with suppress(ValueError, KeyError, TypeError):  # a damaged record is reported when it is itself read
            other = json.loads(sibling.read_bytes())["spec"]
            if _code_and_split(other["setup"]) == own:
                yield other


def _code_and_split(setup: Content) -> list[object]:
    model, data = setup["model"], setup["data"]
    code = [model, setup["model_version"], setup["code"].get(f"model {model}")]
    split = [data[name] for name in ("scenario", "protocol", "name", "fingerprint")]
    refit = (data.get("definition") or {}).get("refit", False)
    return [*code, *split, setup["rules"]["hide_seen"], refit]
