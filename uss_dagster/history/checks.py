"""Checks the keys that a load brings, and the history that it leaves."""

from collections.abc import Sequence
from datetime import datetime

from uss_dagster.engines.protocol import Engine
from uss_dagster.errors import UssError
from uss_dagster.history.layout import as_input, closed_parts, column_forms, valid_parts, with_parts
from uss_dagster.history.plans import CLOSED, LOAD, VALID, WRITTEN, soundness
from uss_dagster.lake.tables import BronzeTable, HistoryTable
from uss_dagster.model.findings import Finding
from uss_dagster.model.schema import Column, Table
from uss_dagster.sql import expressions as sql
from uss_dagster.star.key_checker import run_checks
from uss_dagster.star.plans.checks import primary_key_checks

DOUBLED, OVERLAPPING = "keys with several valid versions", "overlapping versions"


def refuse_bad_keys(engine: Engine, table: Table, bronze: BronzeTable, rows: BronzeTable) -> None:
    """Refuse a primary key that is NULL or repeated among some rows of a bronze table. The message counts in all."""
    if finding := _key_finding(engine, table, rows):
        raise UssError(str(finding if rows.rows == bronze.rows else _key_finding(engine, table, bronze)))


def count_faults(
    engine: Engine, history: HistoryTable, before: HistoryTable | None, at: datetime, *, has_new_keys: bool = True
) -> dict[str, int]:
    """Count the keys that have several valid versions, and the versions that overlap another, after the load `at`.

    The history `before` has passed this check, and its checksums prove that it is still the same. So a load that wrote
    nothing needs no query, and one of a table in parts only needs a look at the keys whose versions it began or closed.

    That look passes over the closed parts that the load left alone. Their versions ended before `at`, when the new ones
    begin, and did not overlap those that are closed now. It passes over the other valid parts too, unless the load
    `has_new_keys`: a key that was valid in a replaced part was in no other, but a new one may be in any.
    """
    valid, closed = valid_parts(history), closed_parts(history)
    inputs = {VALID: as_input(history, valid), CLOSED: with_parts(history, closed)}
    since = None
    if before and all(part.checksums for part in before.parts if part.files):
        known = {part.folder for part in before.parts}
        written = [part for part in history.parts if part.folder not in known]
        if not written:
            return {DOUBLED: 0, OVERLAPPING: 0}
        if len(valid) > 1 and column_forms(_key(before)) == column_forms(_key(history)):
            closed = tuple(part for part in closed if part.folder not in known)
            inputs |= {CLOSED: as_input(history, closed), WRITTEN: with_parts(history, written)}
            if not has_new_keys and (rewritten := [part for part in valid if part.folder not in known]):
                inputs[VALID] = as_input(history, rewritten)
            since = at
    found = {row[0]: row[1] for row in engine.fetch(soundness(_key(history), bool(closed), since), inputs)}
    return {DOUBLED: found["valid"], OVERLAPPING: found.get("overlap", 0)}


def _key(history: HistoryTable) -> Sequence[Column]:
    return [column for column in history.columns if column.name in history.key]


def _key_finding(engine: Engine, table: Table, rows: BronzeTable) -> Finding | None:
    checks = primary_key_checks(sql.table(*LOAD), table) if table.primary_key and rows.rows else []
    return next(iter(run_checks(engine, checks, {LOAD: rows}).values()), None)
