"""A history whose bronze table lies in parts costs what changed, and equals one that is loaded whole."""

import json
from dataclasses import astuple, replace
from random import Random

import pyarrow as pa
import pytest

from uss_dagster import UssError
from uss_dagster.engines.duckdb.engine import DuckDBEngine
from uss_dagster.history.checks import count_faults
from uss_dagster.history.layout import valid_parts
from uss_dagster.history.plans import WRITTEN
from uss_dagster.lake.manifest import manifest_path
from uss_dagster.lake.parts import after_update, of_parts
from uss_dagster.lake.tables import BronzeTable
from uss_dagster.model.fingerprint import digest
from uss_dagster_tests.history.loads import bronze_part, day, load_history, versions
from uss_dagster_tests.query.test_questions import ask
from uss_dagster_tests.support.site import Site


class Loader:
    """Loads a table `t` from bronze parts that are made by hand. A part is a list of rows of `id`, `v` and `note`."""

    def __init__(self, site, first=1):
        site.parquet("t", id=[first], v=["a"], note=["n"])
        site.set(keep_for="0").keys("PRIMARY KEY t(id)").configure(history=True)
        self.site, self.model = site, site.model()
        self.columns = self.model.graph.by_name["t"].columns
        self._made = {}
        self.ignore("note")

    def ignore(self, *names):
        self.site.configure(tables={"t": {"history": {"ignore": list(names)}}})

    def part(self, rows):
        version = digest(rows)
        if version not in self._made:
            values = dict(zip(("id", "v", "note"), zip(*rows, strict=True), strict=True))
            self._made[version] = bronze_part(self.site, "t", self.columns, pa.table(values))
        return self._made[version]

    def load(self, number, *parts, whole=False):
        """Return the load's counts. `written` then has the rows of each valid part that it wrote."""
        if whole:
            bronze = self.part([row for part in parts for row in part])
        else:
            stored = [part if isinstance(part, BronzeTable) else self.part(part) for part in parts]
            bronze = of_parts(replace(stored[0], columns=self.columns), stored)
        loaded, layer = load_history(self.site, self.model, {"t": bronze}, day(number))
        self.written = [part.rows for part in valid_parts(loaded["t"].stored) if layer.is_new(part)]
        return astuple(loaded["t"].counts)

    def history(self):
        return self.site.rows("SELECT * FROM {history}.t ORDER BY id, date_from")

    def format(self):
        return json.loads(self.site.lake.read(manifest_path("history", self.site.schema)).data)["format"]


def rows(*keys, v="a", note="n"):
    return [(key, v, note) for key in keys]


def change_at_random(random, parts):
    """Insert, update, delete or move a row, or merge or split parts."""
    part, other = random.choice(parts), random.choice(parts)
    at, action = random.randrange(len(part)), random.randrange(7)
    key, v, note = part[at]
    if action == 0:
        free = sorted(set(range(40)) - {row[0] for each in parts for row in each})
        part += rows(random.choice(free[:3]))
    elif action in (1, 2):
        part[at] = (key, random.choice("abc"), note) if action == 1 else (key, v, note + "!")
    elif action == 3:
        del part[at]
    elif action == 4:
        other.append(part.pop(at))
    elif action == 5 and other is not part:
        other += part
        part.clear()
    else:
        parts.append(part[at:])
        del part[at:]
    parts[:] = filter(None, parts)


def test_random_loads_equal_whole_loads(site, tmp_path):
    in_parts, whole = Loader(site), Loader(Site(tmp_path / "whole"))
    random, parts = Random(20), [rows(*range(start, start + 4)) for start in range(0, 20, 4)]
    for number in range(1, 13):
        if number in (6, 8):
            for loader in (in_parts, whole):
                loader.ignore(*(["note"] if number == 8 else []))
        assert in_parts.load(number, *parts, whole=number == 10) == whole.load(number, *parts, whole=True)
        for _ in range(4):
            change_at_random(random, parts)
    assert in_parts.history() == whole.history()
    assert len(whole.history()) > 28


def test_only_the_parts_that_a_change_reaches_are_written(any_site, tmp_path):
    loader, first = Loader(any_site), rows(1, 2, 3)
    assert (loader.load(1, first, rows(4, 5), rows(6)), loader.written) == ((6, 0, 0, 0), [3, 2, 1])
    # Row 4 moves, row 5 changes, row 6 goes and row 7 comes.
    assert (loader.load(2, first, rows(5, v="b"), rows(4, 7)), loader.written) == ((1, 1, 1, 4), [1, 2])
    unchanged = [(key, "a", 1, None) for key in (1, 2, 3, 4)]
    assert versions(any_site) == [*unchanged, (5, "a", 1, 2), (5, "b", 2, None), (6, "a", 1, 2), (7, "a", 2, None)]
    assert ask(any_site, "sum(t.id)", as_of="2024-01-01T12:00") == [(21,)]

    whole = Loader(Site(tmp_path / "whole"))
    whole.load(1, rows(1, 2, 3, 4, 5, 6), whole=True), whole.load(2, rows(1, 2, 3, 4, 7), rows(5, v="b"), whole=True)
    assert loader.history() == whole.history()


