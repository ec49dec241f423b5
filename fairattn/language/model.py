"""Running a Hugging Face masked language model without projecting every position onto the vocabulary."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fairattn.errors import FairattnError
from fairattn.models import pretrained
from fairattn.models.classifier import patched
from fairattn.models.preprocessing import ModelInputs
from fairattn.support.console import progress
from fairattn.support.devices import Halving, default_device
from fairattn.training.batches import batches_of_tokens
from fairattn.training.encoding.arithmetic import float32_patches

TOKENS_PER_BATCH = 2048
NOT_FINITE = "The model gives NaN or infinity. Restore it from a copy, or train it again."


class Pass(NamedTuple):
    logits: Tensor  # (chosen positions, vocabulary)
    output: Tensor  # every position's vector as it enters the output matrix
    encoder: Tensor  # the last layer's, or `output` again where that has another width than the output matrix


class Blank(NamedTuple):
    """A text's tokens, the position in it to predict, and the token that is asked about."""

    tokens: tuple[int, ...]
    position: int
    answer: int


def output_layer(model: Any) -> nn.Linear:
    layer = model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None
    if not isinstance(layer, nn.Linear):
        raise FairattnError(f"A {type(model).__name__} has no output matrix. Load it with AutoModelForMaskedLM.")
    return layer


def output_matrix(model: Any) -> Tensor:
    """A row for each token."""
    weight = output_layer(model).weight
    if len(weight) != model.get_input_embeddings().weight.shape[0]:
        raise FairattnError(
            f"This {type(model).__name__} does not end in a matrix with a row for each token, which collapse is "
            "measured on. Choose another model."
        )
    return weight


def run_masked(model: Any, inputs: ModelInputs, chosen: Tensor | None) -> Pass:
    """Logits only where `chosen` is true. For None, those of a zero vector instead, which are the bias."""
    seen = []

    def keep_chosen(layer: nn.Module, args: tuple[Tensor, ...]) -> Tensor:
        seen.append(args[0])
        return torch.zeros_like(args[0][:1, :1]) if chosen is None else args[0][chosen][None]

    with output_layer(model).register_forward_pre_hook(keep_chosen):
        result = model(**inputs, output_hidden_states=True)
    if len(seen) != 1 or seen[0].shape[:2] != inputs["input_ids"].shape:
        raise FairattnError(
            f"A {type(model).__name__} does not end in one linear layer over its tokens. Choose another model."
        )
    last = result.hidden_states[-1]
    return Pass(result.logits[0].float(), seen[0], last if last.shape == seen[0].shape else seen[0])


def padded(rows: Sequence[Sequence[int]], filler: int) -> Tensor:
    return nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=filler)


def by_length(rows: Sequence[Sequence[int]]) -> list[np.ndarray]:
    """Places in batches of similar length and a bounded number of tokens."""
    return batches_of_tokens(np.array([len(row) for row in rows]), TOKENS_PER_BATCH) if rows else []


class MaskedLM:
    def __init__(self, model: Any, tokenizer: Any, max_length: int = 512) -> None:
        output_layer(model)
        if tokenizer.mask_token_id is None or tokenizer.pad_token_id is None:
            raise FairattnError("The tokenizer has no mask or no padding token. Use a masked language model's.")
        self.model, self.tokenizer = model, tokenizer
        self.max_length = pretrained.longest_text(model, max_length)

    @classmethod
    def named(cls, name: str, max_length: int = 512, trust_remote_code: bool = False) -> "MaskedLM":
        """From the hub, a model folder or a run folder, on the best device there is."""
        source = pretrained.inside_run(name)
        model = pretrained.masked_language_model(source, trust_remote_code)
        model.to(default_device())
        return cls(model, pretrained.tokenizer_of(source, trust_remote_code), max_length)

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return self.tokenizer(list(texts), truncation=True, max_length=self.max_length)["input_ids"]

    def batch(self, rows: Sequence[Sequence[int]]) -> ModelInputs:
        tokens, mask = padded(rows, self.tokenizer.pad_token_id), padded([[1] * len(row) for row in rows], 0)
        return {"input_ids": tokens.to(self.device), "attention_mask": mask.to(self.device)}

    @torch.no_grad()
    def infer(self, inputs: ModelInputs, chosen: Tensor | None) -> Pass:
        with patched(float32_patches(self.model.eval().modules())):
            return run_masked(self.model, inputs, chosen)

    def locate(self, text: str, *spans: tuple[int, int]) -> tuple[list[int], list[list[int]]]:
        """The text's tokens, and the positions of those within each span of its characters."""
        if not self.tokenizer.is_fast:
            raise FairattnError(
                f"This probe finds a word's tokens by their places in the text, and a {type(self.tokenizer).__name__} "
                "gives none. Choose a model that has a tokenizer.json."
            )
        encoded = self.tokenizer(text, return_offsets_mapping=True, verbose=False)
        if len(encoded["input_ids"]) > self.max_length:
            raise FairattnError(
                f"The text {text[:60]!r} is longer than the model's {self.max_length} tokens. Shorten it."
            )
        offsets = list(enumerate(encoded["offset_mapping"]))
        positions = [[n for n, (first, last) in offsets if first < end and last > start] for start, end in spans]
        if not all(positions):
            raise FairattnError(f"The word to predict in {text[:60]!r} has no tokens. Correct that sentence.")
        return encoded["input_ids"], positions

    def blanks(self, tokens: Sequence[int], asked: Sequence[int], also_hidden: Sequence[int] = ()) -> list[Blank]:
        """One for each `asked` position, in the text with all of these positions masked."""
        hidden = {*asked, *also_hidden}
        shown = tuple(self.tokenizer.mask_token_id if n in hidden else token for n, token in enumerate(tokens))
        return [Blank(shown, position, tokens[position]) for position in asked]

    def log_probabilities(self, blanks: Sequence[Blank], title: str) -> np.ndarray:
        """Of each blank's answer. A text that several blanks share is run once."""
        asked: dict[tuple[int, ...], list[int]] = {}
        for number, blank in enumerate(blanks):
            asked.setdefault(blank.tokens, []).append(number)
        texts, values, done, halving = list(asked), np.zeros(len(blanks)), 0, Halving()

        def logits(part: ModelInputs) -> Tensor:
            chosen = part.pop("chosen")
            return self.infer(part, chosen).logits

        with progress(title, len(texts)) as advance:
            for places in by_length(texts):
                inputs = self.batch([texts[place] for place in places])
                rows = [row for row, place in enumerate(places) for _ in asked[texts[place]]]
                numbers = [number for place in places for number in asked[texts[place]]]
                _, positions, answers = zip(*(blanks[number] for number in numbers), strict=True)
                chosen = torch.zeros_like(inputs["input_ids"], dtype=torch.bool)
                chosen[rows, positions] = True
                rank = chosen.flatten().cumsum(0).view_as(chosen) - 1
                logs = halving(logits, inputs | {"chosen": chosen}).log_softmax(1)
                values[numbers] = logs[rank[rows, positions], list(answers)].cpu().numpy()
                advance(done := done + len(places))
        if not np.isfinite(values).all():
            raise FairattnError(NOT_FINITE)
        return values

    def logs_by_group(self, groups: Sequence[Sequence[Blank]], title: str) -> list[np.ndarray]:
        logs = self.log_probabilities([blank for group in groups for blank in group], title)
        return np.split(logs, np.cumsum([len(group) for group in groups])[:-1])
