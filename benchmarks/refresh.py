"""Benchmarks of `refresh: changes` on TPC-H in PostgreSQL. BENCH_SCALE and BENCH_PART_ROWS set other sizes."""

import os
from dataclasses import dataclass
from functools import partial
from statistics import median

from benchmarks.questions import QUESTIONS, ask
from benchmarks.timing import Run, clocked, compare, dlt_python, fresh, new_site, timed, uss
from benchmarks.tpch_postgres import (
    add_orders,
    change_everything,
    change_nothing,
    change_values,
    server_cpu,
    tpch_database,
)

SCALE = float(os.environ.get("BENCH_SCALE", 1))
PART_ROWS = int(os.environ.get("BENCH_PART_ROWS", 500_000))
REFRESHES = 200
# Each change, with the share of a full build's time that its refresh may take.
CHANGES = {
    "Nothing changed": (change_nothing, 0.15),
    "0.1% new orders": (add_orders, 0.2),
    "0.1% of values changed": (change_values, 0.6),
    "0.1% changed, with links and deletes": (change_everything, 0.6),
}
# dlt keeps a copy of the tables in DuckDB. It finds changes by a cursor column, so it misses deletes.
DLT = """
import os, sys
os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
import dlt
from dlt.sources.sql_database import sql_database

url, disposition = sys.argv[1:]
for_sqlalchemy = url.replace("postgresql:", "postgresql+psycopg2:")
tables = sql_database(for_sqlalchemy, backend="connectorx", backend_kwargs={"conn": url})
for table in tables.resources.values():
    table.apply_hints(incremental=dlt.sources.incremental("updated_at", range_start="open"))
pipeline = dlt.pipeline(pipeline_name="bench", pipelines_dir="state", destination="duckdb")
pipeline.run(tables, write_disposition=disposition, loader_file_format="parquet")
"""
IN_SOURCE = """
SELECT count(*), sum(l_quantity), sum(l_partkey), sum(c_nationkey)
FROM lineitem JOIN orders ON l_orderkey = o_orderkey JOIN customer ON o_custkey = c_custkey
"""
IN_STAR = """
SELECT count(*), sum(l_quantity), sum(_key_part), sum(c_nationkey) FROM {silver}.bridge
JOIN {silver}.lineitem USING (_key_lineitem) JOIN {silver}.customer USING (_key_customer)
"""


@dataclass(frozen=True)
class Load:
    """One process that read the source, and the CPU time that it cost the source."""

    run: Run
    source_cpu: float


def refresh(runs):
    """Time a refresh after each kind of change, beside a full build and dlt's incremental load."""
    yield from _refreshes(SCALE, runs, with_dlt=True)


def refresh5(runs):
    """Give the same ratios for five times the data."""
    yield from _refreshes(5 * SCALE, runs, with_dlt=False)


def aging(runs):
    """Compare a lake that was refreshed many times with a fresh one. One change in twenty is all over the tables."""
    with tpch_database(f"{SCALE:g}") as database:
        aged = _site("aged", database, refresh="changes")
        aged.build()
        for number in range(REFRESHES):
            (change_everything if number % 20 == 10 else add_orders)(database, number)
            aged.build()
        new = _site("fresh", database, refresh="changes")
        new.build()
    for name in QUESTIONS:
        assert [row[:3] for row in ask(aged, name)] == [row[:3] for row in ask(new, name)]
    sides = (partial(clocked, partial(ask, site, *QUESTIONS)) for site in (aged, new))
    yield compare(
        f"Five questions after {REFRESHES} refreshes, against a fresh build", *sides, runs, 1.2, with_cpu=True
    )
    used, needed = _megabytes(aged), _megabytes(new)
    yield f"The lake: {used:.0f} MB against {needed:.0f} MB: {_verdict(used / needed, 1.5)}"


def _refreshes(scale, runs, *, with_dlt):
    with tpch_database(f"{scale:g}") as database:
        full, first = [], []
        for _ in range(runs):
            full.append(_measured(uss, _site("full", database), "build"))
            site = _site("refresh", database, refresh="changes")
            first.append(_measured(uss, site, "build"))
        yield f"A full build at scale {scale:g}: {_described(full)}"
        yield f"A full build in parts: {_described(first)}: {_share(first, full, 1)}"
        if with_dlt:
            dlt = partial(_measured, partial(timed, folder=fresh("dlt-run")), dlt_python(), "-c", DLT, database.url)
            dlt("append")
        for number, (label, (change, target)) in enumerate(CHANGES.items()):
            ours, theirs = [], []
            for run in range(runs):
                change(database, number * runs + run)
                ours.append(_measured(uss, site, "build"))
                if with_dlt:
                    theirs.append(dlt("merge"))
            yield f"{label}: {_described(ours)}: {_share(ours, full, target)}"
            if with_dlt:
                yield f"  dlt, which builds no star and misses deletes: {_described(theirs)}"
        assert site.rows(IN_STAR) == database(IN_SOURCE)


def _site(name, database, **source):
    site = new_site(name).source(database, **source).configure(exclude="*.updated_at")
    # A change all over the tables supersedes the whole lake, and keeping each copy would fill the disk.
    return site.set(part_rows=PART_ROWS, keep_for="0")


def _measured(run, *arguments):
    before = server_cpu()
    return Load(run(*arguments), server_cpu() - before)


def _described(loads):
    seconds, cpu = median(each.run.seconds for each in loads), median(each.run.cpu for each in loads)
    peak, source = max(each.run.megabytes for each in loads), median(each.source_cpu for each in loads)
    return f"{seconds:.2f} s, {peak:.0f} MB, {cpu:.2f} s of CPU and {source:.2f} s of the source's"


def _share(loads, full, target):
    ours, whole = (median(each.run.seconds for each in side) for side in (loads, full))
    return _verdict(ours / whole, target)


def _verdict(ratio, target):
    return f"{ratio:.2f} times (target {target}, {'met' if ratio <= target else 'MISSED'})"


def _megabytes(site):
    return sum(path.stat().st_size for path in (site.folder / "lake").rglob("*") if path.is_file()) / 1e6


CASES = (refresh, refresh5, aging)
