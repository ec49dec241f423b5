"""`protect` for a Trainer, whose rows are tokens or pixels already."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from fairattn.errors import FairattnError, warn
from fairattn.fitting.protection import pictures
from fairattn.fitting.protection.identity import errors_by_mention
from fairattn.fitting.protection.labels import ProtectedLabels
from fairattn.fitting.protection.request import without_the_target
from fairattn.fitting.protection.words import ProtectedWords, mentions_in_training
from fairattn.groups.engine.directions import Directions
from fairattn.groups.linear import Linear
from fairattn.groups.named.attributes import Named, parse
from fairattn.groups.named.identity_check import Harmless, identity_check
from fairattn.groups.named.mentions import Texts, beside_none, flagged, harmless_class
from fairattn.models.pictures.image_text import ImageTextModel
from fairattn.workflows.trainer.reading import Examples, Reader


class Protection:
    def __init__(self, trainer: Any, reader: Reader, positive: int | None) -> None:
        self._trainer, self._reader, self._positive = trainer, reader, positive
        self._tokenizer: Any = trainer.processing_class or getattr(trainer.data_collator, "tokenizer", None)
        self.attributes: list[Named] = []
        self.guessed: dict[str, np.ndarray] = {}  # of the sample of training rows
        self.labels = ProtectedLabels()
        self._words: ProtectedWords | None = None

    def prepare(
        self, given: Sequence[str], train: Examples, tuning: Examples, classes: Sequence[str], model_name: str
    ) -> None:
        """`train` holds all training texts, or the sample of the pictures."""
        (first,) = self._reader.contents(train[:1])
        self._train, is_text = train, not first.is_floating_point()
        if not (callable(self._tokenizer) if is_text else first.ndim == 3):
            raise FairattnError("--protect needs pictures, or texts and their tokenizer. Pass it as processing_class.")
        attributes, seed = parse(given, is_text), self._trainer.args.seed
        if is_text:
            self._corpus = texts = self._texts(train)
            kept = without_the_target(mentions_in_training(texts, attributes, warn), train.labels, classes, warn)
            self._held_out = self._texts(tuning)
            self._words = ProtectedWords(kept, texts, *self._classes_of(train.labels), self._held_out, seed)
        else:
            model, rows = (
                ImageTextModel(model_name, self._trainer.args.device),
                np.argsort(train.digests)[: pictures.ROWS],
            )
            described, parts = (
                pictures.descriptions(model, attributes),
                np.array_split(rows, len(rows) // pictures.BATCH_SIZE + 1),
            )
            seen = np.vstack([model.of_pictures(list(map(_picture, self._reader.contents(train[p])))) for p in parts])
            found = pictures.nearest_parts(seen, described, rows, len(train), warn)
            self.guessed = pictures.as_columns(kept := without_the_target(found, train.labels, classes, warn))
        self.attributes = list(kept)
        if self._reader.is_multi_label:
            self.labels = ProtectedLabels.of(kept, train.labels, classes, warn)

    def _classes_of(self, labels: np.ndarray) -> tuple[np.ndarray, int | None]:
        return flagged(labels, self._positive)

    def _texts(self, examples: Examples) -> list[Texts]:
        return [(self._tokenizer.decode(row, skip_special_tokens=True),) for row in self._reader.contents(examples)]

    def read_words(self) -> list[np.ndarray]:
        """The trained last layer's inputs that `added_to` needs."""
        if self._words is None:
            return []
        kept = self._reader.read(self._reader.head_inputs, self._train[self._words.kept])
        return [self._read(self._words.texts), kept.reshape(-1, self._reader.head.in_features)]

    def _read(self, rows: Sequence[Texts]) -> np.ndarray:
        parts = ([text for (text,) in rows[start : start + 64]] for start in range(0, len(rows), 64))
        batches = (dict(self._tokenizer(part, padding=True, return_tensors="pt")) for part in parts)
        return np.vstack(list(map(self._reader.of_batch, batches)))

    def check(
        self, layers: dict[str, Linear], shipped: str, tuning: Examples, classes: Sequence[str]
    ) -> dict[str, Any]:
        """The identity check, since training may have tied a word to a class beyond what a last layer can undo."""
        if self._words is None:
            return {}

        def logits(texts: list[Texts]) -> dict[str, np.ndarray]:
            inputs = self._read(texts)
            found = {name: layers[name](inputs) for name in ("plain", shipped)}
            return {name: beside_none(own) for name, own in found.items()} if self._reader.is_multi_label else found

        label = harmless_class(*self._classes_of(self._train.labels))
        rows = list(compress(self._held_out, self._classes_of(tuning.labels)[0] == label))
        harmless = Harmless(rows, label, None if self._reader.is_multi_label else classes[label])
        return identity_check(logits, shipped, harmless, self._corpus, self.attributes)

    def added_to(
        self, directions: Directions, words: list[np.ndarray], rows: np.ndarray, label: int | None = None
    ) -> Directions:
        if self._words is None or not self.labels.is_blind(label):
            return directions
        kept = words[1] if label is None else words[1][self._train.labels[self._words.kept, label] == 1]
        return self._words.added_to(directions, words[0], kept, rows)

    def mentions(self, test: Examples, predictions: dict[str, np.ndarray]) -> list[dict[str, Any]]:
        if self._words is None:
            return []
        harmless, names = (
            harmless_class(*self._classes_of(self._train.labels)),
            {named.name for named in self.attributes},
        )
        labels, *answers = (self._classes_of(own)[0] for own in (test.labels, *predictions.values()))
        found = dict(zip(predictions, answers, strict=True))
        return errors_by_mention(self.attributes, names, self._texts(test), labels, harmless, found)


def _picture(pixels: Tensor) -> Image.Image:
    """Stretching each channel undoes any normalisation."""
    values = pixels.float().expand(3, -1, -1).permute(1, 2, 0).numpy()
    values = values - values.min((0, 1))
    return Image.fromarray((255 * values / values.max((0, 1)).clip(1e-6)).astype(np.uint8))
