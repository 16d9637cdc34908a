"""Every setting, with its default."""

import re
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from uss_dagster.model.names import plain_column_name, plain_name
from uss_dagster.model.schema import CompositeKey, MissingKey
from uss_dagster.model.spelling import split_names
from uss_dagster.settings.bigquery import BigQuerySettings, WarehouseHistorySettings
from uss_dagster.settings.schedule import Schedule
from uss_dagster.settings.section import Section
from uss_dagster.settings.source_kinds import SourceSettings, secret_source_settings
from uss_dagster.settings.source_list import listed_sources, parse_sources
from uss_dagster.settings.values import (
    AnyCase,
    AsText,
    Character,
    Duration,
    Encoding,
    OneOrMore,
    PlainKeys,
    RowCount,
    SettingsPath,
    Size,
    Texts,
    TimeZone,
    WebAddress,
    all_or_some,
    character,
    shorthand,
)

# These are expanded when they are used, and never shown.
SECRET_SETTINGS = frozenset({"access_key", "secret_key", "password", "token", "amqp", *secret_source_settings()})


class S3Settings(Section):
    """How to reach the object store. Without keys, the AWS credential chain is used."""

    endpoint: WebAddress | None = None
    region: str | None = None
    access_key: SecretStr | None = None
    secret_key: SecretStr | None = None
    ca_file: SettingsPath | None = None

    @model_validator(mode="after")
    def _whole_credentials(self) -> Self:
        if (self.access_key is None) != (self.secret_key is None):
            raise ValueError("give both access_key and secret_key, or neither to use the AWS credential chain")
        if "@" in (self.endpoint or ""):
            raise ValueError("the endpoint takes no credentials. Give them as access_key and secret_key")
        return self


class TrinoSettings(Section):
    """How to reach the Trino server, and which of its catalogs hold the star."""

    url: WebAddress = Field(repr=False)
    password: SecretStr | None = None
    token: SecretStr | None = None
    ca_file: SettingsPath | None = None
    catalog: Annotated[str, AnyCase] = "hive"
    iceberg_catalog: Annotated[str | None, AnyCase] = None
    session: dict[str, str] = Field(default={})

    @model_validator(mode="after")
    def _two_catalogs(self) -> Self:
        if self.catalog == self.iceberg_catalog:
            raise ValueError("catalog must be a Hive catalog, and iceberg_catalog another one")
        return self


def _quote(value: object) -> str:
    names = {"backslash": "\\", "double": '"', "single": "'", "apostrophe": "'"}
    names |= dict.fromkeys(("none", "no", "false", "off"), "")
    text = names.get(str(value).lower(), str(value))
    if len(text) > 1 or text.isspace() or not text.isascii():
        raise ValueError("write one character, in quotes, or one of double, single, backslash and none")
    return text


def _no_switch(value: Any) -> Any:
    # Taken as a label, `true` would leave out every row that has such a cell.
    if str(value).lower() in ("true", "false", "yes", "no", "on", "off"):
        raise ValueError("list the labels of the rows to leave out, such as [Total, '* Total']")
    return value


class CsvSettings(Section):
    """How to read a table's CSV files. Whatever is not set is worked out from each file."""

    encoding: Encoding = "utf-8"
    delimiter: Character | None = None
    # The number of lines above the header.
    skip: NonNegativeInt | None = None
    decimal: Annotated[Literal[".", ","] | None, BeforeValidator(character)] = None
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, AnyCase] = None
    # Columns that stay text, whatever they look like.
    text: Texts = ()
    # The character around cells. It is empty if there is none, and None stands for the usual `"`.
    quote: Annotated[str | None, BeforeValidator(_quote)] = None
    # The character that makes a quote, a separator or a line break part of a cell.
    escape: Annotated[str | None, BeforeValidator(lambda value: _quote(value) or None)] = None
    # The spellings of NULL, in every column.
    null: Texts = ()
    # The number of rows between the header and the data, such as a row of units.
    skip_below: NonNegativeInt = 0
    # Columns whose numbers are a spreadsheet's dates.
    serial_dates: Texts = ()
    # The labels of the rows that are left out, such as totals. An empty one stands for a last row with a gap.
    totals: Annotated[Texts, BeforeValidator(_no_switch)] = ()

    @model_validator(mode="before")
    @classmethod
    def _null_by_any_name(cls, given: Any) -> Any:
        # Most readers of YAML turn the bare key `null` into None.
        others = (None, "nulls", "null_values", "na_values")
        return {"null" if key in others else key: v for key, v in given.items()} if isinstance(given, dict) else given


