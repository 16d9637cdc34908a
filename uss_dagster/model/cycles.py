"""An order for tables that may need each other."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter


def in_groups(needs: Mapping[str, Iterable[str]]) -> list[list[str]]:
    """Each group comes after those that it needs. Tables that are in a cycle share one.

    >>> in_groups({"line": ["store"], "store": ["staff"], "staff": ["store", "staff"]})
    [['store', 'staff'], ['line']]
    """
    leader = {name: name for name in needs}
    while True:
        graph: dict[str, dict[str, None]] = {}
        for name, needed in needs.items():
            others = (leader[each] for each in needed if each in leader and leader[each] != leader[name])
            graph.setdefault(leader[name], {}).update(dict.fromkeys(others))
        try:
            return [
                [name for name in needs if leader[name] == first] for first in TopologicalSorter(graph).static_order()
            ]
        except CycleError as error:
            cycle = error.args[1]
            leader = {name: cycle[0] if first in cycle else first for name, first in leader.items()}
