"""Reading YAML within limits, and writing it."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from fairattn.errors import FairattnError, explained, first_line
from fairattn.support.text_files import read_lines

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 10_000
_TOO_LARGE = f"with its aliases expanded it is nested more than {MAX_DEPTH} deep, or has over {MAX_VALUES:,} values"

# As in YAML 1.2, `no` and `1:30` are text and `1e-4` is a number. Dates and codes such as 007 are text too, since they
# name folders and classes.
_TYPES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?[0-9][0-9_]*(\.[0-9_]*)?[eE][-+]?[0-9]+|[-+]?[0-9][0-9_]*\.[0-9_]*|[-+]?\.[0-9_]+([eE][-+][0-9]+)?"
    r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {}  # noqa: RUF012  (PyYAML's own attribute, without the types of YAML 1.1)

    def peek(self, index: int = 0) -> str:
        """Only YAML 1.1 ends a text at a question mark, as in the list of columns [Is it spam?]."""
        character = super().peek(index)
        return "_" if character == "?" and self.flow_level and not self.allow_simple_key else character

    def construct_document(self, node: Any) -> Any:
        """Aliases can make a small text stand for a huge or endless value, and a repeated key would silently win."""
        nodes = [(node, 0)]
        for outer, depth in nodes:
            if depth > MAX_DEPTH or len(nodes) > 1 + MAX_VALUES:
                raise yaml.YAMLError(_TOO_LARGE)
            inner = outer.value if isinstance(outer, yaml.CollectionNode) else []
            if isinstance(outer, yaml.MappingNode):
                inner, names = list(chain(*inner)), Counter(key.value for key, _ in inner)
                if twice := [key for key in inner[::2] if names[key.value] > 1]:
                    problem = f"the key `{twice[-1].value}` is there twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=twice[-1].start_mark)
            nodes += [(part, depth + 1) for part in inner]
        return super().construct_document(node)


class _Dumper(yaml.SafeDumper):
    """It quotes each text that either version of YAML would take for something else."""


for _name, _pattern in _TYPES.items():
    yaml.add_implicit_resolver(f"tag:yaml.org,2002:{_name}", re.compile(f"({_pattern})$"), None, _Loader, _Dumper)


def dump_yaml(content: Any) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def parse_yaml(text: str, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, KeyError, AttributeError, TypeError, IndexError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}," if mark and "\n" in text.strip() else ""
        problem = _TOO_LARGE if isinstance(error, RecursionError) else getattr(error, "problem", first_line(error))
        raise FairattnError(f"{origin}{where} is not valid YAML: {problem}. Correct it.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    with explained(f"Cannot read {path}", "Save it as UTF-8 text", OSError, UnicodeError, EOFError):
        if path.stat().st_size > MAX_BYTES:
            raise FairattnError(f"{path} is larger than {MAX_BYTES // 1024} kB, so it is no recipe. Check the path.")
        content = parse_yaml("".join(read_lines(path)), str(path))
    if not isinstance(content, dict):
        raise FairattnError(f"{path} holds no keys and values. `fairattn recipes NAME` prints a recipe to start from.")
    return with_plain_keys(content)


def with_plain_keys(content: Mapping[Any, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for written, value in content.items():
        if (key := str(written).strip().casefold()) in plain:
            raise FairattnError(f"The recipe has the key `{key}` twice, which is ambiguous. Keep one.")
        plain[key] = with_plain_keys(value) if isinstance(value, Mapping) else value
    return plain
