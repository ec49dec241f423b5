"""Decoder classifiers, whose class token is the last real one."""

from typing import Any

import torch
from torch import Tensor, nn

from fairattn.errors import FairattnError


def reads_last_token(model: nn.Module) -> bool:
    """Whether this is a Hugging Face decoder with a head for whole texts."""
    is_classifier = any(kind.__name__.endswith("ForSequenceClassification") for kind in type(model).__mro__)
    return is_classifier and hasattr(model, "score")


def last_position(real: Tensor) -> Tensor:
    """(batch, 1): where each row's last real token is, with padding on either side."""
    return (torch.arange(real.shape[1], device=real.device) * real.long()).amax(1, keepdim=True)


def last_token(tokens: Tensor, real: Tensor | None) -> Tensor:
    return tokens[:, -1] if real is None else reordered(tokens, last_position(real), 1)[:, 0]


def class_token_first(real: Tensor) -> Tensor:
    """An order (batch, tokens) that swaps the first token and the last real one. Used twice, it changes nothing."""
    position, last = torch.arange(real.shape[1], device=real.device), last_position(real)
    return torch.where(position == 0, last, torch.where(position == last, 0, position))


def reordered(values: Tensor, order: Tensor, dim: int) -> Tensor:
    shape, sizes = [order.shape[0], *[1] * (values.ndim - 1)], [order.shape[0], *values.shape[1:]]
    values = values.expand(sizes)
    shape[dim] = sizes[dim] = order.shape[1]
    return values.gather(dim, order.view(shape).expand(sizes))


def free_of_padding(inputs: dict[str, Any], pad_token_id: int | None) -> dict[str, Any]:
    """A decoder's arguments, with a mask that ends at the token that its head reads, and positions that skip padding.

    transformers counts positions from the first column, so padding on the left would move every token.
    """
    if (cache := inputs.get("cache") or inputs.get("past_key_values")) is not None and cache.get_seq_length():
        raise FairattnError("A debiased decoder reads whole texts, and cannot continue a cache. Leave the cache out.")
    ids, mask = inputs.get("input_ids"), inputs.get("attention_mask")
    inputs = inputs | {"use_cache": False}
    if mask is not None and getattr(mask, "ndim", None) != 2:
        return inputs
    if ids is not None and pad_token_id is not None and pad_token_id >= 0:
        if mask is not None:  # the head goes by the ids alone, and would read any other padding token
            ids = inputs["input_ids"] = ids.masked_fill(mask == 0, pad_token_id)
        is_read = torch.arange(ids.shape[1], device=ids.device) <= last_position(ids != pad_token_id)
        mask = inputs["attention_mask"] = is_read.long() if mask is None else mask * is_read
    if mask is not None and inputs.get("position_ids") is None:
        inputs["position_ids"] = (mask.long().cumsum(1) - 1).clamp_min(0)
    return inputs
