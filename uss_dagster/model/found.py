"""What a source reports, under its own names, before the model is made of it."""

from dataclasses import dataclass, field

from uss_dagster.model.schema import Column, Origin

# A source schema (empty for files) and a table's name in it.
TableId = tuple[str, str]


@dataclass(frozen=True)
class FoundForeignKey:
    columns: tuple[str, ...]
    target: TableId
    target_columns: tuple[str, ...]
    name: str = field(default="", compare=False)


@dataclass(frozen=True)
class FoundTable:
    id: TableId
    origin: Origin
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[FoundForeignKey, ...] = ()
    comment: str = ""
    # The partitions and inheriting tables whose rows are part of this one.
    folded: tuple[str, ...] = ()
    # Why the table cannot be read. It stops the model unless the table is excluded.
    problem: str | None = None
