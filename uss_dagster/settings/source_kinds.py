"""The registry of the kinds of source. To add a kind, give it a folder under `sources/` and an entry in `KINDS`.

The registry lies among the settings because they cannot be read without it. An entry only names the module that opens
its kind, so no driver is imported until a schema uses it.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import SecretStr, field_validator

from uss_dagster.model.spelling import split_names
from uss_dagster.settings.bigquery import BigQueryDataset
from uss_dagster.settings.section import Section, known_settings
from uss_dagster.settings.values import AnyCase, Patterns, Texts


class SourceSettings(Section):
    """What a schema has under `source`. Each kind has a subclass, with one field that is named after the kind."""

    # It goes before the name of each of the source's tables.
    prefix: str = ""
    # What the source is called among several. `settings/source_list.py` says what it is called without one.
    name: str = ""

    @field_validator("prefix", "name")
    @classmethod
    def _plain_word(cls, given: str) -> str:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", word := given.strip().lower()):
            raise ValueError("write at most 40 letters from a to z, digits and _, and start with a letter")
        return word

    @property
    def kind(self) -> "SourceKind":
        """The registry's entry for these settings."""
        return next(kind for kind in KINDS.values() if kind.settings is type(self))

    @property
    def follows_changes(self) -> bool:
        """Whether a build reads only the rows that have changed since the last one."""
        return False


class PostgresSettings(SourceSettings):
    """A PostgreSQL database, and the schemas and views to take from it."""

    postgres: SecretStr
    schemas: Texts = ()
    views: Patterns = ()
    refresh: Annotated[Literal["full", "changes"], AnyCase] = "full"

    @property
    def follows_changes(self) -> bool:
        return self.refresh == "changes"


class SQLAlchemySettings(SourceSettings):
    """Any database that has a SQLAlchemy dialect, and the schemas and views to take from it."""

    sqlalchemy: SecretStr
    schemas: Texts = ()
    views: Patterns = ()


class MySQLSettings(SourceSettings):
    """A MySQL or MariaDB server, and the databases and views to take from it. The default is the URL's database."""

    mysql: SecretStr
    schemas: Texts = ()
    views: Patterns = ()


class SQLiteSettings(SourceSettings):
    """A SQLite file, by its path or its URL, and the views to take from it."""

    sqlite: SecretStr
    views: Patterns = ()
    _folder: Path = Path()

    def model_post_init(self, context: Any, /) -> None:
        self._folder = Path((context or {}).get("folder", ""))

    @property
    def folder(self) -> Path:
        """The folder of the settings file, at which a relative path starts."""
        return self._folder


class BigQuerySourceSettings(SourceSettings):
    """A dataset in BigQuery, and the views and external tables to take from it."""

    bigquery: BigQueryDataset
    views: Patterns = ()


class TrinoSourceSettings(SourceSettings):
    """A catalog and a schema on the project's Trino server."""

    trino: tuple[str, ...]

    @field_validator("trino", mode="before")
    @classmethod
    def _catalog_and_schema(cls, given: object) -> list[str]:
        names = split_names(given.lower(), ".") if isinstance(given, str) else []
        if len(names) != 2:
            raise ValueError("write it as catalog.schema. The server's address goes under trino.url")
        return names


@dataclass(frozen=True)
class SourceKind:
    """Everything that the rest of the product knows about one kind of source."""

    # The name of its setting under `source`. It is also its tables' origin, which the lake stores, so it never changes.
    name: str
    # The module whose `open_source` opens it. `sources/protocol.py` describes that function.
    module: str
    # How a message ends the words "this table comes from".
    words: str
    # The kind that Dagster's UI shows on its bronze assets.
    ui_kind: str
    # Its settings, and how a message shows them. A kind without settings is looked for in every schema.
    settings: type[SourceSettings] | None = None
    usage: str = ""
    # The class name of its Dagster resource, if its setting is a secret URL that such a resource can replace.
    resource: str = ""
    # Its tables are of one moment, so they are committed together or not at all.
    is_snapshot: bool = False
    # Its tables have fingerprints that are known without reading the rows, so the sensor can rebuild what changed.
    is_watched: bool = False
    # It is read through the project's Trino server.
    needs_trino: bool = False
    # The package's extra that installs its driver, if a plain install lacks that.
    extra: str = ""

    def resource_key(self, schema: str) -> str:
        """Return the key of the Dagster resource that holds a schema's URL."""
        return f"uss_{self.name}_{schema}"

    def setting(self, schema: str) -> str:
        """Return the full name of a schema's setting, as messages show it."""
        return f"schemas.{schema}.source.{self.name}"


