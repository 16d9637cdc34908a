"""A kind of source needs nothing but its module and its entry in the registry. This file is such a module."""

import subprocess
import sys

import pytest
from pydantic import SecretStr

from uss_dagster import SettingsError, build_definitions
from uss_dagster.engines.parallel import Outcome
from uss_dagster.lake.tables import BronzeTable
from uss_dagster.model.found import FoundTable
from uss_dagster.model.schema import Column
from uss_dagster.model.types import TEXT
from uss_dagster.orchestration import resources
from uss_dagster.settings.load import load_settings
from uss_dagster.settings.source_kinds import KINDS, SourceKind, SourceSettings, secret_source_settings
from uss_dagster.sources.protocol import OpenedSource
from uss_dagster_tests.orchestration.test_assets import run


class EchoSettings(SourceSettings):
    echo: SecretStr


class EchoSource:
    """One table, whose one row is the URL."""

    origin = "echo"

    def __init__(self, context):
        self.session, self.url = context.clients.session, context.address.url.get_secret_value()

    def tables(self):
        return [FoundTable(("", "t"), self.origin, (Column("url", TEXT, original="url"),))]

    def load(self, tables, bronze):
        [table], folder, outcome = tables, bronze.table_folder("t"), Outcome()
        self.session.write_rows([(self.url,)], table.columns, folder)
        stored = BronzeTable("t", folder, table.columns, 1, self.url, self.url, shape=table.shape)
        outcome.done["t"] = bronze.finished(stored)
        return outcome


def open_source(context):
    return OpenedSource(EchoSource(context))


def test_a_new_kind_has_its_setting_its_resource_and_its_assets(site, monkeypatch):
    kind = SourceKind("echo", __name__, "the echo", "sql", EchoSettings, "`echo: URL`", "EchoResource")
    monkeypatch.setitem(KINDS, "echo", kind)
    site.configure(source={"Echo": "from-the-settings"})

    given = {f"uss_echo_{site.schema}": resources.EchoResource(url="from-the-resource")}
    definitions = build_definitions(site.file, resources=given)

    assert run(definitions).success
    assert site.value("SELECT url FROM {silver}.t") == "from-the-resource"
    assert {"bronze", "sql"} in [spec.kinds for spec in definitions.resolve_all_asset_specs()]
    assert secret_source_settings() >= {"postgres", "echo"}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({}, "source: give either `postgres: URL`, with its `schemas` and `views`, or `"),
        ({"postgres": "x", "trino": "a.b"}, "source: give either"),
        ({"trino": "a.b", "schemas": "s"}, "source: this kind of source has no `schemas`. Remove that setting"),
        ({"mysql": "x", "refresh": "changes"}, "no `refresh`. Remove that setting, which is only for `postgres`."),
        ({"trino": "a"}, "source.trino: write it as catalog.schema."),
        ({"postgres": ["x"]}, "source.postgres: expected one value."),
        ({"postgre": "x"}, "source.postgre: there is no such setting. Did you mean postgres?"),
        ("x", "source: expected settings under it, as `name: value` (prefix, name, postgres, schemas, views, "),
    ],
)
def test_a_mistake_under_source_is_named(site, source, message):
    with pytest.raises(SettingsError) as raised:
        load_settings(site.configure(source=source).file)
    assert message in str(raised.value)


def test_no_driver_is_imported_before_a_schema_needs_it(site):
    site.parquet("t", id=[1])
    script = "import sys, uss_dagster.definitions; print({'psycopg2', 'trino'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", script], cwd=site.folder, text=True) == "set()\n"
