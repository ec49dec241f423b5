"""Debiased self-attention as a plain module, and the encoder block built on it."""

from torch import Tensor, nn

from fairattn.attention.class_token import attend_from_class_token, fold_layer_norm, projections
from fairattn.attention.config import DebiasConfig
from fairattn.attention.debiaser import Debiaser, merge_heads, split_heads
from fairattn.attention.normalization import Grid, TokenLayout
from fairattn.errors import FairattnError
from fairattn.settings import checked


class DebiasedAttention(nn.Module):
    """Multi-head self-attention on (batch, tokens, dim) with both debiasing steps.

    With `grid=(rows, columns)` the tokens are image patches and each position has its own statistics. Without it they
    are text of any length. The class token, if any, comes first, then `registers`.
    """

    def __init__(
        self,
        dim: int,
        num_heads: int,
        *,
        grid: Grid | None = None,
        class_token: bool = True,
        registers: int = 0,
        dropout: float = 0.0,
        top_k: int = 2,
        normalize: bool = True,
        absolute: bool = True,
        alignment_weight: float = 1.0,
        temperature: float = 0.07,
        queue_size: int = 0,
    ) -> None:
        super().__init__()
        if num_heads < 1 or dim % num_heads:
            raise FairattnError(f"A width of {dim} cannot be split into {num_heads} heads. Use a divisor of {dim}.")
        options = {
            "top_k": top_k,
            "normalize": normalize,
            "absolute": absolute,
            "alignment_weight": alignment_weight,
            "temperature": temperature,
            "queue_size": queue_size,
        }
        layout = TokenLayout(grid and (grid[0], grid[1]), class_token, registers)
        self.num_heads, self.dropout = num_heads, dropout
        self.query, self.key, self.value, self.output = (nn.Linear(dim, dim) for _ in range(4))
        self.debiaser = Debiaser(dim, layout, checked(DebiasConfig, options, ""))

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
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        # The contrastive head is drawn last, so a seed gives the debiased block and its control the same weights.
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))
        self.attention = DebiasedAttention(
            width,
            heads,
            grid=layout.grid,
            class_token=layout.class_token,
            registers=layout.registers,
            **config.model_dump(exclude={"placement", "block_heads", "block_mlp_ratio"}),
        )

    def forward(self, tokens: Tensor, real: Tensor | None = None) -> Tensor:
        tokens = tokens + self.attention(self.attention_norm(tokens), real)
        return tokens + self.mlp(self.mlp_norm(tokens))

    def forward_class_token(self, tokens: Tensor, real: Tensor | None = None) -> Tensor:
        """The first row of `forward`, (batch, 1, width), without computing the others."""
        attention = self.attention
        qkv = projections(attention.query, attention.key, attention.value)
        normalized, qkv = fold_layer_norm(tokens, self.attention_norm, qkv)
        attended = attend_from_class_token(normalized, qkv, attention.num_heads, real, attention.debiaser)
        first = tokens[:, :1] + attention.output(attended)
        return first + self.mlp(self.mlp_norm(first))