# A schema's sources are opened in this order. `files` is last, because it takes the files that no other has claimed.
KINDS = {
    kind.name: kind
    for kind in (
        SourceKind("subset", "uss_dagster.sources.subset", words="a subset", ui_kind="parquet", is_snapshot=True),
        SourceKind(
            "landing", "uss_dagster.sources.landing.open", words="files under landing", ui_kind="csv", is_watched=True
        ),
        SourceKind(
            "postgres",
            "uss_dagster.sources.postgres.open",
            words="the database",
            ui_kind="postgres",
            settings=PostgresSettings,
            usage="`postgres: URL`, with its `schemas` and `views`",
            resource="PostgresResource",
            is_snapshot=True,
        ),
        SourceKind(
            "sqlalchemy",
            "uss_dagster.sources.sqlalchemy.open",
            words="the database",
            ui_kind="sql",
            settings=SQLAlchemySettings,
            usage="`sqlalchemy: URL`, with its `schemas` and `views`",
            resource="SQLAlchemyResource",
            is_snapshot=True,
        ),
        SourceKind(
            "mysql",
            "uss_dagster.sources.mysql.open",
            words="MySQL",
            ui_kind="mysql",
            settings=MySQLSettings,
            usage="`mysql: URL`, with its `schemas` and `views`",
            resource="MySQLResource",
            is_snapshot=True,
            extra="mysql",
        ),
        SourceKind(
            "sqlite",
            "uss_dagster.sources.sqlite.open",
            words="SQLite",
            ui_kind="sqlite",
            settings=SQLiteSettings,
            usage="`sqlite: FILE`, with its `views`",
            resource="SQLiteResource",
            is_snapshot=True,
        ),
        SourceKind(
            "bigquery",
            "uss_dagster.sources.bigquery.open",
            words="BigQuery",
            ui_kind="bigquery",
            settings=BigQuerySourceSettings,
            usage="`bigquery: project.dataset`, with its `views`",
            is_snapshot=True,
            extra="bigquery",
        ),
        SourceKind(
            "trino",
            "uss_dagster.sources.trino.open",
            words="Trino",
            ui_kind="trino",
            settings=TrinoSourceSettings,
            usage="`trino: catalog.schema`",
            # Trino has no snapshot across tables, but they are still committed together.
            is_snapshot=True,
            needs_trino=True,
        ),
        SourceKind(
            "files", "uss_dagster.sources.parquet.open", words="files under bronze", ui_kind="parquet", is_watched=True
        ),
    )
}


@dataclass(frozen=True)
class Address:
    """A database's URL, and the words that tell a user where it was given. No message may quote the URL."""

    url: SecretStr
    setting: str


def parse_source(given: Any, context: Any = None) -> SourceSettings:
    """Check what is written under `source` against the settings of the one kind that it names."""
    classes = {kind.name: kind.settings for kind in KINDS.values() if kind.settings}
    values = known_settings(given, source_setting_names())
    # An empty value, such as `schemas: []`, says nothing.
    filled = {name: value for name, value in values.items() if value not in ("", [])}
    named = [each for name, each in classes.items() if name in filled]
    if len(named) != 1:
        several = ". For several sources, write a list, and start each with `- `" if len(named) > 1 else ""
        raise ValueError(f"give either {', or '.join(KINDS[name].usage for name in classes)}{several}")
    if unfit := sorted(filled.keys() - named[0].model_fields.keys()):
        having = ", ".join(f"`{name}`" for name, each in classes.items() if unfit[0] in each.model_fields)
        raise ValueError(f"this kind of source has no `{unfit[0]}`. Remove that setting, which is only for {having}")
    return named[0].model_validate(filled, context=context)


def source_setting_names() -> list[str]:
    """Return the names of the settings that any kind of source has."""
    return list(dict.fromkeys(name for kind in KINDS.values() if kind.settings for name in kind.settings.model_fields))


def secret_source_settings() -> set[str]:
    """Return the names of the settings under `source` that hold a secret."""
    classes = [kind.settings for kind in KINDS.values() if kind.settings]
    fields = [field for each in classes for field in each.model_fields.items()]
    return {name for name, field in fields if field.annotation in (SecretStr, SecretStr | None)}
