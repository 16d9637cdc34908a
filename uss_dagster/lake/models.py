"""Keeps the last confirmed model of each schema beside silver's manifest."""

import logging
from collections.abc import Callable
from functools import partial

from uss_dagster.errors import UssError
from uss_dagster.lake.documents import NewerFormatError, decode, encode, without_checksum
from uss_dagster.lake.manifest import BRONZE, SILVER, manifest_path, own_folder
from uss_dagster.lake.protocol import Lake
from uss_dagster.model.fingerprint import digest
from uss_dagster.model.schema import MODEL_FORMAT, SchemaModel

log = logging.getLogger(__name__)


def model_path(schema: str) -> str:
    """Return where a schema's model lies in the lake."""
    return f"{own_folder(SILVER, schema)}/model.json"


def saved_model(lake: Lake, schema: str) -> SchemaModel | None:
    """Return the stored model, or None if it is absent or damaged. The next run then makes it again."""
    document = lake.read(model_path(schema))
    try:
        return decode(document.data, SchemaModel, MODEL_FORMAT, lake.url(model_path(schema))) if document else None
    except NewerFormatError:
        raise
    except UssError:
        return None


def is_lost_subset(lake: Lake, schema: str) -> bool:
    """Tell whether the schema was built as a subset, and has lost the bronze manifest that describes it."""
    model = None if lake.read(manifest_path(BRONZE, schema)) else saved_model(lake, schema)
    return model is not None and any(table.origin == "subset" for table in model.graph.tables)


def save_model(lake: Lake, model: SchemaModel, defer: Callable[[Callable[[], object]], None]) -> str:
    """Return the model's version. If the model has changed, `defer` is given the write that stores it."""
    data = encode(model, MODEL_FORMAT)
    current = lake.read(model_path(model.name))
    if current is None or current.data != data:
        if current and saved_model(lake, model.name) is None:
            log.warning("%s is damaged. It is written again.", lake.url(model_path(model.name)))
        defer(partial(lake.write, model_path(model.name), data))
    return digest(without_checksum(data).decode())
