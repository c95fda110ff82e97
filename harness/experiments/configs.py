"""Config files: a winner's settings and stopping rules, in the form that harness.train --config replays."""

from pathlib import Path
from typing import Literal

import yaml

from harness.declarations import Declaration
from harness.workspace.files import replacing
from harness.workspace.records import Rules, Run, Settings


class ConfigFile(Declaration):
    format: Literal[1] = 1
    model: str
    fingerprint: str | None = None
    rules: Rules = Rules()
    config: Settings

    @classmethod
    def of(cls, run: Run) -> "ConfigFile":
        setup = run.setup
        return cls(model=setup.model, fingerprint=setup.data.fingerprint, rules=setup.rules, config=run.config)


def write_config(run: Run, path: Path) -> None:
    content = ConfigFile.of(run).model_dump(mode="json")
    with replacing(path) as partial:
        partial.write_text(yaml.safe_dump(content, sort_keys=False), encoding="utf-8")
