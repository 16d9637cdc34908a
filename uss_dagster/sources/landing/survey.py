"""What one look at every row of a dropped file found. The register stores it, so it holds no values."""

from dataclasses import dataclass

from uss_dagster.model.schema import Column
from uss_dagster.sources.landing.header import Header


@dataclass(frozen=True)
class Seen:
    """One column of one file."""

    name: str
    position: int
    # Of a CSV file: its shapes, and the most characters before and after a point, and a comma.
    shapes: int = 0
    point: tuple[int, int] = (0, 0)
    comma: tuple[int, int] = (0, 0)
    # Of a Parquet file.
    typed: Column | None = None


@dataclass(frozen=True)
class Survey:
    columns: tuple[Seen, ...] = ()
    rows: int = 0
    header: Header | None = None
    # One row starts with a word such as Total.
    has_total: bool = False
    error: str = ""
