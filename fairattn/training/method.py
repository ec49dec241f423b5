"""What a training method is, and the registry of them."""

import re
from collections.abc import Callable
from typing import Any, ClassVar, Literal, TypeVar

from fairattn.errors import FairattnError
from fairattn.models.classifier import Classifier
from fairattn.settings import Settings
from fairattn.training.learner import Learner
from fairattn.training.stages import Stages


class Method(Learner):
    """Plain training. A subclass changes `loss`, or sets things up in `prepare`.

    Its buffers and submodules are checkpointed, and its parameters are trained. `prepare` runs again on resuming, and
    must then do the same; stages that it ran before come back from their checkpoints.

    Parameters
    ----------
    config : Config, optional
        The recipe's `method` keys, which the subclass declares in its `Config`. By default their defaults.

    Examples
    --------
    >>> import torch.nn.functional as F, fairattn
    >>> class Smoothed(fairattn.Method):
    ...     class Config(fairattn.Method.Config):
    ...         share: float = 0.1
    ...
    ...     def loss(self, batch, output):
    ...         return F.cross_entropy(output.logits, batch.label, label_smoothing=self.config.share)
    >>> Smoothed().config.share
    0.1
    """

    class Config(Settings):
        """The method's keys in a recipe."""

    model_defaults: ClassVar[dict[str, Any]] = {}  # for keys of `model` that the recipe leaves out

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        self.config: Any = config or self.Config()

    @property
    def allowed_group_rows(self) -> int | Literal["all"] | None:
        """For a method that takes a few group labels: the most rows whose sensitive values it gets."""
        return None

    @property
    def trains_the_recipes_model(self) -> bool:
        return True

    def check(self, stages: Stages) -> None:
        """Refuse data that the method cannot serve. It is called before any row is encoded."""

    def run(self, stages: Stages) -> Classifier:
        """All the method's stages, ending in the model to test."""
        return stages.train(self)


M = TypeVar("M", bound=type[Method])
METHODS: dict[str, type[Method]] = {}


def register_method(name: str) -> Callable[[M], M]:
    """A class decorator that lets recipes say `method: {name: NAME}`.

    Parameters
    ----------
    name : str
        In lower case, and not yet taken by another class.

    Examples
    --------
    >>> import fairattn
    >>> @fairattn.register_method("doubled")
    ... class Doubled(fairattn.Method):
    ...     def loss(self, batch, output):
    ...         return 2 * super().loss(batch, output)
    """
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise FairattnError(f'A method needs a lower-case name, as in @register_method("focal"), and got {name!r}.')

    def register(method: M) -> M:
        if not (isinstance(method, type) and issubclass(method, Method)):
            raise FairattnError(f"The method {name!r} must be a subclass of fairattn.Method.")
        known = METHODS.get(name, method)
        if (known.__module__, known.__qualname__) != (method.__module__, method.__qualname__):
            raise FairattnError(
                f"There is already a method named {name!r}, from {known.__module__}. Choose another name."
            )
        METHODS[name] = method
        return method

    return register
