from itertools import pairwise
from random import Random

import pytest

from uss_dagster.build.run import build_schema
from uss_dagster.errors import UssError
from uss_dagster_tests.support.generated import decide_paths, install, random_schema
from uss_dagster_tests.support.oracle import Key, Schema, Table, assert_star
from uss_dagster_tests.support.rounds import seeds
from uss_dagster_tests.support.site import Built


def orphans(schema):
    """Return the numbers of rows and of values that find no target, for each foreign key that has any."""
    counts = []
    for key in set(schema.keys):
        own, target = schema.tables[key.table], schema.tables[key.target]
        found = {target.values(row, key.target_columns) for row in target.rows}
        values = (own.values(row, key.columns) for row in own.rows)
        if lost := [value for value in values if None not in value and value not in found]:
            counts.append((len(lost), len(set(lost))))
    return sorted(counts)


def check(site, seed, *, with_paths=False):
    random = Random(seed)
    schema = random_schema(random)
    unlinked = [key for key in schema.keys if key not in schema.roles.values() and random.random() < 0.1]
    schema.keys = [key for key in schema.keys if key not in unlinked]
    if with_paths:
        decide_paths(random, schema)
    install(site, schema, unlinked)
    built = site.build()

    assert_star(site, schema)
    assert sorted((finding.rows, finding.values) for finding in built.findings) == orphans(schema)
    for name in schema.tables:
        assert len(set(keys := schema.row_keys(name))) == len(keys)


@pytest.mark.parametrize("seed", seeds(40))
def test_every_link_is_a_walk_along_its_path(site, seed):
    check(site, seed)


@pytest.mark.parametrize("seed", seeds(10, start=40))
def test_the_plans_for_large_tables_give_the_same(site, seed, monkeypatch):
    monkeypatch.setattr("uss_dagster.lake.tables.LARGE_ROWS", 0)
    check(site, seed)


@pytest.mark.parametrize("seed", seeds(16, start=200))
def test_decided_paths_are_walked_in_place_of_the_shortest(site, seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr("uss_dagster.lake.tables.LARGE_ROWS", 0)
    check(site, seed, with_paths=True)


def test_a_null_on_the_way_keeps_the_row_of_a_large_table(any_site, monkeypatch):
    monkeypatch.setattr("uss_dagster.lake.tables.LARGE_ROWS", 0)
    references = {"a": [1, 2], "b": [1, None], "c": [2, 1], "d": [1, 1], "e": [None, None]}
    tables = {name: Table(["id", "next"], list(enumerate(each, 1)), ("id",)) for name, each in references.items()}
    schema = Schema(tables, [Key(child, ("next",), parent, ("id",)) for child, parent in pairwise(tables)])
    install(any_site, schema)
    any_site.build()

    assert_star(any_site, schema)


def test_the_stage_of_a_large_table_shows_its_orphans(any_site, monkeypatch):
    monkeypatch.setattr("uss_dagster.lake.tables.LARGE_ROWS", 0)
    references = {"a": [1, 7, 7, None], "b": [1, None], "c": [1, 8], "d": [None]}
    tables = {name: Table(["id", "next"], list(enumerate(each, 1)), ("id",)) for name, each in references.items()}
    tables["d"].rows.append((2, 1))
    install(any_site, Schema(tables, [Key(child, ("next",), parent, ("id",)) for child, parent in pairwise(tables)]))
    expected = [("a(next) -> b(id)", 2, ("7",)), ("c(next) -> d(id)", 1, ("8",))]

    first, second = any_site.build(), any_site.build()

    assert [(each.subject, each.rows, each.samples) for each in first.findings] == expected
    assert (second.findings, second.written) == (first.findings, set())


def test_a_bad_key_does_not_hide_the_orphans_of_a_large_table(site, monkeypatch):
    monkeypatch.setattr("uss_dagster.lake.tables.LARGE_ROWS", 0)
    rows = {"a": [(1, 7)], "b": [(1, 1)], "c": [(1, 1), (1, 1)]}
    tables = {name: Table(["id", "next"], each, ("id",)) for name, each in rows.items()}
    install(site, Schema(tables, [Key(child, ("next",), parent, ("id",)) for child, parent in pairwise(tables)]))
    events = []

    with site.project() as project, pytest.raises(UssError, match="has duplicates"):
        events.extend(build_schema(project, site.schema))

    assert [finding.fault for finding in Built(events).findings] == ["orphans", "duplicate key"]


@pytest.mark.parametrize("seed", [101, 102])
def test_on_trino(trino_site, seed):
    check(trino_site, seed, with_paths=seed == 102)


def test_a_wide_table_without_a_key(any_site):
    schema = Schema({"wide": Table([f"c{at}" for at in range(300)], [tuple(range(300))] * 2)}, [])
    install(any_site, schema)
    any_site.build()

    assert_star(any_site, schema)


def test_more_joins_than_one_query_on_trino_takes(trino_site, monkeypatch):
    monkeypatch.setattr("uss_dagster.engines.trino.split.MOST_JOINS", 2)
    names = [f"t{at}" for at in range(6)]
    tables = {name: Table(["id", "next"], [(1, 2), (2, 1), (3, None)], ("id",)) for name in names}
    schema = Schema(tables, [Key(name, ("next",), names[at - 1], ("id",)) for at, name in enumerate(names)])
    install(trino_site, schema)
    trino_site.build()

    assert_star(trino_site, schema)
