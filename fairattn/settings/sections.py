"""The base of every recipe section, and its errors in plain words."""

import re
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from fairattn.errors import FairattnError, suggestion

# "1,000" could be one or a thousand, so it is not read as either.
_DECIMAL_COMMA = re.compile(r"(0,\d+|\d+,(\d{1,2}|\d{4,}))([eE][+-]?\d+)?")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _read_decimal_commas(cls, values: Any) -> Any:
        def read(key: str, value: Any) -> Any:
            field = cls.model_fields.get(key)
            is_number = field is not None and float in (field.annotation, *get_args(field.annotation))
            if is_number and isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value):
                return value.replace(",", ".")
            return value

        return {key: read(key, value) for key, value in values.items()} if isinstance(values, dict) else values

    def input_paths(self) -> tuple[str, ...]:
        """The files and folders that a method's settings name. A run is tied to what they hold."""
        return ()


S = TypeVar("S", bound=Settings)


def _owner(kind: type[Settings], location: tuple[int | str, ...]) -> tuple[type[Settings], str]:
    """The innermost section that a problem lies in, and the dotted key that leads to it."""
    field = kind.model_fields.get(str(location[0])) if location else None
    inner = field and field.annotation
    if len(location) > 1 and isinstance(inner, type) and issubclass(inner, Settings):
        owner, key = _owner(inner, location[1:])
        return owner, f"{location[0]}.{key}"
    return kind, str(location[0]) if location else ""


def checked(kind: type[S], values: Any, section: str) -> S:
    """Validate one section, naming each wrong key as the user would type it."""
    if not isinstance(values, dict):
        raise FairattnError(f"`{section}` must hold keys and values, such as {section}.KEY=VALUE.")
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems: dict[str, str] = {}
        for problem in error.errors():
            owner, key = _owner(kind, problem["loc"])
            name = ".".join(part for part in (section, key) if part)
            if problem["type"] == "extra_forbidden":
                known = owner.model_fields
                hint = suggestion(str(problem["loc"][-1]), known) if known else "It takes no settings."
                problems[key] = f"Unknown key `{name}`. {hint}"
            elif problem["type"] == "missing":
                problems[key] = f"`{name}` is missing. Set it in the recipe or with {name}=VALUE."
            elif key in problems:  # one complaint for each form that the key may take
                problems[key] = f"{problems[key][:-1]}, or {problem['msg'].removeprefix('Input should be ')}."
            else:
                reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
                shown = f" cannot be {repr(problem['input'])[:80]}" if key else ""
                problems[key] = f"`{name}`{shown}: {reason}."
        raise FairattnError(" ".join(problems.values())) from None
