"""One build's work in one layer of one schema.

A build never changes a published file. It writes new folders, publishes them all with one write of the manifest, and
later deletes the files that no manifest names.
"""

import json
import logging
import re
import secrets
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar, Generic, TypeVar

from uss_dagster.lake.documents import encode
from uss_dagster.lake.inspector import Inspector
from uss_dagster.lake.manifest import (
    BRONZE,
    GOLD,
    HISTORY,
    SILVER,
    BronzeManifest,
    Gap,
    GoldManifest,
    HistoryManifest,
    Manifest,
    SilverManifest,
    Spare,
    manifest_path,
    own_folder,
    read_tagged_manifest,
)
from uss_dagster.lake.parts import pieces
from uss_dagster.lake.protocol import File, Lake
from uss_dagster.lake.tables import BronzeTable, GoldTable, HistoryTable, LayerTable, SilverTable, Stored
from uss_dagster.model.fingerprint import digest
from uss_dagster.model.names import MIGRATION_LOG, PART
from uss_dagster.model.schema import BRIDGE, STAGE

log = logging.getLogger(__name__)

MARKER_FORMAT = 1

_BUILD_TIME = "%Y%m%dt%H%M%Sz"
_BUILD = r"\d{8}t\d{6}z_[0-9a-f]{8}"
# These patterns match only files that the engines write, so that the clean-up never deletes a user's file.
_ENGINE_FILE = r"part-\d+\.parquet|\d{8}_\d{6}_\d{5}_[a-z0-9]{5}_[0-9a-f-]{36}"
# While DuckDB writes several parts at once, their files lie in numbered folders inside the first part's.
_OWN_FILE = re.compile(
    rf"/_v/(?:build=|{PART}=)?(?P<build>{_BUILD})\w*/(?:{STAGE}=\w+/)?(?:{PART}=\d+/)?(?:{_ENGINE_FILE})$"
)


def utc_now() -> datetime:
    """Return the time in UTC without a zone, which is how the lake holds timestamps."""
    return datetime.now(UTC).replace(tzinfo=None)


def new_build_id() -> str:
    """Return a unique name for a build. It begins with the time, so that names sort by age."""
    return f"{datetime.now(UTC).strftime(_BUILD_TIME)}_{secrets.token_hex(4)}"


LayerManifest = TypeVar("LayerManifest", bound=Manifest[Any])


