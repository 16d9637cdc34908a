"""Builds the stages of the bridge. The stage of a table in parts has a part for each of those."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from graphlib import TopologicalSorter

from uss_dagster.engines.protocol import Inputs
from uss_dagster.engines.store import draft_of
from uss_dagster.lake.manifest import SILVER, sql_schema
from uss_dagster.lake.parts import PART_NUMBER, numbered, only, version_of
from uss_dagster.lake.tables import SilverTable, Stored
from uss_dagster.model.fingerprint import digest
from uss_dagster.model.schema import BRIDGE
from uss_dagster.sql.expressions import tables_read
from uss_dagster.star.plans.bridge import STAGES, BridgePlanner
from uss_dagster.star.plans.reads import handing_on, is_row_by_row, names_read, reading_from
from uss_dagster.star.reach import Reach
from uss_dagster.star.table_changes import TableChanges
from uss_dagster.star.versions import as_read
from uss_dagster.star.writing import StarWriter

# The SQL schema under which a plan reads those parts of a stage's own table that are being built.
OWN = "_own"


class StageBuild:
    """One run's work on the stages of a bridge."""

    def __init__(self, writer: StarWriter, planner: BridgePlanner, changes: TableChanges) -> None:
        self._writer = writer
        self._planner = planner
        self._tables = changes.new
        self.plans = {name: planner.stage_plan(name) for name in planner.graph.by_name}
        self._inputs: dict[tuple[str, str], Stored] = {
            (sql_schema(SILVER, writer.schema), name): stored for name, stored in changes.new.items()
        }
        published = writer.silver.manifest
        self._published = published.tables.get(BRIDGE)
        versions = self._published.inputs if self._published else {}
        built_from = {name: stored for name, stored in changes.old.items() if stored.version == versions.get(name)}
        subjects = {finding.subject for found in published.findings.values() for finding in found}
        self._reach = Reach(writer.engine, planner, replace(changes, old=built_from), subjects)
        # These plans take no short cut that depends on the data, so they are the same from one build to the next.
        self._plain_plan = cache(BridgePlanner(planner.model, planner.rows).stage_plan)

    def run(self) -> tuple[SilverTable, ...]:
        """Build the stages, each after those that it reads, and return the parts of them all."""
        order = TopologicalSorter(
            {
                name: [table for schema, table in tables_read(plan) if schema == STAGES]
                for name, plan in self.plans.items()
            }
        )
        order.prepare()
        built: dict[str, list[SilverTable]] = {}
        while ready := order.get_ready():
            built |= self._writer.run_all("Building the bridge", ((n, partial(self._build, n)) for n in ready))
            self._inputs |= {(STAGES, name): only(built[name][0], built[name]) for name in ready}
            order.done(*ready)
        return tuple(part for name in self.plans for part in built[name])

    def stored(self, name: str) -> Stored:
        """Return all the parts of a stage that `run` has built, as one input for a plan."""
        return self._inputs[STAGES, name]

    def _build(self, name: str) -> list[SilverTable]:
        plan, silver = self.plans[name], self._writer.silver
        # A derived date or measure that reads other rows may change in any part.
        if self._tables[name].parts and is_row_by_row(plan.args["from_"].this):
            return self._build_parts(name)
        read = as_read(plan, self._inputs)
        draft = draft_of(SilverTable, self._writer.engine, name, plan, read, self._planner.stage_columns(name))
        if stored := silver.reusable(draft.fingerprint):
            return [stored]
        draft = replace(draft, folder=silver.stage_folder(name))
        return [self._writer.write(draft, plan, self._inputs, self._tables[name])]

    def _build_parts(self, name: str) -> list[SilverTable]:
        """Return a part for each part of the table, and write those that no earlier build has."""
        silver, own = self._writer.silver, self._tables[name].parts
        drafts = self._drafts(name)
        done = {at: stored for at, draft in drafts.items() if (stored := silver.reusable(draft.fingerprint))}
        done |= self._still_right(name, {at: draft for at, draft in drafts.items() if at not in done})
        if missing := [at for at in drafts if at not in done]:
            plan, sources = reading_from(self.plans[name], OWN), [own[at] for at in missing]
            wanted = [replace(drafts[at], folder=silver.stage_folder(name, at)) for at in missing]
            if len(missing) == 1:
                done[missing[0]] = self._writer.write(wanted[0], plan, self._with_own(sources[0]), sources[0])
            else:
                inputs = self._with_own(numbered(self._tables[name], sources))
                written = self._writer.write_parts(wanted, handing_on(plan, PART_NUMBER), inputs, sources)
                done |= zip(missing, written, strict=True)
        return [done[at] for at in drafts]

    def _with_own(self, rows: SilverTable) -> Inputs:
        return self._inputs | {(OWN, rows.name): rows}

    def _drafts(self, name: str) -> dict[int, SilverTable]:
        """Describe each part of a stage. Its `shape` tells how it is made, and its `inputs` from which rows."""
        engine, table, columns = self._writer.engine, self._tables[name], self._planner.stage_columns(name)
        stage, keys = self._planner.model.stage(name), self._planner.graph.foreign_keys
        on_the_way = {name, *(keys[link.foreign_key].target for link in (*stage.links, *stage.passed))}
        plans = [engine.render(self._plain_plan(each)) for each in sorted(on_the_way)]
        shape = digest(engine.capabilities.dialect, plans, [each.type for each in columns])
        read = as_read(reading_from(self.plans[name], OWN), self._with_own(table))
        others = [(key, stored.version) for key, stored in read.items() if key != (OWN, name)]
        names = names_read(self._plain_plan(name)) or {each.name for each in table.columns}
        drafts = {}
        for at, part in enumerate(table.parts):
            rows = version_of(part, names)
            fingerprint = digest(shape, name, rows, others)
            drafts[at] = SilverTable(name, "", columns, 0, fingerprint, fingerprint, shape=shape, inputs={name: rows})
        return drafts

    def _still_right(self, name: str, drafts: Mapping[int, SilverTable]) -> dict[int, SilverTable]:
        """Return the published parts that stand for these drafts, since no change in another table reaches them."""
        places = {(draft.shape, draft.inputs[name]): at for at, draft in drafts.items()}
        same_rows = [
            part
            for part in (self._published.parts if self._published else ())
            if (part.shape, part.inputs.get(name, "")) in places and self._writer.silver.is_sound(part)
        ]
        return {places[part.shape, part.inputs[name]]: part for part in self._reach.untouched(name, same_rows)}
