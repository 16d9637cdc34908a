"""With `refresh: changes`, bronze equals a whole read of PostgreSQL after every kind of change.

A transaction in any database of a server can make a refresh read rows again. So tests on the shared server do not count
the rows that a refresh reads.
"""

import json
import random
from pathlib import Path

import duckdb
import pytest
import yaml

from uss_dagster.lake.parts import pieces
from uss_dagster.notifications.events import TableBuilt
from uss_dagster.orchestration.metadata import table_metadata
from uss_dagster.sources.part_sizes import merged
from uss_dagster.sources.postgres import changes, deletes, snapshot
from uss_dagster.subset.run import Request, Subset
from uss_dagster_tests.support.follower import Follower

THINGS = """
CREATE TABLE t (id int PRIMARY KEY, n int, note text); INSERT INTO t SELECT i, i, 'a' FROM generate_series(1, 40) i;
"""


@pytest.fixture
def follower(site, database, caplog):
    return Follower(site, database, caplog)


def work(event):
    return event.rows_read, event.parts_written


def test_only_the_parts_that_a_change_reaches_are_written(follower, database):
    database(THINGS)
    first = follower.refresh()["t"]
    assert (work(first), [part.rows for part in first.stored.parts]) == ((40, 4), [10] * 4)

    database("UPDATE t SET n = n WHERE id = 1")
    same = follower.refresh()["t"]
    assert (same.parts_written, same.stored.version) == (0, first.stored.version)

    database("UPDATE t SET n = n, note = 'b' WHERE id = 2")
    updated = follower.refresh()["t"]
    assert updated.parts_written == 1
    assert [list(part.updated) for part in updated.stored.parts if part.updated] == [["note"]]

    database("INSERT INTO t VALUES (41); DELETE FROM t WHERE id BETWEEN 11 AND 21; UPDATE t SET id = 0 WHERE id = 22")
    moved = follower.refresh()["t"]
    assert (moved.parts_written, sorted(part.rows for part in moved.stored.parts)) == (2, [2, 8, 10, 10])
    assert not follower.reasons

    for change, parts in (("DELETE FROM t WHERE id > 5", 1), ("DELETE FROM t", 1), (THINGS.partition(";")[2], 4)):
        database(change)
        assert len(pieces(follower.refresh()["t"].stored)) == parts
        assert not follower.reasons


def test_a_whole_read_after_a_long_transaction_names_it(follower, database, monkeypatch):
    monkeypatch.setattr(changes, "FEW_ROWS", 20)
    with database.connect() as slow:
        slow.cursor().execute("SELECT pg_current_xact_id()")
        database(THINGS)
        follower.refresh(compare=False)
        slow.commit()

    assert work(follower.refresh(compare=False)["t"]) == (40, 0)
    assert "a transaction which was open during the last build" in follower.reasons["t"]


def test_late_commits_savepoints_and_rollbacks(follower, database):
    database(THINGS)
    with database.connect() as slow, database.connect() as undone:
        slow.cursor().execute(
            """UPDATE t SET n = -1 WHERE id = 1; SAVEPOINT a; INSERT INTO t VALUES (50); DELETE FROM t WHERE id = 20;
               RELEASE a; SAVEPOINT b; UPDATE t SET n = -3 WHERE id = 3; ROLLBACK TO b"""
        )
        undone.cursor().execute("UPDATE t SET n = -4 WHERE id = 4")
        for _ in range(2):
            database("UPDATE t SET n = n + 1 WHERE id = 30")
            follower.refresh(compare=False)
        slow.commit()
    database("VACUUM FREEZE t")
    follower.refresh()

    assert not follower.reasons
    assert follower.site.rows("SELECT id FROM {bronze}.t WHERE n < 0 OR n IS NULL OR id = 20 ORDER BY 1") == [
        (1,),
        (50,),
    ]


def with_value(kind, value):
    return f"CREATE TABLE $ (id int PRIMARY KEY, v {kind}); INSERT INTO $ VALUES (1, {value}), (2, NULL)"


PLAIN = with_value("int", 1)
DEFERRED = "CREATE TABLE $ (id int PRIMARY KEY DEFERRABLE, v int); INSERT INTO $ VALUES (1, 1), (2, 2)"
PARTED = """CREATE TABLE $ (id int PRIMARY KEY, v int) PARTITION BY RANGE (id); CREATE SCHEMA $;
    CREATE TABLE $.a PARTITION OF $ FOR VALUES FROM (0) TO (10); CREATE TABLE $.b PARTITION OF $ DEFAULT;
    CREATE TABLE $.c (id int PRIMARY KEY, v int); INSERT INTO $.c VALUES (1, 7); INSERT INTO $ VALUES (1, 1), (11, 2)"""
