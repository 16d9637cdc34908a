"""The JSON files that the product keeps. Each carries the version of its format."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from uss_dagster.errors import UssError
from uss_dagster.lake.protocol import Lake

Content = TypeVar("Content")


class FormatError(UssError):
    pass


class NewerFormatError(FormatError):
    pass


def encode(content: object, version: int) -> bytes:
    kind: type = type(content)
    fields = _adapter(kind).dump_python(content, mode="json", exclude_defaults=True)
    return json.dumps({"format": version, **fields}, ensure_ascii=False, separators=(",", ":")).encode()


def decode(data: bytes, kind: Callable[..., Content], version: int, url: str) -> Content:
    try:
        fields = json.loads(data)
        if fields["format"] > version:
            raise NewerFormatError(
                f"{url} has format {fields['format']}, and this release reads formats up to {version}. "
                "Upgrade uss-dagster. Nothing was changed."
            )
        content: Content = _adapter(kind).validate_python(fields)
    except (ValueError, KeyError, TypeError):
        remedy = "" if "/history/" in url else ", or delete it and build again"
        raise FormatError(f"{url} is damaged. Restore it from a backup{remedy}. No data was removed.") from None
    return content


def read_document(lake: Lake, path: str, kind: Callable[..., Content], version: int) -> Content:
    """An absent document is an empty one."""
    document = lake.read(path)
    return decode(document.data, kind, version, lake.url(path)) if document else kind()


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
