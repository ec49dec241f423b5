"""`protect` needs texts and pictures, and a Trainer's rows are tokens or pixels already."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from fairattn.data.inputs import Items
from fairattn.data.splits.parts import Split
from fairattn.errors import FairattnError, warn
from fairattn.groups.named.attributes import Named
from fairattn.groups.named.mentions import Texts
from fairattn.models.pictures.image_text import ImageTextModel
from fairattn.pipeline.protection import pictures
from fairattn.workflows.trainer.reading import Examples, Reader


class Decoder:
    def __init__(self, trainer: Any, reader: Reader) -> None:
        self._device, self._reader = trainer.args.device, reader
        self._tokenizer: Any = trainer.processing_class or getattr(trainer.data_collator, "tokenizer", None)

    def split(self, examples: Examples) -> Split:
        """With their texts. Pictures are left out, since only a few are looked at."""
        (first,) = self._reader.contents(examples[:1])
        is_text = not first.is_floating_point()
        if not (callable(self._tokenizer) if is_text else first.ndim == 3):
            raise FairattnError("--protect needs pictures, or texts and their tokenizer. Pass it as processing_class.")
        tokens = self._reader.contents(examples) if is_text else []
        texts = [(self._tokenizer.decode(row, skip_special_tokens=True),) for row in tokens]
        return Split(Items(texts, "text" if is_text else "image"), examples.places, examples.labels, {})

    def guessed_parts(self, train: Examples, model_name: str, attributes: Sequence[Named]) -> dict[Named, np.ndarray]:
        model, rows = ImageTextModel(model_name, self._device), np.argsort(train.digests)[: pictures.ROWS]
        described = pictures.descriptions(model, attributes)
        batches = (
            self._reader.contents(train[part]) for part in np.array_split(rows, len(rows) // pictures.BATCH_SIZE + 1)
        )
        seen = np.vstack([model.of_pictures(list(map(_picture, batch))) for batch in batches])
        return pictures.nearest_parts(seen, described, rows, len(train), warn)

    def read(self, rows: Sequence[Texts]) -> np.ndarray:
        """The last layer's inputs on texts that are in no data set."""
        parts = ([text for (text,) in rows[start : start + 64]] for start in range(0, len(rows), 64))
        batches = (dict(self._tokenizer(part, padding=True, return_tensors="pt")) for part in parts)
        return np.vstack(list(map(self._reader.of_batch, batches)))


def _picture(pixels: Tensor) -> Image.Image:
    """Stretching each channel undoes any normalisation."""
    values = pixels.float().expand(3, -1, -1).permute(1, 2, 0).numpy()
    values = values - values.min((0, 1))
    return Image.fromarray((255 * values / values.max((0, 1)).clip(1e-6)).astype(np.uint8))
