"""A result as it may be shared: without the places of the user's files. recipe.yaml keeps those for the run itself."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fairattn.support.files import cache_root

_PLACES_OF_DATA = ("root", "image_root")
_NAMES = ("classes", "class", "positive", "unknown", "label", "harmless", "towards")  # they may begin with a slash


def for_sharing(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    recipe, places = record["recipe"], {folder.absolute().parent, cache_root(), Path.cwd(), Path.home()}

    def shortened(text: str) -> str:
        if not os.path.isabs(text):  # noqa: PTH117
            return text
        places.add(Path(text).parent)
        return f"{Path(text).name}@{hashlib.sha256(os.fsencode(text)).hexdigest()[:6]}"  # two of one name still differ

    recipe = _with_texts(recipe, shortened)
    recipe["data"] |= {key: None for key in _PLACES_OF_DATA if key in recipe["data"]}
    prefixes = sorted((str(place) for place in places if place != place.parent), key=len, reverse=True)
    above = re.compile(rf"(?<![\w/\\])({'|'.join(map(re.escape, prefixes))})[/\\]")

    def without_folders(text: str) -> str:
        return Path(text).name if os.path.isabs(text) and os.path.exists(text) else above.sub("", text)  # noqa: PTH110, PTH117

    return _with_texts(record | {"recipe": recipe}, without_folders)


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: part if key in _NAMES else _with_texts(part, change) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_with_texts(part, change) for part in value]
    return change(value) if isinstance(value, str) else value
