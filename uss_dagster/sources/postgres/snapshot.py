"""Reads a table's rows in the same transaction that read the catalog, so that rows and definitions agree."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, BinaryIO

import psycopg2
from psycopg2.extensions import cursor as Cursor

from uss_dagster.errors import UssError
from uss_dagster.lake.tables import BronzeTable
from uss_dagster.model.schema import Column, Table
from uss_dagster.sources.postgres.catalog import Relation
from uss_dagster.sources.postgres.database import AS_FOR_OTHERS, FIXED_FORMATS, cause
from uss_dagster.sources.postgres.types import Survey, odd_values, transfer
from uss_dagster.sources.transfer import Transfer
from uss_dagster.sql.quoting import identifier

NULL = r"\N"
# A large table is copied in slices of its pages, so that one is converted while the next arrives.
PAGES_PER_SLICE = 4096
MOST_SLICES = 500

_REWRITTEN = """
SELECT count(*) FROM pg_class
WHERE oid = ANY(%s::oid[]) AND relfilenode <> 0 AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)
"""
# The tables that a view reads are among those that its transaction has locked.
_LOCKED = """
SELECT c.oid FROM pg_locks JOIN pg_class c ON c.oid = relation
WHERE pid = pg_backend_pid() AND relkind IN ('r', 'm') AND relnamespace <> 'pg_catalog'::regnamespace
"""
# Only rows in PostgreSQL's own storage have addresses that follow its pages. Foreign and columnar tables do not.
_SIZE = """
SELECT max(pg_relation_size(oid)) / current_setting('block_size')::int,
       sum(pg_relation_size(oid))::bigint / current_setting('block_size')::int,
       bool_and(relkind = 'p' OR relam IN (SELECT oid FROM pg_am WHERE amhandler = 'heap_tableam_handler'::regproc))
           AND has_table_privilege(%(table)s::oid, 'SELECT'),
       row_security_active(%(table)s::oid)
