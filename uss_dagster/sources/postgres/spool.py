"""The temporary CSV files through which rows travel from PostgreSQL to DuckDB."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from uss_dagster.engines.duckdb.session import DuckDBError
from uss_dagster.engines.duckdb.text import file_list, type_sql
from uss_dagster.errors import UssError
from uss_dagster.model.schema import Column
from uss_dagster.model.types import BINARY
from uss_dagster.sources.postgres.snapshot import NULL
from uss_dagster.sql.quoting import identifier, literal

# DuckDB must be told how long a row can be. A file is measured only if it cannot be read with this limit.
USUAL_ROW_BYTES = 2_000_000


@contextmanager
def spooling(file: Path, table: str) -> Iterator[BinaryIO]:
    """Open a new file for some of a table's rows."""
    try:
        with file.open("wb", buffering=1 << 20) as stream:
            yield stream
    except OSError as error:
        raise UssError(
            f"The rows of {table} cannot be spooled to {file.parent.parent}: {error.strerror}. "
            "Free some space there, or point TMPDIR at a larger disk."
        ) from None


def consume(file: Path, table: str, columns: Sequence[Column], rows: int, take: Callable[[str], int]) -> None:
    """Give `take` DuckDB's query for a file, and then delete the file. `take` must count all its rows."""
    try:
        try:
            taken = take(_read_csv(file, columns, USUAL_ROW_BYTES))
        except DuckDBError:
            with file.open("rb") as lines:
                longest = max(map(len, _rows(lines)))
            if longest < USUAL_ROW_BYTES:
                raise
            taken = take(_read_csv(file, columns, longest + 1024))
    except DuckDBError as error:
        raise UssError(f"{table} could not be written to bronze. {error}") from None
    finally:
        file.unlink()
    if taken != rows:
        raise UssError(f"PostgreSQL sent {rows:,} rows of {table}, but {taken:,} were read. Please report this.")


def split(file: Path, table: str, sizes: Sequence[int]) -> Iterator[tuple[Path, int]]:
    """Replace a file by several that have these numbers of rows, and yield each with its number of rows."""
    with file.open("rb") as lines:
        rows = _rows(lines)
        header = next(rows)
        for at, size in enumerate(sizes):
            piece = file.with_stem(f"{file.stem}-{at}")
            with spooling(piece, table) as stream:
                stream.write(header)
                stream.writelines(itertools.islice(rows, size))
            yield piece, size
    file.unlink()


def _read_csv(file: Path, columns: Sequence[Column], longest_row: int) -> str:
    """Return DuckDB's query for a file that `TableReader.copy` wrote."""
    types = ["VARCHAR" if column.type == BINARY else type_sql(column.type) for column in columns]
    if len(types) == 1:
        # A table of one column was copied with a second one as padding.
        types.append("VARCHAR")
    values = []
    for index, column in enumerate(columns):
        # PostgreSQL writes binary values as hexadecimal digits after a prefix of two characters.
        value = f"unhex(c{index}[3:])" if column.type == BINARY else f"c{index}"
        values.append(f"{value} AS {identifier(column.name)}")
    declared = ", ".join(f"c{index}: {literal(spelled)}" for index, spelled in enumerate(types))
    # In parallel, DuckDB has to guess where rows start, and text with line breaks can mislead it.
    # A small buffer is used again for the next file, where DuckDB's default would take fresh memory for each.
    return f"""
        SELECT {", ".join(values)} FROM read_csv(
            {file_list([str(file)])}, columns = {{{declared}}}, auto_detect = false, header = true, delim = ',',
            quote = '"', escape = '"', new_line = '\\n', nullstr = {literal(NULL)}, allow_quoted_nulls = false,
            parallel = false, hive_partitioning = false, max_line_size = {longest_row}, buffer_size = {2 * longest_row}
        )"""


def _rows(lines: BinaryIO) -> Iterator[bytes]:
    """Yield the rows of a CSV file. A line break inside quotes does not end a row."""
    for line in lines:
        if line.count(b'"') % 2 == 0:
            yield line
            continue
        row = [line]
        for more in lines:
            row.append(more)
            if more.count(b'"') % 2:
                break
        yield b"".join(row)
