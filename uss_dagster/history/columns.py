"""The columns of a history, as its table's come, go and widen."""

from collections.abc import Sequence
from dataclasses import replace

from uss_dagster.model.schema import NO_VALUES, Column
from uss_dagster.model.types import BINARY, BOOLEAN, DOUBLE, INTEGER_DIGITS, MAX_PRECISION, TEXT, TIMESTAMP, decimal

TECHNICAL_KEY = Column("technical_key", BINARY)
DATE_FROM = Column("date_from", TIMESTAMP, zoned=True)
DATE_TO = Column("date_to", TIMESTAMP, zoned=True)
IS_VALID = Column("is_valid", BOOLEAN)
OWN = (TECHNICAL_KEY, DATE_FROM, DATE_TO, IS_VALID)
# A double holds so many decimal digits exactly.
DOUBLE_DIGITS = 15


def source_columns(columns: Sequence[Column]) -> tuple[Column, ...]:
    return tuple(columns[: -len(OWN)])


def widened(old: Column, new: Column) -> Column | None:
    """The column that holds the values of both, if there is one.

    >>> str(widened(Column("n", decimal(5, 2)), Column("n", decimal(5, 4))).type)
    'decimal(7,4)'
    """
    left, right = old.type, new.type
    if NO_VALUES in (old.source_type, new.source_type):
        return new if old.source_type == NO_VALUES else old
    if "number" in (old.equality, new.equality):
        is_exact = all(each.is_number and not each.type.is_float for each in (old, new))
        return as_exact_text(new) if is_exact else None
    if left == right:
        return new
    if left.is_temporal and right.is_temporal:
        return replace(new, type=TIMESTAMP, zoned=old.zoned or new.zoned)
    if not (left.is_number and right.is_number):
        return None
    whole = max(INTEGER_DIGITS.get(each.kind) or (each.precision or 0) - each.scale for each in (left, right))
    scale = max(left.scale, right.scale)
    if left.is_float or right.is_float:
        return replace(new, type=DOUBLE) if whole <= DOUBLE_DIGITS and not scale else None
    if left.is_integer and right.is_integer:
        return replace(new, type=max(left, right, key=lambda each: INTEGER_DIGITS[each.kind]))
    return replace(new, type=decimal(min(whole + scale, MAX_PRECISION), scale))


def may_overflow(own: Column, wide: Column) -> bool:
    """Whether more digits after the point have left too few before it."""
    whole = INTEGER_DIGITS.get(own.type.kind) or (own.type.precision or 0) - own.type.scale
    return wide.type.precision is not None and whole > wide.type.precision - wide.type.scale


def as_exact_text(column: Column) -> Column:
    return replace(column, type=TEXT, equality="number")