FROM pg_class WHERE oid = ANY(%(members)s::oid[])
"""


class TableReader:
    """Reads one table. Call `lock` first. Within `reading`, call `slices`, `transfers` and `copy` for each slice."""

    def __init__(self, cursor: Cursor, relation: Relation, table: Table) -> None:
        self.table = table
        self.warnings: list[str] = []
        # Whether the last call of `transfers` met a value that has a part in deciding a type or a warning.
        self.has_odd_values = False
        self._cursor = cursor
        self._relation = relation
        self._label = ".".join(relation.id)

    @property
    def remedy(self) -> str:
        """What to do if PostgreSQL cannot give the rows. Only a view has a remedy of its own."""
        return f"Correct the view {self._label}, or add {self.table.name} to exclude." if self._relation.is_view else ""

    def lock(self) -> None:
        """Lock the table against DDL, and make sure that it is still what the snapshot says."""
        cursor, relation = self._cursor, self._relation
        names = [column.original for column in self.table.columns]
        cursor.execute("SAVEPOINT hold")
        try:
            cursor.execute(f"SELECT {', '.join(map(identifier, names))} FROM {relation.rows()} LIMIT 0")
        except psycopg2.errors.InsufficientPrivilege as error:
            cursor.execute("ROLLBACK TO hold")
            raise UssError(
                f"The role may not read {self._label}: {cause(error)}. Grant it USAGE on the schema and SELECT "
                f"on the table, or add {self.table.name} to exclude."
            ) from None
        except psycopg2.errors.ObjectNotInPrerequisiteState as error:
            cursor.execute("ROLLBACK TO hold")
            raise UssError(
                f"{self._label} cannot be read: {cause(error)}. "
                f"Fill that with REFRESH MATERIALIZED VIEW, or add {self.table.name} to exclude."
            ) from None
        except (psycopg2.errors.UndefinedTable, psycopg2.errors.UndefinedColumn):
            if relation.is_view:
                raise
            cursor.execute("ROLLBACK TO hold")
            raise self._altered() from None
        now = [(column.table_oid, column.table_column) for column in cursor.description or ()]
        # A table that was truncated or rewritten since the snapshot began would probe empty in it.
        cursor.execute("RELEASE hold;" + _REWRITTEN, [[member.oid for member in relation.members]])
        [(rewritten,)] = cursor
        if rewritten or now != [(relation.oid, relation.attributes[name].number) for name in names]:
            raise self._altered()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Run a view with the database's own settings, and then make sure that the snapshot had all of its rows."""
        if self._relation.kind != "v":
            yield
            return
        self._cursor.execute(AS_FOR_OTHERS)
        yield
        self._cursor.execute(f"{FIXED_FORMATS}; {_LOCKED}")
        self._cursor.execute(_REWRITTEN, [[oid for (oid,) in self._cursor]])
        if self._cursor.fetchall()[0][0]:
            raise UssError(
                f"A table that {self._label} reads was altered, emptied or refreshed as the extraction began. "
                "Run it again."
            )

    def slices(self) -> list[str]:
        """Return conditions that split the table's rows into ranges of pages. A small table has just one."""
        members = [member.oid for member in self._relation.members]
        self._cursor.execute(_SIZE, {"table": self._relation.oid, "members": members})
        [(longest, pages, has_addresses, filtered)] = self._cursor
        if filtered:
            self.warnings.append(f"Row security is active on {self._label}: only the rows that the role sees are read.")
        count = min(math.ceil(pages / PAGES_PER_SLICE), MOST_SLICES)
        if self._relation.has_chunks:
            return ["true"]
        # Before version 14 each slice would scan the whole table.
        if count < 2 or not has_addresses or self._cursor.connection.server_version < 140000:
            return ["true"]
        step = PAGES_PER_SLICE if pages == longest and count < MOST_SLICES else math.ceil(longest / count)
        starts = range(0, longest, step)
        return [
            f"ctid >= '({start},0)'" + (f" AND ctid < '({start + step},0)'" if start != starts[-1] else "")
            for start in starts
        ]

    def select(self, values: str, condition: str, rest: str = "") -> list[tuple[Any, ...]]:
        """Return the result of a query of the rows that meet the condition. `rest` follows that condition."""
        self._cursor.execute(f"SELECT {values} FROM {self._relation.rows(condition)} {rest}")
        return self._cursor.fetchall()

    def has_more_rows_than(self, rows: int) -> bool:
        """Tell whether the table has more rows than this, without counting the rest."""
        return bool(self.select("true", "true", f"OFFSET {rows} LIMIT 1"))

    def transfers(self, among: str = "true") -> list[Transfer]:
        """Plan how to extract each column, after one query for the values that decide its type or need care.

        Only the rows that meet the condition `among` are looked at.
        """
        columns = [(self._value(c), c, self._relation.attributes[c.original].base) for c in self.table.columns]
        probes = {column.name: probe for value, column, base in columns if (probe := odd_values(value, column, base))}
        surveys = {}
        if probes:
            arrays = (f"ARRAY[{', '.join(aggregates.values())}]" for _, aggregates in probes.values())
            condition = " OR ".join(condition for condition, _ in probes.values())
            [row] = self.select(", ".join(arrays), f"({among}) AND ({condition})")
            for (name, (_, aggregates)), values in zip(probes.items(), row, strict=True):
                surveys[name] = Survey(**{field: value or 0 for field, value in zip(aggregates, values, strict=True)})
        self.has_odd_values = any(survey != Survey() for survey in surveys.values())
        return [
            transfer(value, self.table.name, column, base, surveys.get(column.name, Survey()))
            for value, column, base in columns
        ]

    def copy(self, transfers: Sequence[Transfer], condition: str, file: BinaryIO) -> int:
        """Write the rows that meet the condition to the file as CSV, and return how many there were."""
        values = [f"{each.expression} AS c{index}" for index, each in enumerate(transfers)]
        # The header keeps the first value from being read as a byte order mark. A second column keeps a row with
        # one empty value from being read as a blank line.
        if len(values) == 1:
            values.append("0")
        query = f"SELECT {', '.join(values)} FROM {self._relation.rows(condition)}"
        # The same rows must come in the same order, since their bytes are the table's version.
        self._cursor.execute("SET LOCAL synchronize_seqscans = off; SET LOCAL max_parallel_workers_per_gather = 0")
        statement = f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER, NULL '{NULL}')"
        if self._cursor.connection.encoding == "UTF8":
            self._cursor.copy_expert(statement, file)
        else:
            # psycopg2 decodes the rows if it is given a text file.
            text = io.TextIOWrapper(file, "utf-8", newline="")
            self._cursor.copy_expert(statement, text)
            text.detach()
        rows = self._cursor.rowcount
        self._cursor.execute("SET LOCAL max_parallel_workers_per_gather TO DEFAULT")
        return rows

    def described(self, stored: BronzeTable, transfers: Sequence[Transfer]) -> BronzeTable:
        """Return the stored table with the columns, the warnings and the counts of lost values of this read."""
        return replace(
            stored,
            columns=tuple(each.column for each in transfers),
            warnings=(*self.warnings, *(each.warning for each in transfers if each.warning)),
            lost={each.column.name: each.lost for each in transfers if each.lost},
            position="",
        )

    def _value(self, column: Column) -> str:
        name = identifier(column.original)
        return f"({name} AT TIME ZONE 'UTC')" if column.zoned and self._relation.kind == "v" else name

    def _altered(self) -> UssError:
        change = "refreshed" if self._relation.kind == "m" else "emptied"
        return UssError(f"{self._label} was altered, {change} or dropped as the extraction began. Run it again.")
