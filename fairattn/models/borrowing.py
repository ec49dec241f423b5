"""Running a caller's model, and leaving it as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from fairattn.models.embedding import reads_text
from fairattn.models.pretrained import without_hub_kernels


@contextmanager
def borrowed(model: Any, device: torch.device) -> Iterator[None]:
    """The model in evaluation mode on `device`. A decoder may be given a padding token meanwhile."""
    parts = [*model.modules(), *([model.config.get_text_config()] if reads_text(model) else [])]
    kept = [
        (part, key, vars(part)[key])
        for part in parts
        for key in ("training", "_use_kernels", "pad_token_id")
        if key in vars(part)
    ]
    home = next((weight.device for weight in model.parameters()), device)
    try:
        without_hub_kernels(model).eval()
        if device != home:
            model.to(device)
        yield
    finally:
        if device != home:
            model.to(home)
        for part, key, value in kept:
            vars(part)[key] = value
