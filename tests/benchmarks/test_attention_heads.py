from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.attention.heads import Batch, Heads
from benchmarks.attention.variants import VARIANTS
from fairattn import alignment_loss
from fairattn.attention.module import EncoderBlock
from fairattn.attention.normalization import TokenLayout

CLOSE = {"atol": 1e-4, "rtol": 1e-3}


def side_by_side(variant):
    torch.manual_seed(0)
    blocks = [EncoderBlock(12, variant.block.block_heads, TokenLayout((3, 3)), variant.block) for _ in range(2)]
    for block in blocks:
        nn.init.normal_(block.attention_norm.weight, 1, 0.3)
        nn.init.normal_(block.attention_norm.bias, 0, 0.3)
    lasts = [nn.Linear(12, 2) for _ in blocks]
    return blocks, lasts, Heads(blocks, lasts, variant, 9), torch.randn(8, 10, 12), torch.randint(2, (2, 8))


@pytest.mark.parametrize("name", VARIANTS)
def test_heads_side_by_side_are_the_packages_own_until_a_trial_change_has_learned(name):
    blocks, lasts, heads, tokens, labels = side_by_side(VARIANTS[name])
    wanted = sum(
        F.cross_entropy(last(block(tokens)[:, 0]), own) + alignment_loss(block, own)
        for block, last, own in zip(blocks, lasts, labels, strict=True)
    )
    loss = heads.loss(Batch(tokens), labels, torch.ones(2, 8))
    (loss + wanted).backward()
    torch.testing.assert_close(loss, wanted, **CLOSE)
    for part in ("query", "key", "value", "output"):
        gradients = torch.stack([getattr(block.attention, part).weight.grad for block in blocks])
        torch.testing.assert_close(getattr(heads, part).weight.grad, gradients, **CLOSE)
    features = torch.stack([block.eval()(tokens)[:, 0] for block in blocks])
    torch.testing.assert_close(heads.eval()(Batch(tokens))[0], features, **CLOSE)


def test_a_row_of_weight_two_counts_in_the_statistics_as_two_rows():
    variant = VARIANTS["weighted statistics"]
    *_, weighted, tokens, _ = side_by_side(variant)
    *_, plain, _, _ = side_by_side(replace(variant, weighted=False))
    wanted = plain(Batch(torch.cat([tokens, tokens[:3]])))[0][:, :8]
    torch.testing.assert_close(weighted(Batch(tokens), 1.0 + (torch.arange(8) < 3).expand(2, 8))[0], wanted, **CLOSE)
