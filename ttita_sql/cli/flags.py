"""Command-line flags as options of the SQL functions."""

import json
from collections.abc import Mapping
from typing import Any

from ..database.registration import OPTION_GROUPS
from ..errors import TtitaError

Flags = Mapping[str, Any]


def pairs(flag: str, items: list[str] | None) -> list[tuple[str, str]]:
    for item in items or []:
        if "=" not in item:
            raise TtitaError(f"{flag} takes NAME=VALUE, not {item!r}.")
    return [(name, value) for name, _, value in (item.partition("=") for item in items or [])]


def training_options(flags: Flags) -> dict[str, Any]:
    codes: dict[str, list[str]] = {}
    for column, code in pairs("--missing-value", flags["missing_values"]):
        codes.setdefault(column, []).append(code)
    try:
        expert = {key: json.loads(value) for key, value in pairs("--option", flags["options"])}
    except json.JSONDecodeError as error:
        raise TtitaError(f"--option takes a number, true or false, not {error.doc!r}.") from None
    plain = {name: flags[name] for name in ["target", *OPTION_GROUPS["training"].split()]}
    return plain | {"kinds": dict(pairs("--kind", flags["kinds"])), "missing_values": codes, "options": expert}


def filling_options(flags: Flags) -> dict[str, Any]:
    return {name: flags.get(name) for name in ["target", "draws", "periods", *OPTION_GROUPS["filling"].split()]}
