"""Reading YAML within limits, and writing it."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import CollectionNode, SequenceNode

from fairattn.errors import FairattnError, first_line
from fairattn.support.text_files import read_lines

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 10_000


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
        content = parse_yaml("".join(read_lines(path)), str(path))
    except (OSError, UnicodeError, EOFError) as error:
        raise FairattnError(f"Cannot read {path}: {first_line(error)}. Save it as UTF-8 text.") from error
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
