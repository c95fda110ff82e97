"""The tuned configs that ship in search_spaces/tuned, so that a rival need not be tuned again."""

from pathlib import Path

from harness.declarations import read_declaration, shipped
from harness.experiments.configs import ConfigFile
from harness.experiments.setups import resolve_run
from harness.requests import TUNED, DataRequest, RuleRequest
from harness.workspace.layout import Workspace
from harness.workspace.records.setups import Setup
from harness.workspace.records.sweeps import ShippedSearch
from recommenders.errors import InputError
from recommenders.registry import MODELS, model_class
from recommenders.scenarios import Scenario


class TunedConfig(ConfigFile):
    """A config file that also says what it was tuned on, and with how much effort."""

    model_version: int  # it serves only this version of the model
    dataset: str  # the one that it was tuned on
    scenario: Scenario
    protocol: str  # the one that it was tuned under
    label: str  # the split as reports name it, such as "ml-1m (cf, eval4direc)"; it also names missing features
    search: ShippedSearch  # the effort that found it
    caveat: str | None = None  # what weakens its row, as a sentence for a report to print

    def fits(self, setup: Setup) -> bool:
        """Whether it was tuned for this task. Where seen items are not hidden, other settings win."""
        data = setup.data
        same_rows = (self.fingerprint, self.scenario, self.protocol) == (data.fingerprint, data.scenario, data.protocol)
        return same_rows and self.rules.hide_seen == setup.rules.hide_seen


def folder() -> Path:
    return shipped("search_spaces") / TUNED


def current_configs(model: str) -> list[TunedConfig]:
    """Those of the model's present version, on any data."""
    paths = sorted((folder() / model).glob("*.yaml")) if model in MODELS else []
    configs = [read_declaration(path, TunedConfig) for path in paths]
    return [config for config in configs if config.model_version == model_class(model).version]


def tuned_configs(model: str) -> list[TunedConfig]:
    """Like ``current_configs``, but raises InputError if there is none."""
    if current := current_configs(model):
        return current
    raise InputError(f"No tuned config of {model} ships with this release. Search for one with harness.tune.")


def tuned_for(workspace: Workspace, model: str, data: DataRequest, rules: RuleRequest) -> TunedConfig:
    """The one for exactly this split. On other data it would be an untuned model that passes for a tuned one."""
    configs = tuned_configs(model)  # first, so that a model without any need not wait for its data
    setup = resolve_run(workspace, model, data, rules.over()).setup
    if found := next((config for config in configs if config.fits(setup)), None):
        return found
    places = ", ".join(config.label for config in configs)
    raise InputError(
        f"{setup.model} was tuned on {places}, and this split of {setup.label} is other data. "
        f"`harness.tune --try {TUNED}` starts a search from there."
    )
