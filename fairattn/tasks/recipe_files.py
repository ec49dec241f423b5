"""Finding recipes, reading their YAML within limits, and applying `extends` and overrides."""

import re
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import yaml

from fairattn.data.delimited import encoding_of
from fairattn.errors import FairattnError, first_line, suggestion

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 10_000
MAX_EXTENDS = 16

RecipeSource = str | PathLike[str] | Mapping[str, Any]
_KEPT_TYPES = ("null", "merge")


class _Loader(yaml.SafeLoader):
    """YAML 1.2's plain values: `no`, `on`, dates and `1:30` are text, and `1e-4` is a number."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(_KEPT_TYPES)]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        keys = [
            str(key.value).strip().casefold()
            for key, _ in getattr(node, "value", [])
            if isinstance(key, yaml.ScalarNode)
        ]
        if len(set(keys)) < len(keys):
            twice = next(key for key in keys if keys.count(key) > 1)
            raise yaml.YAMLError(f"the key `{twice}` is there twice, which is ambiguous")
        return super().construct_mapping(node, deep)


for _kind, _pattern, _first in (
    ("bool", r"true|True|TRUE|false|False|FALSE", "tTfF"),
    ("int", r"[-+]?(0|[1-9][0-9_]{0,30})", "-+0123456789"),
    ("float", r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]{1,3})?", "-+.0123456789"),
):
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(f"^(?:{_pattern})$"), list(_first))


def parse_yaml(text: str, origin: str) -> Any:
    try:
        depth = 0
        for event in yaml.parse(text, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise yaml.YAMLError(f"it is nested more than {MAX_DEPTH} deep")
        _check_expanded_size(yaml.compose(text, _Loader))
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, KeyError, AttributeError, TypeError, IndexError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}," if mark and "\n" in text.strip() else ""
        problem = getattr(error, "problem", None) or first_line(error)
        raise FairattnError(f"{origin}{where} is not valid YAML: {problem}. Correct it.") from None


def _check_expanded_size(root: Any) -> None:
    """Aliases can make a small text stand for a huge or endless value."""
    waiting, seen = [root], 0
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.CollectionNode):
            children = node.value if isinstance(node, yaml.SequenceNode) else [n for pair in node.value for n in pair]
            seen += len(children)
            waiting += children
        if seen > MAX_VALUES:
            raise yaml.YAMLError(f"with its aliases expanded it has more than {MAX_VALUES:,} values")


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
    return {
        str(key).strip().casefold(): _with_plain_keys(value) if isinstance(value, Mapping) else value
        for key, value in content.items()
    }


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