DEFINED = "its columns, their types or its key have changed"
# For each table: how it is made, how it changes, and why it must then be read whole. `$` stands for its name.
CASES = {
    "defaulted": (PLAIN, "ALTER TABLE $ DROP v, ADD v int DEFAULT 5", DEFINED),
    "swapped_names": (
        f"{PLAIN}; ALTER TABLE $ ADD w int",
        "ALTER TABLE $ RENAME v TO x; ALTER TABLE $ RENAME w TO v; ALTER TABLE $ RENAME x TO w",
        DEFINED,
    ),
    "computed": (
        f"{PLAIN}; ALTER TABLE $ ADD g int GENERATED ALWAYS AS (v + 1)",
        "ALTER TABLE $ ALTER g SET EXPRESSION AS (v + 2)",
        DEFINED,
    ),
    "labelled": (
        "CREATE TYPE $_e AS ENUM ('a'); CREATE DOMAIN $_d AS $_e; CREATE TYPE $_c AS (d $_d[]);"
        + with_value("$_c", "'({a})'"),
        "ALTER TYPE $_e RENAME VALUE 'a' TO 'b'",
        DEFINED,
    ),
    "spanned": (
        "CREATE TYPE $_e AS ENUM ('a'); CREATE TYPE $_r AS RANGE (subtype = $_e);"
        + with_value("$_r_multirange", "'{[a,a]}'"),
        "ALTER TYPE $_e RENAME VALUE 'a' TO 'b'",
        DEFINED,
    ),
    "composite": (
        "CREATE TYPE $_c AS (a int);" + with_value("$_c", "'(1)'"),
        "ALTER TYPE $_c ADD ATTRIBUTE b int",
        DEFINED,
    ),
    "truncated": (PLAIN, "TRUNCATE $; INSERT INTO $ VALUES (3)", "truncated"),
    "swapped": (
        PARTED,
        "ALTER TABLE $ DETACH PARTITION $.a; ALTER TABLE $ ATTACH PARTITION $.c FOR VALUES FROM (0) TO (10)",
        "partitions have changed",
    ),
    "partitioned": (PARTED, "UPDATE $ SET id = 12 WHERE id = 1", None),
    "inherited": (f"{PLAIN}; CREATE TABLE $_child () INHERITS ($)", "INSERT INTO $_child VALUES (1)", "inherit"),
    "keyless": ("CREATE TABLE $ (v int)", "INSERT INTO $ VALUES (1), (1)", "no primary key"),
    "declared": ("CREATE TABLE $ (id int)", "INSERT INTO $ VALUES (1), (1)", "may not be unique"),
    "indexed": ("CREATE TABLE $ (id int NOT NULL UNIQUE); INSERT INTO $ VALUES (1)", "UPDATE $ SET id = 2", None),
    "nullable": ("CREATE TABLE $ (id int UNIQUE)", "INSERT INTO $ VALUES (NULL), (NULL)", "may not be unique"),
    "partly": (
        "CREATE TABLE $ (id int NOT NULL); CREATE UNIQUE INDEX ON $ (id) WHERE id > 1",
        "INSERT INTO $ VALUES (1), (1)",
        "may not be unique",
    ),
    "deferred": (DEFERRED, "UPDATE $ SET id = 3 - id", None),
    "unchecked": (
        DEFERRED,
        "DELETE FROM $ WHERE id = 2; SET session_replication_role = replica; INSERT INTO $ VALUES (1, 9);"
        "RESET session_replication_role",
        "has duplicates",
    ),
    "shown": ("CREATE VIEW $ AS SELECT 1 AS id", "CREATE OR REPLACE VIEW $ AS SELECT 2 AS id", "view"),
    "secured": (PLAIN, "ALTER TABLE $ ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON $ USING (id = 1)", "row security"),
    "named": (
        "CREATE SEQUENCE $_a;" + with_value("regclass", "'$_a'"),
        "ALTER SEQUENCE $_a RENAME TO $_b",
        "names of database",
    ),
    "bulk": (PLAIN, "INSERT INTO $ SELECT generate_series(3, 30)", "cheaper"),
    "nan_comes": (with_value("numeric(5, 2)", 1), "UPDATE $ SET v = 'NaN' WHERE id = 2", None),
    "nan_goes": (with_value("numeric(5, 2)", "'NaN'"), "DELETE FROM $ WHERE id = 1", None),
    "nan_stays": (with_value("numeric(5, 2)", "'NaN'"), "INSERT INTO $ VALUES (3, 'NaN')", None),
    "infinity_comes": (
        with_value("date", "'2024-01-01'"),
        "INSERT INTO $ VALUES (3, 'infinity'), (4, '0044-03-15 BC')",
        None,
    ),
    "infinity_idle": (with_value("date", "'infinity'"), "SELECT", None),
    "far_date": (with_value("date", "'2024-01-01'"), "INSERT INTO $ VALUES (3, '200000-01-01')", "need the type"),
    "longer": (with_value("numeric", 1.5), "INSERT INTO $ VALUES (3, 1.25)", "need the type"),
    "shorter": (with_value("numeric", 1.25), "DELETE FROM $ WHERE id = 1", "need the type"),
    "as_long": (with_value("numeric", 1.25), "INSERT INTO $ VALUES (3, 7)", None),
    "signed_zero": (with_value("float8", 0), "UPDATE $ SET v = '-0' WHERE id = 1", None),
    "respelled": (
        "CREATE TABLE $ (part numeric PRIMARY KEY, c0 text, place int); INSERT INTO $ VALUES (1.0, 'a'), (2, 'b')",
        """UPDATE $ SET part = 1.00, c0 = E'"\\n,' WHERE part = 1""",
        None,
    ),
}


