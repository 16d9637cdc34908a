"""Reads the settings file. No message quotes a value, since any line may hold a password."""

import io
import os
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from uss_dagster.errors import SettingsError, together
from uss_dagster.model.limits import MOST_TEXT_BYTES
from uss_dagster.settings.schema import SECRET_SETTINGS, SchemaSettings, Settings
from uss_dagster.settings.section import proper_name
from uss_dagster.settings.source_kinds import source_setting_names
from uss_dagster.settings.values import expand

DEFAULT_FILE = "uss.yaml"
DEEPEST_SETTING = 12
# Values are counted with every YAML alias written out, since a small file of nested aliases can stand for billions.
MOST_VALUES = 100_000

# The keys that lead to a value, such as ("schemas", "shop", "exclude").
Place = tuple[str, ...]


def settings_file(path: str | os.PathLike[str] | None = None) -> Path:
    """Return the settings file to read: `path`, or the one that USS_CONFIG names, or uss.yaml in this folder.

    A file that was named must exist. The default one may be missing, and then every setting has its default.
    """
    named = path or os.environ.get("USS_CONFIG")
    file = Path(named or DEFAULT_FILE).expanduser().absolute()
    if named and not file.is_file():
        origin = "" if path else ", which USS_CONFIG names,"
        raise SettingsError(f"The settings file {file}{origin} does not exist. Create it, or correct the path.")
    if not file.exists() and file.with_suffix(".yml").exists():
        raise SettingsError(f"{file.with_suffix('.yml')} is not read. Rename it to {DEFAULT_FILE}.")
    return file


def load_settings(file: Path) -> Settings:
    """Read and check the settings, or raise one `SettingsError` that lists the mistakes with their lines."""
    document = YamlFile(file)
    try:
        return Settings.model_validate(document.read(), context={"folder": file.parent})
    except ValidationError as error:
        problems = [document.problem(details) for details in error.errors()]
        raise together(problems, f"{file.name} has {len(problems)} mistakes") from None


def read_text(file: Path, most_bytes: int | None = MOST_TEXT_BYTES) -> str:
    """Read a UTF-8 file that a user wrote. It is refused if it has over `most_bytes`, unless that is None."""
    try:
        with file.open("rb") as stream:
            return decode_text(stream.read(most_bytes + 1 if most_bytes else -1), str(file), most_bytes)
    except OSError as error:
        raise SettingsError(f"{file} cannot be read: {error.strerror}. Check its path and permissions.") from None


def decode_text(data: bytes, file: str, most_bytes: int | None = MOST_TEXT_BYTES) -> str:
    """Decode the bytes of a user's file as UTF-8, dropping a byte order mark. `file` names it in messages."""
    if most_bytes and len(data) > most_bytes:
        raise SettingsError(f"{file} has over {most_bytes:,} bytes. Check that it is the right file, or split it.")
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise SettingsError(f"{file} is not UTF-8 text. Save it with the encoding UTF-8.") from None


class _Loader(yaml.SafeLoader):
    """Reads `${NAME}` as text also within `{...}` and `[...]`, where YAML would take its braces for a mapping."""

    # These characters are for private use, so no file has them.
    _HIDDEN = "\U000f0000\U000f0001"

    def __init__(self, text: str) -> None:
        super().__init__(re.sub(r"\$\{(\w+)\}", rf"${self._HIDDEN[0]}\1{self._HIDDEN[1]}", text))

    def compose_scalar_node(self, anchor: dict[Any, yaml.Node]) -> yaml.ScalarNode:
        node = super().compose_scalar_node(anchor)
        node.value = node.value.translate(str.maketrans(self._HIDDEN, "{}"))
        return node


