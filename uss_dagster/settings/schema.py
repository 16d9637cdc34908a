"""Every setting, with its default."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from uss_dagster.errors import suggestion
from uss_dagster.model.names import plain_name
from uss_dagster.model.schema import CompositeKey, MissingKey
from uss_dagster.model.spelling import split_names
from uss_dagster.settings.values import (
    AnyCase,
    Character,
    Duration,
    Encoding,
    OneOrMore,
    PlainKeys,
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
SECRET_SETTINGS = frozenset({"postgres", "access_key", "secret_key", "password", "token", "amqp"})


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if given is None:
            return {}
        if not isinstance(given, dict):
            raise ValueError(f"expected settings under it, as `name: value` ({', '.join(cls.model_fields)})")
        values = {key.strip().lower().replace("-", "_"): value for key, value in given.items()}
        if len(values) < len(given):
            raise ValueError("it has one setting twice, in different spellings. Keep one")
        for key in given:
            if key.strip().lower().replace("-", "_") not in cls.model_fields:
                advice = {"key": key, "advice": suggestion(key, cls.model_fields)}
                raise PydanticCustomError("unknown_setting", "there is no such setting. {advice}", advice)
        # A key with nothing after it has its default.
        return {key: value for key, value in values.items() if value is not None}


class S3Settings(Section):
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
    url: WebAddress = Field(repr=False)
    password: SecretStr | None = None
    token: SecretStr | None = None
    ca_file: SettingsPath | None = None
    catalog: Annotated[str, AnyCase] = "hive"
    iceberg_catalog: Annotated[str | None, AnyCase] = None
    session: dict[str, str] = {}

    @model_validator(mode="after")
    def _two_catalogs(self) -> Self:
        if self.catalog == self.iceberg_catalog:
            raise ValueError("catalog must be a Hive catalog, and iceberg_catalog another one")
        return self


class SourceSettings(Section):
    postgres: SecretStr | None = None
    schemas: Texts = ()
    # A catalog and a schema.
    trino: tuple[str, ...] = ()

    @field_validator("trino", mode="before")
    @classmethod
    def _catalog_and_schema(cls, given: object) -> list[str]:
        names = split_names(given.lower(), ".") if isinstance(given, str) else []
        if len(names) != 2:
            raise ValueError("write it as catalog.schema. The server's address goes under trino.url")
        return names

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.postgres) == bool(self.trino) or (self.trino and self.schemas):
            raise ValueError("give either `postgres: URL`, with its `schemas`, or `trino: catalog.schema`")
        return self


class CsvSettings(Section):
    """What a table's files leave open. Whatever is not set is read from each file."""

    encoding: Encoding = "utf-8"
    delimiter: Character | None = None
    # Lines above the header.
    skip: NonNegativeInt | None = None
    decimal: Annotated[Literal[".", ","] | None, BeforeValidator(character)] = None
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, AnyCase] = None
    # Columns that stay text, whatever they look like.
    text: Texts = ()


class HistorySettings(Section):
    ignore: Texts = ()


class TableSettings(Section):
    csv: CsvSettings = CsvSettings()
    history: HistorySettings = HistorySettings()


class Question(Section):
    """The arguments of `uss query`."""

    measures: Texts
    by: Texts = ()
    where: Texts = ()
    through: str | None = None
    order: Texts = ()
    limit: NonNegativeInt | None = None

    @model_validator(mode="before")
    @classmethod
    def _as_on_the_command_line(cls, given: Any) -> Any:
        if isinstance(given, dict) and "measures" not in given:
            return {"measures" if key.lower() == "measure" else key: value for key, value in given.items()}
        return given


class ScheduleSettings(Section):
    cron: str
    timezone: TimeZone | None = None


class DagsterSettings(Section):
    url: WebAddress | None = Field(default=None, repr=False)


class EventSettings(Section):
    amqp: SecretStr
    # Where the store announces files, this project's queue of those, and where changed tables are announced.
    exchange: str = "uss.files"
    queue: str = "uss.files"
    publish_to: str = "uss.tables"
    # How often the lake is listed when there is no event.
    sweep: Duration = timedelta(seconds=30)


class SchemaSettings(Section):
    source: SourceSettings | None = None
    keys: Annotated[tuple[SettingsPath, ...], OneOrMore] = ()
    exclude: Texts = ()
    unlink: Texts = ()
    roles: dict[str, str] = {}
    composite_key: Annotated[CompositeKey, AnyCase] = "sha256"
    missing_key: Annotated[MissingKey, AnyCase] = "hash"
    landing_folders: Annotated[Literal["auto", "tables", "versions"], AnyCase] = "auto"
    schedule: Annotated[ScheduleSettings | None, shorthand("cron")] = None
    timezone: TimeZone = "UTC"
    measures: Texts = ()
    dates: Texts = ()
    # Patterns of tables.
    history: Annotated[tuple[str, ...], BeforeValidator(all_or_some)] = ()
    gold: Annotated[dict[str, Question], PlainKeys] = {}
    gold_sql: SettingsPath | None = None
    tables: dict[str, TableSettings] = {}

    def table(self, *spellings: str) -> TableSettings:
        """A table's settings, under any of its names."""
        names = set(map(plain_name, spellings))
        return next((each for name, each in self.tables.items() if plain_name(name) in names), TableSettings())


class Settings(Section):
    lake: str = Field("./lake", validate_default=True)
    engine: Annotated[Literal["duckdb", "trino"], AnyCase] = "duckdb"
    s3: S3Settings = S3Settings()
    trino: TrinoSettings | None = None
    dagster: DagsterSettings = DagsterSettings()
    events: EventSettings | None = None
    keep_for: Duration = timedelta(hours=1)
    memory_limit: Size | None = None
    threads: PositiveInt | None = None
    # By their names in the lake.
    schemas: Annotated[dict[str, SchemaSettings], PlainKeys] = {}

    @field_validator("lake")
    @classmethod
    def _lake_location(cls, location: str, info: ValidationInfo) -> str:
        if place := re.fullmatch(r"s3a?://((?:[a-z0-9.-]|\{layer\})+(?:/[^/]+)*)/*", location.strip(), re.IGNORECASE):
            return f"s3://{place[1]}"
        if not location.strip() or "://" in location:
            raise ValueError("write the path of a folder, s3://bucket/prefix or s3://{layer}")
        return str((Path((info.context or {}).get("folder", "")) / Path(location).expanduser()).resolve())

    @property
    def uses_trino(self) -> bool:
        return self.engine == "trino" or any(entry.source and entry.source.trino for entry in self.schemas.values())
