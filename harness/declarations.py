"""Finds and reads the YAML that ships with the package: dataset cards and search spaces."""

from pathlib import Path
from typing import Literal, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from recommenders.config import describe
from recommenders.errors import InputError


class Declaration(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


DeclarationT = TypeVar("DeclarationT", bound=Declaration)


def shipped(folder: Literal["data", "search_spaces"]) -> Path:
    """A wheel holds these folders inside the package; a checkout holds them beside it."""
    package = Path(__file__).parent
    installed = package / "_declarations" / folder
    return installed if installed.is_dir() else package.parent / folder


def read_declaration(path: Path, kind: type[DeclarationT]) -> DeclarationT:
    try:
        return kind.model_validate(yaml.safe_load(path.read_bytes()))
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}.") from None
