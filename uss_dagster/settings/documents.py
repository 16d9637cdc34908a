"""Other YAML files that users edit, read into dataclasses."""

from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError

from uss_dagster.errors import SettingsError, suggestion, together
from uss_dagster.settings.load import YamlFile

Content = TypeVar("Content")


def read_yaml(file: Path, kind: type[Content], version: int | None = None) -> Content:
    """A field may be spelled in any letter case. With a `version`, the file may state its `format`."""
    if not file.is_file():
        raise SettingsError(f"{file} does not exist. Correct the path.")
    document = YamlFile(file, expands=False)
    given = document.read()
    if version and isinstance(given, dict) and given.pop("format", str(version)) != str(version):
        raise SettingsError(f"{file.name} has another format than {version}. Correct that, or upgrade uss-dagster.")
    try:
        content: Content = TypeAdapter(kind).validate_python(_spelled(given or {}, kind, (), document))
    except ValidationError as error:
        raise together([document.problem(details) for details in error.errors()], f"{file.name} has mistakes") from None
    return content


def _spelled(given: object, kind: Any, place: tuple[str, ...], document: YamlFile) -> object:
    if get_origin(kind) is tuple and isinstance(given, list | str):
        items = [given] if isinstance(given, str) else given
        return [_spelled(item, get_args(kind)[0], (*place, str(at)), document) for at, item in enumerate(items)]
    if not is_dataclass(kind):
        return given
    names, types = {each.name.replace("_", ""): each.name for each in fields(kind)}, get_type_hints(kind)
    if not isinstance(given, dict):
        raise document.mistake(place, f"expected entries, as `name: value` ({', '.join(names)}).")
    values = {}
    for key, value in given.items():
        name = names.get(key.strip().lower().replace("_", "").replace("-", ""))
        if name is None and not getattr(kind, "IS_OPEN", False):
            raise document.mistake((*place, key), f"there is no such entry. {suggestion(key, names)}")
        if name and value is not None:
            values[name] = _spelled(value, types[name], (*place, key), document)
    return values
