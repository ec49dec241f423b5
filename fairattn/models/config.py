"""The `model` section of a recipe."""

from typing import Annotated, Literal

from pydantic import Field, StrictInt, field_validator

from fairattn.attention.config import DebiasConfig

Option = bool | int | float | str | list[int] | None
# These make a library read other files or run other code.
_UNSAFE_OPTIONS = ("checkpoint", "pretrained", "cache_dir", "remote", "implementation", "auto_map", "kernel", "_file")


class ModelConfig(DebiasConfig):
    name: str | None = None
    debias: bool = True
    freeze: Annotated[StrictInt, Field(ge=0)] | Literal["all"] | bool = False
    pretrained: bool = True
    pool: Literal["class_token", "native"] = "class_token"
    options: dict[str, Option] = Field(default_factory=dict)

    @field_validator("options")
    @classmethod
    def _only_architecture_options(cls, options: dict[str, Option]) -> dict[str, Option]:
        for key in options:
            if key.startswith("_") or any(word in key for word in _UNSAFE_OPTIONS):
                raise ValueError(f"{key!r} is not a setting of the architecture. Remove it")
        return options

    def debias_config(self) -> DebiasConfig | None:
        """What to change in the model. The control of an appended block is that block with both steps off."""
        options = self.model_dump(include=set(DebiasConfig.model_fields))
        if self.debias:
            return DebiasConfig(**options)
        if self.placement == "append":
            return DebiasConfig.model_validate(options | {"normalize": False, "absolute": False, "alignment_weight": 0})
        return None
