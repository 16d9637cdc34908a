"""Which foreign keys a subset follows, in which direction, and in which phase."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from uss_dagster.model.keys import type_problems
from uss_dagster.model.schema import ForeignKey, KeyGraph


@dataclass(frozen=True)
class Step:
    key: ForeignKey
    is_down: bool
    # On the table that it fetches.
    where: str = ""
    select: tuple[str, ...] = ()

    @property
    def source(self) -> str:
        return self.key.target if self.is_down else self.key.table

    @property
    def target(self) -> str:
        return self.key.table if self.is_down else self.key.target


@dataclass(frozen=True)
class Route:
    """Each phase follows its steps from all rows that are there, until they bring no more."""

    start: str
    phases: tuple[tuple[Step, ...], ...]
    select: tuple[str, ...] = ()
    where: str = ""

    @property
    def steps(self) -> list[Step]:
        return [step for phase in self.phases for step in phase]

    def columns(self, table: str) -> set[str] | None:
        """Those that some way into the table selects. None is all."""
        lists = [step.select for step in self.steps if step.target == table] + [self.select] * (table == self.start)
        return {name for names in lists for name in names} if lists and all(lists) else None

    def lines(self) -> Iterator[tuple[int, str, str, str, str]]:
        for number, phase in enumerate(self.phases, 1):
            for step in phase:
                what = f"{'children' if step.is_down else 'parents'} in {step.target}"
                yield number, step.source, what, step.key.name, step.where


def named_keys(graph: KeyGraph) -> KeyGraph:
    """Each foreign key has a name that is free in both its tables. One whose values cannot match is left out."""
    taken = {table.name: {column.original for column in table.columns} for table in graph.tables}
    keys: list[ForeignKey] = []
    for key in graph.foreign_keys:
        if not type_problems(replace(graph, foreign_keys=(replace(key, unlinked=False),))):
            plain, used = f"{key.table}_{'_'.join(key.columns)}_fkey", taken[key.table] | taken[key.target]
            options = (key.name, plain, f"{plain}_{key.target}", f"{plain}_{len(keys)}")
            keys.append(replace(key, name=next(name for name in options if name and name not in used)))
            for table in (key.table, key.target):
                taken[table].add(keys[-1].name)
    return replace(graph, foreign_keys=tuple(keys))


def default_route(graph: KeyGraph, start: str) -> Route:
    steps = [Step(key, is_down) for is_down in (True, False) for key in graph.foreign_keys]
    down = followed([step for step in steps if step.is_down], [start])
    up = followed([step for step in steps if not step.is_down], [start, *(step.target for step in down)])
    return Route(start, (down, up))


def followed(steps: Sequence[Step], tables: Sequence[str]) -> tuple[Step, ...]:
    """The steps that can be reached from these tables, nearest first."""
    reached, found = list(dict.fromkeys(tables)), []
    for table in reached:
        found += (own := [step for step in steps if step.source == table])
        reached += dict.fromkeys(step.target for step in own if step.target not in reached)
    return tuple(found)
