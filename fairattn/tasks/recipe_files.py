"""Finding recipes, reading their YAML within limits, and applying `extends` and overrides."""

import io
import re
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import CollectionNode, SequenceNode

from fairattn.data.text_files import encoding_of
from fairattn.errors import FairattnError, first_line, suggestion

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 10_000
MAX_EXTENDS = 16

RecipeSource = str | PathLike[str] | Mapping[str, Any]


class _Constructor(SafeConstructor):
    """Dates and codes such as 007 are text, since they name folders and classes."""

    def construct_yaml_int(self, node: Any) -> Any:
        return node.value if re.match(r"[-+]?(0.|_)", node.value) else super().construct_yaml_int(node)


_Constructor.add_constructor("tag:yaml.org,2002:int", _Constructor.construct_yaml_int)
for _kind in ("timestamp", "value"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_kind}", _Constructor.construct_yaml_str)


def _yaml() -> YAML:
    """YAML 1.2, in which `no` and `1:30` are text and `1e-4` is a number."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.default_flow_style = _Constructor, False
    yaml.representer.sort_base_mapping_type_on_output = False
    return yaml


def dump_yaml(content: Any) -> str:
    text = io.StringIO()
    _yaml().dump(content, text)
    return text.getvalue()


def parse_yaml(text: str, origin: str) -> Any:
    try:
        depth = 0
        for event in _yaml().parse(text):
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise YAMLError(f"it is nested more than {MAX_DEPTH} deep")
        _check_expanded_size(_yaml().compose(text))
        return _yaml().load(text)
    except (YAMLError, ValueError, KeyError, AttributeError, TypeError, IndexError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}," if mark and "\n" in text.strip() else ""
        problem = getattr(error, "problem", None) or first_line(error)
        problem = re.sub(r'found duplicate key "(.*?)" with.*', r"the key `\1` is there twice", problem, flags=re.S)
        raise FairattnError(f"{origin}{where} is not valid YAML: {problem}. Correct it.") from None


def _check_expanded_size(root: Any) -> None:
    """Aliases can make a small text stand for a huge or endless value."""
    waiting, seen = [root], 0
    while waiting:
        node = waiting.pop()
        if isinstance(node, CollectionNode):
            children = node.value if isinstance(node, SequenceNode) else [n for pair in node.value for n in pair]
            seen += len(children)
            waiting += children
        if seen > MAX_VALUES:
            raise YAMLError(f"with its aliases expanded it has more than {MAX_VALUES:,} values")


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise FairattnError(f"{path} is larger than {MAX_BYTES // 1024} kB, so it is no recipe. Check the path.")
        content = parse_yaml(path.read_text(encoding=encoding_of(path)), str(path))
    except (OSError, UnicodeError, EOFError) as error:
        raise FairattnError(f"Cannot read {path}: {first_line(error)}. Save it as UTF-8 text.") from error
    if not isinstance(content, dict):
        raise FairattnError(f"{path} holds no keys and values. `fairattn recipes NAME` prints a recipe to start from.")
    return _with_plain_keys(content)


def _with_plain_keys(content: Mapping[Any, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for written, value in content.items():
        if (key := str(written).strip().casefold()) in plain:
            raise FairattnError(f"The recipe has the key `{key}` twice, which is ambiguous. Keep one.")
        plain[key] = _with_plain_keys(value) if isinstance(value, Mapping) else value
    return plain


def packaged_files() -> dict[str, Path]:
    """The recipes, and accelerate's configs."""
    package = Path(__file__).parents[1]
    folder = package / "recipes" if (package / "recipes").is_dir() else package.parent / "recipes"  # wheel, or checkout
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in sorted(folder.rglob("*.yaml"))}


def packaged_recipes() -> dict[str, Path]:
    return {name: path for name, path in packaged_files().items() if not name.startswith("accelerate/")}


def find_recipe(name: str, beside: Path = Path()) -> Path:
    for path in (beside / Path(name).expanduser(), beside / f"{name}.yaml"):
        if path.is_file():
            return path
    packaged = packaged_recipes()
    short = name.removeprefix("recipes/").removesuffix(".yaml")
    if short not in packaged:
        raise FairattnError(f"There is no recipe file or packaged recipe {name!r}. {suggestion(short, packaged)}")
    return packaged[short]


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


def read_recipe(source: RecipeSource, overrides: Iterable[str] = ()) -> dict[str, Any]:
    """The recipe's own keys over those it extends, with the overrides over both. Nothing is checked yet."""
    return merged(_extended(source, Path(), 0), parse_overrides(overrides))


def _extended(source: RecipeSource, beside: Path, depth: int) -> dict[str, Any]:
    if depth > MAX_EXTENDS:
        raise FairattnError(f"The recipe {source} extends itself, or more than {MAX_EXTENDS} others. Break the chain.")
    if isinstance(source, Mapping):
        content = _with_plain_keys(source)
    else:
        path = find_recipe(str(source), beside)
        content, beside = read_yaml(path), path.parent
        _anchor_root(content, beside)
    parent = content.pop("extends", None)
    return content if parent is None else merged(_extended(str(parent), beside, depth + 1), content)


def _anchor_root(content: dict[str, Any], folder: Path) -> None:
    """A relative data.root in a file counts from that file, or failing that from the working folder."""
    data = content.get("data")
    if isinstance(data, dict) and isinstance(root := data.get("root"), str) and "\0" not in root:
        data["root"] = str(folder / root) if len(root) < 250 and (folder / root).exists() else root


def default_folder(recipe: str) -> Path:
    path = Path(recipe)
    return Path("runs") / "-".join(filter(None, (path.parent.name.strip("."), path.stem)))


def with_method_options(changes: dict[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """The changes to a recipe, with the method's keys that options have set. None stands for an option left out."""
    given, settings = {key: value for key, value in options.items() if value is not None}, changes.get("method", {})
    if twice := [key for key, value in given.items() if settings.get(key, value) != value]:
        raise FairattnError(f"An option and method.{twice[0]} say different things. Remove one.")
    return merged(changes, {"method": given}) if given else changes
