"""Bridge rules 1 and 3 to 5: which keys each stage carries, and along which path."""

from collections import deque
from collections.abc import Iterator, Mapping

from uss_dagster.model.limits import check_bridge
from uss_dagster.model.names import LONGEST_NAME, RESERVED_TABLES, free_name, plain_name
from uss_dagster.model.schema import Choice, KeyGraph, Link, Role, Stage, key_name

# For each table, its foreign keys that take part in rule 3, with their targets.
Edges = Mapping[str, Mapping[int, str]]


def trace(graph: KeyGraph) -> tuple[tuple[Role, ...], tuple[Stage, ...]]:
    """The roles of a key graph, and a stage for each of its tables."""
    namer = _RoleNamer(graph)
    edges, held = _split_keys(graph, namer)
    trees, count = {}, 0
    for table in edges:
        trees[table] = Stage(table, _shortest_paths(table, edges))
        count += len(trees[table].links)
        check_bridge(graph, len(edges), count)

    roles: list[Role] = []
    # The links that each role adds beyond its own.
    brought: dict[str, list[Link]] = {}
    for role in (role for table in held for role in held[table]):
        roles.append(role)
        brought[role.name] = []
        names: dict[str | None, str] = {None: role.name}
        for link in trees[role.table].links if role.kind == "declared" else ():
            names[link.name] = namer.name(f"{role.name}__{link.name}", link.name)
            roles.append(Role(names[link.name], link.name, link.foreign_key, "brought"))
            brought[role.name].append(Link(names[link.name], link.foreign_key, names[link.via]))
        check_bridge(graph, len(edges) + len(roles), count)

    stages = []
    for table, tree in trees.items():
        links = list(tree.links)
        for via in (None, *(link.name for link in tree.links)):
            for role in held[via or table]:
                links += [Link(role.name, role.foreign_key, via), *brought[role.name]]
        stages.append(tuple(links))
        count += len(links) - len(tree.links)
        check_bridge(graph, len(edges), count)
    pairs = zip(trees.values(), stages, strict=True)
    return tuple(roles), tuple(Stage(tree.table, links, tuple(_choices(tree, edges))) for tree, links in pairs)


def edges_and_roles(graph: KeyGraph) -> tuple[Edges, list[Role]]:
    """Without the roles that declared ones bring."""
    edges, held = _split_keys(graph, _RoleNamer(graph))
    return edges, [role for roles in held.values() for role in roles]


class _RoleNamer:
    def __init__(self, graph: KeyGraph) -> None:
        self._graph = graph
        declared = (key.declared_role for key in graph.foreign_keys if key.declared_role)
        self._taken = {*RESERVED_TABLES, *graph.by_name, *declared}

    def name(self, wanted: str, table: str) -> str:
        name = plain_name(wanted)
        # The role's view renames the key, which must not meet a column of the table.
        if len(wanted) > LONGEST_NAME or any(
            column.name == key_name(name) for column in self._graph.by_name[table].columns
        ):
            self._taken.add(name)
        name = free_name(name, wanted, self._taken)
        self._taken.add(name)
        return name


def _split_keys(graph: KeyGraph, namer: _RoleNamer) -> tuple[Edges, dict[str, list[Role]]]:
    """Each linked foreign key is either an edge for rule 3 or a role of the table that holds it."""
    edges: dict[str, dict[int, str]] = {}
    roles: dict[str, list[Role]] = {}
    for table, keys in graph.linked_keys.items():
        edges[table], roles[table] = {}, []
        targets = {table}
        for index, key in keys.items():
            if key.declared_role:
                roles[table].append(Role(key.declared_role, key.target, index, "declared"))
            elif key.target in targets:
                name = namer.name(f"{table}__{'_'.join(key.columns)}", key.target)
                roles[table].append(Role(name, key.target, index, "self" if key.target == table else "parallel"))
            else:
                edges[table][index] = key.target
            # A declared role counts as the first key too, so that it promotes no parallel one.
            targets.add(key.target)
    return edges, roles


def _shortest_paths(start: str, edges: Edges, avoiding: str | None = None) -> tuple[Link, ...]:
    """Breadth first, and keys in order: the first path to reach a table is the one that rule 3 picks."""
    links = []
    seen, queue = {start, avoiding}, deque([start])
    while queue:
        table = queue.popleft()
        for index, target in edges[table].items():
            if target not in seen:
                seen.add(target)
                queue.append(target)
                links.append(Link(target, index, None if table == start else table))
    return tuple(links)


def _choices(tree: Stage, edges: Edges) -> Iterator[Choice]:
    chosen = {link.name: link.foreign_key for link in tree.links}
    rival_keys: dict[str, list[tuple[str | None, int]]] = {}
    for via in (None, *chosen):
        for index, target in edges[via or tree.table].items():
            if target != tree.table and chosen[target] != index:
                rival_keys.setdefault(target, []).append((via, index))

    for target, keys in rival_keys.items():
        approach = tree
        if any(chosen[target] in tree.path(via) for via, _ in keys):
            # The best way to such a key passes the target itself, and a path never returns to a table.
            approach = Stage(tree.table, _shortest_paths(tree.table, edges, avoiding=target))
        rivals = [(*approach.path(via), index) for via, index in keys if via in approach.below]
        if rivals:
            yield Choice(target, tree.path(target), tuple(sorted(rivals, key=lambda path: (len(path), path))))
