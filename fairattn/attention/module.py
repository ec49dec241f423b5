"""Debiased self-attention as a plain module, the encoder block built on it, and both for the class token alone."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairattn.attention.config import DebiasConfig, Statistics
from fairattn.attention.debiaser import Debiaser, merge_heads, split_heads
from fairattn.attention.decoders import class_token_first, reordered
from fairattn.attention.normalization import Grid, TokenLayout, at_least_float32
from fairattn.errors import FairattnError


class DebiasedAttention(nn.Module):
    """Multi-head self-attention on (batch, tokens, dim) with both debiasing steps.

    It gives softmax(q' k'^T / sqrt(d)) v, where q' = |(q - mean) / sqrt(variance + 1e-5)| and k' likewise, and keeps
    the values for `alignment_loss` (Lu, Wang and Wang, "Debiasing Attention Mechanism in Transformer without
    Demographics", ICLR 2024). The class token, if any, comes first, then the registers.

    Parameters
    ----------
    dim : int
        The tokens' width.
    num_heads : int
        Attention heads.
    head_size : int, optional
        The width of each head's queries, keys and values. By default the heads divide `dim`.
    grid : (int, int), optional
        Rows and columns of image patches. Without it the tokens are text of any length.
    class_token : bool
        Whether the first token is a class token.
    registers : int
        Further tokens before the patches.
    dropout : float
        On the attention weights.
    top_k, normalize, statistics, absolute, alignment_weight, temperature, queue_size, warmup_steps
        As for `fairattn.debias`. A new layer has nothing to keep, so by default it has no warm-up.

    Examples
    --------
    >>> import torch, fairattn
    >>> attention = fairattn.DebiasedAttention(16, 2, grid=(2, 2), statistics="shared")
    >>> attention(torch.randn(8, 5, 16)).shape
    torch.Size([8, 5, 16])
    """

    def __init__(
        self,
        dim: int,
        num_heads: int,
        *,
        head_size: int | None = None,
        grid: Grid | None = None,
        class_token: bool = True,
        registers: int = 0,
        dropout: float = 0.0,
        top_k: int = 2,
        normalize: bool = True,
        statistics: Statistics = "position",
        absolute: bool = True,
        alignment_weight: float = 1.0,
        temperature: float = 0.07,
        queue_size: int = 0,
        warmup_steps: int = 0,
    ) -> None:
        super().__init__()
        if head_size is not None and head_size < 1:
            raise FairattnError(f"head_size cannot be {head_size}. Use a positive number, or leave it out.")
        if num_heads < 1 or (head_size is None and dim % num_heads):
            raise FairattnError(f"A width of {dim} cannot be split into {num_heads} heads. Use a divisor of {dim}.")
        options = DebiasConfig.of_arguments(locals())
        layout = TokenLayout(grid and (grid[0], grid[1]), class_token, registers)
        self.num_heads, self.dropout = num_heads, dropout
        inner = dim if head_size is None else num_heads * head_size
        self.query, self.key, self.value = (nn.Linear(dim, inner) for _ in range(3))
        self.output = nn.Linear(inner, dim)
        self.debiaser = Debiaser(inner, layout, options)

    def forward(self, tokens: Tensor, attention_mask: Tensor | None = None, *, grid: Grid | None = None) -> Tensor:
        """`attention_mask` is (batch, tokens), true or 1 at real tokens. `grid` holds until another is given."""
        if grid is not None and self.debiaser.layout.grid is not None:
            self.debiaser.expect_grid((grid[0], grid[1]))
        if attention_mask is not None and attention_mask.shape != tokens.shape[:2]:
            raise FairattnError(
                f"attention_mask has shape {tuple(attention_mask.shape)}. Pass one of shape "
                f"{tuple(tokens.shape[:2])} that is 1 at real tokens and 0 at padding."
            )
        mask = None if attention_mask is None else attention_mask.bool()[:, None, None]
        query, key, value = (split_heads(layer(tokens), self.num_heads) for layer in (self.query, self.key, self.value))
        attended, _ = self.debiaser(query, key, value, mask, dropout=self.dropout if self.training else 0.0)
        return self.output(merge_heads(attended))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        if f"{prefix}output.bias" in state:  # with both steps off, the debiaser has no key by which to know its state
            self.debiaser.fade.fill_in(state, f"{prefix}debiaser.fade.")
        super()._load_from_state_dict(state, prefix, *args)


class EncoderBlock(nn.Module):
    """The pre-norm block that `placement="append"` puts between encoder and head."""

    def __init__(self, width: int, heads: int, layout: TokenLayout, config: DebiasConfig) -> None:
        super().__init__()
        hidden = round(width * config.block_mlp_ratio)
        self.attention_norm = nn.LayerNorm(width)
        self.mlp_norm = nn.LayerNorm(width) if hidden else None
        # The contrastive head is drawn last, so a seed gives the debiased block and its control the same weights.
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width)) if hidden else None
        self.attention = DebiasedAttention(
            width,
            heads,
            head_size=config.block_head_size,
            grid=layout.grid,
            class_token=layout.class_token,
            registers=layout.registers,
            **config.model_dump(exclude={"placement", "block_heads", "block_head_size", "block_mlp_ratio"}),
        )
        self.attention.debiaser.layout = layout  # the public layer has no argument for a decoder's

    def forward(self, tokens: Tensor, real: Tensor | None = None) -> Tensor:
        return self._after_attention(tokens, self.attention(self.attention_norm(tokens), real))

    def _after_attention(self, tokens: Tensor, attended: Tensor) -> Tensor:
        changed = tokens + attended
        if self.mlp is not None and self.mlp_norm is not None:
            changed = changed + self.mlp(self.mlp_norm(changed))
        return self.attention.debiaser.fade(tokens, changed)

    def forward_class_token(self, tokens: Tensor, real: Tensor | None = None) -> Tensor:
        """The class token's row of `forward`, (batch, 1, width), without computing the others."""
        attention = self.attention
        if attention.debiaser.layout.class_token_last:
            real = torch.ones_like(tokens[..., 0], dtype=torch.bool) if real is None else real
            order = class_token_first(real)
            tokens, real = reordered(tokens, order, 1), reordered(real, order, 1)
        qkv = projections(attention.query, attention.key, attention.value)
        normalized, qkv = fold_layer_norm(tokens, self.attention_norm, qkv)
        attended = attend_from_class_token(normalized, qkv, attention.num_heads, real, attention.debiaser)
        return self._after_attention(tokens[:, :1], attention.output(attended))


class Projection(NamedTuple):
    weight: Tensor
    bias: Tensor | None

    def __call__(self, tokens: Tensor) -> Tensor:
        return F.linear(tokens, self.weight, self.bias)


def projections(*layers: nn.Linear) -> list[Projection]:
    """The query, key and value projections, from three layers or from one that holds all three."""
    if len(layers) == 3:
        return [Projection(layer.weight, layer.bias) for layer in layers]
    (fused,) = layers
    biases = (None,) * 3 if fused.bias is None else fused.bias.chunk(3)
    return [Projection(weight, bias) for weight, bias in zip(fused.weight.chunk(3), biases, strict=True)]


def fold_layer_norm(tokens: Tensor, norm: nn.Module, qkv: list[Projection]) -> tuple[Tensor, list[Projection]]:
    """Apply a layer norm, moving its scale and shift into the projections where the tokens are frozen.

    The normalised tokens then need no gradient, which saves the largest product of the backward pass.
    """
    if tokens.requires_grad or not isinstance(norm, nn.LayerNorm) or norm.weight is None or norm.bias is None:
        return norm(tokens), qkv
    folded = [Projection(part.weight * norm.weight, part(norm.bias)) for part in qkv]
    return F.layer_norm(tokens, norm.normalized_shape, eps=norm.eps), folded


def attend_from_class_token(
    tokens: Tensor,
    qkv: list[Projection],
    heads: int,
    real: Tensor | None,
    debiaser: Debiaser | None,
    dropout: float = 0.0,
) -> Tensor:
    """The class token's attention output, (batch, 1, width), before the output projection.

    It is exact wherever nothing reads the other tokens afterwards.
    """
    to_query, to_key, to_value = qkv
    query = to_query(tokens[:, :1])
    if debiaser is not None:
        debiaser.fade.count_pass()
    if debiaser is not None and debiaser.changes_weights:
        query, key = debiaser.transform(query, to_key(tokens), real, class_token_only=True)
        # One block-diagonal product scores all heads and leaves the keys where they lie in memory.
        by_head = torch.eye(heads, dtype=query.dtype, device=query.device).repeat_interleave(key.shape[2] // heads, 1)
        scores = (key @ (query * by_head).transpose(1, 2)).transpose(1, 2)
    else:
        # Plain keys are linear too, so the query moves to the tokens' space. The key bias cancels in the softmax.
        moved = torch.einsum("bhc,hcw->bhw", query.view(len(query), heads, -1), to_key.weight.unflatten(0, (heads, -1)))
        scores = moved @ tokens.transpose(1, 2)
    scores = at_least_float32(scores) * (query.shape[2] // heads) ** -0.5
    if real is not None:
        scores = scores.masked_fill(~real[:, None], torch.finfo(scores.dtype).min)
    weights = scores.softmax(-1)

    if debiaser is not None and debiaser.alignment is not None:

        def top_values() -> Tensor:
            positions, filled = debiaser.pick(weights.detach().mean(1), real)
            picked = tokens[torch.arange(len(tokens), device=tokens.device)[:, None], positions]
            return (to_value(picked.to(to_value.weight.dtype)) * filled[..., None]).flatten(1)

        debiaser.alignment.remember(top_values)

    kept = F.dropout(weights, dropout).to(tokens.dtype)
    output = torch.einsum("bhw,hcw->bhc", kept @ tokens, to_value.weight.unflatten(0, (heads, -1)))
    if to_value.bias is not None:
        output = output + kept.sum(-1, keepdim=True) * to_value.bias.view(heads, -1)
    return output.reshape(len(tokens), 1, -1)
