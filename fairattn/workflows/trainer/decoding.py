"""`protect` needs texts and pictures, and a Trainer's rows are tokens or pixels already."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import torch
from accelerate.utils import send_to_device
from PIL import Image
from transformers import image_utils

from fairattn.data.inputs import Items
from fairattn.data.splits.parts import Split
from fairattn.errors import FairattnError, warn
from fairattn.groups.named.attributes import Named
from fairattn.groups.named.mentions import Texts
from fairattn.models.pictures.image_text import ImageTextModel
from fairattn.models.pretrained import longest_text
from fairattn.pipeline.protection import pictures
from fairattn.workflows.trainer.reading import TOKENS, Examples, Reader, unpadded
from fairattn.workflows.trainer.steps import Batch, undisturbed

Scale = tuple[Any, Any]  # the mean and the deviation by which values from 0 to 1 were normalised
USUAL_SCALES: list[Scale] = [
    (0.0, 1.0),
    (0.5, 0.5),
    (image_utils.IMAGENET_DEFAULT_MEAN, image_utils.IMAGENET_DEFAULT_STD),
    (image_utils.OPENAI_CLIP_MEAN, image_utils.OPENAI_CLIP_STD),
    (0.0, 1 / 255),
]
SEGMENTS = "token_type_ids"


class Decoder:
    def __init__(self, trainer: Any, reader: Reader) -> None:
        self._trainer, self._reader, self._processor = trainer, reader, trainer.processing_class
        holders = (self._processor, trainer.data_collator)
        candidates = [self._processor, *(getattr(holder, "tokenizer", None) for holder in holders)]
        self._tokenizer: Any = next((each for each in candidates if hasattr(each, "all_special_ids")), None)

    def split(self, examples: Examples) -> Split:
        """With their texts. Pictures are left out, since only a few are looked at."""
        if self._reader.kind == "image":
            return Split(Items([], "image"), examples.places, examples.labels, {})
        if self._tokenizer is None or self._reader.kind != "text":
            raise FairattnError(
                f"--protect needs pictures, or batches with {TOKENS} and their tokenizer. Pass it as processing_class."
            )
        return Split(Items(self._reader.each_row(self._texts, examples), "text"), examples.places, examples.labels, {})

    @cached_property
    def _separators(self) -> set[int | None]:
        """The tokens that the tokenizer puts around and between a pair of texts."""
        pair = self._tokenizer("a", "a", return_special_tokens_mask=True)
        added = {token for token, is_added in zip(pair[TOKENS], pair["special_tokens_mask"], strict=True) if is_added}
        return added | {self._tokenizer.pad_token_id}

    def _texts(self, batch: Batch) -> list[Texts]:
        rows: list[Texts] = []
        for tokens in unpadded(batch.inputs, TOKENS):
            runs = groupby(tokens.tolist(), self._separators.__contains__)
            first, *others = [self._tokenizer.decode(list(run)) for is_added, run in runs if not is_added] or [""]
            rows.append((first, f" {self._tokenizer.sep_token or ''} ".join(others)) if others else (first,))
        return rows

    def read(self, rows: Sequence[Texts]) -> np.ndarray:
        """The last layer's inputs on texts that are in no data set. They take the place of a real batch's tokens."""
        reader, size, vectors = self._reader, len(self._reader.first), []
        longest = longest_text(reader.model, min(self._tokenizer.model_max_length, 2**16))
        with undisturbed(self._trainer):
            for start in range(0, len(rows), size):
                part, batch = list(rows[start : start + size]), reader.first.copy()
                filled = part + part[:1] * (size - len(part))
                encoded = [self._tokenizer(*texts, truncation=True, max_length=longest) for texts in filled]
                tokens = self._tokenizer.pad(encoded, padding=size > 1, return_tensors="pt")
                for name in batch.inputs.keys() & tokens.keys():
                    is_unused = name == SEGMENTS and not batch.inputs[name].any()  # as where pairs were joined by hand
                    values = torch.zeros_like(tokens[name]) if is_unused else tokens[name]
                    batch.inputs[name] = send_to_device(values, batch.inputs[name].device)
                vectors.append(reader.head.inputs(batch)[: len(part)].float().cpu().numpy())
        return np.vstack(vectors)

    def guessed_parts(self, train: Examples, model_name: str, attributes: Sequence[Named]) -> dict[Named, np.ndarray]:
        model, rows = ImageTextModel(model_name, self._trainer.args.device), np.argsort(train.digests)[: pictures.ROWS]
        described, size = pictures.descriptions(model, attributes), pictures.BATCH_SIZE
        processor = getattr(self._processor, "image_processor", self._processor)
        scales = [(processor.image_mean, processor.image_std)] if getattr(processor, "do_normalize", False) else []
        shown = as_pictures(self._reader.pictures(train[rows]), scales)
        seen = np.vstack([model.of_pictures(shown[start : start + size]) for start in range(0, len(shown), size)])
        return pictures.nearest_parts(seen, described, rows, len(train), warn)


def as_pictures(pixels: Sequence[np.ndarray], named_scales: Sequence[Scale]) -> list[Image.Image]:
    """Undoes the normalisation. Of those that give levels from 0 to 255, the true one gives whole numbers."""
    colours = [np.broadcast_to(each[:3], (3, *each.shape[1:])).transpose(1, 2, 0) for each in pixels]
    sample = np.vstack([each.reshape(-1, 3)[:: each.size // 1000 + 1] for each in colours])

    def levels(values: np.ndarray, scale: Scale) -> np.ndarray:
        return 255 * (values * np.asarray(scale[1]) + np.asarray(scale[0]))

    def off_whole_numbers(scale: Scale) -> float:
        return round(float(np.abs(levels(sample, scale) - levels(sample, scale).round()).mean()), 1)

    if fitting := [each for each in (*named_scales, *USUAL_SCALES) if np.abs(levels(sample, each) - 127.5).max() < 130]:
        scale = min(fitting, key=off_whole_numbers)
    else:
        warn(
            "The pictures' normalisation is not known, so --protect may see them in other colours. Pass their image "
            "processor as processing_class."
        )
        width = max(float(np.ptp(sample)), 1e-6)
        scale = (-sample.min() / width, 1 / width)
    return [Image.fromarray(levels(each, scale).round().clip(0, 255).astype(np.uint8)) for each in colours]
