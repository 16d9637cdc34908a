"""Maps PostgreSQL's types to the lake's. A value with no exact type in the lake is kept as PostgreSQL's text."""

from dataclasses import dataclass, field, replace

from uss_dagster.errors import counted
from uss_dagster.model import types
from uss_dagster.model.schema import Column
from uss_dagster.model.types import MAX_PRECISION, OPEN_DECIMAL, TEXT, DataType, decimal
from uss_dagster.sources.postgres.collations import Comparison
from uss_dagster.sources.transfer import Transfer
from uss_dagster.sql.quoting import literal

# Parquet has no infinite date that both engines read, so these two days stand for the infinities.
EARLIEST, LATEST = "4714-11-24 BC", "99999-12-31"

_EXACT = {
    "bool": types.BOOLEAN,
    "int2": types.SMALLINT,
    "int4": types.INTEGER,
    "int8": types.BIGINT,
    "oid": types.BIGINT,
    "float4": types.REAL,
    "float8": types.DOUBLE,
    "bytea": types.BINARY,
    "date": types.DATE,
    "timestamp": types.TIMESTAMP,
    "timestamptz": types.TIMESTAMP,
}
_CASTS = {"bpchar": "::text", "money": "::numeric"}


@dataclass(frozen=True)
class BaseType:
    """A column's type after any domains are resolved. The modifier encodes its length, or its precision and scale."""

    name: str
    modifier: int = -1
    comparison: Comparison = field(default_factory=Comparison)


@dataclass(frozen=True)
class Survey:
    """Counts and sizes of the values in a column that its type in the lake may not be able to hold."""

    not_numbers: int = 0
    infinite: int = 0
    # These count the finite dates at or beyond EARLIEST or LATEST, and the dates before Christ.
    extreme: int = 0
    ancient: int = 0
    # For a numeric without a usable precision, these are the most digits after the point and before it.
    scale: int = 0
    digits: int = 0
    # This counts the texts with a character that the lake may not compare as PostgreSQL does.
    unfollowed: int = 0


def lake_column(name: str, base: BaseType, money_scale: int) -> Column:
    """Return the lake's column for a PostgreSQL column, going by its declared type alone.

    >>> str(lake_column("price", BaseType("numeric", (8 << 16 | 2) + 4), money_scale=2).type)
    'decimal(8,2)'
    """
    lake_type = _EXACT.get(base.name, TEXT)
    if base.name == "numeric":
        lake_type = _numeric(base.modifier)
    elif base.name == "money":
        lake_type = decimal(19, money_scale)
    return Column(
        name,
        lake_type,
        original=name,
        zoned=base.name == "timestamptz",
        equality="padded" if base.name == "bpchar" else base.comparison.equality,
        collation=base.comparison.collation,
        holds_uuids=base.name == "uuid",
    )


def odd_values(value: str, column: Column, base: BaseType) -> tuple[str, dict[str, str]] | None:
    """Return a condition for the rows that may need care, and the aggregates over them that fill a `Survey`.

    Return None if the lake can hold and compare every value of the column's type.
    """

    def rows(condition: str) -> str:
        return f"count(*) FILTER (WHERE {condition})"

    if column.type.is_temporal:
        return f"{value} NOT BETWEEN '0001-01-01' AND '9999-12-31'", {
            "infinite": rows(f"NOT isfinite({value})"),
            "extreme": rows(f"isfinite({value}) AND ({value} <= '{EARLIEST}' OR {value} >= '{LATEST}')"),
            "ancient": rows(f"{value} < '0001-01-01'"),
        }
    if base.comparison.unfollowed:
        is_unfollowed = f'{value}::text COLLATE "C" ~ {literal(base.comparison.unfollowed)}'
        return is_unfollowed, {"unfollowed": rows(is_unfollowed)}
    if base.name != "numeric":
        return None
    not_numbers = {"not_numbers": rows(f"{value} = 'NaN'")}
    if not column.type.is_open:
        return f"{value} = 'NaN'", not_numbers
    largest = f"max(abs({value})) FILTER (WHERE scale({value}) IS NOT NULL)"
    return "true", not_numbers | {
        "infinite": rows(f"scale({value}) IS NULL AND {value} <> 'NaN'"),
        "scale": f"max(min_scale({value}))",
        "digits": f"length(ltrim(trunc({largest})::text, '0'))",
    }


def transfer(value: str, table: str, column: Column, base: BaseType, survey: Survey) -> Transfer:
    """Decide a column's final type and the expression that extracts it, now that its values have been surveyed."""
    label = f"{table}.{column.name}"
    if column.type.is_temporal:
        return _temporal(value, label, column, survey)
    if column.type.is_open:
        if survey.infinite or survey.scale + survey.digits > MAX_PRECISION:
            warning = f"{label} is held as exact text, since its values do not fit {MAX_PRECISION} decimal digits."
            return Transfer(value, replace(column, type=TEXT, equality="number"), warning)
        value, column = f"trim_scale({value})", replace(column, type=decimal(MAX_PRECISION, survey.scale))
    if survey.not_numbers:
        warning = f"{label} is NaN in {counted(survey.not_numbers, 'row')}. A decimal has no NaN, so those are NULL."
        return Transfer(f"nullif({value}, 'NaN')", column, warning, survey.not_numbers)
    return Transfer(value + _CASTS.get(base.name, ""), column, _comparison_warning(label, survey))


def _comparison_warning(label: str, survey: Survey) -> str | None:
    if not survey.unfollowed:
        return None
    return (
        f"{label} has characters in {counted(survey.unfollowed, 'row')} that the lake may not compare as its "
        "collation does. Links, filters, groups and distinct counts of those values may differ from PostgreSQL's."
    )


def _temporal(value: str, label: str, column: Column, survey: Survey) -> Transfer:
    warning = None
    if survey.extreme:
        warning = f"{label} is held as exact text, since it has dates outside {EARLIEST} to {LATEST}."
        return Transfer(value, replace(column, type=TEXT, zoned=False), warning)
    if survey.infinite:
        value = f"CASE {value} WHEN 'infinity' THEN '{LATEST}' WHEN '-infinity' THEN '{EARLIEST}' ELSE {value} END"
        warning = (
            f"{label} is infinite in {counted(survey.infinite, 'row')}. "
            f"The lake holds infinity as {LATEST}, and -infinity as {EARLIEST}."
        )
    if survey.ancient:
        # DuckDB wants the era between the date and the time, and overlooks it elsewhere.
        value = rf"regexp_replace(({value})::text, '^(\S+)(.*) BC$', '\1 (BC)\2')"
    return Transfer(value, column, warning)


def numeric_scale(modifier: int) -> int:
    """Return the scale in a numeric's type modifier.

    The scale is a signed number of 11 bits. It may be negative, or greater than the precision.
    """
    return (((modifier - 4) & 0x7FF) ^ 1024) - 1024


def _numeric(modifier: int) -> DataType:
    if modifier < 0:
        return OPEN_DECIMAL
    precision, scale = (modifier - 4) >> 16, numeric_scale(modifier)
    precision, scale = max(precision - min(scale, 0), scale), max(scale, 0)
    return decimal(precision, scale) if precision <= MAX_PRECISION else OPEN_DECIMAL
