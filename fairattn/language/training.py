"""Masked-LM training, as a job for the loop."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairattn.data.inputs import Inputs
from fairattn.errors import FairattnError
from fairattn.language.config import Plain
from fairattn.language.model import MaskedLM, by_length, output_matrix, padded, run_masked
from fairattn.language.regularizer import CollapseRegularizer
from fairattn.language.texts import texts_of
from fairattn.language.words import WordList
from fairattn.models.batching import blocks
from fairattn.models.preprocessing import ModelInputs
from fairattn.training.job import RowsJob
from fairattn.training.loop import FINAL_STAGE
from fairattn.training.session import Session

UNMASKED = -100
TEST_MASK_SHARE = 0.15


class Masked(NamedTuple):
    tokens: list[int]
    labels: list[int]  # UNMASKED where nothing is to be predicted


def mask(lm: MaskedLM, tokens: Sequence[int], share: float, random: np.random.Generator) -> Masked:
    """BERT's way: of the chosen tokens 80% become the mask, 10% a random token, and 10% stay."""
    original = np.array(tokens)
    words = np.flatnonzero(~np.isin(original, lm.tokenizer.all_special_ids))
    chosen = random.permutation(words)[: max(1, int(share * len(words) + random.random()))]
    fate, others = random.random(len(chosen)), random.integers(len(lm.tokenizer), size=len(chosen))
    changed, labels = original.copy(), np.full(len(original), UNMASKED)
    changed[chosen] = np.select([fate < 0.8, fate < 0.9], [lm.tokenizer.mask_token_id, others], original[chosen])
    labels[chosen] = original[chosen]
    return Masked(changed.tolist(), labels.tolist())


def collate(lm: MaskedLM, rows: Sequence[Masked]) -> tuple[ModelInputs, Tensor]:
    labels = padded([row.labels for row in rows], UNMASKED)
    return lm.batch([row.tokens for row in rows]), labels.to(lm.device)


def survey(lm: MaskedLM, texts: Inputs) -> tuple[np.ndarray, list[int]]:
    """Each text's number of tokens, and the tokens that occur."""
    lengths, seen = [], set[int]()
    for block in blocks(texts_of(texts), 4096):
        rows = lm.encode(block)
        lengths += list(map(len, rows))
        seen.update(*rows)
    return np.array(lengths), sorted(seen)


@torch.no_grad()
def held_out_loss(lm: MaskedLM, texts: Sequence[str]) -> float:
    """The mean over masked tokens. The masks depend on the texts alone, so that models compare."""
    rows = [mask(lm, tokens, TEST_MASK_SHARE, np.random.default_rng(n)) for n, tokens in enumerate(lm.encode(texts))]
    total = count = 0.0
    for places in by_length([row.tokens for row in rows]):
        inputs, labels = collate(lm, [rows[place] for place in places])
        chosen = labels != UNMASKED
        total += float(F.cross_entropy(lm.infer(inputs, chosen).logits, labels[chosen], reduction="sum"))
        count += int(chosen.sum())
    if not count:
        raise FairattnError("The held-out texts hold no word that the model knows. Check that they are the right ones.")
    return total / count


class _Objective(nn.Module):
    def __init__(self, model: nn.Module, regularizer: CollapseRegularizer | None, weight: float) -> None:
        super().__init__()
        self.model, self.regularizer, self.weight = model, regularizer, weight

    def forward(self, loaded: tuple[ModelInputs, Tensor, float]) -> Tensor:
        inputs, labels, per_token = loaded
        ran = run_masked(self.model, inputs, labels != UNMASKED)
        loss = per_token * F.cross_entropy(ran.logits, labels[labels != UNMASKED], reduction="sum")
        if self.regularizer is None:
            return loss
        term = self.regularizer(ran.encoder, inputs["input_ids"], output_matrix(self.model), inputs["attention_mask"])
        return loss + self.weight * term


class MaskedLMJob(RowsJob):
    """Swaps and masks depend on the seed, the step and the row, so every method gets identical batches."""

    def __init__(
        self,
        session: Session,
        lm: MaskedLM,
        texts: Inputs,
        words: WordList,
        method: Plain,
        regularizer: CollapseRegularizer | None,
    ) -> None:
        objective = _Objective(lm.model, regularizer, getattr(method, "weight", 0.0))
        super().__init__(FINAL_STAGE, objective, objective, np.arange(len(texts)), session.config, session.accelerator)
        self._lm, self._texts, self._words, self._method = lm, texts, words, method

    def load(self, rows: np.ndarray, seed: int) -> tuple[tuple[Any, ...], str]:
        randoms = [np.random.default_rng([seed, row]) for row in rows]
        encoded = self._lm.encode(list(map(self._maybe_swapped, texts_of(self._texts, rows), randoms)))
        share = self._method.mask_share
        masked = [mask(self._lm, tokens, share, random) for tokens, random in zip(encoded, randoms, strict=True)]
        count = sum(label != UNMASKED for row in masked for label in row.labels)
        inputs, labels = collate(self._lm, [masked[place] for place in self.own_part(np.arange(len(rows)))])
        shape = f"{tuple(labels.shape)} {int((labels != UNMASKED).sum())}"
        return (inputs, labels, self.accelerator.num_processes / max(count, 1)), shape

    def _maybe_swapped(self, text: str, random: np.random.Generator) -> str:
        if random.random() < self._method.swap:
            return self._words.swapped(text, int(random.integers(1, len(self._words.groups))))
        return text
