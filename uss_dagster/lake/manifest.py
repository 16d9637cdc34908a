"""A manifest says which files make up the tables of one schema in one layer."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

from uss_dagster.lake.documents import decode
from uss_dagster.lake.protocol import File, Lake
from uss_dagster.model.findings import Finding
from uss_dagster.model.schema import Column, GivenName, KeyGraph, Table, key_name

MANIFEST_FORMAT = 1
LANDING = "landing"
BRONZE = "bronze"
SILVER = "silver"
HISTORY = "history"
GOLD = "gold"
LAYERS = (BRONZE, SILVER, HISTORY, GOLD)
# From here on, work on a table costs more than starting a query does.
LARGE_ROWS = 250_000


@dataclass(frozen=True)
class Layout:
    """Files that someone else wrote, all with the same columns."""

    paths: tuple[str, ...]
    # For each column of the files: the table's column that it fills, if any, and its type in DuckDB.
    fills: tuple[str | None, ...]
    types: tuple[str, ...]
    # The columns that come from folder names, with a value for each path.
    partitions: dict[str, tuple[str | None, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Stored:
    """One version of a table, or of a stage of the bridge."""

    name: str
    folder: str
    columns: tuple[Column, ...]
    rows: int
    # Of the plan and the inputs: equal work has an equal fingerprint.
    fingerprint: str
    # Of the content. It differs from the fingerprint where keys are random.
    version: str
    files: tuple[File, ...] = ()
    # Of a history: the primary key that its versions are matched on.
    key: tuple[str, ...] = ()
    # Whether some of the files lack some of the columns.
    files_differ: bool = False
    # Of what the model said about the table when this was made.
    shape: str = ""
    # The version of each table that this was made from.
    inputs: dict[str, str] = field(default_factory=dict)
    # The bridge and a history have no files of their own, but parts, in folders that are named as partitions.
    parts: tuple["Stored", ...] = ()
    # Set for a table that is read in place, whose files are not the product's.
    layouts: tuple[Layout, ...] = ()
    # Whether those files, as they lie, make a Hive table with the right values.
    is_hive_table: bool = False
    # Set for a table of a Trino source that is read in place: the query that reads it.
    external: str = ""
    # The page of the query that made it.
    link: str = ""
    comment: str = ""
    warnings: tuple[str, ...] = ()
    # For each column, how many of the source's values the lake could not keep.
    lost: dict[str, int] = field(default_factory=dict)

    @property
    def all_files(self) -> tuple[File, ...]:
        return (*self.files, *(file for part in self.parts for file in part.files))

    @property
    def is_in_place(self) -> bool:
        return bool(self.layouts or self.external)

    @property
    def is_large(self) -> bool:
        return self.rows > LARGE_ROWS

    def described(self, table: Table) -> "Stored":
        """With the model's comments, which change no file."""
        comments = {column.name: column.comment for column in table.columns}
        columns = tuple(replace(column, comment=comments.get(column.name, "")) for column in self.columns)
        return replace(self, columns=columns, comment=table.comment)


@dataclass(frozen=True)
class Spare:
    """Files of the product that are not published: superseded, or finished by a run that failed."""

    stored: Stored
    since: datetime


@dataclass(frozen=True)
class View:
    """What one SQL name shows."""

    name: str
    stored: Stored
    renamed: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Epoch:
    """From one load of a history on: the schema's keys, and the tables that were kept."""

    since: datetime
    graph: KeyGraph
    kept: tuple[str, ...]
    # As table.column.
    ignored: tuple[str, ...] = ()


@dataclass(frozen=True)
class Manifest:
    tables: dict[str, Stored] = field(default_factory=dict)
    spares: tuple[Spare, ...] = ()
    # Bronze and history: a copy of the model's names, so that they outlast the deletion of silver.
    names: tuple[GivenName, ...] = ()
    # Bronze only: a hash that tells its source database from others, and of a subset, the schema that it is cut from.
    database: str = ""
    subset_of: str = ""
    # Silver, and a subset's bronze: the keys that it was built from.
    graph: KeyGraph | None = None
    # Silver only: its roles with their tables, and what the key checks found, by their fingerprints.
    roles: dict[str, str] = field(default_factory=dict)
    findings: dict[str, tuple[Finding, ...]] = field(default_factory=dict)
    # Bronze: when its sources were last read. History: the time of its last load. In UTC, without a zone.
    loaded: datetime | None = None
    # History only: which of bronze's loads that was, and the keys over time.
    extracted: datetime | None = None
    epochs: tuple[Epoch, ...] = ()

    def views(self) -> Iterator[View]:
        for name, stored in self.tables.items():
            yield View(name, stored)
        for role, table in self.roles.items():
            yield View(role, self.tables[table], {key_name(table): key_name(role)})

    def written(self) -> Iterator[Stored]:
        """The published folders that the product wrote."""
        for stored in self.tables.values():
            if not stored.is_in_place:
                yield from stored.parts or (stored,)


def sql_schema(layer: str, schema: str) -> str:
    return f"{layer}_{schema}"


def own_folder(layer: str, schema: str) -> str:
    return f"{layer}/{schema}/_uss"


def manifest_path(layer: str, schema: str) -> str:
    return f"{own_folder(layer, schema)}/manifest.json"


def read_manifest(lake: Lake, layer: str, schema: str) -> tuple[Manifest, str | None]:
    """The manifest and its tag. Without a file, that is an empty one and None."""
    path = manifest_path(layer, schema)
    document = lake.read(path)
    if document is None:
        return Manifest(), None
    return decode(document.data, Manifest, MANIFEST_FORMAT, lake.url(path)), document.tag
