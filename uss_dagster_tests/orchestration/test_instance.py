"""The folder in which `uss build` and `uss ui` keep Dagster's records."""

import os
import shutil
import sqlite3
import threading
from contextlib import closing

import dagster as dg
import pytest

from uss_dagster import UssError
from uss_dagster.build.gate import Gate
from uss_dagster.history.run import build_history
from uss_dagster.lake.folder import FolderLake
from uss_dagster.lake.manifest import manifest_path
from uss_dagster.orchestration import launch, recorded_run
from uss_dagster.orchestration.instance import open_instance
from uss_dagster.settings.load import load_settings
from uss_dagster_tests.support import forked
from uss_dagster_tests.support.site import Site, empty_dagster_home


def two_first_builds(folder):
    site = Site(folder)
    site.parquet("t", id=[1, 2])
    builds = [forked.Process("uss_dagster", ["build"], folder) for _ in range(2)]

    for done in [build.finish() for build in builds]:
        assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    assert site.value("SELECT count(*) FROM {silver}.bridge") == 2
    with dg.DagsterInstance.from_config(str(folder / ".uss")) as instance:
        assert [run.is_success for run in instance.get_runs()] == [True, True]


def test_two_first_builds_at_once(tmp_path):
    two_first_builds(tmp_path)


def open_ui_without_its_servers():
    os.execve = lambda *_: os._exit(0)


def test_the_ui_beside_a_first_build(site):
    site.parquet("t", id=[1])
    build = forked.Process("uss_dagster", ["build"], site.folder)
    ui = forked.Process("uss_dagster", ["ui"], site.folder, prepare=open_ui_without_its_servers).finish()
    # Dagster's servers would start now, and must find nothing left to create.
    databases = {file.name for file in (site.folder / ".uss").glob("[hs]*/**/*.db")}

    assert (ui.returncode, build.finish().returncode) == (0, 0), ui.stderr
    assert databases >= {"runs.db", "index.db", "schedules.db"}


@pytest.mark.parametrize(
    ("command", "file", "damage"),
    [
        ("build", "history/runs.db", b"This is no database." * 10),
        ("build", "history/runs.db", "INSERT INTO alembic_version VALUES ('a second version')"),
        ("build", "history/runs.db", "DROP TABLE snapshots"),
        ("build", "history/runs/index.db", "DROP TABLE event_logs"),
        ("build", "dagster.yaml", b"password: [hunter2"),
        ("ui", "schedules/schedules.db", b"This is no database." * 10),
    ],
    ids=range(6),
)
def test_a_broken_folder_is_named_with_its_remedy(site, command, file, damage):
    home = site.folder / ".uss"
    site.parquet("t", id=[1])
    shutil.copytree(empty_dagster_home().name, home)
    if isinstance(damage, bytes):
        (home / file).write_bytes(damage)
    else:
        with closing(sqlite3.connect(home / file)) as database:
            database.executescript(damage)

    done = forked.Process("uss_dagster", [command], site.folder, prepare=open_ui_without_its_servers).finish()

    assert (done.returncode, "Traceback" in done.stderr, "hunter2" in done.stderr) == (1, False, False), done.stderr
    assert str(home) in done.stderr
    assert "delete that folder" in done.stderr


@pytest.mark.parametrize("change", ["dropped file", "parquet", "bad key", "bad key file", "new key", "nothing"])
def test_a_build_whose_run_cannot_begin_changes_nothing_that_readers_see(site, monkeypatch, change):
    def published():
        names = ("manifest.json", "model.json", "landing.json", "catalog.duckdb")
        return {file.relative_to(lake).as_posix(): file.read_bytes() for name in names for file in lake.rglob(name)}

    def uss_build():
        return launch.materialize(site.file, load_settings(site.file), [site.schema], {})

    def after_the_build_has_stalled(home):
        assert has_stalled.wait(30)
        return open_instance(home)

    def stall(gate):
        has_stalled.set()
        wait(gate)

    site.put("t.csv", "id\n1\n", "landing")
    site.parquet("u", id=[1])
    site.keys("PRIMARY KEY t(id)").configure(history=True).build()
    with site.project() as project:
        build_history(project, site.schema)
    lake = site.lake.root
    before, files = published(), set(site.lake.files("silver"))
    if change in ("dropped file", "bad key"):
        site.put("t.csv", "id\n1\n2\n" if change == "dropped file" else "id\n1\n1\n", "landing")
    elif change == "parquet":
        site.parquet("v", id=[1, 2])
    elif change != "nothing":
        site.keys("PRIMARY KEY t(id)\nPRIMARY KEY " + ("u(id)" if change == "new key" else "missing(id)"))
    home = site.folder / ".uss"
    shutil.copytree(empty_dagster_home().name, home)
    (home / "history/runs.db").write_bytes(b"This is no database." * 10)

    has_stalled, wait = threading.Event(), Gate.wait
    monkeypatch.setattr(Gate, "wait", stall)
    monkeypatch.setattr(recorded_run, "open_instance", after_the_build_has_stalled)
    with pytest.raises(UssError, match="Dagster cannot use its records"):
        uss_build()

    after = published()
    if change in ("new key", "nothing"):
        # Bronze has the same rows, and may note when it found that.
        del before[manifest_path("bronze", site.schema)], after[manifest_path("bronze", site.schema)]
    assert after == before
    assert not site.lake.is_locked(site.schema)
    if change in ("dropped file", "parquet"):
        assert set(site.lake.files("silver")) > files, "Silver's files are written while Dagster starts."
    if change == "dropped file":
        shutil.rmtree(home)
        shutil.copytree(empty_dagster_home().name, home)
        has_stalled.clear()
        assert uss_build().errors == []
        for layer in ("{bronze}", "{silver}", "{history}"):
            assert site.rows(f"SELECT id FROM {layer}.t ORDER BY id") == [(1,), (2,)]


def test_a_write_that_waited_for_the_run_and_fails_is_a_failure_of_the_build(site, monkeypatch):
    def refusing_the_model(lake, path, data):
        if path.endswith("model.json"):
            raise UssError("The disk is full.")
        write(lake, path, data)

    site.parquet("t", id=[1])
    site.keys("PRIMARY KEY t(id)").configure(history=True).build()
    with site.project() as project:
        build_history(project, site.schema)
    site.parquet("t", id=[1, 2])
    site.parquet("u", id=[1])
    shutil.copytree(empty_dagster_home().name, site.folder / ".uss")
    write = FolderLake.write
    monkeypatch.setattr(FolderLake, "write", refusing_the_model)

    report = launch.materialize(site.file, load_settings(site.file), [site.schema], {})

    assert ["The disk is full." in str(error) for error in report.errors] == [True]
    assert "u" not in site.manifest().tables
    assert len(site.manifest("history").gaps) == 1
