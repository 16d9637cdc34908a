"""How often a build looks at its sources."""

import signal
import threading
from collections import Counter

import dagster as dg
import pytest

from uss_dagster import build_definitions
from uss_dagster.build import discovery
from uss_dagster.lake.models import saved_model
from uss_dagster.orchestration import gold_assets, launch, metadata
from uss_dagster.settings.load import load_settings
from uss_dagster.star.build import StarBuild
from uss_dagster_tests.orchestration.test_assets import materialized, run
from uss_dagster_tests.support.site import Site


@pytest.fixture
def looks(monkeypatch):
    """The number of discoveries of each schema. Every discovery begins by listing the schema's files."""
    counts, schema_files = Counter(), discovery.schema_files

    def counting(lake, layer, schema):
        counts[schema] += 1
        return schema_files(lake, layer, schema)

    monkeypatch.setattr(discovery, "schema_files", counting)
    return counts


@pytest.fixture
def shop(tmp_path):
    site = Site(tmp_path, schema="shop").configure(history=True)
    site.put("t.csv", "id,v\n1,a\n", "landing")
    return site


def uss_build(site, *schemas):
    return launch.materialize(site.file, load_settings(site.file), schemas, {})


def test_uss_build_discovers_once(shop, looks):
    report = uss_build(shop, "shop")

    assert (report.errors, looks) == ([], {"shop": 1})
    assert shop.rows("SELECT id, v FROM {history}.t") == [(1, "a")]
    assert saved_model(shop.lake, "shop") == shop.model()


def test_uss_build_loads_the_snapshot_that_it_discovered(site, database, looks, monkeypatch):
    database("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    site.source(database)
    assemble = discovery.assemble

    def after_a_change(*arguments):
        assert site.lake.is_locked(site.schema)
        database("INSERT INTO t VALUES (2)")
        return assemble(*arguments)

    monkeypatch.setattr(discovery, "assemble", after_a_change)

    assert (uss_build(site, site.schema).errors, looks) == ([], {site.schema: 1})
    assert site.rows("SELECT id FROM {bronze}.t") == [(1,)]


def test_a_later_schema_is_not_locked_before_its_turn(shop, looks, monkeypatch):
    shop.lake.write("landing/till/t.csv", b"id\n1\n")
    locked, assemble = [], discovery.assemble

    def noting_locks(schema, *arguments):
        locked.append((schema, shop.lake.is_locked("till")))
        return assemble(schema, *arguments)

    monkeypatch.setattr(discovery, "assemble", noting_locks)

    assert uss_build(shop, "till", "shop").errors == []
    assert locked == [("shop", False), ("till", False), ("till", True)]


def test_a_failed_discovery_is_reported_by_the_run_and_holds_no_other_schema_back(shop, looks):
    shop.set(schemas=shop.settings["schemas"] | {"empty": {}})

    report = uss_build(shop, "empty", "shop")

    assert ["The schema empty has no tables" in str(error) for error in report.errors] == [True]
    assert looks["empty"] == 1
    assert ("silver", "shop", "bridge") in [table.key for table in report.tables]


def test_a_run_discovers_once_for_star_and_history(shop, looks):
    definitions = build_definitions(shop.file)
    looks.clear()

    assert "history/shop/t" in materialized(run(definitions))
    assert looks == {"shop": 1}

    # On its own, history looks at the source, and so notices a table that bronze does not have yet.
    shop.put("u.csv", "id\n1\n", "landing")
    [failure] = run(definitions, "history/shop/t").get_step_failure_events()
    assert "Bronze lacks u" in failure.step_failure_data.user_failure_data.description
    assert looks == {"shop": 2}


@pytest.mark.parametrize("moment", ["before the run", "in the step"])
def test_an_interrupt_stops_the_build_and_releases_the_lock(shop, monkeypatch, moment):
    is_busy = threading.Event()

    def endless(star, _names, **_options):
        is_busy.set()
        star._engine.session.fetch("SELECT max(hash(range)) FROM range(100000000000)")

    def interrupted(*_arguments, **_options):
        # The build has come this far without Dagster.
        assert is_busy.wait(30)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(StarBuild, "check", endless)
    monkeypatch.setattr(
        *(dg, "materialize") if moment == "before the run" else (metadata, "model_metadata"), interrupted
    )

    # The traceback is kept, so that it is not the garbage collector that releases the lock.
    with pytest.raises(KeyboardInterrupt) as _kept:
        uss_build(shop, "shop")
    assert not shop.lake.is_locked("shop")
    assert not shop.manifest().tables


def test_gold_that_reads_only_another_schema_does_not_wait_for_the_started_build(shop, monkeypatch):
    shop.lake.write("landing/till/t.csv", b"id\n7\n")
    (shop.folder / "reports").mkdir()
    (shop.folder / "reports" / "ids.sql").write_text("SELECT id FROM silver_till.t")
    shop.configure(history=False, gold_sql="reports")
    build_gold = gold_assets.build_gold

    def unless_locked(project, schema, names):
        assert not project.lake.is_locked(schema), "This step would wait for ever."
        return build_gold(project, schema, names)

    monkeypatch.setattr(gold_assets, "build_gold", unless_locked)

    assert uss_build(shop, "till", "shop").errors == []
    assert shop.rows("SELECT id FROM {gold}.ids") == [(7,)]
