"""Looking at a schema's sources and key files, to make its model."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from uss_dagster.errors import UnavailableError, UssError, together
from uss_dagster.lake.manifest import BRONZE, read_manifest
from uss_dagster.lake.models import saved_model
from uss_dagster.lake.protocol import File, Lake
from uss_dagster.model.assemble import Rules, assemble
from uss_dagster.model.found import FoundTable
from uss_dagster.model.keyfile import KeyFile, parse_keys
from uss_dagster.model.schema import GivenName, SchemaModel
from uss_dagster.pipeline.project import Project
from uss_dagster.settings.load import decode_text, read_text
from uss_dagster.sources.folders import KEY_FILE, schema_files
from uss_dagster.sources.parquet.source import InPlaceSource
from uss_dagster.sources.postgres.database import CONNECT_SECONDS
from uss_dagster.sources.postgres.source import PostgresSource
from uss_dagster.sources.protocol import Source

log = logging.getLogger(__name__)

_ORIGINS = {
    "postgres": "the database",
    "trino": "Trino",
    "files": "files under bronze",
    "landing": "files under landing",
}


@dataclass(frozen=True)
class Discovery:
    model: SchemaModel
    sources: Sequence[Source]


@contextmanager
def discover(project: Project, schema: str, patience: int = CONNECT_SECONDS) -> Iterator[Discovery]:
    """The sources stay open within the block, so that they load what the model describes."""
    entry = project.entry(schema)
    root, files = schema_files(project.lake, BRONZE, schema)
    key_files = [parse_keys(read_text(file), file.name) for file in entry.keys]
    key_files += _key_files_in(project.lake, root, files)
    with ExitStack() as opened:
        sources: list[Source] = []
        if database := project.database(schema):
            cursor = opened.enter_context(database.transaction(patience=patience))
            wanted = entry.source.schemas if entry.source else ()
            sources.append(PostgresSource(database, cursor, wanted, schema, project.session))
        on_trino = project.settings.engine == "trino"
        if entry.source and entry.source.trino:
            from uss_dagster.sources.trino.source import TrinoSource

            setting = f"schemas.{schema}.source.trino"
            sources.append(
                trino := TrinoSource(project.trino, project.lake, entry.source.trino, setting, in_place=on_trino)
            )
            theirs = tuple(f"{folder}/" for folder in trino.folders.values())
            files = [file for file in files if not file.path.startswith(theirs)]
        if files:
            sources.append(InPlaceSource(project.session, root, files, for_hive=on_trino))
        found = [table for source in sources for table in source.tables()]
        if not found:
            raise UssError(
                f"The schema {schema} has no tables. Give it a `source` in the settings, or put Parquet files "
                f"in {project.lake.url(root)}/<table>/."
            )
        _refuse_two_origins(schema, found)
        rules = Rules(entry.exclude, entry.unlink, entry.roles, entry.composite_key, entry.missing_key)
        yield Discovery(assemble(schema, found, key_files, rules, _earlier_names(project.lake, schema)), sources)


def current_model(project: Project, schema: str) -> SchemaModel:
    """The model for a reader: if the source is away, the last confirmed one, with a warning."""
    try:
        with discover(project, schema) as discovery:
            return discovery.model
    except UnavailableError as error:
        if (model := saved_model(project.lake, schema)) is None:
            raise
        log.warning("This is the model of the last build. %s", error)
        return model


def _key_files_in(lake: Lake, root: str, files: Sequence[File]) -> Iterator[KeyFile]:
    for file in files:
        if file.path.lower() == f"{root}/{KEY_FILE}".lower() and (document := lake.read(file.path)):
            yield parse_keys(decode_text(document.data, lake.url(file.path)), file.path)


def _earlier_names(lake: Lake, schema: str) -> Sequence[GivenName]:
    model = saved_model(lake, schema)
    return model.names if model else read_manifest(lake, BRONZE, schema)[0].names


def _refuse_two_origins(schema: str, found: Sequence[FoundTable]) -> None:
    first: dict[str, FoundTable] = {}
    problems = [
        UssError(
            f"{schema}.{table.id[1]} comes both from {_ORIGINS[other.origin]} and from {_ORIGINS[table.origin]}. "
            "A table has one origin: remove or rename the files."
        )
        for table in found
        if (other := first.setdefault(table.id[1].lower(), table)).origin != table.origin
    ]
    if problems:
        raise together(problems, f"Some tables of {schema} have two origins")
