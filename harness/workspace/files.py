"""Safe writing: a file is replaced whole or not at all, commands take turns, and records carry a format version."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Self
from urllib.parse import quote
from uuid import uuid4

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, ValidationError

from harness.workspace.migrations import RECORDS, Content
from recommenders.config import describe
from recommenders.errors import InputError


class StorageError(OSError):
    """Results cannot be written. That stops the command, but is no fault of a trial."""


def is_storage_fault(error: OSError) -> bool:
    return isinstance(error, StorageError) or error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write. It takes the place of ``path`` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def holding(lock: Path, seconds: float, refusal: str) -> Iterator[None]:
    """Holds the lock for the block. Raises ``refusal`` if another command still has it after ``seconds``."""
    try:
        held = FileLock(lock).acquire(timeout=seconds)
    except Timeout:
        raise InputError(refusal) from None
    with held:
        yield


def sqlite_url(path: Path) -> str:
    """Unescaped, a ``?`` or ``%`` in the path would silently name another database."""
    return f"sqlite:///{quote(str(path))}"


class Part(BaseModel):
    """A piece of a record."""

    model_config = ConfigDict(extra="forbid")


class Record(Part):
    """A JSON file of the workspace."""

    remedy: ClassVar = "Restore it from a copy of the workspace."  # for a damaged file

    format: int = RECORDS.current

    def write(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_text(self.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def upgraded(cls, content: Content, path: Path) -> Content:
        """The content of the file at ``path``, in today's format."""
        return RECORDS.upgrade(content, path)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            content = json.loads(path.read_bytes())
            if not isinstance(content, dict):
                raise ValueError("it is no JSON object")
            return cls.model_validate(cls.upgraded(content, path), extra="ignore")
        except InputError:
            raise
        except ValueError as error:
            cause = describe(error) if isinstance(error, ValidationError) else error
            raise InputError(f"{path} is damaged: {cause}. {cls.remedy}") from None
