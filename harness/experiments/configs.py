"""Config files: a winner's settings and stopping rules, in the form that harness.train --config replays."""

from pathlib import Path
from typing import Literal

import yaml
from pydantic import Field, field_validator

from harness.declarations import Declaration
from harness.metric_names import metric_name
from harness.workspace.files import replacing
from harness.workspace.records.runs import Run
from harness.workspace.records.setups import Rules, Settings


class ConfigFile(Declaration):
    example = "{model: NAME, config: {lr: 0.001, hidden: 64}}"

    format: Literal[1] = 1  # the version of this format
    model: str  # a built-in name, or FILE.py:CLASS
    fingerprint: str | None = None  # of the data that it was chosen on
    code: dict[str, str] = Field(default_factory=dict)  # the hashes of the plugins' source
    rules: Rules = Rules()  # how it is judged, and when it stops
    config: Settings  # the model's settings
    watched: Settings = Field(default_factory=dict)  # what early stopping validates with, where it is not the config
    spaced_checks: bool = False  # whether it skips checks, as the trial that it replays did

    @field_validator("rules")
    @classmethod
    def _spell_metric(cls, rules: Rules) -> Rules:
        return rules.model_copy(update={"metric": metric_name(rules.metric)})

    @classmethod
    def of(cls, run: Run) -> "ConfigFile":
        setup = run.setup
        return cls(
            model=setup.model,
            fingerprint=setup.data.fingerprint,
            code=setup.code,
            rules=setup.rules,
            config=run.scored_config,
            watched=run.watched,
            spaced_checks=run.spaced_checks,
        )

    def write(self, path: Path) -> None:
        content = {key: value for key, value in self.model_dump(mode="json").items() if value or key == "config"}
        with replacing(path) as partial:
            partial.write_text(yaml.safe_dump(content, sort_keys=False), encoding="utf-8")
