"""The Dagster resources. They only construct the lake, the engine and the databases."""

from collections.abc import Mapping
from pathlib import Path

import dagster as dg
from pydantic import Field, SecretStr

from uss_dagster.engines.duckdb.session import Limits
from uss_dagster.errors import SettingsError, suggestion
from uss_dagster.lake.folder import FolderLake
from uss_dagster.pipeline.project import Project
from uss_dagster.settings.schema import Settings
from uss_dagster.sources.postgres.database import PostgresDatabase

LAKE = "uss_lake"
ENGINE = "uss_engine"
_POSTGRES = "uss_postgres_"


class LakeResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Where the tables' files lie. Its key is `uss_lake`."""

    location: str = Field(description="A folder.")


class DuckDBResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The embedded engine. Its key is `uss_engine`."""

    memory_limit: str | None = Field(None, description="Such as 4GB. Beyond it, DuckDB spills to disk.")
    threads: int | None = None


class PostgresResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """A schema's source. Its key is `uss_postgres_<schema>`.

    Give the URL as a `dagster.EnvVar`, since Dagster stores and shows plain configuration.
    """

    url: str = Field(repr=False, description="postgresql://user:password@host:5432/database")


class Resources:
    """What the settings name, and what a project has given in its place."""

    def __init__(self, settings: Settings, given: Mapping[str, object]) -> None:
        self._settings = settings
        self._given = given
        self._own: dict[str, object] = {
            LAKE: LakeResource(location=settings.lake),
            ENGINE: DuckDBResource(memory_limit=settings.memory_limit, threads=settings.threads),
        }
        self._secret: dict[str, object] = {
            _POSTGRES + schema: PostgresResource(url=entry.source.postgres.get_secret_value())
            for schema, entry in settings.schemas.items()
            if entry.source
        }
        for key in given:
            if key not in self._own | self._secret:
                raise SettingsError(f"No asset uses a resource {key}. {suggestion(key, self._own | self._secret)}")

    def definitions(self) -> dict[str, object]:
        # Dagster stores a resource's configuration with every run, but not a finished object.
        hidden = {key: dg.ResourceDefinition.hardcoded_resource(value) for key, value in self._secret.items()}
        return {**self._own, **hidden, **self._given}

    def keys(self, schema: str) -> set[str]:
        return {key for key in self._own | self._secret if not key.startswith(_POSTGRES) or key == _POSTGRES + schema}

    def outside_a_run(self, schema: str = "") -> Project:
        resources = {key: (self._own | self._secret)[key] for key in self.keys(schema)}
        for key in resources.keys() & self._given.keys():
            resource = self._given[key]
            try:
                configurable = isinstance(resource, dg.ConfigurableResource)
                resources[key] = resource.process_config_and_initialize() if configurable else resource  # type: ignore[attr-defined]
            except dg.DagsterError:
                raise SettingsError(f"The resource {key} cannot be set up. Check its environment variables.") from None
        return self._project(resources)

    def in_run(self, context: dg.AssetExecutionContext, schema: str) -> Project:
        return self._project({key: getattr(context.resources, key) for key in self.keys(schema)})

    def _project(self, resources: Mapping[str, object]) -> Project:
        lake, engine = resources[LAKE], resources[ENGINE]
        if not isinstance(lake, LakeResource) or not isinstance(engine, DuckDBResource):
            raise SettingsError(f"{LAKE} must be a LakeResource, and {ENGINE} a DuckDBResource.")
        databases = {}
        for key, resource in resources.items():
            if isinstance(resource, PostgresResource):
                schema = key.removeprefix(_POSTGRES)
                place = f"the resource {key}" if key in self._given else f"schemas.{schema}.source.postgres"
                databases[schema] = PostgresDatabase(SecretStr(resource.url), place)
        return Project(
            self._settings,
            lake=FolderLake(Path(lake.location)),
            limits=Limits(engine.memory_limit, engine.threads),
            databases=databases,
        )
