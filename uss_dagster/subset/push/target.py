"""The target's tables and sequences."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from psycopg2.extensions import cursor as Cursor

from uss_dagster.engines.quoting import identifier
from uss_dagster.errors import UssError, suggestion
from uss_dagster.model.schema import Table
from uss_dagster.sources.postgres.catalog import Relation, read_catalog, schemas_with_tables

log = logging.getLogger(__name__)

_COMPUTED = (
    "SELECT attrelid, attname, attgenerated <> '' FROM pg_attribute WHERE attgenerated <> '' OR attidentity = 'a'"
)
# Of identities, and of defaults, whether or not the column owns them.
_SEQUENCES = """
SELECT a.attrelid, a.attname, s.seqrelid::regclass::text, s.seqincrement > 0, s.seqmin, s.seqmax,
       has_sequence_privilege(s.seqrelid, 'UPDATE') AND has_sequence_privilege(s.seqrelid, 'SELECT')
FROM (
    SELECT refobjid, refobjsubid, objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'i'
    UNION SELECT adrelid, adnum, refobjid FROM pg_depend JOIN pg_attrdef d ON d.oid = objid
    WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass
) AS used (relation, number, sequence)
JOIN pg_sequence s ON s.seqrelid = used.sequence
JOIN pg_attribute a ON (a.attrelid, a.attnum) = (used.relation, used.number)
WHERE a.attrelid = ANY(%s::oid[])
"""


@dataclass(frozen=True, eq=False)
class Place:
    """One of the target's tables."""

    relation: Relation
    # Its own primary key, or else the lake's.
    key: tuple[str, ...]
    generated: frozenset[str]
    identities: frozenset[str]

    @property
    def name(self) -> str:
        return identifier(*self.relation.id)

    def __str__(self) -> str:
        return ".".join(self.relation.id)

    def owns(self, alias: str) -> str:
        """A condition that leaves out the rows of inheriting tables which are tables of their own."""
        return f"{alias}.tableoid IN ({', '.join(str(member.oid) for member in self.relation.members)})"

    def column(self, name: str) -> str | None:
        own = self.relation.attributes
        return name if name in own else next((each for each in own if each.lower() == name.lower()), None)


class Target:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self._relations = read_catalog(cursor, schemas_with_tables(cursor))
        cursor.execute("SELECT unnest(current_schemas(false))::text")
        self._path = [name for (name,) in cursor]
        cursor.execute(_COMPUTED)
        self._computed = cursor.fetchall()
        self._places: dict[int, Place] = {}

    def find(self, table: Table) -> Place | None:
        """In the source's schema, or else on the search path."""
        for schema in (table.source_schema, *self._path):
            own = {name: relation for (place, name), relation in self._relations.items() if place == schema}
            similar = (relation for name, relation in own.items() if name.lower() == table.original.lower())
            if relation := own.get(table.original) or next(similar, None):
                computed = [(name, is_generated) for oid, name, is_generated in self._computed if oid == relation.oid]
                key = relation.primary_key or tuple(table.column(name).original for name in table.primary_key)
                kinds = (frozenset(name for name, each in computed if each == kind) for kind in (True, False))
                return self._places.setdefault(relation.oid, Place(relation, key, *kinds))
        return None

    def place(self, table: Table) -> Place:
        if place := self.find(table):
            return place
        advice = suggestion(table.original, (name for _, name in self._relations))
        raise UssError(f"The target has no table {table.original}. Create it first. {advice}")

    def move_sequences(self, places: Sequence[Place]) -> None:
        """Past their columns' values, and never back. This is not rolled back, so it comes last."""
        cursor, by_oid = self.cursor, {place.relation.oid: place for place in places}
        cursor.execute(_SEQUENCES, [list(by_oid)])
        moves = []
        for oid, name, sequence, ascends, least, most, may_move in cursor.fetchall():
            place = by_oid[oid]
            if not place.relation.attributes[name].column.is_number:
                continue
            value, best = identifier(name), "max" if ascends else "min"
            cursor.execute(f"SELECT {best}({value})::bigint FROM {place.name} WHERE {value} BETWEEN {least} AND {most}")
            [(edge,)] = cursor
            if edge is not None and not may_move:
                raise UssError(f"The role may not move the sequence {sequence} of {place}. Grant it SELECT and UPDATE.")
            if edge is not None:
                moves.append((sequence, edge, ">=" if ascends else "<="))
        for sequence, edge, is_past in moves:
            cursor.execute(
                f"SELECT setval(tableoid::regclass, {edge}) FROM {sequence} WHERE {edge} {is_past} last_value"
            )
