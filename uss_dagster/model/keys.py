"""A schema's keys: the catalog's, with those of the key files laid over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from uss_dagster.errors import UssError
from uss_dagster.model.found import FoundTable, TableId
from uss_dagster.model.keyfile import KeySide, KeyStatement
from uss_dagster.model.schema import NO_VALUES, Column, ForeignKey, GivenName, KeyGraph
from uss_dagster.model.spelling import find_one, spelled_columns, spelled_tables


@dataclass
class Keys:
    primary: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Each with the place in a key file that declares it, or with "" for the catalog.
    foreign: dict[ForeignKey, str] = field(default_factory=dict)
    problems: list[UssError] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def gather_keys(
    tables: Sequence[FoundTable], names: Mapping[TableId, GivenName], statements: Sequence[KeyStatement]
) -> Keys:
    keys = Keys()
    for table in tables:
        _add_catalog_keys(table, names, keys)

    unreadable = {names[table.id].name for table in tables if table.problem}
    declared: dict[str, str] = {}
    # A partition stands for its table.
    known = [*names.values(), *(replace(names[t.id], original=part) for t in tables for part in t.folded)]
    # Primary keys first, since REFERENCES without columns means the primary key.
    for statement in sorted(statements, key=lambda statement: statement.references is not None):
        place = statement.side.table.place
        side = _resolve(statement.side, known, unreadable, keys.problems)
        if statement.references:
            target = _resolve(statement.references, known, unreadable, keys.problems)
            if side and target:
                _add_foreign_key(side, target, place, statement.name, keys)
        elif side and side[0] in declared and keys.primary[side[0]] != side[1]:
            keys.problems.append(
                UssError(f"{place}: {side[0]} already has a primary key, at {declared[side[0]]}. Keep one.")
            )
        elif side:
            keys.primary[side[0]], declared[side[0]] = side[1], place

    # Partitions repeat their keys, and a key file may repeat the catalog's in another column order.
    distinct: dict[object, ForeignKey] = {}
    for key in keys.foreign:
        pairs = frozenset(zip(key.columns, key.target_columns, strict=True))
        distinct.setdefault((key.table, key.target, pairs), key)
    keys.foreign = {key: keys.foreign[key] for key in distinct.values()}
    return keys


def type_problems(graph: KeyGraph, places: Mapping[str, str] | None = None) -> list[UssError]:
    """An error for each linked foreign key whose values could never equal its target's."""
    problems = []
    for key in graph.foreign_keys:
        child, parent = graph.by_name[key.table], graph.by_name[key.target]
        for left, right in zip(map(child.column, key.columns), map(parent.column, key.target_columns), strict=True):
            if not key.unlinked and not _comparable(left, right):
                place = (places or {}).get(str(key))
                how = " (for a CSV file, with its table's csv.text)" * ("landing" in (child.origin, parent.origin))
                problems.append(
                    UssError(
                        f"{place + ': ' if place else ''}{key} joins incompatible types: "
                        f"{key.table}.{left.name} is {left.type}, and {key.target}.{right.name} is {right.type}. "
                        f'Correct the key, give both columns one type{how}, or add "{key.label}" to unlink.'
                    )
                )
    return problems


def _comparable(left: Column, right: Column) -> bool:
    if NO_VALUES in (left.source_type, right.source_type):
        return True
    if left.is_number and right.is_number:
        # A number that is held as text has digits that no float has.
        return {left.type.kind, right.type.kind} not in ({"varchar", "real"}, {"varchar", "double"})
    return left.type == right.type or (left.type.is_temporal and right.type.is_temporal)


def _add_catalog_keys(table: FoundTable, names: Mapping[TableId, GivenName], keys: Keys) -> None:
    own = names[table.id]
    keys.primary[own.name] = tuple(own.columns[column] for column in table.primary_key)
    for key in table.foreign_keys:
        columns = tuple(own.columns[column] for column in key.columns)
        if target := names.get(key.target):
            target_columns = tuple(target.columns[column] for column in key.target_columns)
            keys.foreign.setdefault(ForeignKey(own.name, columns, target.name, target_columns, name=key.name), "")
        else:
            keys.warnings.append(
                f"{own.name}({', '.join(columns)}) references {'.'.join(key.target)}, which is not extracted, "
                f"so it links nothing. Add {key.target[0]} to source.schemas to follow it."
            )


def _add_foreign_key(
    side: tuple[str, tuple[str, ...]], target: tuple[str, tuple[str, ...]], place: str, name: str, keys: Keys
) -> None:
    is_primary = [set(columns) == set(keys.primary[table]) for table, columns in (side, target)]
    if name and is_primary == [True, False] and ForeignKey(*side, *target) not in keys.foreign:
        keys.warnings.append(f"{place}: the child's columns are a primary key, so it is taken for the parent.")
        side, target = target, side
    key = ForeignKey(*side, target[0], target[1] or keys.primary[target[0]], name=name)
    if not key.target_columns:
        keys.problems.append(
            UssError(f"{place}: {key.target} has no primary key. Name its columns: REFERENCES {key.target}(...).")
        )
    elif len(key.columns) != len(key.target_columns):
        keys.problems.append(UssError(f"{place}: the sides of {key} differ in length. Pair their columns."))
    elif name:
        keys.foreign[key] = keys.foreign.pop(key, place)  # LINO's name takes the place of the catalog's.
    else:
        keys.foreign.setdefault(key, place)


def _resolve(
    side: KeySide, names: Sequence[GivenName], unreadable: set[str], problems: list[UssError]
) -> tuple[str, tuple[str, ...]] | None:
    what = f"table in {side.schema}" if side.schema else "table"
    try:
        own = {e.name: e for e in spelled_tables(reversed(names), side.schema)}
        own |= {e.name: e for e in spelled_tables(names, side.schema) if e.original.lower() == side.table.text.lower()}
        table = find_one(side.table.text, list(own.values()), what)
    except UssError as problem:
        problems.append(UssError(f"{side.table.place}: {problem}"))
        return None
    if table.name in unreadable:
        return None  # Its columns are not known, and its own problem is reported.
    columns: list[str] = []
    for name in side.columns:
        try:
            column = find_one(name.text, spelled_columns(table), f"column of {table.name}")
            if column in columns:
                raise UssError(f"the key names {column} twice. Remove one.")
            columns.append(column)
        except UssError as problem:
            problems.append(UssError(f"{name.place}: {problem}"))
    return (table.name, tuple(columns)) if len(columns) == len(side.columns) else None
