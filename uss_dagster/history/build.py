"""Loads a schema's history. All its tables are loaded as of the same time, and are committed together."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from uss_dagster.engines.parallel import run_each
from uss_dagster.engines.protocol import Engine
from uss_dagster.errors import SettingsError, UssError, listing, suggestion
from uss_dagster.history.checks import DOUBLED, count_faults
from uss_dagster.history.gaps import closed_gaps, open_gap
from uss_dagster.history.table import Counts, TableLoad, changes_nothing
from uss_dagster.lake.layer import HistoryLayer, utc_now
from uss_dagster.lake.manifest import BronzeManifest, Epoch, HistoryManifest
from uss_dagster.lake.tables import BronzeTable, HistoryTable
from uss_dagster.model.exclusion import find_exclusions
from uss_dagster.model.schema import GivenName, SchemaModel, Table
from uss_dagster.model.spelling import Spelled, column_named, find_all, has_wildcard
from uss_dagster.settings.schema import SchemaSettings
from uss_dagster.versions.columns import source_columns

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loaded:
    """The result of loading one table: its new history, what changed, and the counts from the soundness check."""

    stored: HistoryTable
    counts: Counts
    faults: Mapping[str, int]


def kept_tables(model: SchemaModel, entry: SchemaSettings, *, strict: bool = False) -> list[Table]:
    """Return the tables that the setting `history` names. With `strict`, refuse a name that matches no table."""
    spelled = [Spelled(table.name, table.name, table.prefixed) for table in model.graph.tables]
    for pattern in entry.history:
        if strict and not has_wildcard(pattern) and not find_all(pattern, spelled):
            raise SettingsError(f"history: there is no table {pattern}. {suggestion(pattern, model.graph.by_name)}")
    names = {name for pattern in entry.history for name in find_all(pattern, spelled)}
    return [table for table in model.graph.tables if table.name in names]


def refuse_earlier(schema: str, history: HistoryManifest, at: datetime) -> None:
    """Refuse a load whose time is not after that of the last load."""
    if history.loaded and at <= history.loaded:
        raise UssError(
            f"The history of {schema} was last loaded at {history.loaded} UTC, and {at} is not after that. "
            "Load extracts in the order of their times."
        )


def is_repeat(history: HistoryManifest, bronze: BronzeManifest, at: datetime | None) -> bool:
    """Return whether this extraction was loaded before, so that only changed settings can add anything."""
    return at is None and history.loaded is not None and history.extracted == bronze.loaded


def load_time(history: HistoryManifest, bronze: BronzeManifest, at: datetime | None) -> datetime:
    """Return `at` if it is given, and otherwise the time at which bronze was extracted. A repeat counts from now."""
    return utc_now() if is_repeat(history, bronze, at) else (at or bronze.loaded or utc_now())


class HistoryBuild:
    """One load of a schema's bronze tables into its history."""

    def __init__(self, engine: Engine, layer: HistoryLayer, model: SchemaModel, entry: SchemaSettings) -> None:
        self._engine = engine
        self._layer = layer
        self._model = model
        self._entry = entry

    def load(self, bronze: BronzeManifest, at: datetime | None, *, allow_empty: bool) -> dict[str, Loaded]:
        """Load every table that has a history, and commit them. If any table fails, nothing is committed."""
        schema, before = self._model.name, self._layer.manifest
        self._refuse_losses()
        tables = kept_tables(self._model, self._entry, strict=True)
        missing = [t.name for t in tables if t.name not in bronze.tables or not _has_key(bronze.tables[t.name], t)]
        if missing:
            raise UssError(f"Bronze lacks {listing(missing)}, and a history loads all its tables. Build {schema}.")
        moment, brings_rows = load_time(before, bronze, at), not is_repeat(before, bronze, at)
        refuse_earlier(schema, before, moment)
        if moment > utc_now():
            log.warning("%s is in the future. Until then, %s takes no load without a later --at.", moment, schema)

        self._layer.establish()
        tasks = ((t.name, partial(self._load, t, bronze.tables[t.name], moment, allow_empty)) for t in tables)
        outcome = run_each("Keeping history", tasks, self._engine.concurrency, self._engine.cancel)
        if outcome.failed and brings_rows:
            unchanged = {
                name
                for name, each in outcome.done.items()
                if name in before.tables and changes_nothing(before.tables[name], each.stored.columns, each.counts)
            }
            open_gap(self._layer, moment, unchanged)
        loaded = outcome.whole(f"The history of {schema} failed")
        stored = dict(sorted((before.tables | {name: each.stored for name, each in loaded.items()}).items()))
        # A new epoch begins only if something other than the time differs from the last one.
        epoch, epochs = self._epoch(moment, bronze, tables), before.epochs
        if not epochs or replace(epochs[-1], since=moment) != epoch:
            epochs += (epoch,)
        gaps = closed_gaps(before.gaps, moment) if brings_rows else before.gaps
        after = replace(before, tables=stored, names=self._model.names, epochs=epochs, gaps=gaps)
        self._layer.commit(replace(after, loaded=moment, extracted=bronze.loaded))
        self._warn_of_exclusions()
        return loaded

    def _refuse_losses(self) -> None:
        """Refuse to load if the history's manifest or files are lost or damaged, since no source has them."""
        place = self._layer.lake.url(self._layer.root)
        if self._layer.has_lost_manifest:
            raise UssError(
                f"{place} holds history, but its manifest _uss/manifest.json is missing. Restore it from a backup. "
                "To start over, move that folder away."
            )
        faults = {name: self._layer.faults(stored) for name, stored in self._layer.manifest.tables.items()}
        if lost := [name for name in faults if faults[name]]:
            named = "".join(f"\n- {fault}" for name in lost for fault in faults[name])
            raise UssError(
                f"Files of the history of {listing(lost)} are missing or damaged. Restore them from a backup.{named}"
            )

    def _load(self, table: Table, bronze: BronzeTable, at: datetime, allow_empty: bool) -> Loaded:
        load = TableLoad(self._engine, self._layer, table, bronze, at)
        stored, counts = load.run(self._ignored(table), allow_empty=allow_empty)
        before = self._layer.manifest.tables.get(table.name)
        found = count_faults(self._engine, stored, before, at, has_new_keys=counts.inserted != 0)
        if found[DOUBLED]:
            # This is how a new key shows that an untouched part has too, and then the source is at fault.
            load.refuse_doubled_keys()
        if any(found.values()):
            shown = ", ".join(f"{count:,} {fault}" for fault, count in found.items())
            raise UssError(f"The history of {table.name} would have {shown}. If its files were changed, restore them.")
        return Loaded(stored, counts, found)

    def _ignored(self, table: Table) -> set[str]:
        """Return the columns whose changes do not make a new version."""
        setting = f"tables.{table.name}.history.ignore"
        try:
            typed = self._entry.table(table.name, table.prefixed).history.ignore
            ignored = {column_named(name, table).name for name in typed}
        except UssError as error:
            raise SettingsError(f"{setting}: {error}") from None
        if ignored.intersection(table.primary_key) or len(ignored) == len(table.columns):
            raise SettingsError(f"{setting} takes away what tells its rows apart. Keep the key, or some column.")
        return ignored

    def _epoch(self, since: datetime, bronze: BronzeManifest, kept: list[Table]) -> Epoch:
        """Describe the keys, columns and settings that hold from this load on."""
        names = tuple(table.name for table in kept)
        tables = (
            replace(t, columns=bronze.tables[t.name].columns) if t.name in names else t
            for t in self._model.graph.tables
        )
        ignored = sorted(f"{table.name}.{name}" for table in kept for name in self._ignored(table))
        return Epoch(since, replace(self._model.graph, tables=tuple(tables)), names, tuple(ignored))

    def _warn_of_exclusions(self) -> None:
        """Warn of tables and columns that are excluded now, but whose old values are still in the history."""
        manifest = self._layer.manifest
        known = {table.name: table for epoch in manifest.epochs for table in epoch.graph.tables}
        names = []
        for name, stored in manifest.tables.items():
            columns = {column.original: column.name for column in source_columns(stored.columns)}
            names.append(GivenName(known[name].source_schema, known[name].prefixed, name, columns))
        excluded = find_exclusions(self._entry.exclude, names, {})
        if still := sorted({*excluded.tables, *map(".".join, excluded.columns)}):
            log.warning(
                "%s is under exclude now, but still in the old history of %s.", listing(still), self._model.name
            )


def _has_key(bronze: BronzeTable, table: Table) -> bool:
    return {column.name for column in bronze.columns}.issuperset(table.primary_key)
