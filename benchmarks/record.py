"""Where benchmarks find data, put runs, and keep the small result files that the docs are made from."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from fairattn.errors import FairattnError
from fairattn.support.files import read_json, write_json

RESULTS = Path(__file__).with_name("results")


def data_folder(name: str) -> Path | None:
    """The data set's folder below DATA. None leaves it to the hub."""
    if not os.environ.get("DATA"):
        return None
    folder = Path(os.environ["DATA"]).expanduser().absolute() / name
    if not folder.is_dir():
        raise FairattnError(f"{folder} does not exist. Set DATA= to a folder that holds {name}/.")
    return folder


def root_override(name: str) -> list[str]:
    folder = data_folder(name)
    return [] if folder is None else [f"data.root={folder}"]


def runs_folder(name: str) -> Path:
    return Path(os.environ.get("RUNS") or "runs") / name


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value


def store(name: str, content: dict[str, Any]) -> None:
    write_json(RESULTS / f"{name}.json", _rounded(content))


def stored(name: str) -> dict[str, Any]:
    return read_json(RESULTS / f"{name}.json")


def machine(hardware: dict[str, Any]) -> str:
    vectors = f" with {hardware['vectors']}" if "vectors" in hardware else ""
    return f"Measured on {hardware['cores']} cores of an {hardware['cpu']}{vectors}, without a GPU."


def required_folder(name: str) -> Path:
    if (folder := data_folder(name)) is None:
        raise FairattnError(f"Set DATA= to a folder that holds {name}/.")
    return folder


def run_parts(name: str, parts: Mapping[str, Callable[[], Any]]) -> None:
    """Run the parts on the command line, or all, except finished ones. Once all are finished, store them as one."""
    files = {part: runs_folder(name) / f"{part}.json" for part in parts}
    try:
        for part in sys.argv[1:] or parts:
            if not files[part].exists():
                write_json(files[part], {"found": parts[part]()})
    except FairattnError as error:
        sys.exit(f"Error: {error}")
    if all(file.exists() for file in files.values()):
        store(name, {part: read_json(file)["found"] for part, file in files.items()})
