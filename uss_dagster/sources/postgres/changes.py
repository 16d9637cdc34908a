"""Reads the rows of a table that were written since its last position, and finds those that were deleted."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from uss_dagster.engines.duckdb.session import Session
from uss_dagster.lake.layer import BronzeLayer
from uss_dagster.lake.tables import BronzeTable
from uss_dagster.sources.postgres.deletes import suspects
from uss_dagster.sources.postgres.position import Position, UnprovenError
from uss_dagster.sources.postgres.snapshot import TableReader
from uss_dagster.sources.postgres.spool import consume, spooling
from uss_dagster.sources.table_update import TableUpdate
from uss_dagster.sources.transfer import Transfer

# A whole read is cheaper once more than this share of the rows was written, unless they are as few as this.
MOST_CHANGED_SHARE = 0.25
FEW_ROWS = 10_000
ROWS_PER_QUERY = 200_000


class Refresh:
    """One read of a table's changes. Call `read`, run the tasks of `tasks`, and then take the table from `result`."""

    def __init__(self, reader: TableReader, session: Session, bronze: BronzeLayer, now: Position, spool: Path) -> None:
        """Raise `UnprovenError` if the table in the lake is not one that changes can be applied to."""
        self.rows_read = 0
        self._reader = reader
        self._session = session
        self._bronze = bronze
        self._spool = spool
        self._transfers: Sequence[Transfer] = ()
        self._update: TableUpdate | None = None
        if not (old := bronze.published(reader.table.name)):
            raise UnprovenError("one of its files in the lake is missing or damaged")
        self._old = old
        self._last = Position.of(old)
        now.check_follows(self._last)
        self._since = now.oldest_writer_since(self._last)

    def read(self) -> None:
        """Fetch all that has changed. This writes nothing to the lake, and raises `UnprovenError` if it gives up."""
        reader, old = self._reader, self._old
        rows, conditions = self._scan()
        if not conditions and rows == old.rows:
            reader.has_odd_values = self._last.has_odd_values
            return
        self._transfers = self._survey(conditions)
        update = TableUpdate(self._session, self._bronze, old, reader.table.primary_key, self._last.part_rows)
        self._update = update
        for condition in conditions:
            self.rows_read += self._fetch(self._transfers, condition, update.add)
        update.match()
        # The lake now has every key that the source has. So if their counts are equal, no row was deleted.
        if update.rows > rows:
            self._delete(update, update.rows - rows)
        if update.rows != rows:
            raise UnprovenError(f"its changes lead to {update.rows:,} rows, and PostgreSQL counts {rows:,}")

    def tasks(self) -> Iterator[tuple[str, Callable[[], None]]]:
        """Yield the tasks that write the changed parts."""
        if self._update:
            yield from self._update.writes()

    def result(self) -> BronzeTable:
        """Return the table as it is now."""
        if not self._update:
            return self._old
        return self._reader.described(self._update.result(), self._transfers)

    def close(self) -> None:
        """Free the memory that the changes took."""
        if self._update:
            self._update.close()

    def _scan(self) -> tuple[int, list[str]]:
        """Scan the table once. Return its number of rows, and conditions that fetch the written ones by address."""
        # Frozen rows keep their numbers, which after a wraparound can seem to lie in the future.
        is_written = f"age(xmin) <= (SELECT age('{self._since % 2**32}'::xid)) AND age(xmin) >= 0"
        values = f"count(*), coalesce(array_agg(ctid) FILTER (WHERE {is_written}), '{{}}')::text"
        most = max(FEW_ROWS, self._old.rows * MOST_CHANGED_SHARE)
        rows = written = 0
        batches: list[list[str]] = []
        room = 0
        for pages in self._reader.slices():
            [(count, addresses)] = self._reader.select(values, pages)
            found = addresses.count("(")
            rows, written = rows + count, written + found
            if written > most:
                raise UnprovenError(self._too_many())
            if found > room:
                batches.append([])
                room = ROWS_PER_QUERY
            if found:
                batches[-1].append(addresses.strip("{}"))
                room -= found
        # Each partition has a row at the same address.
        return rows, [f"ctid = ANY('{{{','.join(batch)}}}'::tid[]) AND {is_written}" for batch in batches]

    def _too_many(self) -> str:
        """Say why so many rows count as written. After a long transaction, few of them need have changed."""
        reason = "so many of its rows were written that this is cheaper"
        if self._since < self._last.xmax:
            reason += ". That counts all since the start of a transaction which was open during the last build"
        return reason

    def _survey(self, conditions: Sequence[str]) -> list[Transfer]:
        """Plan the columns as a whole read would. All rows are surveyed only if an old or a new one has odd values."""
        reader = self._reader
        for condition in ("true",) if self._last.has_odd_values else conditions or ("false",):
            transfers = reader.transfers(condition)
            if reader.has_odd_values:
                transfers = transfers if self._last.has_odd_values else reader.transfers()
                break
        for each, before in zip(transfers, self._old.columns, strict=True):
            if each.column.type != before.type:
                raise UnprovenError(f"the values of {before.name} now need the type {each.column.type}")
            if before.name in reader.table.primary_key and (each.lost or before.name in self._old.lost):
                raise UnprovenError(f"the lake cannot hold some values of {before.name}, which is in its key")
        return transfers

    def _delete(self, update: TableUpdate, missing: int) -> None:
        """Fetch the keys among which rows are missing, and delete the lake's rows that the source no longer has."""
        by_name = {each.column.name: each for each in self._transfers}
        key = [by_name[name] for name in self._reader.table.primary_key]
        in_source, in_lake = suspects(self._reader, self._session, update, key, missing)
        self._fetch(key, in_source, lambda present: update.keep_only(present, in_lake))

    def _fetch(self, transfers: Sequence[Transfer], condition: str, take: Callable[[str], int]) -> int:
        name = self._reader.table.name
        file = self._spool / f"{name}-changes.csv"
        with spooling(file, name) as stream:
            rows = self._reader.copy(transfers, condition, stream)
        consume(file, name, [each.column for each in transfers], rows, take)
        return rows