def test_what_the_marks_on_rows_do_not_show_is_read_whole(site, database, caplog, monkeypatch):
    role, url = database.role("sesame")
    made, changed = (";".join(case[at].replace("$", name) for name, case in CASES.items()) for at in (0, 1))
    database(f"{made}; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    follower = Follower(site, url, caplog, views=True)
    for each in (follower.site, follower.whole):
        each.keys("".join(f"PRIMARY KEY {name}(id);" for name in ("declared", "indexed", "nullable", "partly")))
    follower.refresh(compare=False)
    database(changed)
    monkeypatch.setattr(changes, "FEW_ROWS", 20)
    follower.refresh()

    expected = {name: reason for name, (_, _, reason) in CASES.items() if reason}
    assert follower.reasons.keys() == expected.keys()
    assert not {name: reason for name, reason in follower.reasons.items() if expected[name] not in reason}


KEYS = {
    "whole": "i * 7 - 1000",
    "small": "(i - 200)::smallint",
    "objects": "i::oid",
    "huge": "i * 1e30",
    "decimals": "(i / 4.0 - 30)::numeric(8, 2)",
    "days": "date '1969-06-01' + i",
    "moments": "timestamptz '1969-12-31 23:58:00.5+00' + i * interval '1 s'",
    "uuids": "md5(i::text)::uuid",
    "padded": "('é''' || i)::char(9)",
    "addresses": "inet '10.0.0.0' + i",
    "bytes": "int4send(i)",
    "floats": "i / 3::float8",
}


@pytest.mark.parametrize("most_ranges", [0, 100])
def test_deleted_rows_are_found_among_few_keys_of_any_type(site, database, caplog, monkeypatch, most_ranges):
    keys = KEYS if most_ranges else {"whole": KEYS["whole"]}
    for name, key in keys.items():
        database(
            f"""CREATE TABLE {name} AS SELECT i % 2 AS side, {key} AS id, i FROM generate_series(1, 400) i;
                ALTER TABLE {name} ADD PRIMARY KEY ({"id" if name == "floats" else "side, id"})"""
        )
    follower = Follower(site, database, caplog, part_rows=400)
    follower.refresh(compare=False)
    database(";".join(f"DELETE FROM {name} WHERE i IN (1, 143, 400)" for name in keys))
    for name, value in (("FEWEST_BUCKETS", 40), ("BUCKETS_PER_ROW", 1), ("MOST_RANGES", most_ranges)):
        monkeypatch.setattr(deletes, name, value)
    fetched, copy = {}, snapshot.TableReader.copy

    def counting(reader, transfers, *arguments):
        rows = copy(reader, transfers, *arguments)
        if transfers[-1].column.name == "id":
            fetched[reader.table.name] = rows
        return rows

    monkeypatch.setattr(snapshot.TableReader, "copy", counting)
    follower.refresh()

    assert not follower.reasons
    assert fetched.keys() == keys.keys()
    assert {name for name, rows in fetched.items() if rows > 50} == {"huge", "floats"} & keys.keys()


def test_slices_of_pages_become_parts_that_a_full_build_keeps(site, database, caplog, monkeypatch):
    monkeypatch.setattr(snapshot, "PAGES_PER_SLICE", 1)
    database(
        """CREATE TABLE t (id int PRIMARY KEY, note text);
           INSERT INTO t SELECT i, repeat(E'"\\n', 1 + 400 * (i < 60)::int) FROM generate_series(1, 200) i"""
    )
    follower = Follower(site, database, caplog, part_rows=24)
    first = follower.refresh()["t"].stored
    assert max(len(part.files) for part in first.parts) > 1
    assert max(part.rows for part in first.parts) <= 72

    database("DELETE FROM t WHERE id = 199")
    assert work(follower.refresh(full=True)["t"]) == (199, 1)
    database("UPDATE t SET note = 'b' WHERE id % 50 = 0")
    follower.refresh()
    assert not follower.reasons


def test_a_thousand_refreshes_leave_few_parts_and_write_little():
    chance, sizes, written = random.Random(1), [500_000] * 12, 0
    for _ in range(1000):
        sizes.append(chance.randint(1, 6000))
        groups = merged(sizes, 500_000)
        written += sum(sizes[at] for group in groups if len(group) > 1 or group == [len(sizes) - 1] for at in group)
        sizes = [sum(sizes[at] for at in group) for group in groups]
        assert sum(rows < 250_000 for rows in sizes) <= 7
        assert max(sizes) <= 500_000
    assert written < 8 * (sum(sizes) - 6_000_000)


def test_a_damaged_part_or_position_and_a_changed_setting_mean_a_whole_read(follower, database):
    site = follower.site
    database(THINGS)
    first = follower.refresh(compare=False)["t"].stored
    Path(site.lake.url(first.parts[1].files[0].path)).write_bytes(b"no")
    assert work(follower.refresh()["t"]) == (40, 1)
    assert "missing or damaged" in follower.reasons["t"]

    database("UPDATE t SET n = 0 WHERE id = 1")
    manifest = json.loads(site.lake.read(f"bronze/{site.schema}/_uss/manifest.json").data)
    del manifest["checksum"]
    manifest["tables"]["t"]["position"] = "9" + manifest["tables"]["t"]["position"]
    site.put("_uss/manifest.json", json.dumps(manifest))
    follower.refresh()
    assert follower.reasons == {"t": "its position is damaged."}

    site.set(part_rows=20)
    assert len(follower.refresh(compare=False)["t"].stored.parts) == 2
    site.source(database)
    plain = follower.refresh()["t"].stored
    assert (plain.parts, plain.position, site.manifest("bronze").format) == ((), "", 1)

    site.source(database, refresh="changes").set(part_rows=40)
    assert work(follower.refresh(compare=False)["t"]) == (40, 0)
    assert "did not follow its changes" in follower.reasons["t"]


def test_the_commands_report_parts_and_read_them(follower, database):
    site = follower.site
    database(THINGS)
    follower.refresh(compare=False)
    database("DELETE FROM t WHERE id = 40")
    printed = site.uss("build", "--full", "--stats", "stats.json").stderr
    counts = json.loads((site.folder / "stats.json").read_text())["counts"]["tables"]

    assert "refresh: 39 rows read, 9 of 12 parts written." in printed
    assert counts[f"bronze/{site.schema}/t"] == {
        "rows": 39,
        "written": True,
        "rows_read": 39,
        "parts": 4,
        "parts_written": 1,
    }
    bridge = TableBuilt("silver", site.manifest().tables["bridge"], "", is_new=True)
    assert table_metadata(site.schema, bridge)["stages"].value.splitlines()[2:] == ["| t | 39 |"]
    site.uss("verify")
    assert yaml.safe_load(site.uss("profile", site.schema, "t", "--format", "yaml").stdout)["t"]["n"]["max"] == 39
    with duckdb.connect(site.folder / "lake/catalog.duckdb", read_only=True) as catalog:
        assert catalog.sql(site.sql("FROM {bronze}.t ORDER BY id")).fetchall() == database(
            "SELECT * FROM t ORDER BY id"
        )
    with site.project() as project:
        Subset(project, site.schema, Request(start="t", where=["id % 10 = 1"])).save("cut")
    assert site.rows("SELECT id FROM bronze_cut.t ORDER BY 1") == [(1,), (11,), (21,), (31,)]
