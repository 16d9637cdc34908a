"""Reads a table's rows in the transaction that holds the snapshot."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pymysql
from pymysql.constants import ER

from uss_dagster.errors import UssError, counted, listing
from uss_dagster.model.schema import Table
from uss_dagster.sources.batches import TableRows
from uss_dagster.sources.mysql.catalog import Relation
from uss_dagster.sources.mysql.connection import Connection
from uss_dagster.sources.mysql.database import MySQLDatabase, cause, error_code, quoted
from uss_dagster.sources.mysql.packets import cut_columns
from uss_dagster.sources.mysql.types import survey, transfer
from uss_dagster.sources.mysql.values import ColumnReader
from uss_dagster.sources.transfer import Transfer
from uss_dagster.sources.views import MYSQL_IN_UTC

_DENIED = (ER.TABLEACCESS_DENIED_ERROR, ER.COLUMNACCESS_DENIED_ERROR)
_ALTERED = (ER.NO_SUCH_TABLE, ER.BAD_FIELD_ERROR, ER.TABLE_DEF_CHANGED)
# A view that turns a moment into a day must do so in the server's own time zone, as it does for other readers.
VIEWS_ZONE = "DEFAULT"


class TableReader:
    """Reads one table. Call `lock` first, and then `rows`."""

    def __init__(self, database: MySQLDatabase, connection: Connection, relation: Relation, table: Table) -> None:
        self.relation = relation
        self.table = table
        self._database = database
        self._connection = connection
        self._declared = [relation.columns[column.original] for column in table.columns]
        self._label = ".".join(relation.id)

    def lock(self) -> UssError | None:
        """Lock the table against DDL until the transaction ends, or return the reason why it cannot be read."""
        names = [quoted(column.original) for column in self.table.columns]
        with self._database.reporting(f"while opening {self.table.name}"):
            try:
                # Only a read shows that a table was rebuilt or emptied after the snapshot. A view's may take long.
                list(self._connection.packets(f"{self._select(names)} LIMIT {0 if self.relation.is_view else 1}"))
            except pymysql.Error as error:
                if error_code(error) in _ALTERED:
                    return self.altered()
                if error_code(error) not in _DENIED:
                    raise
                return UssError(
                    f"The user may not read {self._label}: {cause(error)}. "
                    f"Grant it SELECT on the table, or add {self.table.name} to exclude."
                )
        return None

    def altered(self) -> UssError:
        """Return the error for a table that is no longer what the catalog said."""
        return UssError(f"{self._label} was altered, emptied or dropped as the extraction began. Run it again.")

    def rows(self) -> TableRows:
        """Settle the columns' types, and return the rows, which are read as they are asked for."""
        with self._database.reporting(f"while reading {self.table.name}"):
            zone = VIEWS_ZONE if self.relation.is_view else "'+00:00'"
            self._connection.query(f"SET time_zone = {zone}")
            transfers = list(map(_in_utc, self._transfers())) if self.relation.is_view else self._transfers()
        rows = TableRows([each.column for each in transfers], ())
        rows.batches = self._batches(transfers, rows)
        return rows

    def _transfers(self) -> list[Transfer]:
        """Plan how to extract each column, after one query for the values that decide a type, if any do."""
        columns = list(zip(self.table.columns, self._declared, strict=True))
        surveys = [survey(c, declared, is_primary=c.name in self.table.primary_key) for c, declared in columns]
        cursor = self._connection.cursor()
        if aggregates := [aggregate for each in surveys for aggregate in each.values()]:
            cursor.execute(self._select(aggregates))
        answers = iter(cursor.fetchall()[0] if aggregates else ())
        return [
            transfer(self.table.name, column, declared, {name: int(next(answers) or 0) for name in asked})
            for (column, declared), asked in zip(columns, surveys, strict=True)
        ]

    def _batches(self, transfers: Sequence[Transfer], rows: TableRows) -> Iterator[pa.RecordBatch]:
        """Yield the table's rows, and then note in `rows` what could not be kept."""
        # Long texts are prose, which nobody joins or groups by. A warning of each emoji in them would be noise.
        readers = [
            ColumnReader(each.column, "" if declared.name.endswith("text") else declared.comparison.unfollowed)
            for each, declared in zip(transfers, self._declared, strict=True)
        ]
        names = [column.name for column in rows.columns]
        with self._database.reporting(f"while reading {self.table.name}"):
            for data, starts in self._connection.packets(self._select([each.expression for each in transfers])):
                columns = zip(readers, cut_columns(data, starts, len(readers)), strict=True)
                yield pa.RecordBatch.from_arrays([self._read(reader, values) for reader, values in columns], names)
        for planned, reader in zip(transfers, readers, strict=True):
            rows.lost[reader.column.name] = planned.lost + reader.lost
            rows.warnings += filter(None, [planned.warning, *reader.warnings(self.table.name)])
        if odd := [f"{each.column.name} ({counted(each.unfollowed, 'row')})" for each in readers if each.unfollowed]:
            rows.warnings.append(
                f"{self.table.name} has characters that the lake may not compare as their collation does, in "
                f"{listing(odd)}. Links, filters, groups and distinct counts of those values may differ from MySQL's."
            )

    def _read(self, reader: ColumnReader, values: pa.BinaryArray) -> pa.Array:
        try:
            return reader.read(values)
        except pa.ArrowInvalid as error:
            raise UssError(
                f"{self._label}.{reader.column.original} has a value that is no {reader.column.type}: {error}. "
                "It may have been written during the read. Run it again."
            ) from None

    def _select(self, values: Sequence[str]) -> str:
        return f"SELECT {', '.join(values)} FROM {quoted(*self.relation.id)}"


def _in_utc(planned: Transfer) -> Transfer:
    """Let a TIMESTAMP come in UTC, whatever the session's time zone is."""
    if not planned.column.zoned:
        return planned
    return replace(planned, expression=MYSQL_IN_UTC.replace("{}", planned.expression))
