"""Finding the table or column that a user means. The source's spelling and the lake's both work."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from uss_dagster.errors import UssError, listing, suggestion
from uss_dagster.model.schema import Column, GivenName, Table

Item = TypeVar("Item")


@dataclass(frozen=True)
class Spelled(Generic[Item]):
    item: Item
    name: str
    original: str


def spelled_tables(tables: Iterable[GivenName], schema: str | None = None) -> list[Spelled[GivenName]]:
    # Files have no source schema, so any qualifier fits them.
    return [
        Spelled(table, table.name, table.original)
        for table in tables
        if schema is None or table.source_schema.lower() in (schema.lower(), "")
    ]


def spelled_columns(table: GivenName) -> list[Spelled[str]]:
    return [Spelled(name, name, original) for original, name in table.columns.items()]


def find_one(text: str, candidates: Sequence[Spelled[Item]], what: str) -> Item:
    """The one candidate that `text` names. Letter case counts only where it has to."""
    matches = (
        [each for each in candidates if each.name == text]
        or [each for each in candidates if each.original == text]
        or [each for each in candidates if text.lower() in (each.name, each.original.lower())]
    )
    if len(matches) > 1:
        raise UssError(f"{text} can mean more than one {what}. Write one of: {listing(m.name for m in matches)}.")
    if not matches:
        raise UssError(f"there is no {what} named {text}. {suggestion(text, (each.name for each in candidates))}")
    return matches[0].item


def table_named(text: str, tables: Iterable[Table]) -> Table:
    return find_one(text, [Spelled(table, table.name, table.original) for table in tables], "table")


def qualified_table(text: str, tables: Iterable[Table]) -> Table:
    """`public.film` too. A partition stands for its table."""
    *schema, name = split_names(text, ".") or [""]
    own = [table for table in tables if not schema or table.source_schema.lower() in (schema[-1].lower(), "")]
    return next((table for table in own if name in table.folded), None) or table_named(name, own)


def column_named(text: str, table: Table) -> Column:
    columns = [Spelled(column, column.name, column.original) for column in table.columns]
    return find_one(text, columns, f"column of {table.name}")


def has_wildcard(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def find_all(pattern: str, candidates: Sequence[Spelled[Item]]) -> list[Item]:
    """The candidates that match a pattern, in which `*` is any text and `?` any character."""
    if exact := [each.item for each in candidates if pattern in (each.name, each.original)]:
        return exact
    expression = re.sub(r"(\\\*)+", ".*", re.escape(pattern)).replace(r"\?", ".")
    matches = re.compile(expression, re.IGNORECASE | re.DOTALL).fullmatch
    return [each.item for each in candidates if matches(each.name) or matches(each.original)]


def split_names(text: str, separator: str) -> list[str]:
    """
    >>> split_names('sales. "net.total"', ".")
    ['sales', 'net.total']
    """
    parts = (part.strip() for part in re.findall(rf'(?:"[^"]*"|[^{re.escape(separator)}])+', text))
    return [part[1:-1].replace('""', '"') if re.fullmatch(r'".+"', part) else part for part in parts]
