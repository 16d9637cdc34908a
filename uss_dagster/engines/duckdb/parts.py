"""Writes a query's rows to the folders of several parts, in one pass."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from uss_dagster.engines.duckdb.session import Session, parquet_options
from uss_dagster.lake.folder import FolderLake
from uss_dagster.lake.protocol import Lake
from uss_dagster.model.names import PART
from uss_dagster.model.schema import Column
from uss_dagster.sql.quoting import identifier, literal

# DuckDB holds rows back until it has this many for each part. Its default is more than a whole part has, so it would
# hold them all.
ROWS_PER_FLUSH = 61_440


def write_parts(session: Session, sql: str, folders: Sequence[str], columns: Sequence[Column]) -> list[int]:
    """Store each row in the folder whose position its last column gives, and count the rows of each folder."""
    names = ", ".join(identifier(column.name) for column in columns)
    options = f"{parquet_options(len(columns))}, PARTITION_BY ({PART}), FILENAME_PATTERN 'part-{{i}}', RETURN_STATS"
    counts = [0] * len(folders)
    with _workplace(session.lake, folders[0]) as place:
        files = session.fetch(
            f"SET partitioned_write_flush_threshold = {ROWS_PER_FLUSH}; "
            f"COPY (FROM ({sql}) AS plan({names}, {PART})) TO {literal(str(place))} ({options})"
        )
        for name, rows, *_ in files:
            file = Path(name)
            number = int(file.parent.name.removeprefix(f"{PART}="))
            counts[number] += rows
            with session.lake.creating(f"{folders[number]}/{file.name}") as local:
                shutil.move(file, local)
        for folder in list(place.glob(f"{PART}=*")):
            folder.rmdir()
    return counts


@contextmanager
def _workplace(lake: Lake, first_folder: str) -> Iterator[Path]:
    """Provide an empty local folder, in which DuckDB makes a folder for each part."""
    if isinstance(lake, FolderLake):
        # From here the files move without a copy, and the layer's clean-up finds those that a killed build leaves.
        with lake.creating(first_folder) as folder:
            folder.mkdir(exist_ok=True)
            yield folder
    else:
        with tempfile.TemporaryDirectory(prefix="uss-upload-") as name:
            yield Path(name)
