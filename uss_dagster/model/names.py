"""The lake's names for a source's tables and columns."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TypeVar

from uss_dagster.model.found import FoundTable, TableId
from uss_dagster.model.schema import BRIDGE, CALENDAR, GivenName, key_name

LOADS = "_loads"
MIGRATION_LOG = "transpilation_logs"
RESERVED_TABLES = frozenset({BRIDGE, CALENDAR, "_uss", LOADS})
# What the folders of a table's history are partitioned by.
PART = "uss_part"
RESERVED_COLUMNS = frozenset({"technical_key", "date_from", "date_to", "is_valid", PART})
# A Hive metastore holds 128 characters. The rest is room for a suffix and for `_key_`.
LONGEST_NAME = 110

Id = TypeVar("Id", bound=Hashable)


def plain_name(original: str) -> str:
    """A name that can be a Hive table, a folder and part of a Dagster asset key.

    >>> plain_name("Order Items")
    'order_items'
    """
    return re.sub(r"[^a-z0-9_]", "_", original.lower())[:LONGEST_NAME] or "_"


def plain_column_name(original: str) -> str:
    """Unlike tables, columns keep the letters of every script.

    >>> plain_column_name("Größe, cm")
    'größe__cm'
    """
    letters = (letter if unicodedata.category(letter)[0] in "LNM" else "_" for letter in original.lower())
    return "".join(letters)[:LONGEST_NAME] or "_"


def free_name(name: str, original: str, taken: Collection[str]) -> str:
    """`name`, with six hex digits of the original's SHA-256 if it is taken."""
    while name in taken:
        name = f"{name}_{hashlib.sha256(original.encode()).hexdigest()[:6]}"
    return name


def give_names(tables: Sequence[FoundTable], earlier: Sequence[GivenName]) -> dict[TableId, GivenName]:
    """Name every table and column. What has been given a name keeps it."""
    before = {(given.source_schema, given.original): given for given in earlier}
    uses = Counter(table.id[1] for table in tables)
    names = _assign(
        {table.id: "_".join(filter(None, table.id)) if uses[table.id[1]] > 1 else table.id[1] for table in tables},
        {table_id: given.name for table_id, given in before.items()},
        RESERVED_TABLES,
        columns=False,
    )
    reserved = RESERVED_COLUMNS | {key_name(name) for name in names.values()}
    given = {}
    for table in tables:
        originals = {column.original: column.original for column in table.columns}
        known = before[table.id].columns if table.id in before else {}
        columns = _assign(originals, known, reserved, columns=True)
        given[table.id] = GivenName(*table.id, names[table.id], columns)
    return given


def remembered(now: Sequence[GivenName], earlier: Sequence[GivenName]) -> tuple[GivenName, ...]:
    """Today's names, and those of absent tables and columns that nothing has taken since."""
    before = {(given.source_schema, given.original): given for given in earlier}
    names = []
    for given in now:
        old = before.pop((given.source_schema, given.original), given)
        taken = set(given.columns.values())
        absent = {original: name for original, name in old.columns.items() if name not in taken}
        columns = dict(sorted((absent | given.columns).items()))
        names.append(GivenName(given.source_schema, given.original, given.name, columns))
    taken = {given.name for given in now}
    names += [given for given in before.values() if given.name not in taken]
    return tuple(sorted(names, key=lambda given: given.name))


def _assign(
    originals: Mapping[Id, str], earlier: Mapping[Id, str], reserved: Collection[str], *, columns: bool
) -> dict[Id, str]:
    plain = plain_column_name if columns else plain_name
    names = {item: earlier[item] for item in originals if item in earlier}
    taken = {*reserved, *names.values()}
    wanted = {item: plain(original) for item, original in originals.items() if item not in names}
    claims = Counter(wanted.values())
    # Of two that clash, the one that needed no change keeps its name. Otherwise neither does, so that
    # the result does not depend on their order.
    for item, name in wanted.items():
        if name not in taken and (claims[name] == 1 or name == originals[item]):
            names[item] = name
            taken.add(name)
    taken.update(claims)
    for item, name in wanted.items():
        if item not in names:
            names[item] = free_name(name, originals[item], taken)
            taken.add(names[item])
    return {item: names[item] for item in originals}
