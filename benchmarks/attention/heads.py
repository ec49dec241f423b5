"""Attention heads for several targets, side by side on the same batches, with trial changes to the normalising.

A test holds them to the results and gradients of the package's own block.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairattn.attention.alignment import supervised_contrastive
from fairattn.attention.config import DebiasConfig
from fairattn.attention.module import EncoderBlock
from fairattn.attention.normalization import EPSILON, MOMENTUM

# Adam moves a weight by about 0.5 in all of the training, which is too little for one that scales or shifts scores.
SPEED = 8


@dataclass(frozen=True)
class Variant:
    block: DebiasConfig
    learned_scale: bool = False  # and shift, for each channel, after normalising
    position_scores: bool = False  # a learned score for each head and position
    weighted: bool = False  # statistics in which the inferred groups count equally
    keys_only: bool = False  # queries stay as they are


class Batch:
    """Frozen tokens, (rows, tokens, width), with the class token first."""

    def __init__(self, tokens: Tensor) -> None:
        self.class_token = tokens[:, 0]
        self.tokens = F.layer_norm(tokens, tokens.shape[-1:])

    @cached_property
    def patches(self) -> Tensor:
        return self.tokens[:, 1:].contiguous()

    def patch_moments(self) -> tuple[Tensor, Tensor]:
        flat = self.patches.flatten(0, 1)
        mean = flat.mean(0)
        centred = flat - mean
        return mean, centred.T @ centred / len(flat)


class Stacked(nn.Module):
    """Linear layers, from (targets, rows, inputs) to (targets, rows, outputs)."""

    def __init__(self, layers: list[nn.Linear] | list[nn.LayerNorm]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.stack([layer.weight.detach() for layer in layers]))
        self.bias = nn.Parameter(torch.stack([layer.bias.detach() for layer in layers]))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias[..., None], self.weight, inputs.mT).mT


class Statistics(nn.Module):
    """Running means and variances, which give the scale and shift that normalise."""

    def __init__(self, *shape: int, learns: bool) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("var", torch.ones(shape))
        self.learned = nn.Parameter(torch.zeros(2, shape[-1])) if learns else None

    def affine(self, moments: tuple[Tensor, Tensor] | None) -> tuple[Tensor, Tensor]:
        mean, var = moments or (self.mean, self.var)
        if moments:
            self.mean.lerp_(mean.detach(), MOMENTUM)
            self.var.lerp_(var.detach(), MOMENTUM)
        scale, shift = (var + EPSILON).rsqrt(), 0
        if self.learned is not None:
            scale, shift = scale * (SPEED * self.learned[0]).exp(), SPEED * self.learned[1]
        return scale, shift - mean * scale

    def forward(self, values: Tensor, weights: Tensor | None = None) -> Tensor:
        """For (rows, ..., channels). `weights` are (rows, channels), and sum to 1 over the rows."""
        moments = None
        if self.training and weights is not None:
            tokens = values.view(len(values), -1, values.shape[-1])
            mean = (tokens.mean(1) * weights).sum(0)
            moments = mean, (tokens.square().mean(1) * weights).sum(0) - mean.square()
        elif self.training and self.learned is None:
            flat = values.reshape(-1, self.mean.numel())
            flat, mean, scale = torch.native_batch_norm(flat, None, None, None, None, True, 0.0, EPSILON)
            self.affine((mean.view_as(self.mean), scale.pow(-2).view_as(self.mean) - EPSILON))
            return flat.view_as(values)
        elif self.training:
            flat = values.reshape(-1, *self.mean.shape)
            mean = flat.mean(0)
            moments = mean, flat.square().mean(0) - mean.square()
        scale, shift = self.affine(moments)
        return torch.addcmul(shift, values, scale)


class Heads(nn.Module):
    """Starts from the weights of the package's own blocks and last layers, one of each for a target."""

    def __init__(self, blocks: list[EncoderBlock], lasts: list[nn.Linear], variant: Variant, patches: int) -> None:
        super().__init__()
        self.variant, self.block, self.heads = variant, variant.block, blocks[0].attention.num_heads
        self.norm, self.last = Stacked([block.attention_norm for block in blocks]), Stacked(lasts)
        self.query, self.key, self.value, self.output = (
            Stacked([getattr(block.attention, name) for block in blocks])
            for name in ("query", "key", "value", "output")
        )
        if self.block.alignment_weight:
            mlps = [block.attention.debiaser.alignment.project for block in blocks]
            self.project = nn.Sequential(Stacked([m[0] for m in mlps]), nn.ReLU(), Stacked([m[2] for m in mlps]))
        channels, learns = self.key.bias.numel(), variant.learned_scale
        slots = (patches,) if self.block.statistics == "position" else ()
        self.query_statistics, self.class_key_statistics = (Statistics(channels, learns=learns) for _ in range(2))
        self.key_statistics = Statistics(*slots, channels, learns=learns)
        if variant.position_scores:
            self.position_scores = nn.Parameter(torch.zeros(len(blocks) * self.heads, patches + 1))

    def decaying(self) -> list[nn.Parameter]:
        return [weight for weight in self.parameters() if weight.ndim == 3]

    def _folded(self, layer: Stacked) -> tuple[Tensor, Tensor]:
        """With the layer norm's scale and shift, and all targets' channels in one row."""
        bias = layer(self.norm.bias[:, None])
        return (layer.weight * self.norm.weight[:, None]).flatten(0, 1), bias.flatten()

    def _linear_scores(self, query: Tensor, weight: Tensor, tokens: Tensor) -> Tensor:
        """Where keys are linear in the tokens, the query moves to the tokens' space and no key is computed."""
        by_head = query.unflatten(1, (-1, self.block.block_head_size)).transpose(0, 1).contiguous()
        return (by_head @ weight.unflatten(0, (len(by_head), -1))).transpose(0, 1) @ tokens.mT

    def _by_head(self, products: Tensor) -> Tensor:
        return products.unflatten(-1, (-1, self.block.block_head_size)).sum(-1)

    def _scores(self, batch: Batch, first: Tensor, weights: Tensor | None) -> Tensor:
        """(rows, targets x heads, tokens), before the scale."""
        query, (weight, bias) = self.query(first).transpose(0, 1).flatten(1), self._folded(self.key)
        if not self.block.normalize:
            assert not self.block.absolute
            return self._linear_scores(query, weight, batch.tokens)
        query = query if self.variant.keys_only else self.query_statistics(query, weights)
        class_key = self.class_key_statistics(F.linear(batch.tokens[:, 0], weight, bias), weights)
        if self.block.absolute or self.block.statistics == "position" or self.variant.weighted:
            keys = self.key_statistics(F.linear(batch.patches, weight, bias), weights)
            if self.block.absolute:
                query, class_key, keys = query.abs(), class_key.abs(), keys.abs()
            patches = self._by_head(keys * query[:, None]).mT
        else:
            moments = None
            if self.training:  # the keys' statistics follow from the tokens', which all targets share
                mean, covariance = batch.patch_moments()
                moments = weight @ mean + bias, (weight @ covariance * weight).sum(1)
            scale, shift = self.key_statistics.affine(moments)
            constant = self._by_head(query * (bias * scale + shift))
            patches = self._linear_scores(query * scale, weight, batch.patches) + constant[..., None]
        return torch.cat([self._by_head(query * class_key)[..., None], patches], 2)

    def forward(self, batch: Batch, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The last layer's inputs, (targets, rows, width), and the attention. `weights` are (targets, rows)."""
        targets, inner = self.key.bias.shape
        if weights is not None:
            weights = (weights / weights.sum(1, keepdim=True)).T.repeat_interleave(inner, 1)
        first = torch.addcmul(self.norm.bias[:, None], batch.tokens[:, 0], self.norm.weight[:, None])
        scores = self._scores(batch, first, weights) * self.block.block_head_size**-0.5
        attention = (scores + SPEED * self.position_scores if self.variant.position_scores else scores).softmax(2)
        weight, bias = self._folded(self.value)
        mixed = (attention @ batch.tokens).transpose(0, 1).contiguous()
        values = weight.unflatten(0, (targets * self.heads, -1)) @ mixed.mT
        attended = (values.flatten(0, 1) + bias[:, None]).view(targets, inner, -1).mT
        return batch.class_token + self.output(attended), attention

    def loss(self, batch: Batch, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        """The sum over targets. `labels` are (targets, rows)."""
        features, attention = self(batch, weights if self.variant.weighted else None)
        loss = F.cross_entropy(self.last(features).mT, labels) * len(labels)
        if not self.block.alignment_weight:
            return loss
        top = attention.detach().unflatten(1, (len(labels), -1)).mean(2).topk(self.block.top_k).indices.transpose(0, 1)
        picked = batch.tokens[torch.arange(len(batch.tokens))[:, None], top].flatten(1, 2)
        weight, bias = self._folded(self.value)
        values = picked @ weight.unflatten(0, (len(labels), -1)).mT + bias.view(len(labels), 1, -1)
        embeddings = F.normalize(self.project(values.view(*labels.shape, -1)), dim=2)
        terms = torch.vmap(supervised_contrastive, (0, 0, None))(embeddings, labels, self.block.temperature)
        return loss + self.block.alignment_weight * terms.sum()
