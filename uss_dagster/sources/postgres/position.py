"""Says how far a table has been read, and proves that the rows written since then are all that has changed.

PostgreSQL marks each row with the transaction that wrote it. That mark says nothing of a change to the table's
definition, and means something else on a server that was restored.
"""

import json
import re
from dataclasses import astuple, dataclass
from typing import Self

from psycopg2.extensions import cursor as Cursor

from uss_dagster.lake.tables import BronzeTable
from uss_dagster.model.fingerprint import digest
from uss_dagster.model.schema import Table
from uss_dagster.sources.postgres.catalog import Relation
from uss_dagster.sources.postgres.identity import read_identity
from uss_dagster.sql.quoting import identifier

# A row holds only 32 bits of its transaction's number, so ages of 2^31 and more cannot be told. This is half of that.
MOST_TRANSACTIONS = 2**30
# A position names this many of the transactions that were open, the oldest first.
MOST_OPEN = 16
# Raise this when a position's fields change, or what a read makes of a value. Every table is then read whole once.
_FORM = 1

# A crash can undo commits that were not yet flushed. It keeps the server's start time, but resets the statistics.
_MOMENT = """
SELECT pg_current_snapshot()::text, pg_stat_get_bgwriter_stat_reset_time(), current_setting('lc_monetary')
"""
# This is all that decides how unchanged rows read: the files, the columns, and every type within the columns' types.
_DEFINITION = """
WITH RECURSIVE columns AS (
    SELECT attrelid, attnum, attname, atttypid, atttypmod, attcollation, attmissingval::text, adbin::text
    FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum AND attgenerated <> ''
    WHERE attrelid = ANY(%(members)s::oid[]) AND attname = ANY(%(columns)s::name[])
), used(oid) AS (
    SELECT atttypid FROM columns
    UNION
    SELECT within.oid FROM used JOIN pg_type t USING (oid), LATERAL (
        VALUES (t.typbasetype), (t.typelem)
        UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
        UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, {multirange})
    ) AS within(oid)
), types AS (
    SELECT t.* FROM used JOIN pg_type t USING (oid)
)
SELECT ARRAY(SELECT (oid, relfilenode)::text FROM pg_class WHERE oid = ANY(%(members)s::oid[]) ORDER BY oid),
       ARRAY(SELECT columns::text FROM columns ORDER BY attrelid, attnum)
       || ARRAY(SELECT (e.oid, enumlabel)::text FROM types t JOIN pg_enum e ON enumtypid = t.oid ORDER BY e.oid)
       || ARRAY(
           SELECT (attrelid, attnum, atttypid, atttypmod)::text FROM types JOIN pg_attribute ON attrelid = typrelid
           WHERE attnum > 0 ORDER BY attrelid, attnum
       ),
       EXISTS (SELECT FROM types WHERE typnamespace = 'pg_catalog'::regnamespace AND typname ~ '^(reg|aclitem)'),
       row_security_active(%(table)s::oid),
       has_table_privilege(%(table)s::oid, 'SELECT'),
       (SELECT bool_and(relkind = 'p' OR amhandler IS NOT DISTINCT FROM 'heap_tableam_handler'::regproc)
        FROM pg_class c LEFT JOIN pg_am a ON a.oid = relam WHERE c.oid = ANY(%(members)s::oid[]))
"""
# This lists the indexes that enforce a key, with whether each is immediate and with its columns.
# An index or a NOT NULL that is not yet valid does not hold for all rows.
_UNIQUE_INDEXES = """
WITH key AS (SELECT * FROM pg_attribute WHERE attrelid = %(table)s AND attname = ANY(%(key)s::name[]))
SELECT indimmediate, ARRAY(SELECT attname::text FROM key WHERE attnum = ANY(numbers))
FROM pg_index, LATERAL (SELECT (indkey::int2[])[0:indnkeyatts - 1]) AS indexed(numbers)
WHERE indrelid = %(table)s AND (indisunique OR indisprimary) AND indisvalid AND indpred IS NULL
  AND numbers <@ ARRAY(SELECT attnum FROM key) AND (SELECT bool_and(attnotnull) FROM key)
  AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = %(table)s AND contype = 'n' AND NOT convalidated)
"""


class UnprovenError(Exception):
    """A table must be read whole. The message gives the reason, in words that follow "since"."""


@dataclass(frozen=True)
class Moment:
    """The snapshot of a build, and the run of the server in which it was taken."""

    # The snapshot sees every committed transaction before the last of these numbers, except for the others, which were
    # still open. They are in ascending order.
    unseen: tuple[int, ...]
    # It sees no transaction from this one on.
    xmax: int
    server: str
    # A digest of the session's settings that decide how values read.
    formats: str

    @classmethod
    def read(cls, cursor: Cursor) -> Self:
        """Ask the server about the cursor's transaction."""
        identity = read_identity(cursor)
        cursor.execute(_MOMENT)
        [(snapshot, recovered, money)] = cursor
        xmin, xmax, *running = map(int, re.findall(r"\d+", snapshot))
        # A standby does not list its open transactions, so there all is unsure from the oldest on.
        unseen = (*running, xmax)[: MOST_OPEN + 1] if xmin in running else (xmin,)
        server = digest(identity.system, identity.oid, identity.started, recovered)
        return cls(unseen, xmax, server, digest(money, cursor.connection.encoding))


