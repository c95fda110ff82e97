"""What makes two sweeps the same sweep, and two shared stages the same stage.

Each field is listed by name, so that a new key in a record changes no identity and restarts nothing.
"""

from harness.workspace.records.setups import Setup
from harness.workspace.records.sweeps import SweepSpec
from recommenders.config import ModelConfig

DATA_FIELDS = {"name", "scenario", "protocol", "fingerprint", "modalities", "missing_modalities", "synthetic"}
RULE_FIELDS = {"metric", "max_epochs", "patience", "time_limit", "hide_seen", "precision", "compile"}


def setup_identity(setup: Setup) -> dict[str, object]:
    fields = {"model": True, "model_version": True, "code": True, "data": DATA_FIELDS, "rules": RULE_FIELDS}
    return setup.model_dump(mode="json", include=fields)  # type: ignore[arg-type]


def settings_identity(config: ModelConfig) -> dict[str, object]:
    """Its settings, less the newer ones that have the value at which the model behaves as it did without them."""
    settings, earlier = config.model_dump(mode="json"), config.earlier_values
    return {name: value for name, value in settings.items() if name not in earlier or value != earlier[name]}


def sweep_identity(spec: SweepSpec, config_class: type[ModelConfig]) -> dict[str, object]:
    """Everything that changes a trial's score, under the name by which a message tells of a difference."""
    setup = spec.setup
    return {
        "the model": setup.model,
        "the model's version": setup.model_version,
        **{f"the source of the {plugin}": digest for plugin, digest in setup.code.items()},
        **{f"the data's {name}": value for name, value in setup.data.model_dump(include=DATA_FIELDS).items()},
        "refit": setup.data.refit,
        **setup.rules.model_dump(include=RULE_FIELDS),
        "the axes": (spec.axes, spec.scoring, spec.conditions, spec.constraints),
        "the reference trial": spec.reference_trial,
        "pruning": (spec.pruner, spec.grace),
        "--cold": spec.cold,
        **config_class.earlier_values,
        **spec.reference,
    }


def differences(first: SweepSpec, second: SweepSpec, config_class: type[ModelConfig]) -> list[str]:
    """The parts of their identities in which two sweeps differ. With none, they are the same sweep."""
    ours, theirs = sweep_identity(first, config_class), sweep_identity(second, config_class)
    return [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
