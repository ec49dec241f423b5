"""Which commit of each hub model this process has loaded."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

_FILES = ("config.json", "model.safetensors", "adapter_config.json")  # every model has one of them
_loaded: dict[str, str] = {}


def note_revision(name: str, repository: str | None = None) -> None:
    """Just after loading. The hub's cache keeps a file in a folder that is named after its commit."""
    from huggingface_hub import try_to_load_from_cache

    _loaded.pop(name, None)
    if os.path.isdir(name):  # noqa: PTH112  (never raises)
        return
    with suppress(ValueError):  # it is no name on the hub
        for file in _FILES:
            if isinstance(path := try_to_load_from_cache(repository or name, file), str):
                _loaded[name] = Path(path).parent.name


def revisions_in(*records: Any) -> dict[str, str]:
    """Of the loaded models that these name."""
    written = json.dumps(records, default=str)
    return {name: commit for name, commit in sorted(_loaded.items()) if json.dumps(name) in written}
