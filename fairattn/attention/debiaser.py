"""The two steps of debiased attention, between any model's projections and its output layer."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairattn.attention.alignment import AlignmentHead, top_tokens
from fairattn.attention.config import DebiasConfig
from fairattn.attention.decoders import class_token_first, reordered
from fairattn.attention.normalization import Grid, TokenLayout, TokenNorm, at_least_float32, is_recomputing
from fairattn.errors import FairattnError


def split_heads(tokens: Tensor, heads: int) -> Tensor:
    return tokens.unflatten(-1, (heads, -1)).transpose(1, 2)


def merge_heads(tokens: Tensor) -> Tensor:
    return tokens.transpose(1, 2).flatten(2)


def real_tokens(mask: Tensor | None, batch_size: int) -> Tensor | None:
    """Which tokens are not padding, from an attention mask: those that any query may attend to."""
    if mask is None:
        return None
    if not isinstance(mask, Tensor) or mask.ndim != 4:
        raise FairattnError(
            "Debiased attention needs a (batch, 1, queries, keys) attention mask to leave padding out. "
            'Load a Hugging Face model with attn_implementation="sdpa" or "eager".'
        )
    allowed = mask if mask.dtype == torch.bool else mask > -1e4
    return allowed[:, 0].any(dim=1).expand(batch_size, -1)


def attention_weights(query: Tensor, key: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    scores = at_least_float32(query @ key.transpose(-1, -2)) * scale
    if mask is not None:
        scores = scores.masked_fill(~mask, torch.finfo(scores.dtype).min) if mask.dtype == torch.bool else scores + mask
    return scores.softmax(-1)


def _reordered_pairs(pairs: Tensor, order: Tensor) -> Tensor:
    """For (batch, heads, queries, keys), where one row may stand for all queries."""
    pairs = reordered(pairs, order, 3)
    return pairs if pairs.shape[2] == 1 else reordered(pairs, order, 2)


class Fade(nn.Module):
    """Fades a change in over `length` training passes. With 0 it holds no state, and the change is whole at once."""

    steps: Tensor

    def __init__(self, length: int) -> None:
        super().__init__()
        self.length = length
        if length:
            self.register_buffer("steps", torch.zeros((), dtype=torch.long))

    def count_pass(self) -> None:
        if self.length and self.training and not is_recomputing():
            self.steps += 1

    def fill_in(self, state: dict[str, Any], prefix: str) -> None:
        """For the state of a debiased layer. If it has no count, it was trained with the whole change."""
        if self.length:
            state.setdefault(f"{prefix}steps", torch.tensor(self.length))

    def scaled(self, change: Tensor) -> Tensor:
        return change * (self.steps / self.length).clamp_max(1).to(change.dtype) if self.length else change

    def forward(self, before: Tensor, after: Tensor) -> Tensor:
        return before + self.scaled(after - before) if self.length else after


class Debiaser(nn.Module):
    """Holds the query and key statistics of one layer and, if it feeds the alignment, the contrastive head."""

    def __init__(self, width: int, layout: TokenLayout, config: DebiasConfig, *, aligns: bool = True) -> None:
        super().__init__()
        self.layout = layout
        self.absolute, self.fade = config.absolute, Fade(config.warmup_steps)
        shared = config.statistics == "shared"
        self.query_norm = TokenNorm(width, layout, shared=shared) if config.normalize else None
        self.key_norm = TokenNorm(width, layout, shared=shared) if config.normalize else None
        self.alignment = AlignmentHead(width, config) if aligns and config.alignment_weight > 0 else None

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, metadata: Any, *args: Any) -> None:
        # A plain model's weights, or another shard's, must leave the count alone. safetensors keeps no metadata, so
        # the key that is stored next to the count also tells that the state is this layer's.
        beside_the_count = next((key for key in self.state_dict(prefix=prefix) if key != f"{prefix}fade.steps"), None)
        if "version" in metadata or beside_the_count in state:
            self.fade.fill_in(state, f"{prefix}fade.")
        super()._load_from_state_dict(state, prefix, metadata, *args)

    @property
    def changes_weights(self) -> bool:
        return self.absolute or self.key_norm is not None

    def expect_grid(self, grid: Grid) -> None:
        for norm in (self.query_norm, self.key_norm):
            if norm is not None and norm.layout.grid is not None:
                norm.input_grid = grid

    def transform(
        self, query: Tensor, key: Tensor, real: Tensor | None, *, class_token_only: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Step one, on queries and keys of shape (batch, tokens, width)."""
        parts = query, key
        if self.query_norm is not None and self.key_norm is not None:
            parts = self.query_norm(query, real, class_token_only=class_token_only), self.key_norm(key, real)
        new_query, new_key = (part.abs() if self.absolute else part for part in parts)
        return self.fade(query, new_query), self.fade(key, new_key)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        mask: Tensor | None = None,
        *,
        dropout: float = 0.0,
        scale: float | None = None,
        need_weights: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Attend, on (batch, heads, tokens, channels). `mask` is as torch's fused attention takes it."""
        self.fade.count_pass()
        heads, scale = query.shape[1], scale or query.shape[-1] ** -0.5
        query, key, value, mask, order = self.class_token_in_front(query, key, value, mask)
        real = real_tokens(mask, query.shape[0])
        query, key = (split_heads(part, heads) for part in self.transform(merge_heads(query), merge_heads(key), real))
        if self.alignment is not None:
            self.alignment.remember(partial(self._top_values, query, key, value, mask, real, scale))
        output = F.scaled_dot_product_attention(query, key, value, mask, dropout_p=dropout, scale=scale)
        weights = attention_weights(query, key, mask, scale).to(value.dtype) if need_weights else None
        if order is None:
            return output, weights
        return reordered(output, order, 2), None if weights is None else _reordered_pairs(weights, order)

    def class_token_in_front(
        self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None]:
        """The same with a decoder's last real token first, and the order that puts it back. Others stay as they are."""
        if not self.layout.class_token_last:
            return query, key, value, mask, None
        real = real_tokens(mask, query.shape[0])
        order = class_token_first(torch.ones_like(key[:, 0, :, 0]) if real is None else real)
        query, key, value = (reordered(part, order, 2) for part in (query, key, value))
        return query, key, value, None if mask is None else _reordered_pairs(mask, order), order

    def pick(self, weight: Tensor, real: Tensor | None) -> tuple[Tensor, Tensor]:
        """The top tokens by a (batch, tokens) weight. Padding and registers are never picked."""
        assert self.alignment is not None
        eligible = real
        if self.layout.registers:
            position = torch.arange(weight.shape[1], device=weight.device)
            is_register = (position >= int(self.layout.class_token)) & (position < self.layout.prefix)
            eligible = ~is_register if real is None else real & ~is_register
        return top_tokens(weight, eligible, self.alignment.top_k)

    def _top_values(
        self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, real: Tensor | None, scale: float
    ) -> Tensor:
        with torch.no_grad():
            if self.layout.class_token:
                first_row = None if mask is None else mask[:, :, :1]
                weight = attention_weights(query[:, :, :1], key, first_row, scale).mean((1, 2))
                real = real_tokens(first_row, len(query))  # tokens beyond a sliding window would all tie at 0
            else:
                rows = attention_weights(query, key, mask, scale).mean(1)
                weight = (rows if real is None else rows * real[..., None]).mean(1)
            positions, filled = self.pick(weight, real)
        examples = torch.arange(len(value), device=value.device)[:, None]
        return (value.transpose(1, 2)[examples, positions].flatten(2) * filled[..., None]).flatten(1)


