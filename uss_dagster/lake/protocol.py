"""What the product needs of a place to keep files. Paths use `/` and start at the lake's root."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from uss_dagster.errors import UssError


@dataclass(frozen=True)
class File:
    path: str
    size: int
    # Changes whenever the file is written.
    stamp: str = ""


@dataclass(frozen=True)
class Document:
    data: bytes
    tag: str
    # Seconds since it was written, where the store has a clock of its own.
    age: float = 0


class ChangedMeanwhileError(UssError):
    def __init__(self, url: str) -> None:
        super().__init__(f"Another build changed {url} while this one ran, so nothing was mixed. Run it again.")


class Lake(Protocol):
    def url(self, path: str) -> str:
        """How an engine, or a person, finds the path."""

    def folders(self, path: str) -> list[str]:
        """The names of the folders directly under a path, if it exists."""

    def files(self, path: str) -> list[File]:
        """Every file under a path, at any depth, in order."""

    def read(self, path: str) -> Document | None: ...

    def write(self, path: str, data: bytes) -> None:
        """Readers see the old content or the new."""

    def replace(self, path: str, data: bytes, tag: str | None) -> str:
        """Write only if the file still has that tag (None: is absent), and return its new tag."""

    def delete(self, paths: Iterable[str]) -> None: ...

    def creating(self, path: str) -> AbstractContextManager[Path]:
        """A local file to write, which is safely at `path` when the block ends."""

    def lock(self, name: str) -> AbstractContextManager[None]:
        """Wait until no other process holds `name`. A process that dies holds nothing."""
