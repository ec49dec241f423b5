"""Fairer timm and Hugging Face transformers without demographic labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairattn.errors import FairattnError, FairattnWarning
from fairattn.support.lazy import on_first_use
from fairattn.support.version import __version__

if TYPE_CHECKING:
    from fairattn.attention.debiaser import alignment_loss
    from fairattn.attention.module import DebiasedAttention
    from fairattn.attention.wrap import debias
    from fairattn.experiments.method import Method
    from fairattn.experiments.registry import register_method
    from fairattn.experiments.train import train
    from fairattn.groups.inference import infer_groups
    from fairattn.models.formats.storage import load, save
    from fairattn.workflows.annotation.annotate import annotate
    from fairattn.workflows.annotation.verify import verify
    from fairattn.workflows.audit_arrays import audit
    from fairattn.workflows.embed import embed
    from fairattn.workflows.estimator import FairClassifier
    from fairattn.workflows.fit import fit
    from fairattn.workflows.predict import predict
    from fairattn.workflows.repair import repair
    from fairattn.workflows.trainer.fair_trainer import FairTrainer

_HOMES = {
    "DebiasedAttention": "attention.module",
    "FairClassifier": "workflows.estimator",
    "FairTrainer": "workflows.trainer.fair_trainer",
    "Method": "experiments.method",
    "alignment_loss": "attention.debiaser",
    "annotate": "workflows.annotation.annotate",
    "audit": "workflows.audit_arrays",
    "debias": "attention.wrap",
    "embed": "workflows.embed",
    "fit": "workflows.fit",
    "infer_groups": "groups.inference",
    "load": "models.formats.storage",
    "predict": "workflows.predict",
    "register_method": "experiments.registry",
    "repair": "workflows.repair",
    "save": "models.formats.storage",
    "train": "experiments.train",
    "verify": "workflows.annotation.verify",
}

__all__ = [
    "DebiasedAttention",
    "FairClassifier",
    "FairTrainer",
    "FairattnError",
    "FairattnWarning",
    "Method",
    "__version__",
    "alignment_loss",
    "annotate",
    "audit",
    "debias",
    "embed",
    "fit",
    "infer_groups",
    "load",
    "predict",
    "register_method",
    "repair",
    "save",
    "train",
    "verify",
]
_find = on_first_use(__name__, _HOMES)


def __getattr__(name: str) -> Any:
    return import_module(f"fairattn.{name}") if name in ("generative", "language") else _find(name)


def __dir__() -> list[str]:
    return __all__
