"""Plans the bridge, one stage at a time.

A stage is a tree of joins along its links (bridge rule 2). Two short cuts save joins without changing the result.
First, a foreign key that has no orphans already holds its target's key, so it needs no join. Second, the rest of a
shortest path is itself a shortest path. So all the keys beyond a table are in that table's own stage, and one join to
that stage brings them. The setting `paths` can make that untrue, so the two stages' paths are compared first.
"""

from collections.abc import Collection, Mapping
from functools import cached_property

from sqlglot import exp

from uss_dagster.model.schema import (
    BRIDGE,
    STAGE,
    Column,
    ForeignKey,
    KeyGraph,
    Link,
    Path,
    SchemaModel,
    Stage,
    Table,
    key_name,
)
from uss_dagster.model.types import DOUBLE, TEXT, DataType
from uss_dagster.sql import expressions as sql
from uss_dagster.sql.comparison import as_key, holds_same_value, matches
from uss_dagster.sql.expressions import Expression, cast, column, named, select, subquery, text
from uss_dagster.star.plans import calendar
from uss_dagster.star.plans.rows import SilverRows

# The SQL schema under which a plan reads another stage.
STAGES = "_stages"


class BridgePlanner:
    """Gives the columns of the bridge and the query for each of its stages."""

    def __init__(self, model: SchemaModel, rows: SilverRows, without_orphans: Collection[ForeignKey] = ()) -> None:
        """The keys in `without_orphans` are known to find a target wherever they are not NULL."""
        self.model = model
        self.rows = rows
        self.graph = rows.graph
        self._without_orphans = without_orphans

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """All columns of the bridge: the stage, the keys, the calendar's key if there is one, and the measures."""
        columns = [Column(STAGE, TEXT)]
        for name, owner in self.model.key_owners.items():
            key = self.graph.by_name[owner].key
            columns.append(Column(key_name(name), key.type, zoned=key.zoned))
        if self.graph.dated:
            columns.append(calendar.KEY)
        for table in self.graph.tables:
            columns += [Column(name, _measure_type(table.column(own))) for name, own in table.measures.items()]
        return tuple(columns)

    def stage_columns(self, table: str) -> tuple[Column, ...]:
        """Return the columns that a table's stage fills. The bridge's other columns are NULL in its rows."""
        carried = {STAGE, key_name(table), *(key_name(link.name) for link in self.model.stage(table).links)}
        carried.update(self.graph.by_name[table].measures)
        if self.model.dated_table(table):
            carried.add(calendar.KEY.name)
        return tuple(each for each in self.columns if each.name in carried)

    def stage_plan(self, table: str) -> exp.Select:
        """Return the query for a table's stage. It may read other stages, under the SQL schema `STAGES`."""
        joined = _StageJoins(self, self.model.stage(table))
        values = (named(joined.values[each.name], each.name) for each in self.stage_columns(table))
        own = self.graph.by_name[table]
        query = select(list(values), self.rows.relation(table, table, [*own.dates[:1], *own.measures.values()]))
        query.set("joins", joined.joins)
        return query

    def holds_target_key(self, key: ForeignKey) -> bool:
        """Return whether the foreign key's own value is the key of the row that it references."""
        return key in self._without_orphans and _spells_target_key(self.graph, key)

    def reaches(self, table: str, other: str) -> bool:
        """Tell whether foreign keys lead from `table` to `other`. A table reaches itself."""
        return other in self._reachable[table]

    @cached_property
    def _reachable(self) -> Mapping[str, set[str]]:
        """For each table, the tables that it reaches. Only a decided path continues through an automatic role."""
        ends = {role.foreign_key for role in self.model.roles if role.kind in ("self", "parallel")}
        ends.difference_update(*(path for ways in self.graph.decided.values() for path in ways.values()))
        reachable = {}
        for start in self.graph.by_name:
            reachable[start], pending = {start}, [start]
            while pending:
                for index, key in self.graph.linked_keys[pending.pop()].items():
                    if index not in ends and key.target not in reachable[start]:
                        reachable[start].add(key.target)
                        pending.append(key.target)
        return reachable


def _measure_type(of: Column) -> DataType:
    # Some engines sum 32-bit floats in 32 bits, so floats are widened. A measure that is no number is a column without
    # values, which the lake holds as text.
    return DOUBLE if of.type.is_float or not of.type.is_number else of.type


def references_key(graph: KeyGraph, key: ForeignKey) -> bool:
    """Tell whether the foreign key references the single column that is its target's key."""
    target = graph.by_name[key.target]
    return target.key_kind == "column" and key.target_columns == target.primary_key


def _spells_target_key(graph: KeyGraph, key: ForeignKey) -> bool:
    own, target = graph.by_name[key.table].column(key.columns[0]), graph.by_name[key.target]
    return references_key(graph, key) and holds_same_value(own, target.key)


def _ends(model: SchemaModel, stage: Stage) -> set[Link]:
    """Return the links from whose tables the stage takes nothing but the key."""
    dated = model.dated_link(stage.table)
    return {link for link in (*stage.links, *stage.passed) if not stage.below[link.name] and link.name != dated}


