"""The name and the keys under which a recipe asks for the steps of `fit`. It has no stages of its own."""

from typing import Any, ClassVar

from fairattn.experiments.method import Method
from fairattn.experiments.registry import register_method
from fairattn.pipeline.options import FitOptions


@register_method("auto")
class Auto(Method):
    class Config(FitOptions, Method.Config):
        pass

    model_defaults: ClassVar[dict[str, Any]] = {"debias": False}
