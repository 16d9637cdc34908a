"""What names say about keys. The rules are habits of naming, and know no particular schema."""

import re
from enum import IntEnum

from uss_dagster.model.schema import Column, Table

KEY_WORDS = frozenset({"id", "key", "code", "cd", "no", "nr", "num", "number", "pk", "fk", "sk", "uuid", "ref"})
_TABLE_PREFIXES = frozenset({"dim", "tbl", "fact", "fct", "stg", "t"})
_HIERARCHY = frozenset({"parent", "manager", "supervisor", "boss", "previous", "prev", "next", "to", "by", "of"})


class Likeness(IntEnum):
    NONE = 0
    HINT = 1
    ENDING = 2
    SAME = 3


def words(name: str) -> list[str]:
    """
    >>> words("BillingAddressID"), words("l_partkey"), words("country2")
    (['billing', 'address', 'id'], ['part', 'key'], ['country'])
    """
    found = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+", name)]
    if len(found) > 1 and len(found[0]) <= 2 and found[0] not in KEY_WORDS and found[1] not in KEY_WORDS:
        del found[0]  # A table's initials.
    return [part for word in found for part in re.split(r"(?<=\w{3})(key|id|code)$", word) if part]


def stem(name: str) -> str:
    """Without the words that only say "key", and in the singular."""
    own = [word for word in words(name) if word not in KEY_WORDS]
    return "".join(map(_singular, own[1:] if own[1:] and own[0] in _TABLE_PREFIXES else own))


def says_key(column: Column) -> bool:
    return bool(KEY_WORDS.intersection(words(column.original)))


def names_table(column: Column, table: Table) -> bool:
    """Whether a column is called as its table's own key would be."""
    own = stem(column.original)
    return says_key(column) and (
        not own or own == stem(table.original) or (len(own) > 2 and stem(table.original).startswith(own))
    )


def likeness(column: Column, parent: Table, key: Column) -> Likeness:
    """How much a column's name speaks for a reference to that key."""
    own, table = stem(column.original), stem(parent.original)
    names = {table, stem(key.original) if says_key(key) else ""} - {""}
    if own in names or (own and says_key(key) and words(column.original) == words(key.original)):
        return Likeness.SAME
    parts = [_singular(word) for word in words(column.original) if word not in KEY_WORDS]
    if any("".join(parts[at:]) in names for at in range(len(parts))):
        return Likeness.ENDING
    return Likeness.HINT if any(len(part) > 3 and table.startswith(part) for part in parts) else Likeness.NONE


def says_hierarchy(column: Column) -> bool:
    return bool(_HIERARCHY.intersection(words(column.original)))


def _singular(word: str) -> str:
    return re.sub(r"(?<=ss)es$|(?<=[^su])s$", "", re.sub(r"ies$", "y", word))
