"""Debiased self-attention as a plain module, and the encoder block built on it."""

import torch
from torch import Tensor, nn

from fairattn.attention.class_token import attend_from_class_token, fold_layer_norm, projections
from fairattn.attention.config import DebiasConfig, Statistics
from fairattn.attention.debiaser import Debiaser, merge_heads, split_heads
from fairattn.attention.decoders import class_token_first, reordered
from fairattn.attention.normalization import Grid, TokenLayout
from fairattn.errors import FairattnError
from fairattn.settings.sections import checked


class DebiasedAttention(nn.Module):
    """Multi-head self-attention on (batch, tokens, dim) with both debiasing steps.

    The class token, if any, comes first, then the registers.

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
        options = {
            "top_k": top_k,
            "normalize": normalize,
            "statistics": statistics,
            "absolute": absolute,
            "alignment_weight": alignment_weight,
            "temperature": temperature,
            "queue_size": queue_size,
            "warmup_steps": warmup_steps,
        }
        layout = TokenLayout(grid and (grid[0], grid[1]), class_token, registers)
        self.num_heads, self.dropout = num_heads, dropout
        inner = dim if head_size is None else num_heads * head_size
        self.query, self.key, self.value = (nn.Linear(dim, inner) for _ in range(3))
        self.output = nn.Linear(inner, dim)
        self.debiaser = Debiaser(inner, layout, checked(DebiasConfig, options, ""))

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