def debiasers(model: nn.Module) -> list[Debiaser]:
    return [module for module in model.modules() if isinstance(module, Debiaser)]


def alignment_loss(model: nn.Module, labels: Tensor) -> Tensor:
    """The weighted alignment term for the model's latest forward pass. Add it to your loss.

    A small MLP maps the values of row i's `top_k` most attended tokens to a unit vector z_i. With t the temperature,
    p the other rows of i's class, and a all other rows::

        loss = alignment_weight * mean_i mean_p -log(exp(z_i . z_p / t) / sum_a exp(z_i . z_a / t))

    Parameters
    ----------
    model : torch.nn.Module
        A model from `debias`, with or without a peft adapter, or any module that holds a `DebiasedAttention`.
    labels : integer tensor of shape (batch,)
        The batch's classes. Rows with a negative label take no part.

    References
    ----------
    Lu, Wang and Wang, "Debiasing Attention Mechanism in Transformer without Demographics", ICLR 2024.
    Khosla et al., "Supervised Contrastive Learning", NeurIPS 2020.

    Examples
    --------
    >>> import torch, fairattn
    >>> attention = fairattn.DebiasedAttention(16, 2)
    >>> output = attention(torch.randn(8, 5, 16))
    >>> term = fairattn.alignment_loss(attention, torch.arange(8) % 2)
    >>> term.shape, term.requires_grad
    (torch.Size([]), True)
    """
    layers = debiasers(model)
    if not layers:
        raise FairattnError(
            f"This {type(model).__name__} has no debiased attention. Call fairattn.debias(model) first."
        )
    terms = [part.fade.scaled(part.alignment(labels)) for part in layers if part.alignment is not None]
    return torch.stack(terms).sum() if terms else torch.zeros((), device=torch.as_tensor(labels).device)
