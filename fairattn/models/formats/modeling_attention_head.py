"""A classifier of texts with fairattn's attention head, for `trust_remote_code=True`.

This file is copied into the folder of a model whose own layers cannot hold that head. It needs only transformers.
"""

from typing import Any

import transformers
from safetensors.torch import load_file
from torch import Tensor, nn


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, head_size: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value = (nn.Linear(width, heads * head_size) for _ in range(3))
        self.output = nn.Linear(heads * head_size, width)

    def forward(self, tokens: Tensor, real: Tensor | None) -> Tensor:
        parts = (layer(tokens).unflatten(-1, (self.heads, -1)) for layer in (self.query, self.key, self.value))
        query, key, value = (part.transpose(1, 2) for part in parts)
        mask = None if real is None else real.bool()[:, None, None]
        attended = nn.functional.scaled_dot_product_attention(query, key, value, mask)
        return self.output(attended.transpose(1, 2).flatten(2))


class WithAttentionHead(transformers.PreTrainedModel):
    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, config: Any, **options: Any) -> Any:
        """The stock classifier, with the head between its encoder and its last layers."""
        stock = getattr(transformers, config.architectures[0])
        model = stock.from_pretrained(name, *args, config=config, variant="debiased", **options)
        norm = nn.LayerNorm(config.hidden_size)
        attention = Attention(config.hidden_size, config.fairattn["block_heads"], config.fairattn["block_head_size"])
        where = {key: options[key] for key in ("revision", "token", "cache_dir", "subfolder") if key in options}
        weights = load_file(str(transformers.utils.cached_file(name, "fairattn.safetensors", **where)))
        model.appended = nn.ModuleDict({"attention_norm": norm, "attention": attention})
        model.appended.load_state_dict({key: weights[f"appended.{key}"] for key in model.appended.state_dict()})
        model.appended.to(model.device, model.dtype)

        def extend(encoder: Any, args: Any, kwargs: dict[str, Any], output: Any) -> None:
            tokens: Tensor = output.last_hidden_state
            output["last_hidden_state"] = tokens + attention(norm(tokens), kwargs.get("attention_mask"))
            if getattr(encoder, "pooler", None) is not None:  # BERT's has read the tokens from before the head
                output["pooler_output"] = encoder.pooler(output.last_hidden_state)

        model.base_model.register_forward_hook(extend, with_kwargs=True)
        return model
