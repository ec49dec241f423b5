"""How a model wants its texts: what sentence-transformers' files say, and the side on which padding does no harm."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from fairattn.errors import warn
from fairattn.models.classifier import MISFIT_ERRORS, call, known_anatomy
from fairattn.models.preprocessing import TextPreprocessing
from fairattn.models.pretrained import loading
from fairattn.support.files import read_json

_POOLINGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max", "lasttoken": "lasttoken"}
_PROBES = [("good",), ("the film was not so very good, and the plot was poor",)]
_ROUNDING = 1e-3  # of the logits' size


@dataclass(frozen=True)
class SentenceSettings:
    pooling: str = "mean"
    prompt: str = ""
    max_length: int | None = None

    @classmethod
    def of(cls, name: str | None) -> "SentenceSettings":
        """From a folder or a hub name."""
        if not name or not (pooling := _settings(name, "1_Pooling/config.json")):
            return cls()
        modes = [
            _POOLINGS.get(mode, mode)
            for key, on in pooling.items()
            if on and (mode := key.removeprefix("pooling_mode_")) != key
        ]
        modes = modes or [str(pooling.get("pooling_mode", "mean"))]
        if modes[1:] or modes[0] not in _POOLINGS.values() or _settings(name, "2_Dense/config.json"):
            warn(f"Left out of {name!r}: what it does to its tokens beyond one plain pooling, such as a dense layer.")
        general = _settings(name, "config_sentence_transformers.json")
        return cls(
            next((mode for mode in modes if mode in _POOLINGS.values()), "mean"),
            (general.get("prompts") or {}).get(general.get("default_prompt_name")) or "",
            _settings(name, "sentence_bert_config.json").get("max_seq_length"),
        )


def _settings(name: str, file: str) -> dict[str, Any]:
    from transformers.utils import cached_file

    if Path(name).is_dir():
        return read_json(path) if (path := Path(name, file)).is_file() else {}
    with loading(name):
        cached = cached_file(
            name, file, _raise_exceptions_for_missing_entries=False, _raise_exceptions_for_connection_errors=False
        )
    return read_json(Path(cached)) if cached else {}


@torch.no_grad()
def with_harmless_padding(steps: TextPreprocessing, model: Any) -> TextPreprocessing:
    """A short text must get the same logits alone as beside a long one. XLNet's head, for one, reads the last place."""
    if known_anatomy(model) is not None:
        return steps
    device = next(model.parameters()).device

    def logits(padding: TextPreprocessing, rows: int) -> torch.Tensor:
        return call(model, {name: part.to(device) for name, part in padding(_PROBES[:rows]).items()})[0]

    options, was_training = [steps, replace(steps, pads_left=True)], model.training
    try:
        model.eval()
        alone = logits(steps, 1)
        errors = [
            float((logits(option, 2) - alone).abs().max() / alone.abs().max().clamp_min(1e-9)) for option in options
        ]
    except MISFIT_ERRORS:
        return steps  # its callers say why a model does not run
    finally:
        model.train(was_training)
    if min(errors) > _ROUNDING:
        warn("This model's answer for a text changes with its padding, so it depends a little on the other rows.")
    return options[errors[1] < errors[0] / 10]
