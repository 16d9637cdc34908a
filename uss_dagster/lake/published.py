"""What a lake offers to readers."""

import logging

from uss_dagster.errors import UssError
from uss_dagster.lake.manifest import LAYERS, View, read_manifest, sql_schema
from uss_dagster.lake.protocol import Lake

log = logging.getLogger(__name__)


def published_views(lake: Lake) -> dict[str, list[View]]:
    """Every SQL schema of the lake, with its views."""
    views = {}
    for layer in LAYERS:
        for schema in lake.folders(layer):
            try:
                manifest, _ = read_manifest(lake, layer, schema)
            except UssError as error:
                log.warning("%s is left out. %s", sql_schema(layer, schema), error)
                continue
            if manifest.tables:
                views[sql_schema(layer, schema)] = list(manifest.views())
    return views
