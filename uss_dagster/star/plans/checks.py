"""Plans the checks of bridge rule 6. They look for keys that would multiply rows, and for orphans."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlglot import exp

from uss_dagster.model.findings import Fault
from uss_dagster.model.schema import Column, ForeignKey, KeyGraph, Table
from uss_dagster.model.types import BIGINT, TEXT
from uss_dagster.sql import expressions as sql
from uss_dagster.sql.comparison import comparable, matches, spells_uuid
from uss_dagster.sql.encoding import value_text
from uss_dagster.sql.expressions import Expression, call, column, count_rows, is_null, named, select, subquery
from uss_dagster.sql.functions import Function

SAMPLES = 5


@dataclass(frozen=True)
class Check:
    """One check of one key. It passes if its query `offenders` returns no row."""

    fault: Fault
    subject: str
    columns: tuple[Column, ...]
    # It returns a row for each offending value, with its parts in v0, v1 and so on, and its row count in `n`.
    offenders: exp.Select
    # A cheaper query, also with `n`, that has rows whenever there are offenders.
    precheck: exp.Query | None = None
    # What decides its result, apart from its subject and its tables' versions. It is a part of its fingerprint.
    rules: tuple[object, ...] = ()
    # The table whose rows it checks, and the foreign key if it looks for orphans.
    table: str = ""
    foreign_key: ForeignKey | None = None


def table_checks(schema: str, graph: KeyGraph, table: Table, available: Collection[str]) -> list[Check]:
    """Return the checks of one table. Orphans are sought only where the target is `available`."""
    checks, own = [], sql.table(f"silver_{schema}", table.name)
    if table.primary_key:
        checks += primary_key_checks(own, table)
    referenced = {frozenset(key.target_columns): key.target_columns for key in graph.keys_to[table.name]}
    for columns in referenced.values():
        if set(columns) != set(table.primary_key):
            checks.append(duplicates_check(own, table, columns, "duplicate reference"))
    keys = graph.linked_keys[table.name].values()
    return checks + [orphans_check(schema, graph, key) for key in keys if key.target in available]


def primary_key_checks(rows: Expression, table: Table) -> list[Check]:
    """Return the checks that the table's primary key is never NULL and never repeated in `rows`."""
    return [_nulls_check(rows, table), duplicates_check(rows, table, table.primary_key, "duplicate key")]


def counts_plan(offenders: Sequence[exp.Query]) -> exp.Query:
    """Plan a row for each query, with its position, its number of offending values and their number of rows."""
    counts = [
        select(
            [exp.Literal.number(position), count_rows(), call("sum", column("n"))],
            subquery(query.copy(), "offenders"),
        )
        for position, query in enumerate(offenders)
    ]
    return sql.union_all(counts)


def null_references_plan(schema: str, keys: Sequence[ForeignKey]) -> exp.Query:
    """Plan a row for each foreign key, with its position and the number of rows in which it is NULL."""
    counts = [
        select([sql.number(position), count_rows()], sql.table(f"silver_{schema}", key.table)).where(
            _any_null(key.columns), copy=False
        )
        for position, key in enumerate(keys)
    ]
    return sql.union_all(counts)


def samples_plan(check: Check) -> exp.Query:
    """Plan the first few offending values of a check as text, for its message."""
    parts = [column(f"v{index}") for index in range(len(check.columns))]
    texts = [
        sql.cast(part.copy(), TEXT) if of.type.is_float else value_text(part.copy(), of)
        for part, of in zip(parts, check.columns, strict=True)
    ]
    query = select(texts, subquery(check.offenders.copy(), "offenders"))
    return query.order_by(*parts, copy=False).limit(SAMPLES, copy=False)


def _any_null(names: Sequence[str]) -> Expression:
    return exp.or_(*(is_null(column(name)) for name in names), copy=False)


