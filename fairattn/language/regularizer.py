"""The (U)NC3 term, for any training loop."""

from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from fairattn.attention.collective import sum_over_processes
from fairattn.errors import FairattnError
from fairattn.language.config import Pairing
from fairattn.language.measures import cosines
from fairattn.support.devices import widest_float


def paired(hidden: Tensor, input_ids: Tensor, attention_mask: Tensor | None, pairing: str) -> tuple[Tensor, Tensor]:
    """Each real position's features, and the input token that they are filed under."""
    if pairing not in ("next", "same"):
        raise FairattnError(f"There is no pairing {pairing!r}. Choose 'next' or 'same'.")
    real = torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask.bool()
    if pairing == "next":
        hidden, input_ids, real = hidden[:, :-1], input_ids[:, 1:], real[:, :-1] & real[:, 1:]
    return hidden[real], input_ids[real]


class CollapseRegularizer(nn.Module):
    """Calling it gives (U)NC3 of the listed tokens. In training mode it first adds the batch to its running sums.

    This is the term of Xu et al. 2025 (arXiv:2410.04472). For each listed token c that has occurred, w_c is its row of
    the output matrix and m_c the mean of its features so far. Only w_c gets a gradient::

        (U)NC3 = standard deviation over c of cos(w_c, m_c - mean of all m)

    The sums are buffers, so they are part of `state_dict`. They are summed over processes and never reset.

    Parameters
    ----------
    token_ids : sequence of int
        Two or more, as `word_ids` gives them.
    width : int
        Of the model's last layer.
    pairing : "next" or "same"
        The token under which a position's features are filed.

    Examples
    --------
    >>> import torch
    >>> from fairattn.language import CollapseRegularizer
    >>> regularizer, output_matrix = CollapseRegularizer([3, 5], width=8), torch.randn(10, 8, requires_grad=True)
    >>> regularizer(torch.randn(1, 4, 8), torch.tensor([[1, 3, 5, 3]]), output_matrix).backward()
    >>> output_matrix.grad.any(1).nonzero().flatten().tolist()
    [3, 5]
    """

    tokens: Tensor
    sums: Tensor
    counts: Tensor

    def __init__(self, token_ids: Sequence[int], width: int, *, pairing: Pairing = "next") -> None:
        super().__init__()
        self.pairing = pairing
        self.register_buffer("tokens", torch.as_tensor(token_ids, dtype=torch.long).unique())
        if len(self.tokens) < 2 or self.tokens[0] < 0:
            raise FairattnError(
                "The regulariser needs two or more token ids. Get them from fairattn.language.word_ids."
            )
        self.register_buffer("sums", torch.zeros(len(self.tokens), width, dtype=torch.float64))
        self.register_buffer("counts", torch.zeros(len(self.tokens), dtype=torch.long))
        self._highest = int(self.tokens[-1])

    def forward(
        self, hidden: Tensor, input_ids: Tensor, weight: Tensor, attention_mask: Tensor | None = None
    ) -> Tensor:
        """`hidden` is the last layer's (batch, tokens, width), and `weight` the model's output matrix."""
        width = self.sums.shape[1]
        if hidden.shape != (*input_ids.shape, width) or weight.shape[1:] != (width,) or len(weight) <= self._highest:
            raise FairattnError(
                f"Features {tuple(hidden.shape)}, input_ids {tuple(input_ids.shape)} and weight {tuple(weight.shape)} "
                f"do not fit. Pass (batch, tokens, {width}), (batch, tokens) and (vocabulary, {width})."
            )
        if self.training:
            self._add(*paired(hidden.detach(), input_ids, attention_mask, self.pairing))
        seen = self.counts > 0
        rows = weight[self.tokens[seen]].to(self.sums.dtype)
        if len(rows) < 2:
            return 0 * rows.sum().float()
        return cosines(rows, self.sums[seen] / self.counts[seen, None]).std().float()

    def _add(self, features: Tensor, labels: Tensor) -> None:
        # Under fp16, a step that overflows is skipped, and must not spoil sums that are never reset.
        kept = torch.isin(labels, self.tokens) & features.isfinite().all(1)
        slots = torch.searchsorted(self.tokens, labels[kept])
        sums = torch.zeros_like(self.sums).index_add_(0, slots, features[kept].to(self.sums.dtype))
        self.sums += sum_over_processes(sums)
        self.counts += sum_over_processes(torch.bincount(slots, minlength=len(self.tokens)))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        sums, self.sums = self.sums, torch.empty(0)
        super()._apply(fn, recurse)
        # In half precision the sums would stop growing.
        self.sums = sums.to(widest_float(self.sums.device)).to(self.sums.device)
        return self
