"""Reads the whole of a table into bronze, slice by slice, and groups the slices of a large one into parts."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import xxhash

from uss_dagster.engines.duckdb.session import Session
from uss_dagster.lake.layer import BronzeLayer
from uss_dagster.lake.parts import of_parts
from uss_dagster.lake.tables import BronzeTable
from uss_dagster.model.fingerprint import digest
from uss_dagster.model.schema import Column
from uss_dagster.sources.part_sizes import MOST_PARTS, even_sizes
from uss_dagster.sources.postgres.snapshot import TableReader
from uss_dagster.sources.postgres.spool import consume, split, spooling
from uss_dagster.sources.transfer import Transfer

# A part takes no further slice once it has this share of `part_rows`.
FULL_SHARE = 0.75


@dataclass
class _Group:
    """The slices that make one part, or all of a table without parts. Each has a hash once it has been converted."""

    rows: int = 0
    slices: int = 0
    hashes: dict[int, str] = field(default_factory=dict)


class Extract:
    """One read of a whole table. Run the tasks of `tasks`, and then take the table from `result`."""

    def __init__(
        self, reader: TableReader, session: Session, bronze: BronzeLayer, part_rows: int | None, spool: Path
    ) -> None:
        """With `part_rows`, a table that has more rows than that is written in parts."""
        self._reader = reader
        self._name = reader.table.name
        self._session = session
        self._bronze = bronze
        self._part_rows = part_rows
        self._spool = spool
        self._transfers: Sequence[Transfer] = ()
        self._groups = [_Group()]

    @property
    def rows_read(self) -> int:
        """How many rows PostgreSQL has sent."""
        return sum(group.rows for group in self._groups)

    def tasks(self) -> Iterator[tuple[str, Callable[[], None]]]:
        """Copy each slice of the table to a file, and yield the task that converts that file."""
        reader, name = self._reader, self._name
        slices = reader.slices()
        self._transfers = reader.transfers()
        if self._part_rows and not reader.has_more_rows_than(self._part_rows):
            self._part_rows = None
        for number, condition in enumerate(slices):
            file = self._spool / f"{name}-{number}.csv"
            with spooling(file, name) as stream:
                rows = reader.copy(self._transfers, condition, stream)
            label = f"{name} ({number + 1} of {len(slices)})" if len(slices) > 1 else name
            for piece, size in self._pieces(file, rows, len(slices)):
                if self._is_full(self._groups[-1], len(slices)):
                    self._groups.append(_Group())
                group = self._groups[-1]
                group.rows, group.slices = group.rows + size, group.slices + 1
                is_alone = group.slices == 1 and (self._is_full(group, len(slices)) or len(slices) == 1)
                yield label, partial(self._convert, piece, size, len(self._groups) - 1, group.slices - 1, is_alone)

    def result(self) -> BronzeTable:
        """Return the table. Whatever has the fingerprint of an earlier table or part keeps that one's files."""
        parts = list(map(self._stored, range(len(self._groups))))
        return self._reader.described(of_parts(parts[0], parts) if self._part_rows else parts[0], self._transfers)

    @property
    def _columns(self) -> tuple[Column, ...]:
        return tuple(each.column for each in self._transfers)

    def _pieces(self, file: Path, rows: int, slices: int) -> Iterator[tuple[Path, int]]:
        """Yield the file of a slice with its number of rows, or several if it is far too large for one part."""
        if not self._part_rows:
            yield file, rows
        elif rows > self._part_rows * min(slices, 2):
            size = max(self._part_rows, math.ceil(rows / max(MOST_PARTS // slices, 1)))
            yield from split(file, self._name, even_sizes(rows, size))
        elif rows:
            yield file, rows

    def _is_full(self, group: _Group, slices: int) -> bool:
        if not self._part_rows or group.slices * MOST_PARTS < slices:
            return False
        # The pieces of a table's only slice were cut to be parts.
        return slices == 1 or group.rows >= self._part_rows * FULL_SHARE

    def _convert(self, file: Path, rows: int, group: int, number: int, is_alone: bool) -> None:
        """Convert one slice to Parquet. One that is alone in its group and has not changed is not written."""
        # A table without parts keeps the slower hash of release 0.1.0, since a new version would give it new uuid keys.
        algorithm: Callable[[], Any] = xxhash.xxh3_128 if self._part_rows else hashlib.sha256
        with file.open("rb") as stream:
            self._groups[group].hashes[number] = hashlib.file_digest(stream, algorithm).hexdigest()
        if is_alone and self._bronze.reusable(self._fingerprint(group)):
            file.unlink()
            return
        write = partial(self._session.write, folder=self._folder(group), part=number, width=len(self._transfers))
        consume(file, self._name, self._columns, rows, write)

    def _folder(self, group: int) -> str:
        if self._part_rows:
            return self._bronze.part_folder(self._name, f"{group:03}")
        return self._bronze.table_folder(self._name)

    def _fingerprint(self, group: int) -> str:
        table, hashes = self._reader.table, sorted(self._groups[group].hashes.items())
        if self._part_rows:
            # A value that needs care in one part must not change the fingerprints of the others.
            return digest(table.name, table.shape, "part", [column.type for column in self._columns], hashes)
        plan = [(each.expression, each.column.type, each.lost) for each in self._transfers]
        return digest(table.name, table.shape, plan, hashes)

    def _stored(self, group: int) -> BronzeTable:
        fingerprint, rows, shape = self._fingerprint(group), self._groups[group].rows, self._reader.table.shape
        stored = self._bronze.reusable(fingerprint) or self._bronze.finished(
            BronzeTable(self._name, self._folder(group), self._columns, rows, fingerprint, fingerprint, shape=shape)
        )
        return replace(stored, columns=self._columns)
