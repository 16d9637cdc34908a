"""The kinds of value that settings take, such as durations and sizes. Each accepts the spellings that people type."""

import codecs
import os
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated
from zoneinfo import available_timezones

from pydantic import AfterValidator, BeforeValidator, PositiveInt, SecretStr, StringConstraints, ValidationInfo

from uss_dagster.errors import SettingsError, UnsetVariableError, nearest
from uss_dagster.model.names import plain_name

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION_PART = r"(\d+(?:\.\d+)?)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)\s*"


def expand(text: str, setting: str) -> str:
    """Replace each `${NAME}` by that environment variable."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise UnsetVariableError(
                f"{setting} needs the environment variable {match[1]}, which is not set. Export it and try again."
            )
        return os.environ[match[1]]

    return _VARIABLE.sub(value, text)


def reveal(secret: SecretStr, setting: str) -> str:
    """Return a secret's text with its environment variables filled in.

    This happens only when the secret is used, so that reading a star does not need the password of its source.
    """
    return expand(secret.get_secret_value(), setting)


def _duration(value: object) -> object:
    text = str(value).strip().lower()
    if text != "0" and not re.fullmatch(f"({_DURATION_PART})+", text):
        raise ValueError("write a duration with its unit, such as 30s, 15m, 1h or 7d")
    seconds = sum(float(count) * _SECONDS[unit[0]] for count, unit in re.findall(_DURATION_PART, text))
    return timedelta(seconds=min(seconds, 1e10))


def _size(value: str) -> str:
    if not re.fullmatch(r"\d+(\.\d+)?\s*[KMGT]i?B", value, re.IGNORECASE):
        raise ValueError("write a size with its unit, such as 512MB or 4GB")
    return value


def _whole_number(value: object) -> object:
    """Drop the marks between groups of three digits. Pydantic alone would read `500.000` as 500."""
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}([,.'\s])\d{3}(\1\d{3})*", value.strip()):
        return re.sub(r"\D", "", value)
    return value


def _web_address(value: str) -> str:
    if not re.fullmatch(
        r"https?://([^/@\s]+@)?([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[^@\s]*)?", value.strip(), re.IGNORECASE
    ):
        raise ValueError("write an address such as http://host:8080 or https://user@host")
    return value.strip().rstrip("/")


def _path(value: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "")) / value.expanduser()


def _encoding(value: str) -> str:
    try:
        "".encode(value)
    except LookupError:
        raise ValueError("write an encoding such as utf-8, latin-1, cp1252 or utf-16") from None
    return codecs.lookup(value).name.removesuffix("-sig")


def character(value: object) -> object:
    """Turn the name of a character, such as `tab` or `comma`, into that character. Other values stay as they are."""
    names = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "point": ".", "dot": "."}
    return names.get(str(value).lower(), value)


def _time_zone(value: str) -> str:
    if value.lower() == "utc":
        return "UTC"  # Listing the zones is slow, and UTC does not need it.
    zones = {zone.lower(): zone for zone in available_timezones()}
    if value.strip().lower() not in zones:
        raise ValueError(f"there is no such time zone. Did you mean {nearest(value, zones.values(), 0.3) or 'UTC'}?")
    return zones[value.strip().lower()]


def all_or_some(value: object) -> object:
    """Read a setting that is `true`, `false` or patterns of names, as a list of patterns."""
    if not isinstance(value, str):
        return value
    if value.lower() in ("true", "yes", "on"):
        return ["*"]
    if value.lower() in ("false", "no", "off"):
        return []
    return [value]


def _plain_keys(entries: dict[str, object]) -> dict[str, object]:
    """Rename entries to their names in the lake, and refuse two that would get the same name."""
    written: dict[str, str] = {}
    for name in entries:
        if (other := written.setdefault(plain_name(name), name)) != name:
            raise ValueError(f"two entries differ only in letter case or punctuation: {other} and {name}. Rename one")
    return {plain: entries[name] for plain, name in written.items()}


def shorthand(setting: str) -> BeforeValidator:
    """Return a validator that lets a single value stand for a section that has only this setting."""
    return BeforeValidator(lambda value: {setting: value} if isinstance(value, str | list) else value)


Character = Annotated[str, StringConstraints(pattern='^[^"\r\n]$'), BeforeValidator(character)]
Encoding = Annotated[str, AfterValidator(_encoding)]
TimeZone = Annotated[str, AfterValidator(_time_zone)]
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
AsText = BeforeValidator(lambda value: str(value).lower() if isinstance(value, int | float) else value)
OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Texts = Annotated[tuple[str, ...], OneOrMore]
# Patterns of names, or `true` for all of them.
Patterns = Annotated[tuple[str, ...], BeforeValidator(all_or_some)]
PlainKeys = AfterValidator(_plain_keys)
Duration = Annotated[timedelta, BeforeValidator(_duration)]
RowCount = Annotated[PositiveInt, BeforeValidator(_whole_number)]
Size = Annotated[str, AfterValidator(_size)]
# A relative path starts at the folder of the settings file.
SettingsPath = Annotated[Path, AfterValidator(_path)]
WebAddress = Annotated[str, AfterValidator(_web_address)]


def parse_time(text: str | datetime, option: str) -> datetime:
    """Parse the time that `option` was given, and return it in UTC without a zone, as the lake holds times.

    >>> str(parse_time("2024-03-01 01:00+02:00", "--at")), str(parse_time("2024-03-01", "--at"))
    ('2024-02-29 23:00:00', '2024-03-01 00:00:00')
    """
    try:
        moment = datetime.fromisoformat(re.sub(r" ?UTC$", "Z", str(text).strip().upper()))
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise SettingsError(
            f"{option}: {text} is not a time. Write 2024-03-31, or 2024-03-31T18:00:00+02:00."
        ) from None
