"""An S3 lake as a file system for DuckDB, whose own S3 support is an extension to download.

It reads through the lake's client, so that one set of credentials, certificates and timeouts serves all.
"""

import io
import re
import threading
from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem

from uss_dagster.errors import UssError
from uss_dagster.lake.protocol import File
from uss_dagster.lake.s3.lake import S3Lake

# A file up to this size is fetched in one request.
SMALL_BYTES = 1 << 18


class LakeFiles(AbstractFileSystem):  # type: ignore[misc]
    protocol = "s3"
    cachable = False

    def __init__(self, lake: S3Lake) -> None:
        super().__init__()
        self._lake = lake
        # DuckDB keeps only the text of an exception.
        self.failure: UssError | None = None

    def glob(self, path: str, maxdepth: int | None = None, **_: Any) -> list[str]:
        """The product names each file, with the characters of patterns in brackets."""
        return [re.sub(r"\[([*?\[])\]", r"\1", self._strip_protocol(path))]

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "size": self._describe(path).size, "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.now(UTC)

    def open(self, path: str, mode: str = "rb", *_: Any, **__: Any) -> io.RawIOBase:
        return _Reader(self, self._describe(path))

    def fetch(self, file: File, start: int, end: int) -> bytes:
        try:
            return self._lake.read_range(file, start, end) if start < end else b""
        except UssError as error:
            self.failure = error
            raise

    def _describe(self, path: str) -> File:
        try:
            file = self._lake.describe(self.unstrip_protocol(path))
        except UssError as error:
            self.failure = error
            raise
        if file is None:
            raise FileNotFoundError(path)
        return file


class _Reader(io.RawIOBase):
    def __init__(self, files: LakeFiles, file: File) -> None:
        self._files = files
        self._file = file
        self._whole: bytes | None = None
        # DuckDB's threads share a file, and each seeks and then reads.
        self._sought = threading.local()
        self._position = 0

    def seek(self, offset: int, whence: int = 0) -> int:
        self._sought.position = self._position = (0, self.tell(), self._file.size)[whence] + offset
        return self._position

    def tell(self) -> int:
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = vars(self._sought).pop("position", self._position)
        end = self._position = self._file.size if size < 0 else min(start + size, self._file.size)
        if self._file.size > SMALL_BYTES:
            return self._files.fetch(self._file, start, end)
        if self._whole is None:
            self._whole = self._files.fetch(self._file, 0, self._file.size)
        return self._whole[start:end]