def always_joined(model: SchemaModel, graph: KeyGraph) -> dict[ForeignKey, str]:
    """Return the foreign keys that save no stage a join by having no orphans, so their check can follow the bridge.

    Each comes with the column that its join fills in the stage of its own table.
    """
    stages = [model.stage(name) for name in graph.by_name]
    ends = {graph.foreign_keys[link.foreign_key] for stage in stages for link in _ends(model, stage)}
    own_links = (link for stage in stages for link in stage.links if link.via is None)
    columns = {graph.foreign_keys[link.foreign_key]: key_name(link.name) for link in own_links}
    return {key: name for key, name in columns.items() if not (key in ends and _spells_target_key(graph, key))}


def on_published_names(schema: str, plan: exp.Select) -> exp.Select:
    """Return a stage's plan as one would write it by hand, reading other stages from the published bridge."""
    plan = plan.copy()
    for source in list(plan.find_all(exp.Table)):
        if source.db == STAGES:
            rows = select([exp.Star()], sql.table(f"silver_{schema}", BRIDGE))
            rows.where(exp.EQ(this=column(STAGE), expression=text(source.name)), copy=False)
            source.replace(subquery(rows, source.alias))
    return plan


class _StageJoins:
    """The joins of one stage, and the value of each of its columns."""

    def __init__(self, planner: BridgePlanner, stage: Stage) -> None:
        self._planner = planner
        self._graph = planner.graph
        self._stage = stage
        self._ends = _ends(planner.model, stage)
        self.joins: list[exp.Join] = []
        self.values: dict[str, Expression] = {
            STAGE: cast(text(stage.table), TEXT),
            key_name(stage.table): column(key_name(stage.table), stage.table),
        }
        table, self._dated = self._graph.by_name[stage.table], planner.model.dated_link(stage.table)
        for name, own in table.measures.items():
            self.values[name] = as_key(table.column(own), stage.table, Column(name, _measure_type(table.column(own))))
        self._set_day(table, stage.table)
        pending = list(stage.below[None])
        # The list grows as it is read, so the links are visited breadth first.
        for link in pending:
            pending += self._add_link(link)

    def _add_link(self, link: Link) -> list[Link]:
        """Give the link its value, and return the links beyond it that still need one."""
        key, holder = self._graph.foreign_keys[link.foreign_key], link.via or self._stage.table
        target, beyond = self._graph.by_name[key.target], self._stage.below[link.name]
        own = [self._graph.by_name[key.table].column(name) for name in key.columns]
        if self._needs_no_join(link):
            self.values[key_name(link.name)] = as_key(own[0], holder, target.key)
            return []

        # The target's stage is not used within a cycle, where each stage would wait for the other.
        needs_more_joins = not all(map(self._needs_no_join, beyond))
        may_use_stage = needs_more_joins and not self._planner.reaches(key.target, self._stage.table)
        from_stage = self._columns_in_stage(link, self._planner.model.stage(key.target)) if may_use_stage else {}
        # The target's table is joined, unless the foreign key can be matched directly with the target's stage.
        if not (from_stage and references_key(self._graph, key)):
            source = self._planner.rows.relation(
                key.target, link.name, target.dates[:1] if link.name == self._dated else ()
            )
            self._join(source, matches(holder, own, link.name, [target.column(n) for n in key.target_columns]))
            self.values[key_name(link.name)] = column(target.key.name, link.name)
            holder, own = link.name, [target.key]
            self._set_day(target, link.name)
        if not from_stage:
            return beyond
        alias = f"{link.name} stage"
        self._join(sql.table(STAGES, key.target, alias), matches(holder, own, alias, [target.key]))
        self.values |= {own: column(theirs, alias) for own, theirs in from_stage.items()}
        return []

    def _columns_in_stage(self, link: Link, other: Stage) -> dict[str, str]:
        """Return the column of the target's stage for the link and for each beyond it, or nothing if one is lacking."""
        their_keys = {(): other.table} | {other.path(each.name): each.name for each in other.links}
        their_day = self._planner.model.dated_link(other.table)
        to_their_day = their_day and other.path(None if their_day == other.table else their_day)
        passed = {each.name for each in self._stage.passed}
        columns = {}
        # Each link comes with its path from the target. The list grows as it is read.
        pending: list[tuple[str, Path]] = [(link.name, ())]
        for name, path in pending:
            if name not in passed:
                if path not in their_keys:
                    return {}
                columns[key_name(name)] = key_name(their_keys[path])
            if name == self._dated:
                if path != to_their_day:
                    return {}
                columns[calendar.KEY.name] = calendar.KEY.name
            pending += [(further.name, (*path, further.foreign_key)) for further in self._stage.below[name]]
        return columns

    def _set_day(self, table: Table, alias: str) -> None:
        if alias == self._dated:
            self.values[calendar.KEY.name] = calendar.day_of(table, alias, self._graph.timezone)

    def _needs_no_join(self, link: Link) -> bool:
        return link in self._ends and self._planner.holds_target_key(self._graph.foreign_keys[link.foreign_key])

    def _join(self, source: Expression, condition: Expression) -> None:
        self.joins.append(exp.Join(this=source, side="LEFT", on=condition))
