"""Fairer timm and Hugging Face transformers without demographic labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairattn.errors import FairattnError, FairattnWarning
from fairattn.lazy import on_first_use
from fairattn.version import __version__

if TYPE_CHECKING:
    from fairattn.attention.debiaser import alignment_loss
    from fairattn.attention.module import DebiasedAttention
    from fairattn.attention.wrap import debias
    from fairattn.groups.estimator import FairClassifier
    from fairattn.groups.inference import infer_groups
    from fairattn.metrics.audit import audit
    from fairattn.models.storage import load, save
    from fairattn.training.method import Method, register_method
    from fairattn.workflows.embed import embed
    from fairattn.workflows.repair import repair
    from fairattn.workflows.train import train

_HOMES = {
    "DebiasedAttention": "attention.module",
    "FairClassifier": "groups.estimator",
    "Method": "training.method",
    "alignment_loss": "attention.debiaser",
    "audit": "metrics.audit",
    "debias": "attention.wrap",
    "embed": "workflows.embed",
    "infer_groups": "groups.inference",
    "load": "models.storage",
    "register_method": "training.method",
    "repair": "workflows.repair",
    "save": "models.storage",
    "train": "workflows.train",
}

__all__ = [
    "DebiasedAttention",
    "FairClassifier",
    "FairattnError",
    "FairattnWarning",
    "Method",
    "__version__",
    "alignment_loss",
    "audit",
    "debias",
    "embed",
    "infer_groups",
    "load",
    "register_method",
    "repair",
    "save",
    "train",
]
_find = on_first_use(__name__, _HOMES)


def __getattr__(name: str) -> Any:
    return import_module(f"fairattn.{name}") if name in ("generative", "language") else _find(name)


def __dir__() -> list[str]:
    return __all__
