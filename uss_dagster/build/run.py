"""One run of one schema: confirm the model, load bronze, build the star, publish."""

import logging
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from uss_dagster.build.definitions import problems_of_definitions, silver_rows
from uss_dagster.build.discovery import Discovery, discover
from uss_dagster.build.gate import OPEN, Gate
from uss_dagster.build.opening import SchemaSource, identities_after, name_source, naming
from uss_dagster.build.selection import Selection
from uss_dagster.engines.parallel import run_each
from uss_dagster.errors import SettingsError, UssError, counted, listing, together
from uss_dagster.lake.layer import BronzeLayer, SilverLayer, new_build_id, utc_now
from uss_dagster.lake.models import model_path, save_model
from uss_dagster.lake.tables import BronzeTable, Stored
from uss_dagster.model.findings import Finding
from uss_dagster.model.names import LOADS
from uss_dagster.model.schema import CALENDAR, SchemaModel
from uss_dagster.notifications.announcements import announce
from uss_dagster.notifications.events import Event, KeysChecked, ModelConfirmed, TableBuilt
from uss_dagster.project.project import Project
from uss_dagster.sources.landing.register import Register
from uss_dagster.star.build import StarBuild
from uss_dagster.star.plans.rows import SilverRows
from uss_dagster.star.statements import stages_script

log = logging.getLogger(__name__)


def build_schema(
    project: Project, schema: str, selection: Selection | None = None, *, full: bool = False, gate: Gate = OPEN
) -> Generator[Event, None, None]:
    """Build the selected tables, or else the whole schema, and yield an event for each result.

    The schema's lock is taken first. The first event is the model, and the sources stay open while the caller handles
    it. A failure raises a `UssError` after the events of whatever did succeed. With `full`, a source that is
    refreshed by its changes is read whole. Nothing that readers see changes until the `gate` is open.
    """
    with project.lake.lock(schema):
        run = _Run(project, schema, gate)
        try:
            yield from run.build(selection, full=full)
        except UssError:
            gate.wait()
            # The first fault is the one to report, and the next run finishes what fails here.
            with suppress(UssError):
                run.salvage()
                announce(project, schema)
            raise
        except Exception:
            gate.wait()
            raise
        gate.wait()
        run.clean()
        announce(project, schema)


