"""Narrows down where rows were deleted, by counting the keys in buckets both in PostgreSQL and in the lake.

The lake must have every key that PostgreSQL has. Then a bucket with equal counts has lost no row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from uss_dagster.engines.duckdb.session import Session
from uss_dagster.model.types import BINARY, TEXT
from uss_dagster.sources.postgres.snapshot import TableReader
from uss_dagster.sources.table_update import TableUpdate
from uss_dagster.sources.transfer import Transfer
from uss_dagster.sql.quoting import identifier, literal

# With this many buckets for each deleted row, only a small share of the keys is fetched.
BUCKETS_PER_ROW = 32
FEWEST_BUCKETS = 1024
MOST_BUCKETS = 200_000
# If buckets would be smaller than this, fetching all keys is as cheap as counting.
FEWEST_ROWS_PER_BUCKET = 8
# Up to this many buckets are asked for as ranges, which the key's index can serve.
MOST_RANGES = 100

_INTEGERS = ("smallint", "integer", "bigint")
_ALL_KEYS = ("true", "true")


@dataclass(frozen=True)
class _Value:
    """A whole number or a short text that follows from a key, as PostgreSQL and as DuckDB work it out."""

    in_source: str
    in_lake: str
    is_number: bool


def suspects(
    reader: TableReader, session: Session, update: TableUpdate, key: Sequence[Transfer], missing: int
) -> tuple[str, str]:
    """Return one condition, as PostgreSQL and as DuckDB write it, that all the `missing` rows meet."""
    buckets = min(max(missing * BUCKETS_PER_ROW, FEWEST_BUCKETS), MOST_BUCKETS)
    values = [value for each in key if (value := _value(each, update.alias(each.column.name)))]
    if not values or update.rows < buckets * FEWEST_ROWS_PER_BUCKET:
        return _ALL_KEYS
    spreads = ", ".join(f"(approx_count_distinct({v.in_lake}), min({v.in_lake}), max({v.in_lake}))" for v in values)
    [found] = session.fetch(f"SELECT {spreads} FROM ({update.keys()})")
    value, (_, least, greatest) = max(zip(values, found, strict=True), key=lambda pair: pair[1][0])
    in_source, in_lake, width = value.in_source, value.in_lake, 0
    if value.is_number:
        if max(-least, greatest) >= 2**62:
            return _ALL_KEYS
        width = (greatest - least) // buckets + 1
        # Both divisions round toward zero.
        in_source, in_lake = f"{in_source} / {width}", f"{in_lake} // {width}"

    theirs = dict(reader.select(f"{in_source}, count(*)", "true", "GROUP BY 1"))
    ours: dict[Any, int] = dict(session.fetch(f"SELECT {in_lake}, count(*) FROM ({update.keys()}) GROUP BY 1"))
    if any(rows > ours.get(bucket, 0) for bucket, rows in theirs.items()):
        # The two sides have put some key into different buckets.
        return _ALL_KEYS
    short = sorted(bucket for bucket, rows in ours.items() if rows > theirs.get(bucket, 0))
    if width and len(short) <= MOST_RANGES:
        ranges = [_range(bucket, width) for bucket in short]
        in_source, in_lake = (
            " OR ".join(f"{side} BETWEEN {low} AND {high}" for low, high in ranges)
            for side in (value.in_source, value.in_lake)
        )
        return in_source, in_lake
    listed = ", ".join(str(bucket) if width else literal(bucket) for bucket in short)
    return f"{in_source} IN ({listed})", f"{in_lake} IN ({listed})"


def _value(transfer: Transfer, alias: str) -> _Value | None:
    """Return what a key column can be put into buckets by. A hash would cost the server more than sending the keys."""
    of, name = transfer.column.type, identifier(transfer.column.original)
    if of.is_integer:
        # An index serves only the column itself, and the type oid has no division.
        return _Value(name if transfer.column.source_type in _INTEGERS else f"{name}::bigint", alias, True)
    if of.kind == "decimal":
        return _Value(f"trunc({transfer.expression})::bigint", f"trunc({alias})::HUGEINT", True)
    # Only a date that needs no care travels as it is.
    if of.is_temporal and transfer.expression == name:
        return _Value(f"floor(date_part('epoch', {name}))::bigint", f"floor(epoch({alias}))::BIGINT", True)
    if of == BINARY:
        return _Value(f"right(encode({name}, 'hex'), 4)", f"right(lower(hex({alias})), 4)", False)
    if of == TEXT:
        # Unlike a cast, concat gives a value as COPY does.
        return _Value(f'right(concat({transfer.expression}) COLLATE "C", 4)', f"right({alias}, 4)", False)
    return None


def _range(bucket: int, width: int) -> tuple[int, int]:
    """Return the least and the greatest number in a bucket.

    >>> [_range(bucket, 10) for bucket in (-1, 0, 1)]
    [(-19, -10), (-9, 9), (10, 19)]
    """
    return bucket * width - (width - 1 if bucket <= 0 else 0), bucket * width + (width - 1 if bucket >= 0 else 0)
