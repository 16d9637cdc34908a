import os
import signal
from functools import cache

import pytest

from uss_dagster_tests.support import servers
from uss_dagster_tests.support.databases import Database
from uss_dagster_tests.support.site import Site

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "DAGSTER_DISABLE_TELEMETRY": "1"}
for name in ("USS_CONFIG", "DAGSTER_HOME"):
    os.environ.pop(name, None)
# In a background job it is ignored. Dagster would then ignore TERM too, and so would every server that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

ENGINES = ["duckdb", "trino"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may be skipped in CI: {report.longrepr}"
    return report


@pytest.fixture
def site(tmp_path):
    """A project on DuckDB and a folder."""
    return Site(tmp_path)


@pytest.fixture
def trino_site(tmp_path):
    return Site(tmp_path, "trino")


@pytest.fixture(params=ENGINES)
def any_site(request, tmp_path):
    """A project on each engine in turn."""
    return Site(tmp_path, request.param)


@pytest.fixture
def database():
    with Database() as made:
        yield made


@pytest.fixture
def target():
    """A second database."""
    with Database() as made:
        yield made


@pytest.fixture(scope="session")
def shared():
    folder = servers.REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("The public test databases are not in ../shared/data.")
    return folder


@pytest.fixture(scope="session")
def sample(shared):
    """A public database by its name, loaded once. Tests must not change it."""
    made = []

    @cache
    def load(name):
        made.append(Database())
        made[-1].restore(shared / f"{name}.sql.gz")
        return made[-1]

    yield load
    for each in made:
        each.drop()


@pytest.fixture(
    scope="session", params=[pytest.param(e, marks=pytest.mark.xdist_group(f"northwind-{e}")) for e in ENGINES]
)
def northwind(request, sample, tmp_path_factory):
    """Its star, built once on each engine."""
    site = Site(tmp_path_factory.mktemp("northwind"), request.param).source(sample("northwind"))
    shipped = {"measures": ["count(orders.*)", "sum(order_details.quantity)"], "by": "shippers.phone"}
    site.configure(measures="auto", dates="orders.order_date", gold={"shipped": shipped}).build()
    return site
