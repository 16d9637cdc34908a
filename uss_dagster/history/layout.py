"""Says which parts of a history hold what, and which of them a load has to replace.

The parts with closed versions come first. The valid versions lie in one last part, or in one part for each part of the
bronze table.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from uss_dagster.lake.parts import pieces, version_of
from uss_dagster.lake.tables import BronzeTable, HistoryTable
from uss_dagster.model.fingerprint import digest
from uss_dagster.model.schema import Column


def valid_parts(history: HistoryTable) -> tuple[HistoryTable, ...]:
    """Return the parts that hold the valid versions."""
    return tuple(part for part in history.parts if part.stands_for) or history.parts[-1:]


def closed_parts(history: HistoryTable) -> tuple[HistoryTable, ...]:
    """Return the parts that hold the closed versions."""
    return history.parts[: -len(valid_parts(history))]


def valid_rows(history: HistoryTable) -> int:
    """Count the valid versions."""
    return sum(part.rows for part in valid_parts(history))


def with_parts(history: HistoryTable, parts: Sequence[HistoryTable]) -> HistoryTable:
    """Return the history with just these parts, and with their total number of rows."""
    return replace(history, parts=tuple(parts), rows=sum(part.rows for part in parts))


def as_input(history: HistoryTable, parts: Sequence[HistoryTable]) -> HistoryTable:
    """Return some of the parts as one input for a plan. A single one is read as it is, which saves Trino work."""
    return parts[0] if len(parts) == 1 else with_parts(history, parts)


def column_forms(columns: Sequence[Column]) -> list[object]:
    """Return all that decides how the columns' values are stored and compared."""
    return [(each.name, each.type, each.source_type, each.zoned, each.equality, each.collation) for each in columns]


@dataclass(frozen=True)
class Replacement:
    """Which valid parts a load keeps, and which it replaces with the versions of the `added` parts of bronze."""

    kept: tuple[HistoryTable, ...]
    gone: tuple[HistoryTable, ...]
    added: tuple[BronzeTable, ...]
    # What the new valid part for each of `added` stands for. It is empty if the valid versions are to lie in one part.
    marks: tuple[str, ...]


def replacement(
    old: HistoryTable | None,
    bronze: BronzeTable,
    columns: Sequence[Column],
    key: Sequence[str],
    compared: Collection[str],
) -> Replacement:
    """Match a history's valid parts with the parts of bronze. `columns` are those that the history is to store."""
    valid = valid_parts(old) if old else ()
    # Without a key, equal rows are numbered across the whole table, so no part can be compared on its own.
    if not key or not bronze.parts:
        return Replacement((), valid, pieces(bronze), ())
    # The rules are in every mark, so that all the parts are replaced when a rule changes.
    rules = digest(column_forms(bronze.columns), column_forms(columns), key, sorted(compared))
    marks = [digest(version_of(part, compared), rules) for part in bronze.parts]
    # A valid part stands for one bronze part only. A copy of that one counts as added, and its keys are then refused.
    unmatched = {part.stands_for: part for part in valid}
    kept, added = [], []
    for mark, part in zip(marks, bronze.parts, strict=True):
        if mark in unmatched:
            kept.append(unmatched.pop(mark))
        else:
            added.append((mark, part))
    return Replacement(
        tuple(kept), tuple(unmatched.values()), tuple(part for _, part in added), tuple(mark for mark, _ in added)
    )