def _nulls_check(rows: Expression, table: Table) -> Check:
    query = select([named(count_rows(), "n")], rows.copy()).where(_any_null(table.primary_key), copy=False)
    query.having(exp.GT(this=count_rows(), expression=exp.Literal.number(0)), copy=False)
    return Check("null key", _subject(table, table.primary_key), (), query, table=table.name)


def duplicates_check(rows: Expression, table: Table, names: Sequence[str], fault: Fault) -> Check:
    """Return the check that no two of `rows` have the same values in the named columns."""
    columns = tuple(map(table.column, names))
    query = _count_by_value([comparable(each) for each in columns], rows.copy())
    query.having(exp.GT(this=count_rows(), expression=exp.Literal.number(1)), copy=False)
    precheck = _duplicates_precheck(rows, columns)
    return Check(fault, _subject(table, names), columns, query, precheck, _rules(columns), table.name)


def _rules(columns: Sequence[Column]) -> tuple[object, ...]:
    """Return how the columns fold their text. That can change while their table keeps its version."""
    return tuple((each.name, each.equality, each.collation) for each in columns if each.is_folded)


def _duplicates_precheck(rows: Expression, columns: Sequence[Column]) -> exp.Select | None:
    """Plan a cheaper search for duplicates, or return None unless the last column is an integer.

    Serial numbers and line numbers lie close together, so 32 neighbouring values can share one group. A group has a
    duplicate if it has more rows than distinct values.
    """
    *others, last = columns
    if not last.type.is_integer:
        return None
    block, place = (
        exp.paren(exp.BitwiseAnd(this=sql.cast(column(last.name), BIGINT), expression=sql.number(mask)), copy=False)
        for mask in (-32, 31)
    )
    query = _count_by_value([*map(comparable, others), block], rows.copy())
    return query.having(exp.GT(this=count_rows(), expression=call(Function.COUNT_SMALL, place)), copy=False)


def orphans_check(schema: str, graph: KeyGraph, key: ForeignKey) -> Check:
    """Return the check that each value of a foreign key is found in its target. Their types must be comparable."""
    columns = tuple(map(graph.by_name[key.table].column, key.columns))
    targets = tuple(map(graph.by_name[key.target].column, key.target_columns))
    parent = sql.table(f"silver_{schema}", key.target, "parent")
    query = _count_by_value(
        [column(name, "child") for name in key.columns], sql.table(f"silver_{schema}", key.table, "child")
    )
    sql.left_join(query, parent, matches("child", columns, "parent", targets))
    query.where(is_null(column(key.target_columns[0], "parent")), copy=False)
    rules = _rules(targets) + (("any spelling of a uuid",) if any(map(spells_uuid, columns, targets)) else ())
    return Check("orphans", str(key), columns, query, rules=rules, table=key.table, foreign_key=key)


def orphans_in_stage(schema: str, key: ForeignKey, stage: Expression, link: str) -> exp.Query:
    """Plan a precheck for orphans, from the column `link` that the foreign key's join has filled in its table's stage.

    The link is NULL where the foreign key is, and for each orphan. Parquet's statistics make NULLs cheap to count.
    """
    unlinked, unset = (
        exp.Subquery(this=select([count_rows()], rows).where(_any_null(names), copy=False))
        for rows, names in ((stage, [link]), (sql.table(f"silver_{schema}", key.table), key.columns))
    )
    return exp.select(named(sql.number(1), "n")).where(exp.NEQ(this=unlinked, expression=unset), copy=False)


def _count_by_value(values: Sequence[Expression], source: Expression) -> exp.Select:
    """Count the rows of each value. A value with a NULL part is left out, since it equals no other."""
    parts = [named(value.copy(), f"v{index}") for index, value in enumerate(values)]
    no_null = exp.and_(*(exp.Not(this=is_null(value.copy())) for value in values), copy=False)
    return select([*parts, named(count_rows(), "n")], source).where(no_null, copy=False).group_by(*values, copy=False)


def _subject(table: Table, columns: Sequence[str]) -> str:
    return f"{table.name}({', '.join(columns)})"
