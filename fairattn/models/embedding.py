"""An encoder's last layer as one vector for each row: what groups are inferred from."""

import torch
from torch import Tensor

from fairattn.models.classifier import Classifier
from fairattn.models.preprocessing import ModelInputs


def pooled(tokens: Tensor, real: Tensor | None, prefix: int = 1) -> Tensor:
    """Texts, which have a mask, give the mean of the real tokens. Pictures give the class token beside the mean patch.

    `prefix` tokens come before the patches, the class token first.
    """
    if real is not None:
        return (tokens * real[..., None]).sum(1) / real.sum(1, keepdim=True).clamp_min(1)
    return torch.cat([*tokens[:, : min(prefix, 1)].unbind(1), tokens[:, prefix:].mean(1)], dim=1)


def last_tokens(model: Classifier, inputs: ModelInputs) -> Tensor:
    """The tokens after all of the encoder's layers, from the model's own inputs or from cached tokens."""
    assert model.anatomy is not None
    depth = len(model.anatomy.layers)
    if "tokens" not in inputs:
        return model.encode(inputs, depth)
    if model.frozen_layers == depth:
        return inputs["tokens"]
    seen: list[Tensor] = []

    def record(module: torch.nn.Module, args: object, output: Tensor) -> None:
        seen.append(getattr(output, "last_hidden_state", output))

    before, model.class_token_only = model.class_token_only, False
    try:
        with model.anatomy.exit.register_forward_hook(record, prepend=True):
            model(inputs)
    finally:
        model.class_token_only = before
    return seen[-1].float()
