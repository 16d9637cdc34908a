"""Benchmarks of dropped files and of the sensor."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from unittest.mock import patch

import duckdb
from pyarrow import fs

from benchmarks.timing import clocked, compare, duckdb_script, fresh, materialize, new_site
from uss_dagster import UssError
from uss_dagster.build.changes import Changes
from uss_dagster.orchestration import watch
from uss_dagster_tests.support.dagster_dev import Ticker, dagster_dev
from uss_dagster_tests.support.servers import until

TICK_OBJECTS = 100_000
# The objects lie under one of these folders, each in a lake of its own.
TICK_PREFIXES = {"bronze": "tests/bench-tick", "landing": "tests/bench-tick-landing"}

ROWS = """
SELECT n AS id, n % 1000 AS customer, DATE '2020-01-01' + CAST(n % 2000 AS int) AS day,
       CAST(n % 100000 / 100 AS decimal(12, 2)) AS amount, md5(n::text) AS note,
       TIMESTAMP '2024-01-01' + to_seconds(n) AS changed, printf('%05d', n % 90000) AS zip, n % 2 = 0 AS paid
FROM range(5250000) AS numbers(n)
"""


def csv(runs):
    """Time the load of one large CSV file into bronze."""
    file = fresh("csv-source") / "t.csv"
    duckdb.execute(f"COPY ({ROWS}) TO '{file}'")

    def ours():
        site = new_site("csv")
        with site.lake.creating("landing/bench/t.csv") as local:
            local.hardlink_to(file)
        return materialize(site, "bronze/bench/t")

    bare = f"COPY (FROM read_csv('{file}', sample_size = -1)) TO 't.parquet'"
    label = f"{file.stat().st_size / 1e6:.0f} MB of CSV, against DuckDB's COPY"
    yield compare(label, ours, lambda: duckdb_script(bare, fresh("bare")), runs, 1.3)


def _sites(name):
    yield "a folder", new_site(name)
    yield "MinIO", new_site(name).on_s3()


def arrival(_):
    """Time how long a dropped file takes to reach the bridge under `dagster dev`."""
    for place, site in _sites("arrival"):

        def has_arrived(schema, table, site=site):
            time.sleep(1)
            with suppress(UssError):
                return table in site.project().star(schema).tables

        site.put("t.csv", "n\n1\n", "landing")
        site.build()
        with dagster_dev(site):
            for what, schema, table in [("table", "bench", "u"), ("schema", "other", "t")]:
                site.lake.write(f"landing/{schema}/{table}.csv", b"n\n1\n")
                run = clocked(lambda schema=schema, table=table: until(lambda: has_arrived(schema, table), 300))
                yield f"a new {what} on {place} is in the bridge after {run.seconds:.0f} s (target 60)"


def tick(runs):
    """Time a tick of the sensor that finds no change in a large lake, against one bare listing. No file is loaded."""
    watch.find_changes = lambda *_: Changes(frozenset())
    for folder, (place, site) in ((folder, each) for folder in TICK_PREFIXES for each in _sites("tick")):
        # The objects take minutes to upload, so they stay in the bucket for the next run.
        lake = site.set(lake=f"s3://{TICK_PREFIXES[folder]}").lake if "s3" in site.settings else site.lake
        paths = {f"{folder}/bench/t{n % 100}/{n}.parquet" for n in range(TICK_OBJECTS)}
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(partial(_put, lake), paths.difference(file.path for file in lake.files(folder))))
        # The objects are no Parquet files, so the definitions are loaded without them.
        with patch.object(type(lake), "files", return_value=[]):
            ticker = Ticker(site)
        ticker.ticks(3)
        assert ticker.reason == "Nothing has changed.", ticker.reason
        label = f"an idle tick over 100,000 objects in {folder} on {place}, with a cursor of {len(ticker.cursor)} bytes"
        line = compare(label, partial(clocked, ticker.tick), partial(clocked, _bare_listing(site, folder)), runs, 2)
        # Only a bucket has a target, since a folder takes a fraction of its time.
        yield line if lake.has_tags else line.rpartition(" (target")[0]


def _bare_listing(site, folder):
    """Return a function that lists the lake with Arrow's C++ client, which is several times faster than boto3."""
    if s3 := site.settings.get("s3"):
        keys = {"access_key": s3["access_key"], "secret_key": s3["secret_key"]}
        store = fs.S3FileSystem(**keys, endpoint_override=s3["endpoint"], region="us-east-1")
        root = TICK_PREFIXES[folder]
    else:
        store, root = fs.LocalFileSystem(), site.lake.root

    def count():
        found = store.get_file_info(fs.FileSelector(f"{root}/{folder}", recursive=True))
        assert len(found) >= TICK_OBJECTS

    return count


def _put(lake, path):
    if lake.has_tags:
        return lake.write(path, b"x")
    (lake.root / path).parent.mkdir(parents=True, exist_ok=True)
    return (lake.root / path).write_bytes(b"x")


CASES = (csv, arrival, tick)