@dataclass(frozen=True)
class Position:
    """A table at one moment. Its text is stored with the table's rows."""

    unseen: tuple[int, ...]
    xmax: int
    server: str
    # These are digests of the files of the table and its partitions, and of all else that defines its rows.
    storage: str
    definition: str
    part_rows: int
    # Whether any value had a part in deciding the types, the warnings or the counts of lost values.
    has_odd_values: bool = False

    def text(self, version: str) -> str:
        """Return the stored form. It ends in a digest that ties it to this version of the table's rows."""
        fields = json.dumps(astuple(self))
        return f"{fields} {digest(_FORM, fields, version)}"

    @classmethod
    def of(cls, stored: BronzeTable) -> Self:
        """Return the position up to which a stored table has been read."""
        if not stored.position:
            raise UnprovenError("the last build did not follow its changes")
        fields, _, seal = stored.position.rpartition(" ")
        if seal != digest(_FORM, fields, stored.version):
            raise UnprovenError("its position is damaged")
        unseen, *others = json.loads(fields)
        return cls(tuple(unseen), *others)

    def oldest_writer_since(self, last: "Position") -> int:
        """Return a number that no transaction is below whose rows have become visible since the last position.

        One that is still open has shown no rows yet. A savepoint has a number of its own, above its transaction's.
        """
        return next((each for each in last.unseen if each not in self.unseen[:-1]), last.unseen[-1])

    def check_follows(self, last: "Position") -> None:
        """Raise `UnprovenError` unless all that has happened since the last position shows in the rows' marks."""
        if self.server != last.server or self.xmax < last.xmax:
            raise UnprovenError("the server was restarted, restored or replaced")
        if self.xmax - last.unseen[0] >= MOST_TRANSACTIONS:
            raise UnprovenError("over a billion transactions have passed, and their numbers may have wrapped around")
        if self.storage != last.storage:
            raise UnprovenError("it was truncated or rewritten, or its partitions have changed")
        if self.definition != last.definition:
            raise UnprovenError("its columns, their types or its key have changed")
        if self.part_rows != last.part_rows:
            raise UnprovenError("the setting part_rows has changed")


def current_position(cursor: Cursor, moment: Moment, relation: Relation, table: Table, part_rows: int) -> Position:
    """Return where a locked table is now. Raise `UnprovenError` if its changes cannot be followed at all."""
    _check_key(cursor, relation, table)
    columns = [column.original for column in table.columns]
    multirange = "rngmultitypid" if cursor.connection.server_version >= 140000 else "0"
    members = [member.oid for member in relation.members]
    cursor.execute(
        _DEFINITION.format(multirange=multirange), {"table": relation.oid, "members": members, "columns": columns}
    )
    [(files, defined, shows_names, is_filtered, may_read_marks, is_heap)] = cursor
    if is_filtered:
        raise UnprovenError("row security can hide or show a row that has not changed")
    if not may_read_marks:
        raise UnprovenError("the role may select only some of its columns")
    if not is_heap:
        raise UnprovenError("some of its rows lie in a foreign table, or in storage that is not PostgreSQL's own")
    if shows_names:
        raise UnprovenError("a column shows the names of database objects, which can change while the row does not")
    unfollowed = [relation.attributes[name].base.comparison.unfollowed for name in columns]
    spelled = [column.source_type for column in table.columns]
    definition = digest(defined, table.shape, table.primary_key, spelled, unfollowed, moment.formats)
    return Position(moment.unseen, moment.xmax, moment.server, digest(files), definition, part_rows)


def _check_key(cursor: Cursor, relation: Relation, table: Table) -> None:
    if relation.is_view:
        raise UnprovenError("it is a view")
    if not table.primary_key:
        raise UnprovenError("it has no primary key")
    key = [table.column(name).original for name in table.primary_key]
    cursor.execute(_UNIQUE_INDEXES, {"table": relation.oid, "key": key})
    if not (indexes := cursor.fetchall()):
        raise UnprovenError("PostgreSQL does not enforce its key, which may not be unique or may be NULL")
    if relation.folded and relation.kind != "p":
        raise UnprovenError("other tables inherit from it, and its key may not be unique among them")
    is_immediate, columns = max(indexes)
    if not is_immediate:
        # A trigger checks a deferrable key, and neither replication nor a load with triggers turned off fires it.
        grouped = f"{relation.rows()} GROUP BY {', '.join(map(identifier, columns))}"
        cursor.execute(f"SELECT EXISTS (SELECT FROM {grouped} HAVING count(*) > 1)")
        if cursor.fetchall()[0][0]:
            raise UnprovenError("its deferrable key has duplicates")
