"""Fairer timm and Hugging Face transformers without demographic labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairattn.errors import FairattnError, FairattnWarning
from fairattn.version import __version__

if TYPE_CHECKING:
    from fairattn.attention.alignment import alignment_loss
    from fairattn.attention.module import DebiasedAttention
    from fairattn.attention.wrap import debias
    from fairattn.metrics.audit import audit
    from fairattn.models.storage import load, save
    from fairattn.training.method import Method, register_method
    from fairattn.workflows.train import train

# Imported on first use, so that `import fairattn` and the audit do not wait for torch.
_HOMES = {
    "DebiasedAttention": "attention.module",
    "Method": "training.method",
    "alignment_loss": "attention.alignment",
    "audit": "metrics.audit",
    "debias": "attention.wrap",
    "load": "models.storage",
    "register_method": "training.method",
    "save": "models.storage",
    "train": "workflows.train",
}

__all__ = [
    "DebiasedAttention",
    "FairattnError",
    "FairattnWarning",
    "Method",
    "__version__",
    "alignment_loss",
    "audit",
    "debias",
    "load",
    "register_method",
    "save",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fairattn' has no attribute {name!r}")
    return getattr(import_module(f"fairattn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
