"""Debiased attention in the place of timm's own, on its weights."""

from timm.layers import Attention
from torch import Tensor

from fairattn.attention.debiaser import Debiaser, merge_heads, split_heads
from fairattn.errors import FairattnError


class DebiasedTimmAttention(Attention):
    fairattn: Debiaser

    def forward(self, x: Tensor, attn_mask: Tensor | None = None, is_causal: bool = False) -> Tensor:
        if is_causal:
            raise FairattnError(
                "Debiased attention cannot be causal: its class token must see every patch. Leave is_causal out."
            )
        if attn_mask is not None:
            attn_mask = attn_mask[(None,) * (4 - attn_mask.ndim)]
        query, key, value = (split_heads(part, self.num_heads) for part in self.qkv(x).chunk(3, dim=-1))
        dropout = self.attn_drop.p if self.training else 0.0
        attended, _ = self.fairattn(self.q_norm(query), self.k_norm(key), value, attn_mask, dropout=dropout)
        output = self.norm(merge_heads(attended))
        if self.gate is not None:
            output = output * self.gate(x).sigmoid()
        return self.proj_drop(self.proj(output))


def switch_attention(attention: Attention) -> None:
    # Changing the class keeps the module's identity, so its keys, hooks and optimiser entries stay valid.
    attention.__class__ = DebiasedTimmAttention
