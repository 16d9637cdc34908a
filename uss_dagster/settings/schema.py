"""Every setting, with its default."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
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
from uss_dagster.settings.values import AnyCase, Duration, OneOrMore, SettingsPath, Size

# These are expanded when they are used, and never shown.
SECRET_SETTINGS = frozenset({"postgres"})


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


class SourceSettings(Section):
    postgres: SecretStr
    schemas: Annotated[tuple[str, ...], OneOrMore] = ()


class SchemaSettings(Section):
    source: SourceSettings | None = None
    keys: Annotated[tuple[SettingsPath, ...], OneOrMore] = ()
    exclude: Annotated[tuple[str, ...], OneOrMore] = ()
    unlink: Annotated[tuple[str, ...], OneOrMore] = ()
    roles: dict[str, str] = {}
    composite_key: Annotated[CompositeKey, AnyCase] = "sha256"
    missing_key: Annotated[MissingKey, AnyCase] = "hash"


class Settings(Section):
    lake: str = Field("./lake", validate_default=True)
    engine: Annotated[Literal["duckdb"], AnyCase] = "duckdb"
    keep_for: Duration = timedelta(hours=1)
    memory_limit: Size | None = None
    threads: PositiveInt | None = None
    # By their names in the lake.
    schemas: dict[str, SchemaSettings] = {}

    @field_validator("lake")
    @classmethod
    def _lake_location(cls, location: str, info: ValidationInfo) -> str:
        if not location.strip() or "://" in location:
            raise ValueError("write the path of a folder")
        return str((Path((info.context or {}).get("folder", "")) / Path(location).expanduser()).resolve())

    @field_validator("schemas")
    @classmethod
    def _plain_names(cls, schemas: dict[str, SchemaSettings]) -> dict[str, SchemaSettings]:
        plain = {plain_name(name): schema for name, schema in schemas.items()}
        if len(plain) < len(schemas):
            raise ValueError("two entries differ only in letter case or punctuation. Rename one")
        return plain
