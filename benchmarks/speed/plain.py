"""The plain way, as the paper's notebooks work: a dense last block that builds the whole attention matrix."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fairattn.attention.alignment import supervised_contrastive
from fairattn.attention.debiaser import merge_heads, split_heads
from fairattn.attention.module import EncoderBlock


def dense_block(block: EncoderBlock, tokens: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The class token's output and the alignment term, from `block`'s weights with batch statistics."""
    attention, alignment = block.attention, block.attention.debiaser.alignment
    normalized = block.attention_norm(tokens)
    query, key, value = (layer(normalized) for layer in (attention.query, attention.key, attention.value))
    query, key = (
        split_heads(F.batch_norm(part.flatten(1), None, None, training=True).view_as(part).abs(), attention.num_heads)
        for part in (query, key)
    )
    weights = (query @ key.transpose(2, 3) / query.shape[-1] ** 0.5).softmax(-1)
    tokens = tokens + attention.output(merge_heads(weights @ split_heads(value, attention.num_heads)))
    tokens = tokens + block.mlp(block.mlp_norm(tokens))
    picked = value[torch.arange(len(value))[:, None], weights[:, :, 0].mean(1).topk(alignment.top_k).indices]
    embeddings = F.normalize(alignment.project(picked.flatten(1)), dim=1)
    return tokens[:, 0], supervised_contrastive(embeddings, labels, alignment.temperature)


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
