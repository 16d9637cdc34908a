"""Builds a schema's star: the silver tables, the key checks and the bridge. Work is redone only if it changed."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from sqlglot import exp

from uss_dagster.engines.protocol import Engine
from uss_dagster.errors import together
from uss_dagster.lake.layer import SilverLayer
from uss_dagster.lake.manifest import SilverManifest
from uss_dagster.lake.tables import BronzeTable, SilverTable
from uss_dagster.model.facts import fact_problems
from uss_dagster.model.findings import Finding
from uss_dagster.model.fingerprint import digest
from uss_dagster.model.keys import type_problems
from uss_dagster.model.schema import BRIDGE, CALENDAR, ForeignKey, KeyGraph, SchemaModel
from uss_dagster.star.calendar import build_calendar
from uss_dagster.star.key_checker import KeyChecker, StageLink, without_orphans
from uss_dagster.star.keyed_table import KeyedTable
from uss_dagster.star.plans.bridge import BridgePlanner, always_joined
from uss_dagster.star.plans.calendar import calendar_plan
from uss_dagster.star.plans.rows import SilverRows
from uss_dagster.star.stages import StageBuild
from uss_dagster.star.table_changes import TableChanges
from uss_dagster.star.writing import StarWriter


def bridge_shape(model: SchemaModel) -> str:
    """Return a hash that changes when a stored bridge no longer fits the model."""
    facts = [(table.primary_key, table.date, table.measures) for table in model.graph.tables]
    graph = model.graph
    # These count only where they are used, so that a bridge of the first release still fits.
    later = {
        "other dates": {table.name: table.other_dates for table in graph.tables if table.other_dates},
        "fiscal year": graph.fiscal_year_starts if graph.dated and graph.fiscal_year_starts != 1 else None,
        "paths": graph.decided,
        "derived": graph.derived,
    }
    used = (each for each in later.items() if each[1])
    return digest(graph.foreign_keys, model.key_owners, facts, graph.timezone, *used)


class StarBuild:
    """One run's work on a star. Call `build_tables`, `check`, `build_bridge` if it is wanted, and then `commit`."""

    def __init__(self, engine: Engine, model: SchemaModel, silver: SilverLayer) -> None:
        self._engine = engine
        self._model = model
        self._silver = silver
        self._writer = StarWriter(engine, silver, model.name)
        self._checker = KeyChecker(engine, model.name, silver.manifest.findings)
        # The foreign keys whose orphans are sought once the stages are built, each with its column there.
        self._postponed: dict[ForeignKey, str] = {}
        # What the key checks have found so far, for each table.
        self.findings: dict[str, tuple[Finding, ...]] = {}
        self.bridge: SilverTable | None = None
        self.calendar: SilverTable | None = None
        self.plans: dict[str, exp.Select] = {}
        self.stage_plans: dict[str, exp.Select] = {}
        # The silver tables that fit the model, published or new.
        self.tables = {
            table.name: stored
            for table in model.graph.tables
            if (stored := silver.published(table.name)) and stored.shape == table.keyed_shape
        }
        self._published = dict(self.tables)

    def build_tables(self, bronze: Mapping[str, BronzeTable]) -> None:
        """Build the silver table of each bronze table, or reuse an earlier one with the same fingerprint."""
        described = self._model.graph.by_name
        works = {name: KeyedTable(self._writer, described[name], stored) for name, stored in bronze.items()}
        done = self._writer.run_all("Building the tables", (task for w in works.values() for task in w.tasks.items()))
        self.plans |= {name: work.plan for name, work in works.items()}
        self.tables |= {name: work.whole(done) for name, work in works.items()}

    def check(self, names: Collection[str], *, before_bridge: bool) -> None:
        """Set `findings` for the named tables. Raise if the data's types do not fit the keys.

        A search for orphans is the very join that a stage makes. So `before_bridge`, those of large tables are left to
        `build_bridge` where they can be, unless a bad key is found and no bridge will be built.
        """
        graph = self.graph()
        if problems := [*type_problems(graph), *fact_problems(graph)]:
            raise together(problems, f"The data of {self._model.name} does not fit its keys")
        if before_bridge and (large := {name for name in names if self.tables[name].is_large}):
            joined = always_joined(self._model, graph)
            self._postponed = {key: column for key, column in joined.items() if key.table in large}
        self.findings = self._checker.check(graph, self._changes(), names, skipped=self._postponed)
        if self._postponed and any(finding.is_error for found in self.findings.values() for finding in found):
            self.findings = self._checker.check(graph, self._changes(), names)

    def build_bridge(self, rows: SilverRows) -> None:
        """Build the stages, complete `findings`, and then build the calendar if a table has a date."""
        graph = rows.graph
        planner = self._planner(rows)
        stages = StageBuild(self._writer, planner, self._changes())
        self.stage_plans = stages.plans
        parts = stages.run()
        links = {key: StageLink(stages.stored(key.table), column) for key, column in self._postponed.items()}
        self.findings |= self._checker.check(
            self.graph(), self._changes(), sorted({key.table for key in links}), links=links
        )
        if graph.dated:
            plan = self.plans[CALENDAR] = calendar_plan(rows)
            self.calendar = build_calendar(self._writer, rows, plan, self._changes())
        version = digest([part.version for part in parts], [(c.name, c.type, c.zoned) for c in planner.columns])
        self.bridge = SilverTable(
            BRIDGE,
            self._silver.bridge_folder,
            planner.columns,
            sum(part.rows for part in parts),
            fingerprint=version,
            version=version,
            shape=bridge_shape(self._model),
            inputs={name: stored.version for name, stored in self.tables.items()},
            parts=parts,
            link=max(parts, key=lambda part: part.rows).link,
        )

    def commit(self) -> None:
        """Publish what was built. If no bridge was built, the published one stays."""
        old = self._silver.manifest
        if self.bridge:
            roles = {role.name: role.table for role in self._model.roles}
            tables = dict(sorted(self.tables.items()))
            if self.calendar:
                tables[self.calendar.name] = self.calendar
            tables[self.bridge.name] = self.bridge
            self._silver.commit(SilverManifest(tables, graph=self.graph(), roles=roles, findings=self._checker.used))
        else:
            # A table that has left the source stays for as long as the bridge refers to it.
            tables = old.tables | self.tables
            findings = old.findings | self._checker.used
            # Questions follow the stored graph's keys, but new tables were checked against the model's keys.
            # So the graph is kept only if the two agree or no table has changed.
            fits = BRIDGE in old.tables and old.tables[BRIDGE].shape == bridge_shape(self._model)
            graph = old.graph if fits or tables == old.tables else None
            self._silver.commit(replace(old, tables=tables, findings=findings, graph=graph))

    def bridge_is_stale(self) -> bool:
        """Tell whether the published bridge is missing, or was built from another model or other tables."""
        bridge = self._silver.published(BRIDGE)
        versions = {name: stored.version for name, stored in self.tables.items()}
        return bridge is None or bridge.shape != bridge_shape(self._model) or bridge.inputs != versions

    def graph(self) -> KeyGraph:
        """Return the model's key graph with the column types that were found in the data."""
        # A silver table's last column is its key, which the model's table does not have.
        tables = (
            replace(table, columns=self.tables[table.name].columns[:-1]) if table.name in self.tables else table
            for table in self._model.graph.tables
        )
        return replace(self._model.graph, tables=tuple(tables))

    def _planner(self, rows: SilverRows) -> BridgePlanner:
        """Return a planner that knows which of the checked foreign keys have no orphans."""
        linked = (key for keys in rows.graph.linked_keys.values() for key in keys.values())
        checked = (key for key in linked if key not in self._postponed)
        return BridgePlanner(self._model, rows, set(without_orphans(checked, self.findings)))

    def _changes(self) -> TableChanges:
        return TableChanges(self._published, self.tables)
