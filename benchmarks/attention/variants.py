"""The attention heads that `make attention` compares."""

from typing import Any

from benchmarks.attention.heads import Variant
from fairattn.attention.config import DebiasConfig

SEEDS = (0, 1, 2)


def _block(**options: Any) -> DebiasConfig:
    light = {"placement": "append", "block_heads": 6, "block_head_size": 16, "block_mlp_ratio": 0}
    return DebiasConfig(**light | {"normalize": False, "absolute": False} | options)


_SHARED = _block(normalize=True, statistics="shared")
_ABSOLUTE = _block(normalize=True, statistics="shared", absolute=True)
_PAPER = _block(normalize=True, absolute=True)

VARIANTS = {
    "plain attention": Variant(_block(alignment_weight=0)),
    "alignment": Variant(_block()),
    "shared statistics": Variant(_SHARED),
    "absolute value": Variant(_ABSOLUTE),
    "statistics by position": Variant(_PAPER),
    "learned scale": Variant(_SHARED, learned_scale=True),
    "weighted statistics": Variant(_ABSOLUTE, weighted=True),
    "position scores": Variant(_PAPER, position_scores=True),
}
