"""Timing of whole processes, with their peak resident memory."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median

from uss_dagster_tests.support.site import PROGRAMS, Site

WORK = Path(os.environ.get("BENCH_DIR", Path(tempfile.gettempdir()) / "uss-bench"))
HERE = Path(__file__).parent


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float = 0
    # The processor's time in all threads, which other work on the machine disturbs less.
    cpu: float = 0


def timed(*command, folder=WORK):
    """Run a command, and return its time and peak memory."""
    with tempfile.TemporaryFile() as output:
        measuring = [sys.executable, "-I", HERE / "measure.py", *map(str, command)]
        ended = subprocess.run(measuring, cwd=folder, stdout=subprocess.PIPE, stderr=output, check=False)
        output.seek(0)
        assert ended.returncode == 0, output.read().decode()[-3000:]
    return Run(*map(float, ended.stdout.split()))


def clocked(work):
    """Call a function in this process, and return its time."""
    started, cpu = time.perf_counter(), _cpu()
    work()
    return Run(time.perf_counter() - started, cpu=_cpu() - cpu)


def _cpu():
    ended = os.times()
    return time.process_time() + ended.children_user + ended.children_system


def typical(runs):
    """Return the median times of some runs."""
    return Run(median(run.seconds for run in runs), cpu=median(run.cpu for run in runs))


def uss(site, *arguments):
    return timed(PROGRAMS / "uss", *arguments, folder=site.folder)


def materialize(site, selection):
    arguments = ("asset", "materialize", "-m", "uss_dagster.definitions", "--select", selection)
    return timed(PROGRAMS / "dagster", *arguments, folder=site.folder)


def empty_dagster_run(executor="multiprocess"):
    """Time a run of one asset that does nothing, which is what Dagster itself costs."""
    definitions = f"defs = dagster.Definitions([empty], executor=dagster.{executor}_executor)"
    (WORK / "empty.py").write_text(f"import dagster\n\n@dagster.asset\ndef empty(): ...\n\n{definitions}\n")
    return timed(PROGRAMS / "dagster", "asset", "materialize", "-m", "empty", "--select", "*")


def duckdb_script(sql, folder=WORK):
    return timed(sys.executable, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1]).fetchall()", sql, folder=folder)


@cache
def dlt_python():
    """Install dlt in the working folder, and return the Python that has it."""
    python = WORK / "dlt" / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    packages = ("dlt[duckdb,parquet]", "connectorx", "numpy", "psycopg2-binary", "pymysql[rsa]", "sqlalchemy")
    subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    return python


def fresh(name):
    """Return an empty working folder."""
    shutil.rmtree(WORK / name, ignore_errors=True)
    (WORK / name).mkdir(parents=True)
    return WORK / name


def new_site(name, engine="duckdb", schema="bench"):
    """Return a new project whose Dagster instance exists already, as it does in every build but the first."""
    site = Site(fresh(name), engine, schema)
    if not (WORK / "instance").exists():
        warm = Site(fresh("warm"))
        warm.parquet("t", id=[1])
        uss(warm, "build")
        shutil.copytree(warm.folder / ".uss", WORK / "instance")
    shutil.copytree(WORK / "instance", site.folder / ".uss")
    return site


def compare(label, ours, baseline, runs, target, *, with_cpu=False):
    """Run both sides in turns, and return a line with their times and the median of their ratios."""
    pairs = [(ours(), baseline()) for _ in range(runs)]
    ratio = median(a.seconds / b.seconds for a, b in pairs)
    sides = []
    for side in zip(*pairs, strict=True):
        peak = max(run.megabytes for run in side)
        sides.append(f"{median(run.seconds for run in side):.2f} s" + (f", {peak:.0f} MB" if peak else ""))
    verdict = "met" if ratio <= target else "MISSED"
    cpu = f", {median(a.cpu / b.cpu for a, b in pairs):.2f} times the CPU" if with_cpu else ""
    return f"{label}: {sides[0]} against {sides[1]}: {ratio:.2f} times (target {target}, {verdict}){cpu}"
