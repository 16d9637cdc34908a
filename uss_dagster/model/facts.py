"""The `measures` and `dates` settings, which put amounts and a day in the bridge."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from uss_dagster.errors import SettingsError, UssError
from uss_dagster.model.names import LONGEST_NAME, free_name
from uss_dagster.model.schema import NO_VALUES, Column, KeyGraph, Table
from uss_dagster.model.spelling import column_named, split_names, table_named
from uss_dagster.model.types import TEXT

AUTO = "auto"


def with_facts(graph: KeyGraph, measures: Sequence[str], dates: Sequence[str], problems: list[UssError]) -> KeyGraph:
    dated: dict[str, str] = {}
    for table, column in _columns(graph, "dates", dates, problems):
        if not (column.type.is_temporal or column.source_type == NO_VALUES):
            problems.append(SettingsError(f"dates: {table.name}.{column.name} is {column.type}. Name a date."))
        elif dated.setdefault(table.name, column.name) != column.name:
            problems.append(SettingsError(f"dates: {table.name} has two, and a table has one date. Keep one."))

    listed = [text for text in measures if text.strip().lower() != AUTO]
    chosen = list(_columns(graph, "measures", listed, problems))
    chosen += _automatic(graph) if len(listed) < len(measures) else ()
    measured: dict[str, dict[str, str]] = {table.name: {} for table in graph.tables}
    taken: set[str] = set()
    for table, column in chosen:
        if not (column.is_number or column.source_type == NO_VALUES):
            problems.append(SettingsError(f"measures: {table.name}.{column.name} is {column.type}. Name a number."))
        elif column.name not in measured[table.name].values():
            wanted = f"{table.name}__{column.name}"
            taken.add(name := free_name(wanted[:LONGEST_NAME], f"{table.name}.{column.name}", taken))
            measured[table.name][name] = column.name
    return replace(
        graph, tables=tuple(replace(t, date=dated.get(t.name), measures=measured[t.name]) for t in graph.tables)
    )


def _columns(
    graph: KeyGraph, setting: str, texts: Sequence[str], problems: list[UssError]
) -> Iterator[tuple[Table, Column]]:
    for text in texts:
        try:
            if len(names := split_names(text, ".")) != 2:
                raise UssError(f"write {text} as table.column.")
            table = table_named(names[0], graph.tables)
            yield table, column_named(names[1], table)
        except UssError as problem:
            problems.append(SettingsError(f"{setting}: {problem}"))


def _automatic(graph: KeyGraph) -> Iterator[tuple[Table, Column]]:
    keyed = {(table.name, name) for table in graph.tables for name in table.primary_key}
    for key in graph.foreign_keys:
        keyed |= {(key.table, name) for name in key.columns} | {(key.target, name) for name in key.target_columns}
    for table in graph.tables:
        yield from ((table, c) for c in table.columns if c.type.is_number and (table.name, c.name) not in keyed)


def fact_problems(graph: KeyGraph) -> Iterator[UssError]:
    """A column's data may have turned it into text since the model was made."""
    for table in graph.tables:
        for setting, names in (("dates", filter(None, [table.date])), ("measures", table.measures.values())):
            for column in map(table.column, names):
                if column.type == TEXT and column.source_type != NO_VALUES:
                    yield UssError(f"{setting}: {table.name}.{column.name} is held as text. List other columns.")
