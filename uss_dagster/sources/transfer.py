"""The plan by which a database server sends one column."""

from dataclasses import dataclass

from uss_dagster.model.schema import Column


@dataclass(frozen=True)
class Transfer:
    """How one column is extracted: the expression that the server evaluates, and the column that it becomes."""

    expression: str
    column: Column
    warning: str | None = None
    # This many values are changed or become NULL on the way, because the lake cannot hold them.
    lost: int = 0
