"""What users stored with release 0.1.0 still opens, and a rebuild changes none of its rows or keys.

`make_lake.py` describes the archive. Expected values come from plain SQL on the files that were loaded into it.
"""

import csv
import json
import tarfile
from collections import Counter
from datetime import datetime
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest
import yaml
from pydbml import PyDBML

from uss_dagster.lake.parts import of_parts
from uss_dagster_tests.history.loads import bronze_part, load_history
from uss_dagster_tests.support.servers import REPOSITORY
from uss_dagster_tests.support.site import Site

DAYS = ["2026-01-01", "2026-02-01", "2026-03-01"]
TOTALS = ["--measure", "sum(sales.amount) AS sales", "sum(repairs.fee) AS repairs", "--by", "customers.city"]
TOTALS_SQL = """
    SELECT city, sales, repairs
    FROM (SELECT city, sum(amount) AS sales FROM sales JOIN orders USING (order_id) JOIN customers USING (customer_id)
          GROUP BY city)
    FULL JOIN (SELECT city, sum(fee) AS repairs FROM repairs JOIN customers USING (customer_id) GROUP BY city)
    USING (city)"""


@pytest.fixture
def old(tmp_path):
    """The released project, unpacked."""
    site = Site(tmp_path, schema="bikes")
    with tarfile.open(Path(__file__).with_name("lake.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return site


def expected(site, query, day=DAYS[-1]):
    """Run plain SQL on one load's input files, and return its rows as sorted text."""
    with duckdb.connect() as database:
        for file in (site.folder / "inputs" / day).iterdir():
            database.read_parquet(str(file)).create_view(file.stem)
        return sorted(["" if value is None else str(value) for value in row] for row in database.sql(query).fetchall())


def printed(site, *command):
    """Run a command, and return its rows as sorted text."""
    return sorted(list(csv.reader(site.uss(*command, "--format", "csv").stdout.splitlines()))[1:])


def every_table(site):
    """Return the columns and the rows of each table in each layer, by its SQL name.

    A calendar gains columns at a rebuild, so only those that it had in the release are read.
    """
    columns = {"calendar": "date, year, quarter, month, week, weekday, _key_calendar"}
    with site.reader() as read:
        _, views = read("SELECT schema_name, view_name FROM duckdb_views() WHERE NOT internal")
        tables = {
            f"{schema}.{view}": read(f"SELECT {columns.get(view, '*')} FROM {schema}.{view}") for schema, view in views
        }
    return {name: (columns, Counter(rows)) for name, (columns, rows) in tables.items()}


def test_it_answers_questions_before_a_rebuild(old):
    assert printed(old, "query", "bikes", *TOTALS) == expected(old, TOTALS_SQL)
    assert printed(old, "query", "depot", "--measure", "sum(stock.pieces)", "--by", "parts.part") == [
        ["007", "15"],
        ["012", "400"],
    ]
    assert printed(old, "query", "porto", *TOTALS) == expected(old, f"{TOTALS_SQL} WHERE city = 'Porto'")


def test_it_answers_questions_about_the_past_before_a_rebuild(old):
    answers = [printed(old, "query", "bikes", *TOTALS, "--as-of", f"{day}T12:00") for day in DAYS]

    assert answers == [expected(old, TOTALS_SQL, day) for day in DAYS]
    assert answers[0] != answers[1] != answers[2]


def test_sql_reads_every_layer_before_a_rebuild(old):
    same_rows = {
        "FROM bronze_bikes.repairs": "FROM repairs",
        "SELECT sum(sales__amount) FROM silver_bikes.bridge": "SELECT sum(amount) FROM sales",
        "SELECT sum(sales) FROM gold_bikes.monthly": "SELECT sum(amount) FROM sales",
        "SELECT customer_id, name, city FROM history_bikes.customers WHERE is_valid": "FROM customers",
        "SELECT status, rows FROM bronze_depot._loads": "VALUES ('loaded', 3), ('loaded', 3)",
    }

    for ours, plain in same_rows.items():
        assert printed(old, "sql", ours) == expected(old, plain)


def test_it_is_exported_before_a_rebuild(old):
    tables = {(table.schema, table.name) for table in PyDBML(old.uss("export", "bikes", "dbml").stdout).tables}

    assert {("bronze_bikes", "sales"), ("silver_bikes", "sales"), ("silver_bikes", "bridge")} <= tables
    assert "repairs" in old.uss("export", "bikes", "html").stdout


def test_it_is_profiled_before_a_rebuild(old):
    profile = yaml.safe_load(old.uss("profile", "bikes", "customers", "--format", "yaml").stdout)
    figures = [str(profile["customers"]["city"][name]) for name in ("count", "distinct", "min", "max")]

    assert [figures] == expected(old, "SELECT count(*), count(DISTINCT city), min(city), max(city) FROM customers")


def test_it_is_cut_into_subsets_before_a_rebuild(old):
    lines = old.uss("subset", "bikes", "--start", "orders", "--filter", "customer_id=61").stdout.splitlines()

    assert sorted([str(json.loads(line)["order_id"])] for line in lines) == expected(
        old, "SELECT order_id FROM orders WHERE customer_id = 61"
    )


def test_a_rebuild_changes_no_row_and_no_key(old):
    before = every_table(old)
    report = old.uss("build").stderr
    after = every_table(old)

    assert {name.split(".")[0] for name in before} == {
        *(f"{layer}_{schema}" for layer in ("bronze", "silver") for schema in ("bikes", "depot", "porto")),
        "history_bikes",
        "gold_bikes",
    }
    # Unpacking gave the dropped files new change times, so the register lists them once more.
    assert len(after.pop("bronze_depot._loads")[1]) >= len(before.pop("bronze_depot._loads")[1])
    assert after == before
    assert "0 inserted, 0 changed, 0 deleted" in report
    with duckdb.connect(old.folder / "lake/catalog.duckdb", read_only=True) as catalog:
        assert Counter(catalog.sql("FROM silver_bikes.bridge").fetchall()) == before["silver_bikes.bridge"][1]


def test_its_history_goes_on(old):
    versions = "SELECT technical_key, customer_id, city, date_from FROM history_bikes.customers"
    before = set(old.rows(versions))
    file = old.folder / "lake/bronze/bikes/customers/part-0.parquet"
    moved = "SELECT * REPLACE (if(customer_id = 1, 'Oslo', city) AS city) FROM customers"
    duckdb.read_parquet(str(old.folder / "inputs" / DAYS[-1] / "customers.parquet")).query(
        "customers", moved
    ).write_parquet(str(file))
    old.uss("build", "bikes", "--at", "2026-04-01")
    after = set(old.rows(versions))

    assert before < after
    assert [row[1:3] for row in after - before] == [(1, "Oslo")]
    assert printed(old, "query", "bikes", *TOTALS, "--as-of", "2026-02-15") == expected(old, TOTALS_SQL, DAYS[1])


def test_its_history_moves_to_parts_and_back(old):
    versions = "FROM history_bikes.customers ORDER BY technical_key"
    before, model, bronze = old.rows(versions), old.model(), old.manifest("bronze").tables
    customers, rows = bronze["customers"], pq.read_table(old.folder / "inputs" / DAYS[-1] / "customers.parquet")
    parts = [bronze_part(old, "customers", customers.columns, half) for half in (rows[:20], rows[20:])]

    load_history(old, model, bronze | {"customers": of_parts(parts[0], parts)}, datetime(2026, 4, 1))
    assert (old.manifest("history").format, old.rows(versions)) == (2, before)
    assert printed(old, "query", "bikes", *TOTALS, "--as-of", "2026-02-15") == expected(old, TOTALS_SQL, DAYS[1])
    old.uss("verify", "bikes")

    load_history(old, model, bronze, datetime(2026, 5, 1))
    assert (old.manifest("history").format, old.rows(versions)) == (1, before)


def test_it_moves_into_parts_and_out_of_them(old, database):
    database((REPOSITORY / "uss_dagster/demo/bikes.sql").read_text().partition("INSERT")[0])
    for file in (old.folder / "inputs" / DAYS[-1]).iterdir():
        rows = duckdb.read_parquet(str(file)).fetchall()
        database(f"INSERT INTO {file.stem} VALUES {', '.join(['%s'] * len(rows))}", rows)
        (old.folder / "lake/bronze/bikes" / file.stem / "part-0.parquet").unlink()
    old.settings = yaml.safe_load(old.file.read_text())
    star = "FROM {silver}.bridge ORDER BY ALL"
    before = old.rows(star)

    for refresh, version in (("changes", 2), ("full", 1)):
        old.source(database, refresh=refresh).set(part_rows=150).build()
        assert {counts[:3] for counts in old.load().values()} == {(0, 0, 0)}
        assert (old.rows(star), old.manifest("bronze").format, old.manifest().format) == (before, version, version)


def test_rows_from_postgresql_get_the_version_that_the_release_gave_them(tmp_path, database):
    # With another version, an unchanged table would be written again, and get new keys if those are random.
    database("CREATE TABLE visits (day date, fee numeric(6, 2), note text)")
    database("INSERT INTO visits VALUES ('2026-01-02', 1.5, 'a, b'), ('infinity', NULL, '')")
    site = Site(tmp_path, schema="shop").source(database).configure(missing_key="uuid")
    site.build()

    assert site.manifest("bronze").tables["visits"].version == "d7d333a26c5c55c651c45473"
