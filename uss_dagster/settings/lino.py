"""LINO's `relations.yaml` and `tables.yaml`, as key files."""

from dataclasses import dataclass
from pathlib import Path

from uss_dagster.errors import SettingsError
from uss_dagster.model.keyfile import KeyFile, KeySide, KeyStatement, Name, parse_keys
from uss_dagster.model.spelling import split_names
from uss_dagster.settings.documents import read_yaml
from uss_dagster.settings.load import read_text


@dataclass(frozen=True)
class _Side:
    name: str
    keys: tuple[str, ...] = ()
    # LINO also lists a table's columns here.
    IS_OPEN = True

    def side(self, place: str) -> KeySide:
        *schema, table = split_names(self.name, ".") or [""]
        return KeySide(Name(table, place), tuple(Name(key, place) for key in self.keys), schema[-1] if schema else None)


@dataclass(frozen=True)
class _Relation:
    name: str
    parent: _Side
    child: _Side


@dataclass(frozen=True)
class _Keys:
    version: str = ""
    tables: tuple[_Side, ...] = ()
    relations: tuple[_Relation, ...] = ()


def read_key_file(file: Path) -> KeyFile:
    if file.suffix.lower() not in (".yaml", ".yml"):
        return parse_keys(read_text(file), file.name)
    found = read_yaml(file, _Keys)
    statements = [KeyStatement(each.side(f"{file.name}, table {each.name}")) for each in found.tables if each.keys]
    for each in found.relations:
        place = f"{file.name}, relation {each.name}"
        if not each.child.keys:
            raise SettingsError(f"{place}: its child has no keys. List the foreign key's columns there.")
        statements.append(KeyStatement(each.child.side(place), each.parent.side(place), each.name))
    return KeyFile(tuple(statements), ())
