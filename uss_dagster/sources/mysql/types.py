"""Maps MySQL's types to the lake's. A value with no exact type in the lake is kept as MySQL's text."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from uss_dagster.errors import counted
from uss_dagster.model import types
from uss_dagster.model.schema import Column
from uss_dagster.model.types import BINARY, BOOLEAN, MAX_PRECISION, OPEN_DECIMAL, TEXT, DataType, decimal
from uss_dagster.sources.mysql.collations import Comparison
from uss_dagster.sources.mysql.database import quoted
from uss_dagster.sources.transfer import Transfer

UNSIGNED_BIGINT = decimal(20)
# Each integer has its type in the lake when it is signed, and when it is not.
_INTEGERS = {
    "tinyint": (types.TINYINT, types.SMALLINT),
    "smallint": (types.SMALLINT, types.INTEGER),
    "mediumint": (types.INTEGER, types.INTEGER),
    "int": (types.INTEGER, types.BIGINT),
    "bigint": (types.BIGINT, UNSIGNED_BIGINT),
}
_BYTES = (
    "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "vector", "geometry", "point", "linestring",
    "polygon", "multipoint", "multilinestring", "multipolygon", "geomcollection", "geometrycollection",
)  # fmt: skip
_EXACT = dict.fromkeys(_BYTES, BINARY) | {
    "float": types.REAL,
    "double": types.DOUBLE,
    "year": types.SMALLINT,
    "date": types.DATE,
    "datetime": types.TIMESTAMP,
    "timestamp": types.TIMESTAMP,
}
# Unicode has a character of its own for each one in these sets.
_WITHIN_UNICODE = ("", "utf8", "utf8mb3", "utf8mb4", "utf16", "utf16le", "utf32", "ucs2", "latin1")


@dataclass(frozen=True)
class Declared:
    """A column's type in the catalog. `name` is a word such as `int`, and `spelled` all of `int(6) unsigned`."""

    name: str
    spelled: str
    precision: int = 0
    scale: int = 0
    charset: str = ""
    comparison: Comparison = field(default_factory=Comparison)


def lake_column(name: str, declared: Declared, *, is_key: bool = False) -> Column:
    """Return the lake's column for a MySQL column, going by its declared type alone.

    >>> str(lake_column("id", Declared("int", "int unsigned")).type)
    'bigint'
    """
    return Column(
        name,
        _lake_type(declared, is_key),
        original=name,
        source_type=declared.spelled,
        zoned=declared.name == "timestamp",
        equality=declared.comparison.equality,
        collation=declared.comparison.collation,
    )


def _lake_type(declared: Declared, is_key: bool) -> DataType:
    # This is how MySQL stores BOOLEAN. In a key it is rather a small number.
    if declared.spelled == "tinyint(1)" and not is_key:
        return BOOLEAN
    if declared.name in _INTEGERS:
        return _INTEGERS[declared.name]["unsigned" in declared.spelled]
    if declared.name == "decimal":
        return decimal(declared.precision, declared.scale) if declared.precision <= MAX_PRECISION else OPEN_DECIMAL
    if declared.name == "bit":
        return {1: BOOLEAN, 64: UNSIGNED_BIGINT}.get(declared.precision, types.BIGINT)
    return _EXACT.get(declared.name, TEXT)


def survey(column: Column, declared: Declared, *, is_primary: bool) -> dict[str, str]:
    """Return the aggregates that `transfer` needs to know before a column is read. Most columns need none."""
    value = quoted(column.original)
    if column.type == BOOLEAN and declared.name == "tinyint":
        return {"odd": f"SUM({value} NOT BETWEEN 0 AND 1)"}
    if column.type.is_open:
        fraction = f"TRIM(TRAILING '0' FROM SUBSTRING_INDEX({value}, '.', -1))" if declared.scale else "''"
        whole = f"TRIM(LEADING '0' FROM SUBSTRING_INDEX(MAX(ABS({value})), '.', 1))"
        return {"scale": f"MAX(LENGTH({fraction}))", "digits": f"LENGTH({whole})"}
    if column.type.is_temporal and is_primary:
        return {"odd": f"SUM(NOT COALESCE(DAY({value}) BETWEEN 1 AND DAY(LAST_DAY({value})), 0))"}
    if declared.name == "time":
        # As a number, 100:00:00 is 1000000.
        return {"odd": f"SUM({value} + 0 < 0 OR {value} + 0 >= 1000000)"}
    if declared.charset not in _WITHIN_UNICODE:
        back = f"CONVERT(CONVERT({value} USING utf8mb4) USING {quoted(declared.charset)})"
        return {"odd": f"SUM(CAST({back} AS BINARY) <> CAST({value} AS BINARY))"}
    return {}


def transfer(table: str, column: Column, declared: Declared, found: Mapping[str, int]) -> Transfer:
    """Decide a column's final type and the expression that extracts it, from what its survey found."""
    value, label = quoted(column.original), f"{table}.{column.name}"
    if column.type.is_open:
        if found["scale"] + found["digits"] <= MAX_PRECISION:
            scale = found["scale"]
            return Transfer(f"CAST({value} AS DECIMAL(38, {scale}))", replace(column, type=decimal(38, scale)))
        warning = f"{label} is held as exact text, since its values do not fit {MAX_PRECISION} decimal digits."
        # The sum has none of the leading zeros of ZEROFILL.
        return Transfer(f"{value} + 0", replace(column, type=TEXT, equality="number"), warning)
    if found.get("odd"):
        return _odd_transfer(value, label, column, declared, found["odd"])
    if column.type.is_float:
        # MySQL prints a FLOAT with only six digits, and a DOUBLE(m, d) with only d. It prints a product in full.
        return Transfer(f"{value} * 1e0", column)
    return Transfer(f"CAST({value} AS UNSIGNED)" if declared.name == "bit" else value, column)


def _odd_transfer(value: str, label: str, column: Column, declared: Declared, count: int) -> Transfer:
    rows = counted(count, "row")
    if column.type == BOOLEAN:
        return Transfer(value, replace(column, type=types.TINYINT))
    if column.type.is_temporal:
        warning = f"{label} is held as exact text, since it is part of the primary key and is no real date in {rows}."
        return Transfer(value, replace(column, type=TEXT, zoned=False), warning)
    if declared.name == "time":
        # The text of such times is not in their order. Questions refuse to order an interval's text.
        return Transfer(value, replace(column, source_type=f"interval, declared as {declared.spelled}"))
    warning = (
        f"{label} has bytes in {rows} that {declared.charset} does not map to a Unicode character of their own. "
        "The lake holds what MySQL sends for them, which is mostly a question mark."
    )
    return Transfer(value, column, warning, count)