class YamlFile:
    """A YAML file that remembers the line of each entry, so that a message can point at it.

    Every value but null is read as text, so that a table named `no` or `007` keeps its name. With `expands`, each
    `${NAME}` is replaced by its environment variable, except in secrets, which are expanded when they are used.
    """

    def __init__(self, file: Path, *, expands: bool = True) -> None:
        self._file = file
        self._expands = expands
        self._lines: dict[Place, int] = {}
        self._values = 0

    def read(self) -> object:
        """Return the content as dictionaries, lists and text. A file that is empty or missing gives None."""
        text = read_text(self._file) if self._file.exists() else ""
        try:
            root = yaml.compose(text, _Loader)
            return None if root is None else self._value(root, ())
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            remedy = _syntax_remedy(text.splitlines()[: mark.line + 1] if mark else [])
            place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
            raise SettingsError(f"{self._file.name}{place}: this is not valid YAML. {remedy}") from None
        except RecursionError:
            remedy = "Close its brackets, or take out some levels."
            raise self.mistake(
                (), f"it is nested too deeply. The limit is {DEEPEST_SETTING} levels. {remedy}"
            ) from None
        except yaml.YAMLError:
            raise SettingsError(f"{self._file.name} is not YAML text. Save it as plain text, in UTF-8.") from None

    def problem(self, details: ErrorDetails) -> SettingsError:
        """Reword one of Pydantic's validation errors as a mistake in this file."""
        place = tuple(str(part) for part in details["loc"])
        message = details["msg"].removeprefix("Value error, ").replace("Input should be", "it should be")
        if details["type"] == "unknown_setting":
            key = details["ctx"]["key"]
            if self._expands and (homes := _right_places(key, place)):
                message = f"this setting belongs {', or '.join(homes)}"
            place += (key,)
        elif details["type"] == "int_parsing":
            message = "write a whole number, in digits alone"
        elif details["type"] == "string_pattern_mismatch":
            message = "write one character, in quotes, or tab"
        elif details["type"] == "missing":
            message = "this setting is needed here"
        elif details["type"] in ("string_type", "tuple_type", "dict_type", "path_type"):
            shapes = {"tuple_type": "a list", "dict_type": "entries, as `name: value`"}
            message = f"expected {shapes.get(details['type'], 'one value')}"
        return self.mistake(place, message if message.endswith((".", "?")) else f"{message}.")

    def mistake(self, place: Place, message: str) -> SettingsError:
        """Return an error that starts with the file's name, the nearest known line and the setting's name."""
        longest_first = (tuple(map(bare_key, place[:length])) for length in range(len(place), 0, -1))
        line = next((f", line {self._lines[prefix]}" for prefix in longest_first if prefix in self._lines), "")
        # Only the settings, which are the one file that expands variables, can hold a password.
        setting = ".".join(map(_shown_key, ("", *place), place) if self._expands else place)
        if setting:
            message = f"{setting}: {message}"
        return SettingsError(f"{self._file.name}{line}: {message}")

    def _value(self, node: yaml.Node, place: Place) -> object:
        self._values += 1
        if self._values > MOST_VALUES:
            raise self.mistake((), f"it has over {MOST_VALUES:,} values. Use patterns with *, or fewer aliases.")
        if len(place) > DEEPEST_SETTING:
            raise self.mistake(
                place[:2], "this is nested too deeply. Remove some levels, or an alias that refers to itself."
            )
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                if isinstance(item, yaml.MappingNode):
                    self._lines[(*map(bare_key, place), str(index))] = item.start_mark.line + 1
            return [self._value(item, (*place, str(index))) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        if node.tag.endswith(":null"):
            # In `csv: {null: NULL}`, the word is the spelling that the files use.
            is_spelling = any(a == "csv" and b.startswith(("null", "na")) for a, b in pairwise(map(str.lower, place)))
            return node.value if is_spelling and node.value else None
        if node.tag.startswith("!") and not node.value:
            raise self.mistake(place, "YAML takes a word that starts with ! for a tag. Put quotes around the value.")
        if not self._expands or _is_secret(place):
            return node.value
        return expand(node.value, f"{self._file.name}: {'.'.join(place)}")

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, object]:
        """Read a mapping. Its own entries win over those that it merges in with `<<`."""
        merged: dict[str, object] = {}
        entries: dict[str, object] = {}
        for key, value in node.value:
            name = key.value if isinstance(key, yaml.ScalarNode) else "?"
            self._lines[tuple(map(bare_key, (*place, name)))] = key.start_mark.line + 1
            if name in entries:
                is_source = len(place) > 2 and bare_key(place[2]) == "source"
                several = " For several sources, write a list, and start each with `- `." if is_source else ""
                raise self.mistake((*place, name), f"this is given twice. Keep one.{several}")
            if key.tag.endswith(":merge") and isinstance(value, yaml.MappingNode):
                merged |= self._mapping(value, place)
            else:
                entries[name] = self._value(value, (*place, name))
        return merged | entries


def _right_places(key: str, place: Place) -> list[str]:
    """Say where a setting of the project, a schema or a source belongs, if it stands at another of those levels."""
    is_in_schema = len(place) > 1 and place[0] == "schemas"
    if place and not (is_in_schema and place[2:3] in ((), ("source",), ("tables",)) and len(place) < 5):
        return []
    schema = _shown_key("", place[1]) if place else "<schema>"
    levels = {
        "at the top level of the file": list(Settings.model_fields),
        f"directly under schemas.{schema}": list(SchemaSettings.model_fields),
        f"under schemas.{schema}.source": source_setting_names(),
    }
    return [level for level, names in levels.items() if proper_name(key) in names]


def _is_secret(place: Place) -> bool:
    is_of_a_user = tuple(map(bare_key, place[:2])) == ("serve", "users")
    return is_of_a_user or (bool(place) and place[-1].lower() in SECRET_SETTINGS)


def bare_key(key: str) -> str:
    """Return an entry's name without what users may spell as they like: its letter case, `_` and `-`."""
    return key.strip().lower().replace("_", "").replace("-", "")


def _syntax_remedy(lines: list[str]) -> str:
    """Say how to mend a file that stops being YAML in the last of these lines."""
    last = lines[-1] if lines else ""
    if "\t" in last:
        return "Use spaces in place of tabs."
    if last.startswith("```"):
        return "Remove the lines with ```."
    # YAML may notice a missing space only on the next line.
    if any("\N{NO-BREAK SPACE}" in line for line in lines[-2:]):
        return "There is a no-break space here, as in text copied from a web page. Type an ordinary space."
    return "Check the indentation, and put quotes around a value that holds *, {, [, # or a colon."


def _shown_key(above: str, key: str) -> str:
    """Hide a key that does not look like a name, since it may hold a password.

    Without a space after its colon, all of `postgres:postgresql://...` is read as one key.
    """
    name = key.replace(".", "_") if bare_key(above) == "columns" else key
    is_name = name.replace("-", "_").replace(" ", "_").isidentifier()
    return key if is_name or key.isdigit() else "..."
