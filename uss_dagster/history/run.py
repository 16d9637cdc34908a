"""One run of a schema's history."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing, suppress
from datetime import datetime
from functools import partial

from uss_dagster.build.discovery import discover
from uss_dagster.build.gate import OPEN, Gate
from uss_dagster.build.layer_run import working_on
from uss_dagster.errors import SettingsError, UssError
from uss_dagster.history.build import HistoryBuild, Loaded, is_repeat, load_time, refuse_earlier
from uss_dagster.history.gaps import open_gap
from uss_dagster.history.table import load_fingerprint
from uss_dagster.lake.layer import HistoryLayer, new_build_id
from uss_dagster.lake.manifest import BRONZE, HISTORY, read_manifest
from uss_dagster.lake.models import saved_model
from uss_dagster.lake.tables import BronzeTable, Stored
from uss_dagster.notifications.events import Event, ModelConfirmed, TableBuilt
from uss_dagster.project.project import Project
from uss_dagster.settings.values import parse_time


def build_history(
    project: Project, schema: str, at: datetime | None = None, *, allow_empty: bool = False, after_star: bool = False
) -> list[tuple[TableBuilt, Loaded]]:
    """Load bronze into the schema's history, and return what happened to each table.

    All the kept tables are loaded, whichever were selected, so that they share one time. With `after_star`, the same
    run has just built the star, so the model that it saved is used and the sources are not discovered again.
    """
    with working_on(project, HistoryLayer, schema) as layer:
        bronze = read_manifest(project.lake, BRONZE, schema)
        if not is_repeat(layer.manifest, bronze, at):
            open_gap(layer, load_time(layer.manifest, bronze, at))
        model = saved_model(project.lake, schema) if after_star else None
        if model is None:
            with discover(project, schema) as discovery:
                model = discovery.model
        build = HistoryBuild(project.engine, layer, model, project.entry(schema))
        try:
            loaded = build.load(bronze, at, allow_empty=allow_empty)
        except UssError as error:
            if type(error) is UssError:
                raise UssError(f"{error}\nThe history of {schema} stays as it was.") from None
            raise
    return [(_built(layer, each.stored), each) for _, each in sorted(loaded.items())]


def _built(layer: HistoryLayer, stored: Stored) -> TableBuilt:
    url = layer.lake.url(stored.folder)
    return TableBuilt(HISTORY, stored, url, layer.is_new(stored), parts_written=layer.parts_written(stored))


def expecting_load(
    project: Project, schema: str, time: Callable[[], datetime], events: Generator[Event, None, None], gate: Gate = OPEN
) -> Generator[Event, None, None]:
    """Yield the events of a star's build, and record in the history that a load at `time` is to follow it.

    A fault in the history never holds the star back. The history's own step reports it. `gate` is the build's.
    """
    at: datetime | None = None
    extracted: list[BronzeTable] = []

    def expect(moment: datetime) -> None:
        with suppress(UssError):
            expect_load(project, schema, moment)

    try:
        with closing(events):
            for event in events:
                if isinstance(event, ModelConfirmed):
                    # The build holds the schema's lock from here until its gate is open.
                    with suppress(UssError):
                        at = time()
                        gate.defer(partial(expect, at))
                elif isinstance(event, TableBuilt) and isinstance(event.stored, BronzeTable):
                    extracted.append(event.stored)
                yield event
    except Exception:
        gate.wait()
        with suppress(UssError), project.lake.lock(schema):
            expect_load(project, schema, at or time(), extracted)
        raise


def expect_load(project: Project, schema: str, at: datetime, extracted: Iterable[BronzeTable] = ()) -> None:
    """Record that a build is meant to end in a load at this time. The caller must hold the schema's lock.

    If the build never gets that far, later moments are doubtful, except for `extracted` tables that are unchanged.
    """
    layer = HistoryLayer(project.lake, schema, new_build_id())
    history, unchanged = layer.manifest, set()
    for bronze in extracted:
        if stored := history.tables.get(bronze.name):
            names = (each.partition(".") for each in history.epochs[-1].ignored)
            ignored = [name for table, _, name in names if table == bronze.name]
            if stored.fingerprint == load_fingerprint(bronze, stored.key, ignored):
                unchanged.add(bronze.name)
    open_gap(layer, at, unchanged)


def check_time(project: Project, schemas: Sequence[str], text: str, *, has_other_history: bool = False) -> datetime:
    """Parse `--at`, and refuse a time that the histories cannot take before anything is built."""
    at, kept = parse_time(text, "--at"), [schema for schema in schemas if project.entry(schema).history]
    if not kept and not has_other_history:
        raise SettingsError("--at is the time of a history's load, and there is none. Set `history: true`.")
    for schema in kept:
        refuse_earlier(schema, read_manifest(project.lake, HISTORY, schema), at)
    return at