class Layer(Generic[LayerManifest, LayerTable]):
    """Gives a build its new folders, commits its manifest and deletes old files.

    The caller must hold the schema's lock. Threads may share the methods that are defined before `commit`.
    """

    name: ClassVar[str]

    def __init__(self, lake: Lake, schema: str, build: str, before_commit: Callable[[], None] = lambda: None) -> None:
        """`before_commit` is called before each commit that changes the manifest."""
        self.lake = lake
        self._before_commit = before_commit
        self._schema = schema
        self.root = f"{self.name}/{schema}"
        self.manifest: LayerManifest
        self.manifest, self._tag = read_tagged_manifest(lake, self.name, schema)
        self._had_manifest = self._tag is not None
        self._path = manifest_path(self.name, schema)
        self._build = build
        # A marker says that a build may have files which the manifest does not know.
        self._markers = f"{own_folder(self.name, schema)}/builds"
        self._has_marker = False
        self.has_committed = False
        self._mutex = threading.Lock()
        self._listed = {file.path: file for file in lake.files(self.root)}
        self._inspector = Inspector(lake, self._listed, self._is_only_copy)
        self._reported: set[str] = set()
        # The tables of earlier builds by their fingerprints, with the published one first and then the newest.
        self._earlier: dict[str, list[LayerTable]] = {}
        spares = (spare.stored for spare in reversed(self.manifest.spares) if self._has_any_file(spare.stored))
        for stored in (*self.manifest.written(), *spares):
            self._earlier.setdefault(stored.fingerprint, []).append(stored)
        self._finished: dict[str, LayerTable] = {}

    def published(self, table: str) -> LayerTable | None:
        """Return the table's current version, or None if it has none or its files are not known to be sound."""
        stored: LayerTable | None = self.manifest.tables.get(table)
        return stored if stored and self.is_sound(stored) else None

    def reusable(self, fingerprint: str) -> LayerTable | None:
        """Return a published or spare table that has this fingerprint and sound files, if there is one."""
        return next(filter(self.is_sound, self._earlier.get(fingerprint, ())), None)

    def is_sound(self, stored: Stored) -> bool:
        """Tell whether the files of one of this layer's tables or parts are known to be as they were written."""
        self._report(stored)
        return self._inspector.is_sound(stored)

    def faults(self, stored: Stored) -> list[str]:
        """Return a sentence for each missing or damaged file of one of this layer's tables."""
        return self._inspector.faults(stored)

    def table_folder(self, table: str) -> str:
        """Return the folder for this build's version of a table."""
        self._write_marker()
        return f"{self.root}/{table}/_v/{self._build}"

    def part_folder(self, table: str, label: str) -> str:
        """Return the folder for a new part of a table. The label tells it from this build's others, and is one word."""
        self._write_marker()
        return f"{self.root}/{table}/_v/{PART}={self._build}_{label}"

    def finished(self, stored: LayerTable) -> LayerTable:
        """Return a newly written table with its files and checksums, and remember to keep it even if the run fails.

        If an earlier table had no checksums and proves to hold the same rows, that one is returned instead.
        """
        files = self.lake.files(stored.folder)
        stored = replace(stored, files=tuple(File(file.path, file.size) for file in files), checksums=())
        with self._mutex:
            self._listed |= {file.path: file for file in files}
        if earlier := next(iter(self._earlier.get(stored.fingerprint, ())), None):
            if not (self._inspector.is_sound(earlier) or self.faults(earlier)):
                self._inspector.compare(earlier, stored)
                if self.is_sound(earlier):
                    return earlier
            if self.faults(earlier):
                # With a new version, all that may have been made from the damaged files is made again too.
                stored = replace(stored, version=digest(stored.version, stored.folder), keys_version="", updated={})
                log.info("%s/%s was written again.", self.root, stored.name)
        self._inspector.accept(stored)
        stored = self._inspector.with_checksums(stored)
        with self._mutex:
            self._finished[stored.folder] = stored
        return stored

    def is_new(self, stored: Stored) -> bool:
        """Tell whether this build wrote the table or one of its parts."""
        return self.parts_written(stored) > 0

    def parts_written(self, stored: Stored) -> int:
        """Count the parts of a table that this build wrote. A table without parts counts as one."""
        return sum(self._build in part.folder for part in pieces(stored))

    def commit(self, manifest: LayerManifest) -> None:
        """Publish the manifest with one conditional write. The tables that it supersedes become spares."""
        now = datetime.now(UTC)
        for stored in manifest.written():
            self._report(stored)
        tables = {name: self._inspector.with_checksums(stored) for name, stored in manifest.tables.items()}
        spares = {spare.stored.folder: spare for spare in self.manifest.spares if self._has_any_file(spare.stored)}
        spares |= {stored.folder: Spare(stored, now) for stored in (*self.manifest.written(), *self._finished.values())}
        for stored in manifest.written():
            spares.pop(stored.folder, None)
        manifest = replace(manifest, tables=tables, spares=tuple(spares.values()))
        if manifest != self.manifest:
            self._before_commit()
            self._tag = self.lake.replace(self._path, encode(manifest, manifest.format), self._tag)
            self.manifest = manifest
            self.has_committed = True

    def keep_finished(self) -> None:
        """Record finished but unpublished tables as spares, so that the next run can reuse them."""
        published = {stored.folder for stored in self.manifest.written()}
        if not published.issuperset(self._finished):
            self.commit(self.manifest)

    def drop_unpublished(self) -> None:
        """After a failure, delete the files that this build wrote and that the manifest does not name.

        A commit may have succeeded although its answer was lost, so nothing is deleted if the manifest has changed.
        """
        if self._has_marker and read_tagged_manifest(self.lake, self.name, self._schema)[1] == self._tag:
            self.clean(timedelta(days=36500))

    def clean(self, keep_for: timedelta) -> None:
        """Delete old spares and the files of stopped builds. Call this once the SQL names follow the manifest."""
        limit = datetime.now(UTC) - keep_for
        spares = [spare for spare in self.manifest.spares if spare.stored.folder not in self._finished]
        self.lake.delete(self._existing_paths(spare.stored for spare in spares if spare.since <= limit))

        if builds := self._builds_to_clean(limit):
            kept = (*self.manifest.written(), *(spare.stored for spare in self.manifest.spares))
            known = {stored.folder for stored in kept}
            self.lake.delete(
                file.path
                for file in self.lake.files(self.root)
                if _build_that_wrote(file) in builds and file.path.rpartition("/")[0] not in known
            )
            self.lake.delete(f"{self._markers}/{build}.json" for build in builds)

    def _builds_to_clean(self, limit: datetime) -> set[str]:
        """Return the builds that left a marker: this one, and those that started by `limit`."""
        builds = {self._build} if self._has_marker else set()
        # If the manifest was lost, the files of earlier builds may be the only copy of the data.
        if self._had_manifest:
            markers = (re.fullmatch(rf"{re.escape(self._markers)}/({_BUILD})\.json", path) for path in self._listed)
            builds |= {marker[1] for marker in markers if marker and _start_time(marker[1]) <= limit}
        return builds

    def _write_marker(self) -> None:
        with self._mutex:
            if not self._has_marker:
                marker = json.dumps({"format": MARKER_FORMAT}).encode()
                self.lake.write(f"{self._markers}/{self._build}.json", marker)
                self._has_marker = True

    def _is_only_copy(self, stored: Stored) -> bool:
        """Tell whether no build could give the same rows again, as with random keys or a query of the clock."""
        return stored.version != stored.fingerprint

    def _report(self, stored: Stored) -> None:
        """Warn once of each damaged file of a table."""
        for fault in self.faults(stored):
            if fault not in self._reported:
                self._reported.add(fault)
                log.warning("%s", fault)

    def _has_any_file(self, stored: Stored) -> bool:
        return bool(self._existing_paths([stored]))

    def _existing_paths(self, tables: Iterable[Stored]) -> list[str]:
        return [file.path for stored in tables for file in stored.files if file.path in self._listed]


