"""The asset graph of a project."""

import logging
import os
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import dagster as dg

from uss_dagster.errors import UssError
from uss_dagster.lake.models import saved_model
from uss_dagster.model.schema import SchemaModel
from uss_dagster.orchestration.jobs import schema_job, schema_schedule
from uss_dagster.orchestration.keys import MODEL
from uss_dagster.orchestration.resources import Resources
from uss_dagster.orchestration.sensor import files_sensor
from uss_dagster.orchestration.star_assets import star_assets
from uss_dagster.pipeline.discovery import discover
from uss_dagster.settings.load import load_settings, settings_file
from uss_dagster.settings.schema import Settings

log = logging.getLogger(__name__)

# Every run, and every sensor's process, waits for the definitions.
LOAD_PATIENCE_SECONDS = 3
_NONE = "_none"
NO_SCHEMAS = "There is no schema to build. Name one under `schemas` in uss.yaml, or try `uss demo`."


def build_definitions(
    settings: str | os.PathLike[str] | None = None, *, resources: Mapping[str, object] | None = None
) -> dg.Definitions:
    """The assets, checks and resources for a settings file: by default USS_CONFIG's, else `uss.yaml`.

    `resources` replaces some of those that the settings describe, by their keys. Only a mistake in the
    settings raises: a schema whose source cannot be read keeps its last known assets, which fail when run.
    """
    return project_definitions(load_settings(settings_file(settings)), resources or {})


def project_definitions(
    settings: Settings, given: Mapping[str, object], only: Collection[str] | None = None
) -> dg.Definitions:
    resources = Resources(settings, given)
    schemas, problem = list(only or settings.schemas), NO_SCHEMAS
    try:
        with resources.outside_a_run() as project:
            schemas = list(only or project.schemas())
    except UssError as error:
        problem = str(error)
    with ThreadPoolExecutor(8) as pool:
        models = list(pool.map(lambda schema: _known_model(resources, schema), schemas))
    assets = {schema: [star_assets(schema, model, resources)] for schema, model in zip(schemas, models, strict=True)}
    every = assets or {_NONE: [_placeholder(problem)]}
    jobs = [schema_job(schema, each) for schema, each in every.items()]
    return dg.Definitions(
        assets=[definition for each in every.values() for definition in each],
        jobs=jobs,
        schedules=[schedule for schema in schemas if (schedule := schema_schedule(schema, resources))],
        sensors=[files_sensor(resources, assets, jobs)],
        resources=resources.definitions(),
    )


def _known_model(resources: Resources, schema: str) -> SchemaModel | None:
    """The model as it is now, else as it was last confirmed. The run reports what is wrong."""
    with suppress(UssError), resources.outside_a_run(schema) as project:
        try:
            with discover(project, schema, LOAD_PATIENCE_SECONDS) as discovery:
                return discovery.model
        except UssError as error:
            log.debug("%s keeps its last known assets. %s", schema, error)
        except Exception:
            log.exception("%s keeps its last known assets, after an unexpected fault.", schema)
        return saved_model(project.lake, schema)
    return None


def _placeholder(problem: str) -> dg.AssetsDefinition:
    """Dagster fails obscurely on a graph without assets."""

    @dg.asset(key=[MODEL, _NONE], description=NO_SCHEMAS)
    def no_schemas() -> None:
        raise dg.Failure(problem)

    return no_schemas
