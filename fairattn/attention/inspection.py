"""Looking into a model's last attention layer, debiased or not."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from fairattn.attention.alignment import top_tokens
from fairattn.attention.anatomy import config_of
from fairattn.attention.config import DebiasConfig
from fairattn.attention.debiaser import Debiaser, attention_weights, debiasers, merge_heads, real_tokens, split_heads
from fairattn.attention.decoders import reordered
from fairattn.attention.normalization import TokenLayout
from fairattn.attention.wrap import apply_config

_BOTH_STEPS_OFF = DebiasConfig.model_validate({"normalize": False, "absolute": False, "alignment_weight": 0})


@dataclass(frozen=True)
class Look:
    """The class token's attention, or without one the mean that each token receives."""

    by_stage: dict[str, Tensor]  # each (batch, heads, tokens); the last is what the model uses
    real: Tensor
    reachable: Tensor  # the real tokens inside the class token's window
    layout: TokenLayout
    top_k: int

    @property
    def weights(self) -> Tensor:
        return list(self.by_stage.values())[-1].mean(1)

    def top(self, example: int) -> list[int]:
        eligible = self.reachable[[example]].clone()
        eligible[:, int(self.layout.class_token) : self.layout.prefix] = False
        positions, filled = top_tokens(self.weights[[example]], eligible, self.top_k)
        return positions[filled].tolist()


def _stages(debiaser: Debiaser, query: Tensor, key: Tensor, real: Tensor | None) -> dict[str, tuple[Tensor, Tensor]]:
    stages = {"before normalising" if debiaser.changes_weights else "plain attention": (query, key)}
    if debiaser.query_norm is not None and debiaser.key_norm is not None:
        query, key = stages["after normalising"] = debiaser.query_norm(query, real), debiaser.key_norm(key, real)
    if debiaser.absolute:
        stages["after the absolute value"] = query.abs(), key.abs()
    return stages


@contextmanager
def looking(model: nn.Module, *, ends_in_a_mean: bool = False) -> Iterator[list[Look]]:
    """Each forward pass adds a Look. A plain model gets a layer with both steps off, which computes the same.

    Where the last layer only averages, the look is at what each token receives in the layer before it.
    """
    if not debiasers(model):
        apply_config(model, _BOTH_STEPS_OFF.model_copy(update={"placement": (-2,) if ends_in_a_mean else "last"}))
    layers, looks = debiasers(model), []
    watched = next((debiaser for debiaser in layers if debiaser.alignment is not None), layers[-1])
    top_k = (config_of(model) or _BOTH_STEPS_OFF).top_k

    def record(debiaser: Debiaser, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        query, key, _, mask, order = debiaser.class_token_in_front(*args)
        heads, real = query.shape[1], real_tokens(mask, len(query))
        scale = kwargs.get("scale") or query.shape[-1] ** -0.5
        rows = slice(1 if debiaser.layout.class_token and not ends_in_a_mean else None)
        by_stage, mask = {}, None if mask is None else mask[:, :, rows]
        for name, parts in _stages(debiaser, merge_heads(query), merge_heads(key), real).items():
            query, key = (split_heads(part, heads) for part in parts)
            by_stage[name] = attention_weights(query[:, :, rows], key, mask, scale).mean(2).cpu()
        real = torch.ones(len(key), key.shape[2], dtype=torch.bool) if real is None else real.cpu()
        reachable = real_tokens(mask, len(key))
        reachable = real if reachable is None else reachable.cpu()
        if order is not None:
            by_stage = {name: reordered(weights, order.cpu(), 2) for name, weights in by_stage.items()}
            real, reachable = (reordered(part, order.cpu(), 1) for part in (real, reachable))
        looks.append(Look(by_stage, real, reachable, debiaser.layout, top_k))

    with watched.register_forward_pre_hook(record, with_kwargs=True), torch.no_grad():
        yield looks
