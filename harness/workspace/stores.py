"""Where workers keep checkpoints, weights and shared stages: a folder, or a URI that Arrow can open."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from posixpath import dirname
from uuid import uuid4

from pyarrow import fs


@dataclass(frozen=True)
class Store:
    """Files are named by their path below the root, which is the sweep's folder unless --storage moves it."""

    root: str

    @property
    def _is_folder(self) -> bool:
        return "://" not in self.root

    @cached_property
    def _opened(self) -> tuple[fs.FileSystem, str]:
        if self._is_folder:
            return fs.LocalFileSystem(), self.root
        system, base = fs.FileSystem.from_uri(self.root)
        return system, base

    def path(self, name: str) -> Path | None:
        """For a file that grows bit by bit, which only a folder can hold."""
        return Path(self.root, name) if self._is_folder else None

    def has(self, name: str) -> bool:
        system, base = self._opened
        return bool(system.get_file_info(f"{base}/{name}").is_file)

    def size(self, name: str) -> int:
        """In bytes. It is 0 for a file that is not there."""
        system, base = self._opened
        return int(system.get_file_info(f"{base}/{name}").size or 0)

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        system, base = self._opened
        with self._local(name) as path:
            if not self._is_folder:
                fs.copy_files(f"{base}/{name}", str(path), system, fs.LocalFileSystem())
            yield path

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yields a local path, which the caller writes whole or not at all."""
        system, base = self._opened
        with self._local(name) as path:
            yield path
            if not self._is_folder:
                folder = dirname(f"{base}/{name}")
                partial = f"{folder}/.{uuid4().hex}.partial"
                system.create_dir(folder)
                fs.copy_files(str(path), partial, fs.LocalFileSystem(), system)
                system.move(partial, f"{base}/{name}")

    def delete(self, folder: str) -> None:
        system, base = self._opened
        with suppress(FileNotFoundError):
            system.delete_dir(f"{base}/{folder}")

    @contextmanager
    def _local(self, name: str) -> Iterator[Path]:
        if self._is_folder:
            yield Path(self.root, name)
        else:
            with tempfile.TemporaryDirectory() as folder:
                yield Path(folder, "file")