def test_parts_come_and_go_and_an_unchanged_table_costs_no_query(site, monkeypatch):
    loader, first = Loader(site), rows(1, 2)
    loader.load(1, first, rows(3))
    assert (loader.load(2, first, rows(3), rows(4)), loader.written) == ((1, 0, 0, 3), [1])
    assert (loader.load(3, first, rows(4)), loader.written) == ((0, 0, 1, 3), [])

    for method in ("fetch", "write", "write_parts"):
        monkeypatch.setattr(f"uss_dagster.engines.duckdb.engine.DuckDBEngine.{method}", None)
    noted = after_update(loader.part(first), loader.part(rows(1, 2, note="other")), ["note"])
    assert loader.load(4, first, rows(4)) == loader.load(5, noted, rows(4)) == (0, 0, 0, 3)


def test_bad_keys_are_refused_wherever_they_lie(site):
    loader, first = Loader(site, "Ann"), rows("Ann", "Bob")
    loader.load(1, first, rows("Cy"))
    before = loader.history()
    for parts in ([rows("Cy", "Bob")], [rows("Cy"), first], [rows("Cy", "Di"), rows("Di")]):
        with pytest.raises(UssError, match=r"t\(id\) has duplicates"):
            loader.load(2, first, *parts)
    with pytest.raises(UssError, match=r"t\(id\).*NULL"):
        loader.load(2, first, rows("Cy", None))
    # A key that comes twice is found even where another key goes, so that the table keeps its size.
    with pytest.raises(UssError, match=r"t\(id\) has duplicates"):
        loader.load(2, first, rows("Bob"))
    assert loader.history() == before

    # A key that has become case-blind is compared so in the untouched parts too.
    loader.columns = (replace(loader.columns[0], equality="caseless"), *loader.columns[1:])
    assert (loader.load(2, first, rows("Cy", "Di")), loader.written) == ((1, 0, 0, 3), [2, 2])
    with pytest.raises(UssError, match=r"t\(id\) has duplicates"):
        loader.load(3, first, rows("Cy", "Di", "ANN"))


def test_a_history_moves_to_parts_and_back_with_the_same_rows(site):
    loader, parts = Loader(site), (rows(1, v="b"), rows(2, 3))
    loader.load(1, rows(1, 2, 3), whole=True), loader.load(2, *parts, whole=True)
    before = loader.history()
    assert loader.format() == 1

    assert (loader.load(3, *parts), loader.written, loader.format()) == ((0, 0, 0, 3), [1, 2], 2)
    assert loader.history() == before
    assert (loader.load(4, *parts, whole=True), loader.written, loader.format()) == ((0, 0, 0, 3), [3], 1)
    assert loader.history() == before


def test_the_check_of_what_changed_finds_overlaps(site):
    loader = Loader(site)
    loader.load(1, rows(1), rows(2))
    before = site.manifest("history").tables["t"]
    loader.load(2, rows(1), rows(2, v="b"))
    after = site.manifest("history").tables["t"]
    with site.project() as project:
        closed_twice = replace(after, parts=(after.parts[0], *after.parts))
        assert list(count_faults(project.engine, closed_twice, before, day(2)).values()) == [0, 1]


def test_the_check_reads_untouched_parts_only_to_look_for_new_keys(site, monkeypatch):
    def untouched_rows_read(number, *parts):
        before = site.manifest("history").tables["t"].parts
        loader.load(number, *parts)
        files = {file.path for stored in checks.pop().values() for file in stored.all_files}
        return sum(part.rows for part in before if part.files[0].path in files)

    def noting(engine, query, inputs):
        if WRITTEN in inputs:
            checks.append(inputs)
        return fetch(engine, query, inputs)

    loader, first, checks, fetch = Loader(site), rows(1, 2, 3), [], DuckDBEngine.fetch
    loader.load(1, first, rows(4)), loader.load(2, first, rows(4, v="b"))
    monkeypatch.setattr(DuckDBEngine, "fetch", noting)

    assert untouched_rows_read(3, first, rows(4, v="c")) == 0
    assert untouched_rows_read(4, first, rows(4, 5, v="c")) == len(first)
