"""The base of every group of settings, which forgives spelling and refuses unknown names."""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from uss_dagster.errors import suggestion


class Section(BaseModel):
    """A group of settings. A name may be written in any letter case, and with `-` in place of `_`."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        return known_settings(given, cls.model_fields)


def proper_name(key: str) -> str:
    """Return a setting's name as the code spells it, whatever letter case and hyphens it was typed with."""
    return key.strip().lower().replace("-", "_")


def known_settings(given: Any, names: Collection[str]) -> dict[str, Any]:
    """Return the given settings under their proper names, and refuse any that is not among `names`."""
    if given is None:
        return {}
    if not isinstance(given, dict):
        raise ValueError(f"expected settings under it, as `name: value` ({', '.join(names)})")
    values = {proper_name(key): value for key, value in given.items()}
    if len(values) < len(given):
        raise ValueError("it has one setting twice, in different spellings. Keep one")
    for key in given:
        if proper_name(key) not in names:
            advice = {"key": key, "advice": suggestion(key, names)}
            raise PydanticCustomError("unknown_setting", "there is no such setting. {advice}", advice)
    # A key with nothing after it has its default.
    return {key: value for key, value in values.items() if value is not None}
