"""A lake in a folder of the local file system."""

import hashlib
import logging
import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from uss_dagster.errors import UssError
from uss_dagster.lake.flushing import flush, flushing_as_it_grows
from uss_dagster.lake.protocol import ChangedMeanwhileError, Document, File, StillChangingError

log = logging.getLogger(__name__)

QUIET_WAIT_SECONDS = 2
# A draft normally exists only for a moment. One that is older than this was left by a killed process.
STALE_DRAFT_SECONDS = 600


class FolderLake:
    """A `Lake` in a local folder. That protocol describes the methods."""

    has_tags = False
    has_etags = False

    def __init__(self, root: Path) -> None:
        self.root = root.absolute()

    def url(self, path: str) -> str:
        return str(self._local(path))

    def path_of(self, url: str, layer: str) -> str | None:
        root = f"{self.url(layer)}/"
        return f"{layer}/{url.removeprefix(root)}" if url.startswith(root) else None

    def metastore_url(self, path: str) -> str:
        return self.url(path)

    def folders(self, path: str) -> list[str]:
        with self._translate_errors(), suppress(FileNotFoundError):
            return sorted(entry.name for entry in os.scandir(self._local(path)) if entry.is_dir())
        return []

    def files(self, path: str) -> list[File]:
        with self._translate_errors():
            return sorted(self._walk(path), key=lambda file: file.path)

    def read(self, path: str) -> Document | None:
        with self._translate_errors(), suppress(FileNotFoundError):
            data = self._local(path).read_bytes()
            return Document(data, _tag(data))
        return None

    def stamp(self, path: str) -> str | None:
        with self._translate_errors(), suppress(FileNotFoundError):
            status = self._local(path).stat()
            return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        return None

    @contextmanager
    def stream(self, file: File) -> Iterator[BinaryIO]:
        with self.local(file) as local, self._translate_errors(), local.open("rb") as stream:
            yield stream

    @contextmanager
    def local(self, file: File) -> Iterator[Path]:
        local = self._local(file.path)
        try:
            yield local
        finally:
            if not local.exists() or _file_from_status(file.path, local.stat()) != file:
                raise StillChangingError(str(local))

    def tags(self, file: File) -> dict[str, str]:
        return {}

    def copy(self, path: str, to: str) -> None:
        with self.creating(to) as local:
            try:
                local.hardlink_to(self._local(path))
            except OSError:
                shutil.copyfile(self._local(path), local)

    def write(self, path: str, data: bytes) -> None:
        with self.replacing(path) as draft:
            draft.write_bytes(data)

    def write_cache(self, path: str, data: bytes) -> None:
        self.write(path, data)

    def replace(self, path: str, data: bytes, tag: str | None) -> str:
        with self.lock("_manifests"):
            current = self.read(path)
            current_tag = current.tag if current else None
            if current_tag != tag:
                raise ChangedMeanwhileError(self.url(path))
            self.write(path, data)
        return _tag(data)

    def delete(self, paths: Iterable[str]) -> None:
        with self._translate_errors():
            for path in paths:
                self._local(path).unlink(missing_ok=True)
                # Folders that are empty now are removed too, up to and including the table's own folder.
                with suppress(OSError):
                    for folder in Path(path).parents[:-3]:
                        self._local(str(folder)).rmdir()

    @contextmanager
    def creating(self, path: str) -> Iterator[Path]:
        local = self._local(path)
        with self._translate_errors():
            local.parent.mkdir(parents=True, exist_ok=True)
            with flushing_as_it_grows(local):
                yield local
            for written in (local, local.parent, local.parent.parent):
                flush(written)

    @contextmanager
    def replacing(self, path: str) -> Iterator[Path]:
        """Provide a draft file, which takes the place of `path` in one step when the block ends."""
        target = self._local(path)
        draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}.draft")
        with self._translate_errors():
            target.parent.mkdir(parents=True, exist_ok=True)
            _remove_old_drafts(target.parent)
            try:
                yield draft
                flush(draft)
                draft.replace(target)
                flush(target.parent)
            finally:
                draft.unlink(missing_ok=True)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        from filelock import FileLock, Timeout  # It is slow to import, and readers take no lock.

        path = self._lock_file(name)
        lock = FileLock(path, thread_local=False)
        with self._translate_errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=QUIET_WAIT_SECONDS)
            except Timeout:
                log.info("Waiting for another build, which holds %s.", name)
                lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def is_locked(self, name: str) -> bool:
        from filelock import FileLock, Timeout

        with self._translate_errors(), suppress(Timeout), FileLock(self._lock_file(name), timeout=0):
            return False
        return True

    def _local(self, path: str) -> Path:
        return self.root / path

    def _lock_file(self, name: str) -> Path:
        return self.root / "_uss" / "locks" / f"{name}.lock"

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Turn an error of the file system into a message that names the place and the remedy."""
        try:
            yield
        except OSError as error:
            raise UssError(
                f"The lake cannot be used at {error.filename or self.root}: {error.strerror or error}. "
                "Check the folder's permissions and free space, or change the setting `lake`."
            ) from None

    def _walk(self, path: str) -> Iterator[File]:
        # Other processes may add and remove files during the walk.
        with suppress(FileNotFoundError), os.scandir(self._local(path)) as entries:
            for entry in entries:
                if entry.is_dir():
                    yield from self._walk(f"{path}/{entry.name}")
                    continue
                with suppress(FileNotFoundError):
                    yield _file_from_status(f"{path}/{entry.name}", entry.stat())


def _file_from_status(path: str, status: os.stat_result) -> File:
    # Tools that copy a file keep its modification time, but cannot keep its change time.
    return File(path, status.st_size, f"{status.st_mtime_ns}-{status.st_ctime_ns}")


def _tag(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _remove_old_drafts(folder: Path) -> None:
    for draft in folder.glob(f".*.{'[0-9a-f]' * 32}.draft*"):
        with suppress(FileNotFoundError):
            if draft.stat().st_mtime < time.time() - STALE_DRAFT_SECONDS:
                draft.unlink()