class HistorySettings(Section):
    """The columns of a table whose changes make no new version in its history."""

    ignore: Texts = ()


class TableSettings(Section):
    """The settings of one table."""

    csv: CsvSettings = CsvSettings()
    history: HistorySettings = HistorySettings()


class Question(Section):
    """A saved question, which has the same arguments as `uss query`."""

    measures: Texts = ()
    by: Texts = ()
    where: Texts = ()
    through: str | None = None
    having: Texts = ()
    totals: bool = False
    fill: bool = False
    order: Texts = ()
    limit: NonNegativeInt | None = None
    strict: bool = False

    @model_validator(mode="before")
    @classmethod
    def _as_on_the_command_line(cls, given: Any) -> Any:
        if isinstance(given, dict) and "measures" not in given:
            return {"measures" if key.lower() == "measure" else key: value for key, value in given.items()}
        return given


class Definition(Section):
    """A derived column or a metric: its expression, and what it means to a reader."""

    sql: Annotated[str, AsText]
    description: Annotated[str, AsText] = ""


Definitions = dict[str, Annotated[Definition, shorthand("sql"), AsText]]


def _column_keys(given: Any) -> Any:
    """Put each derived column under `table.name`, as the lake spells names. A table may have its columns under it."""
    if not isinstance(given, dict):
        return given
    entries = []
    for key, value in given.items():
        names = split_names(str(key), ".")
        if len(names) == 1 and isinstance(value, dict):
            entries += [([*names, _unquoted(name)], each) for name, each in value.items()]
        elif len(names) > 1 or value is not None:
            entries.append((names, value))
    return _each_once(
        (".".join([*map(plain_name, names[:-1]), *map(plain_column_name, names[-1:])]), value)
        for names, value in entries
    )


