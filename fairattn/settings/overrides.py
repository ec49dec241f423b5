"""Changes to settings, written as section.key=value."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from fairattn.errors import FairattnError
from fairattn.settings.yaml_text import MAX_DEPTH, parse_yaml


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    old, new = base.get("method"), changes.get("method")
    if isinstance(old, Mapping) and isinstance(new, Mapping) and new.get("name", old.get("name")) != old.get("name"):
        del result["method"]  # its settings mean nothing to another method
    for key, value in changes.items():
        is_section = isinstance(value, Mapping) and isinstance(result.get(key), Mapping) and value
        result[key] = merged(result[key], value) if is_section else value
    return result


def parse_overrides(overrides: Iterable[str]) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        *sections, last = parts = key.strip().casefold().split(".")
        if not equals or not all(parts) or len(parts) > MAX_DEPTH:
            raise FairattnError(f"Cannot read {override!r}. An override has the form section.key=value.")
        # Only lists and maps go through YAML whole, so that a path may hold `#` or `: `.
        is_yaml = text.lstrip().startswith(("[", "{", '"', "'")) or re.fullmatch(r"[\w.+~-]*\w|~|", text.strip())
        section = changes
        for name in sections:
            if not isinstance(section.get(name), dict):
                section[name] = {}
            section = section[name]
        section[last] = parse_yaml(text, f"The value in {override!r}") if is_yaml else text
    return changes


def data_changes(overrides: Iterable[str], taker: str) -> dict[str, Any]:
    changes = parse_overrides(overrides)
    if set(changes) - {"data"} or not isinstance(changes.get("data", {}), dict):
        raise FairattnError(f"{taker} takes changes to `data` only, such as data.sensitive=COLUMN.")
    return changes.get("data", {})