class BronzeLayer(Layer[BronzeManifest, BronzeTable]):
    """One build's work on a schema's bronze tables."""

    name = BRONZE

    def __init__(self, lake: Lake, schema: str, build: str) -> None:
        super().__init__(lake, schema, build)
        # How many rows of each table this build has fetched. A source that counts them notes it here.
        self.rows_read: dict[str, int] = {}

    def _is_only_copy(self, stored: Stored) -> bool:
        return bool(self.manifest.subset_of)


class SilverLayer(Layer[SilverManifest, SilverTable]):
    """One build's work on a schema's star."""

    name = SILVER

    @property
    def bridge_folder(self) -> str:
        """The folder under which all builds keep the stages of the bridge."""
        return f"{self.root}/{BRIDGE}/_v"

    def stage_folder(self, table: str, part: int | None = None) -> str:
        """Return the folder for this build's version of a stage, or of one of its parts."""
        # The folders are named as partitions, so that one Hive table can span the stages of several builds.
        self._write_marker()
        build = self._build if part is None else f"{self._build}_{part}"
        return f"{self.bridge_folder}/build={build}/{STAGE}={table}"


class HistoryLayer(Layer[HistoryManifest, HistoryTable]):
    """One load of a schema's history."""

    name = HISTORY

    @property
    def has_lost_manifest(self) -> bool:
        """Whether the history has files but no manifest that describes them."""
        return self._tag is None and any("/_v/" in path for path in self._listed)

    def establish(self) -> None:
        """Write a manifest before any file, so that files without one always mean that it was lost."""
        if self._tag is None:
            self._tag = self.lake.replace(self._path, encode(self.manifest, self.manifest.format), None)

    def record_gaps(self, gaps: tuple[Gap, ...]) -> None:
        """Write the manifest with these gaps. Unlike a commit, this keeps none of the files that the load wrote."""
        if gaps != self.manifest.gaps:
            manifest = replace(self.manifest, gaps=gaps)
            self._tag = self.lake.replace(self._path, encode(manifest, manifest.format), self._tag)
            self.manifest = manifest

    def _is_only_copy(self, stored: Stored) -> bool:
        return True


class GoldLayer(Layer[GoldManifest, GoldTable]):
    """One build's work on a schema's gold tables."""

    name = GOLD

    def _is_only_copy(self, stored: Stored) -> bool:
        return stored.name == MIGRATION_LOG or super()._is_only_copy(stored)


def _build_that_wrote(file: File) -> str | None:
    match = _OWN_FILE.search(file.path)
    return match["build"] if match else None


def _start_time(build: str) -> datetime:
    return datetime.strptime(build.partition("_")[0], _BUILD_TIME).replace(tzinfo=UTC)