def _metric_keys(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    return _each_once((plain_column_name(_unquoted(name)), value) for name, value in given.items())


def _unquoted(name: object) -> str:
    return str(name).strip().strip('"')


def _each_once(entries: Iterable[tuple[str, object]]) -> dict[str, object]:
    found = {}
    for name, value in entries:
        if name in found:
            raise ValueError(f"{name} is given twice, in different spellings. Keep one")
        found[name] = value
    return found


class DagsterSettings(Section):
    """The address of Dagster's webserver, which the sensor asks to reload the definitions."""

    url: WebAddress | None = Field(default=None, repr=False)
    # A user token of Dagster+.
    token: SecretStr | None = None

    @model_validator(mode="after")
    def _token_is_not_sent_in_the_clear(self) -> Self:
        address = urlsplit(self.url or "")
        if self.token and address.scheme != "https" and address.hostname not in ("localhost", "127.0.0.1", "::1"):
            raise ValueError("a token needs a url with HTTPS, such as https://example.dagster.cloud/prod")
        return self


class EventSettings(Section):
    """How to reach RabbitMQ, and the names that the project uses there."""

    amqp: SecretStr
    # The exchange on which the store announces files, and this project's queue of those notices.
    exchange: str = "uss.files"
    queue: str = "uss.files"
    # The exchange on which changed tables are announced.
    publish_to: str = "uss.tables"
    # How often the lake is listed when there is no event.
    sweep: Duration = timedelta(seconds=30)


class ServeSettings(Section):
    """Where `uss serve` listens, who may log in, and how long a query may take."""

    host: Annotated[str, AnyCase] = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 5433
    http_port: Annotated[int, Field(ge=0, le=65535)] = 8433
    # Further names under which browsers reach the page, as they stand in the address bar.
    http_hosts: Texts = ()
    # Each user's password.
    users: dict[str, SecretStr] = Field(default={})
    certificate: SettingsPath | None = None
    key: SettingsPath | None = None
    timeout: Duration = timedelta(seconds=60)

    @field_validator("users", mode="before")
    @classmethod
    def _each_has_a_password(cls, given: Any) -> Any:
        if isinstance(given, dict) and not all(name and password for name, password in given.items()):
            raise ValueError("write each user as `name: password`, with a space after the colon")
        return given

    @field_validator("timeout")
    @classmethod
    def _some_time(cls, timeout: timedelta) -> timedelta:
        if not timeout:
            raise ValueError("a query always has a time limit. Write a long one, such as 1h")
        return timeout

    @model_validator(mode="after")
    def _key_has_its_certificate(self) -> Self:
        if self.key and not self.certificate:
            raise ValueError("a key needs its certificate. Give that as certificate")
        return self


class SchemaSettings(Section):
    """The settings of one schema."""

    # One source or several. `Project.sources` gives them as a list.
    source: SerializeAsAny[SourceSettings | tuple[SourceSettings, ...] | None] = None
    keys: Annotated[tuple[SettingsPath, ...], OneOrMore] = ()
    exclude: Texts = ()
    unlink: Texts = ()
    roles: dict[str, str] = Field(default={})
    composite_key: Annotated[CompositeKey, AnyCase] = "sha256"
    missing_key: Annotated[MissingKey, AnyCase] = "hash"
    landing_folders: Annotated[Literal["auto", "tables", "versions"], AnyCase] = "auto"
    schedule: Schedule = None
    timezone: TimeZone = "UTC"
    measures: Texts = ()
    dates: Texts = ()
    # The month in which a fiscal year begins, by its number or name. The model checks it, together with the dates.
    fiscal_year_starts: Annotated[str, AsText] = "1"
    paths: Texts = ()
    # The derived columns, each under `table.name`.
    columns: Annotated[Definitions, BeforeValidator(_column_keys)] = Field(default={})
    metrics: Annotated[Definitions, BeforeValidator(_metric_keys)] = Field(default={})
    # The tables that keep a history, as names or patterns.
    history: Annotated[tuple[str, ...], BeforeValidator(all_or_some)] = ()
    gold: Annotated[dict[str, Question], PlainKeys] = Field(default={})
    gold_sql: SettingsPath | None = None
    # Where the silver and gold tables are copied after each build.
    publish: Annotated[Literal["bigquery"] | None, AnyCase] = None
    tables: dict[str, TableSettings] = Field(default={})

    @field_validator("source", mode="wrap")
    @classmethod
    def _one_source_or_several(cls, given: object, _: object, info: ValidationInfo) -> object:
        return parse_sources(given, info.context)

    def table(self, *spellings: str) -> TableSettings:
        """Return a table's settings, which may be under any of its names."""
        names = set(map(plain_name, spellings))
        return next((each for name, each in self.tables.items() if plain_name(name) in names), TableSettings())


class Settings(Section):
    """The whole settings file."""

    lake: str = Field("./lake", validate_default=True)
    engine: Annotated[Literal["duckdb", "trino"], AnyCase] = "duckdb"
    s3: S3Settings = S3Settings()
    trino: TrinoSettings | None = None
    bigquery: BigQuerySettings | None = None
    dagster: DagsterSettings = DagsterSettings()
    events: EventSettings | None = None
    serve: ServeSettings = ServeSettings()
    keep_for: Duration = timedelta(hours=1)
    memory_limit: Size | None = None
    threads: PositiveInt | None = None
    # A table of dropped files, or one that is refreshed by its changes, lies in parts if it has more rows than this.
    part_rows: RowCount = 500_000
    # The keys are the schemas' names in the lake.
    schemas: Annotated[dict[str, SchemaSettings], PlainKeys] = Field(default={})

    @field_validator("lake")
    @classmethod
    def _lake_location(cls, location: str, info: ValidationInfo) -> str:
        on_s3 = r"(s3a?://(?:[a-z0-9.-]|\{layer\}|\{schema\})+)((?:/[^/]+)*)/*"
        if place := re.fullmatch(on_s3, location.strip(), re.IGNORECASE):
            return re.sub(r"^\w+|\{\w+\}", lambda word: word[0].lower(), place[1]) + place[2]
        if not location.strip() or "://" in location:
            raise ValueError(
                "write the path of a folder, s3://bucket/prefix or s3://{layer}. A bucket's name may have {layer} and "
                "{schema} in it, and otherwise only letters, digits, dots and hyphens"
            )
        return str((Path((info.context or {}).get("folder", "")) / Path(location).expanduser()).resolve())

    @property
    def bigquery_histories(self) -> dict[str, WarehouseHistorySettings]:
        """The histories that are kept in BigQuery, by their names."""
        return self.bigquery.history if self.bigquery else {}

    @property
    def uses_trino(self) -> bool:
        """Whether Trino is the engine, or the source of some schema."""
        sources = [each for schema, entry in self.schemas.items() for each in listed_sources(schema, entry.source)]
        return self.engine == "trino" or any(source.kind.needs_trino for source in sources)
