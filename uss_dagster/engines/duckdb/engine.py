"""The DuckDB engine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import TYPE_CHECKING

from uss_dagster.engines.duckdb.catalog import create_views, write_catalog
from uss_dagster.engines.duckdb.session import DuckDBError, Session
from uss_dagster.engines.protocol import Inputs, Result, Row, Written
from uss_dagster.lake.folder import FolderLake
from uss_dagster.lake.published import published_views
from uss_dagster.model.schema import Column

if TYPE_CHECKING:
    from sqlglot import exp

ROWS_PER_FETCH = 10_000


class DuckDBEngine:
    """Its methods import the dialect when they need it, since `run_sql` does without SQLGlot."""

    name = "duckdb"

    def __init__(self, session: Session) -> None:
        self.session = session
        self.concurrency = session.concurrency
        self._lake = session.lake

    def render(self, query: exp.Query, *, pretty: bool = False) -> str:
        from uss_dagster.engines.duckdb.dialect import render

        return render(query, pretty=pretty)

    def write(self, query: exp.Query, inputs: Inputs, folder: str, columns: Sequence[Column]) -> Written:
        return Written(self.session.write(self._on_files(query, inputs), folder))

    def fetch(self, query: exp.Query, inputs: Inputs) -> list[Row]:
        return self.session.fetch(self._on_files(query, inputs))

    def publish(self, schema: str) -> None:
        if isinstance(self._lake, FolderLake):
            write_catalog(self.session, self._lake)

    @contextmanager
    def run_sql(self, sql: str) -> Iterator[Result]:
        # From the manifests, since a client that has `catalog.duckdb` open for writing locks it.
        views = published_views(self._lake)
        try:
            with self.session.cursor() as cursor:
                create_views(cursor, self._lake, views)
                cursor.execute(sql)
                batches = iter(lambda: cursor.fetchmany(ROWS_PER_FETCH), [])
                yield Result([column[0] for column in cursor.description or ()], chain.from_iterable(batches))
        except DuckDBError as error:
            if not views and str(error).startswith("Catalog Error"):
                raise DuckDBError(f"Nothing has been built in {self._lake.url('')}. Run `uss build` first.") from None
            raise

    def cancel(self) -> None:
        self.session.cancel()

    def close(self) -> None:
        """The session is its maker's to close."""

    def _on_files(self, query: exp.Query, inputs: Inputs) -> str:
        from uss_dagster.engines.duckdb.dialect import render_on_files

        return render_on_files(query, inputs, self._lake)
