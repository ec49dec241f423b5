"""A run's model or any Hugging Face classifier, as probabilities for texts."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fairattn.attention.anatomy import is_transformers_model
from fairattn.attention.decoders import reads_last_token
from fairattn.devices import Halving, default_device
from fairattn.errors import FairattnError
from fairattn.models.batching import BATCH_SIZE, blocks
from fairattn.models.classifier import call
from fairattn.models.preprocessing import TextPreprocessing
from fairattn.models.pretrained import longest_text, sequence_classifier, tokenizer_of
from fairattn.models.storage import load, model_folder

Texts = tuple[str, ...]
_MOST_TOKENS = 8192  # in a text, and in a batch


class TextClassifier:
    """Only texts of one length share a batch. So nothing is padded, whichever side and token the model expects."""

    def __init__(self, name: str, trust_remote_code: bool = False) -> None:
        path = Path(name).expanduser()
        is_folder = os.path.exists(path) or name.startswith(("./", "../", "/", "~"))  # noqa: PTH110  (never raises)
        self.name = str(model_folder(path)) if is_folder else name
        is_ours = is_folder and not (trust_remote_code and not any(Path(self.name).glob("fairattn.*")))
        self.model = load(path) if is_ours else sequence_classifier(name, trust_remote_code)
        self.columns: Sequence[str] | None = None  # those of training, where they are recorded
        self.has_independent_classes = False
        usage = getattr(self.model, "fairattn_usage", None)
        if usage is not None and isinstance(steps := usage.preprocessing, TextPreprocessing):
            self.classes, self.columns = list(usage.classes), steps.columns
            self._tokenizer, self.max_length = steps.tokenizer, steps.max_length
        else:
            self._describe_from_config(trust_remote_code)
        self.device, self._halving = default_device(), Halving()
        self.model.to(self.device, torch.float32)

    def _describe_from_config(self, trust_remote_code: bool) -> None:
        kind = type(self.model).__name__
        if not (is_transformers_model(self.model) and ("SequenceClassification" in kind or trust_remote_code)):
            raise FairattnError(f"{self.name} holds a {kind}, which does not classify texts. Name a model that does.")
        config = self.model.config
        if config.problem_type == "regression":
            raise FairattnError(f"{self.name} predicts a number, so no class can flip. Name a classifier.")
        self.classes = [str(config.id2label[code]) for code in range(config.num_labels)]
        self.has_independent_classes = config.num_labels == 1 or config.problem_type == "multi_label_classification"
        self._tokenizer = tokenizer_of(self.name, trust_remote_code)
        wanted = min(self._tokenizer.model_max_length, _MOST_TOKENS)
        positions = longest_text(self.model, wanted)
        self.max_length = positions if positions > 0 else wanted  # XLNet writes -1 for no limit
        if reads_last_token(self.model) and config.get_text_config().pad_token_id is None:
            config.get_text_config().pad_token_id = -1  # its head refuses a batch without one; no token is this one

    def tokens(self, texts: Sequence[Texts]) -> list[dict[str, list[int]]]:
        parts = [list(part) for part in zip(*texts, strict=True)]
        found = self._tokenizer(*parts, truncation=True, max_length=self.max_length, return_attention_mask=True)
        return [dict(zip(found.keys(), row, strict=True)) for row in zip(*found.values(), strict=True)]

    @torch.no_grad()
    def probabilities(self, rows: Sequence[dict[str, list[int]]]) -> np.ndarray:
        """For each of `tokens`. Independent classes have a sigmoid each, as in transformers' pipeline."""
        found = np.empty((len(rows), len(self.classes)))
        for places in self._batches(row["input_ids"] for row in rows):
            inputs = {key: torch.tensor([rows[n][key] for n in places], device=self.device) for key in rows[0]}
            logits = self._halving(lambda part: call(self.model, part), inputs).float().cpu()
            found[places] = logits.sigmoid() if self.has_independent_classes else logits.softmax(1)
        if not np.isfinite(found).all():
            raise FairattnError(f"The model {self.name} gives NaN. Restore it from a copy, or train it again.")
        return found

    def _batches(self, rows: Iterable[list[int]]) -> Iterator[list[int]]:
        alike: dict[Any, list[int]] = defaultdict(list)
        end = self._tokenizer.eos_token_id  # BART's and T5's heads want as many of it in every row
        for place, ids in enumerate(rows):
            alike[len(ids), ids.count(end)].append(place)
        for (length, _), places in alike.items():
            yield from blocks(places, min(BATCH_SIZE, max(1, _MOST_TOKENS // max(1, length))))
