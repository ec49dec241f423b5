"""What a training method is, and the registry of them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeVar

import torch.nn.functional as F
from torch import Tensor, nn

from fairattn.attention.collective import gather_rows
from fairattn.errors import FairattnError
from fairattn.models.classifier import Classifier, Output
from fairattn.models.preprocessing import ModelInputs
from fairattn.settings import Settings

if TYPE_CHECKING:
    from fairattn.training.stages import Stages

GroupLabels = Literal["none", "validation", "train"]


@dataclass(frozen=True)
class Batch:
    """`index` (rows of the training split) and `label` span all processes. `inputs` are this process's share."""

    index: Tensor
    inputs: ModelInputs
    label: Tensor


class Groups(NamedTuple):
    """A group number for each row. Inferred groups keep the classes apart."""

    train: Tensor
    validation: Tensor


def run_model(model: Classifier, batch: Batch) -> Output:
    """The model's output for the whole batch, so that a method is the same on one process and on many."""
    return Output(*map(gather_rows, model(batch.inputs)))


class Method(nn.Module):
    """Plain training. A subclass changes `loss`, or sets things up in `prepare`.

    Its buffers and submodules are checkpointed, and its parameters are trained. `prepare` runs again on resuming, and
    must then do the same; stages that it ran before come back from their checkpoints.
    """

    class Config(Settings):
        """The method's keys in a recipe."""

    group_labels: ClassVar[GroupLabels] = "none"

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        self.config: Any = config or self.Config()
        self.sampling_weights: Tensor | None = None  # rows are drawn in proportion, instead of shuffled
        self.inferred_groups: Groups | None = None  # selection goes by the worst of them
        self.own_lr: float | None = None  # for the method's own parameters

    def prepare(self, stages: "Stages") -> None:
        """Run earlier stages, and set up whatever `loss` needs."""

    def loss(self, batch: Batch, output: Output) -> Tensor:
        """The batch's loss. The alignment term of debiased attention is added to it."""
        return F.cross_entropy(output.logits, batch.label)

    def run(self, stages: "Stages") -> Classifier:
        """All the method's stages, ending in the model to test."""
        return stages.train(self)


M = TypeVar("M", bound=type[Method])
METHODS: dict[str, type[Method]] = {}


def register_method(name: str) -> Callable[[M], M]:
    """A class decorator that lets recipes say `method: {name: NAME}`."""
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