class _Run:
    """The state of one build. Its caller holds the schema's lock."""

    def __init__(self, project: Project, schema: str, gate: Gate) -> None:
        self._project = project
        self._gate = gate
        self._schema = schema
        self._started = utc_now()
        build = new_build_id()
        self._bronze = BronzeLayer(project.lake, schema, build)
        self._silver = SilverLayer(project.lake, schema, build, before_commit=gate.wait)
        # These tables were loaded while the gate was closed, so bronze's manifest may not have them yet.
        self._held: Mapping[str, BronzeTable] = {}
        self._register = Register(project.lake, schema)

    def build(self, asked: Selection | None, *, full: bool) -> Iterator[Event]:
        lake = self._project.lake
        with discover(
            self._project, self._schema, register=self._register, checks_definitions=True, is_full=full
        ) as discovery:
            model = discovery.model
            for warning in model.warnings:
                log.warning("%s: %s", self._schema, warning)
            star = StarBuild(self._project.engine, model, self._silver)
            every = frozenset(model.graph.by_name)
            selection = self._complete(asked or Selection(every, every, every, bridge=True), model, star.tables)
            yield ModelConfirmed(model, save_model(lake, model, self._gate.defer), lake.url(model_path(self._schema)))
            loaded, problems = self._load(discovery, selection.bronze)
        yield from (self._built(self._bronze, stored) for stored in loaded)
        if problems:
            raise self._failure(problems)
        if selection.bridge or (asked and asked.silver) or not (waiting := self._waiting(model, star, selection)):
            yield from self._build_star(star, selection)
        else:
            yield from self._check_only(star, selection, waiting)

    def salvage(self) -> None:
        """After a failure, keep the finished tables for the next build, and publish whatever was committed."""
        self._commit_bronze({})
        for layer in (self._bronze, self._silver):
            layer.keep_finished()
        if self._bronze.has_committed or self._silver.has_committed:
            self._project.engine.publish(self._schema)
            self.clean()

    def clean(self) -> None:
        """Delete the files that have been out of use for longer than `keep_for`."""
        for layer in (self._bronze, self._silver):
            layer.clean(self._project.settings.keep_for)

    def _complete(self, asked: Selection, model: SchemaModel, built: Collection[str]) -> Selection:
        """Add to a selection the tables that it needs, and that are missing or no longer fit the model."""
        tables = model.graph.by_name
        if gone := sorted((asked.bronze | asked.silver | asked.checks).difference(tables)):
            log.warning("%s no longer has %s. Reload the definitions.", self._schema, listing(gone))
        checks = frozenset(tables) if asked.bridge else (asked.checks | asked.silver).intersection(tables)
        silver = asked.silver.intersection(tables) | checks.difference(built)
        if asked.silver or asked.bridge:
            # A check that was asked for must not pass on older rows than bronze has.
            silver |= {name for name in asked.checks.intersection(tables) if self._is_behind(name)}
        unstable = sorted(name for name in silver if not tables[name].has_stable_keys)
        if unstable and not asked.bridge:
            raise SettingsError(
                f"{listing(unstable)} would get new {tables[unstable[0]].key_kind} keys that the bridge does not "
                f"have. Select silver/{self._schema}/bridge too, or set missing_key: hash."
            )
        bronze = set(asked.bronze.intersection(tables))
        for name in silver:
            stored = self._bronze.published(name)
            # Files that are read in place may have changed under their description.
            if stored is None or stored.shape != tables[name].shape or stored.is_in_place:
                bronze.add(name)
        return Selection(frozenset(bronze), silver, checks, asked.bridge)

    def _is_behind(self, name: str) -> bool:
        """Return whether bronze has rows that the table in silver was not built from, as after a failed check."""
        bronze, silver = self._bronze.manifest.tables.get(name), self._silver.manifest.tables.get(name)
        return bool(bronze and silver and silver.inputs != {name: bronze.version})

    def _waiting(self, model: SchemaModel, star: StarBuild, selection: Selection) -> set[str]:
        """Return the tables that the selected checks read, and whose newest rows have not reached silver."""
        targets = {key.target for key in model.graph.foreign_keys if key.table in selection.checks}
        return {name for name in targets | selection.checks if name in star.tables and self._is_behind(name)}

    def _load(self, discovery: Discovery, names: Collection[str]) -> tuple[list[BronzeTable], list[UssError]]:
        """Load these tables from their sources and commit bronze. Return the loaded tables and the failures."""
        model = discovery.model
        loaded: dict[str, BronzeTable] = {}
        problems: list[UssError] = []
        # Keys may lead from one snapshot to another, so all of them are committed or none.
        snapshots: dict[str, BronzeTable] = {}
        is_whole = True
        for source in discovery.sources:
            tables = [table for table in source.own(model.graph.tables) if table.name in names]
            if not tables or (source.kind.is_snapshot and not is_whole):
                continue
            origin = f" of {source.name}" if source.name else ""
            log.info("%s: loading %s%s into bronze.", self._schema, counted(len(tables), "table"), origin)
            with naming(source.name):
                outcome = source.opened.source.load(tables, self._bronze)
            problems += [name_source(source.name, error) for error in outcome.failed.values()]
            done = {t.name: outcome.done[t.name].described(t) for t in tables if t.name in outcome.done}
            (snapshots if source.kind.is_snapshot else loaded).update(done)
            is_whole = is_whole and not (outcome.failed and source.kind.is_snapshot)
        loaded = self._registered(loaded | snapshots if is_whole else loaded)
        commit = partial(self._commit_bronze, loaded, model, discovery.sources)
        if self._gate.is_open or (not problems and _as_read(loaded) == _as_read(self._bronze.manifest.tables)):
            commit()
        else:
            self._held = loaded
            self._gate.defer(commit)
        for stored in loaded.values():
            for warning in stored.warnings:
                log.warning("%s: %s", self._schema, warning)
        return list(loaded.values()), problems

    def _commit_bronze(
        self, loaded: Mapping[str, BronzeTable], model: SchemaModel | None = None, sources: Sequence[SchemaSource] = ()
    ) -> None:
        """Commit bronze and the file register. If a model is given, drop the tables that it no longer has."""
        manifest = self._bronze.manifest
        tables = {n: s for n, s in manifest.tables.items() if not model or n in model.graph.by_name or n == LOADS}
        if loads := self._register.save(self._project.session, self._bronze):
            tables[LOADS] = loads
        names = model.names if model and loaded else manifest.names
        moment = self._started if loaded else manifest.loaded
        tables = dict(sorted({**tables, **loaded}.items()))
        databases = manifest.identities
        if model and loaded:
            databases = identities_after(databases, sources, [model.graph.by_name[name] for name in loaded])
        manifest = replace(manifest, database=databases.pop("", ""), databases=databases)
        self._bronze.commit(replace(manifest, tables=tables, names=names, loaded=moment))

    def _registered(self, tables: Mapping[str, BronzeTable]) -> dict[str, BronzeTable]:
        """Make the tables known to the engine, and give each the link to the query that did so."""
        engine = self._project.engine
        tasks = ((name, partial(engine.register, stored)) for name, stored in tables.items())
        links = run_each("Registering", tasks, engine.concurrency, engine.cancel).whole("Registering bronze failed")
        return {name: replace(stored, link=stored.link or links[name]) for name, stored in tables.items()}

    def _check(self, star: StarBuild, selection: Selection) -> Iterator[Event]:
        """Run the key checks. If a key is bad, yield their results and raise."""
        star.check(sorted(selection.checks), before_bridge=selection.bridge)
        if errors := [UssError(str(finding)) for finding in _findings(star) if finding.is_error]:
            yield from _checked(star)
            raise self._failure(errors)

    def _check_only(self, star: StarBuild, selection: Selection, waiting: set[str]) -> Iterator[Event]:
        """Check the rows that wait in bronze. The tables that this takes are kept for the next build, unpublished."""
        star.build_tables({name: self._bronze.manifest.tables[name] for name in sorted(waiting | selection.silver)})
        yield from self._check(star, selection)
        self._silver.keep_finished()
        self._project.engine.publish(self._schema)
        yield from _checked(star)

    def _build_star(self, star: StarBuild, selection: Selection) -> Iterator[Event]:
        engine, names = self._project.engine, sorted(selection.silver)
        if names:
            log.info("%s: building %s.", self._schema, counted(len(names), "silver table"))
        bronze = {**self._bronze.manifest.tables, **self._held}
        star.build_tables({name: bronze[name] for name in names})
        yield from self._check(star, selection)
        if selection.bridge:
            log.info("%s: building the bridge.", self._schema)
            star.build_bridge(self._rows(star))
        for finding in _findings(star):
            log.warning("%s: %s", self._schema, finding)
        if self._held:
            self._gate.wait()
        if selection.checks:
            star.commit()
        engine.publish(self._schema)

        for name in names:
            yield self._built(self._silver, star.tables[name], engine.render(star.plans[name], pretty=True))
        yield from _checked(star)
        if star.calendar:
            yield self._built(self._silver, star.calendar, engine.render(star.plans[CALENDAR], pretty=True))
        if star.bridge:
            sql = stages_script(engine, self._schema, star.stage_plans.items())
            yield self._built(self._silver, star.bridge, sql)
        elif names and star.bridge_is_stale():
            log.warning("The bridge of %s is stale now. Materialize silver/%s/bridge.", self._schema, self._schema)

    def _rows(self, star: StarBuild) -> SilverRows:
        """Return the rows for the bridge. The definitions are checked again, since loading can change a type."""
        graph = star.graph()
        if problems := problems_of_definitions(self._project, self._schema, graph):
            raise self._failure(problems)
        return silver_rows(self._project, self._schema, graph)

    def _built(self, layer: BronzeLayer | SilverLayer, stored: Stored, sql: str = "") -> TableBuilt:
        url, written = layer.lake.url(stored.folder), layer.parts_written(stored)
        read = layer.rows_read.get(stored.name) if isinstance(layer, BronzeLayer) else None
        return TableBuilt(layer.name, stored, url, layer.is_new(stored), sql, parts_written=written, rows_read=read)

    def _failure(self, problems: list[UssError]) -> UssError:
        error = together(problems, f"{self._schema} has {counted(len(problems), 'problem')}")
        return type(error)(f"{error}\nThe star of {self._schema} stays as it was.")


def _findings(star: StarBuild) -> list[Finding]:
    return [finding for found in star.findings.values() for finding in found]


def _checked(star: StarBuild) -> list[KeysChecked]:
    return [KeysChecked(*each) for each in star.findings.items()]


def _as_read(tables: Mapping[str, BronzeTable]) -> dict[str, object]:
    """Return what readers see of a source's tables. A commit that leaves this as it is need not wait for the gate."""
    return {name: (each.version, each.columns, each.comment) for name, each in tables.items() if name != LOADS}
