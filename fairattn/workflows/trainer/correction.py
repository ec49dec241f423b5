"""What FairTrainer does around a training: keep pretrained features, then correct the last layer and judge it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from accelerate.utils import broadcast_object_list

from fairattn.data.inputs import Items
from fairattn.data.splits.parts import Split
from fairattn.errors import FairattnError, first_line, warn
from fairattn.groups.engine.goal import Goal
from fairattn.groups.linear import Linear
from fairattn.groups.named.mentions import Texts
from fairattn.groups.windows import Windows
from fairattn.models.batching import as_probabilities
from fairattn.pipeline.correct import Correction, LastLayer, Reading, correct
from fairattn.pipeline.find_directions import Sample, find_directions, groups_of_the_classes
from fairattn.pipeline.judge.judge import Judgement, judge
from fairattn.pipeline.protection.identity import identity_record
from fairattn.pipeline.protection.protect import protect
from fairattn.pipeline.protection.words import NOTHING
from fairattn.training.bound_model import read_linear, write_linear
from fairattn.training.rows import TrainingRows
from fairattn.workflows.trainer import held_out
from fairattn.workflows.trainer.decoding import Decoder
from fairattn.workflows.trainer.reading import Reader

NAMES = ("corrected", "trained")
# Of the rows that training will pass, the share in which shortcuts are looked for. A pass costs a third of a step.
SAMPLE_SHARE, SAMPLE_ROWS = 0.25, (1000, 12_000)
READER_ROWS = 2000  # on which the trained features are searched for the directions, the held-out ones first


def unverified(text: str, next_step: str) -> dict[str, Any]:
    return {"outcome": "unverified", "text": text, "next_step": next_step}


class Corrector:
    """Making one runs every check."""

    def __init__(self, trainer: Any, tuning: Any, test: Any, sensitive: Sequence[str], goal: Goal) -> None:
        self._trainer, args, dataset = trainer, trainer.args, trainer.train_dataset
        self._reader = reader = Reader(trainer, sensitive)
        reader.find_head(dataset)
        count, names = reader.head.out_features, getattr(getattr(trainer.model, "config", None), "id2label", None)
        self._classes = tuple(str(names[n] if names and len(names) == count else n) for n in range(count))
        steps = args.max_steps * args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        size = np.clip(SAMPLE_SHARE * (steps if steps > 0 else args.num_train_epochs * len(dataset)), *SAMPLE_ROWS)
        sample = held_out.drawn(len(dataset), int(size), args.seed)
        # All tokens are quickly read. Pictures are not, and augmentation hides their copies anyway.
        is_text = not reader.contents(reader.examples(dataset, sample[:1]))[0].is_floating_point()
        self._train = reader.examples(dataset, None if is_text else sample)
        self._sample, seen = self._train[sample] if is_text else self._train, self._train.digests
        rows = reader.examples(tuning, held_out.drawn(len(tuning), held_out.MOST_TUNING_ROWS, args.seed))
        self._tuning = held_out.new_rows(rows, "the held-out set", seen, "train_dataset")
        held_out.check_enough(self._tuning.labels)
        positive, fix = 1 if count == 2 else None, "Pass a larger eval_dataset"
        self._goal = goal.for_rows(self._tuning.labels, self._classes, positive, "held-out rows", fix)
        self._test, self._protection, self._decoder = None, NOTHING, Decoder(trainer, reader)
        if test is not None:
            others = np.append(seen, rows.digests), "train_dataset or eval_dataset"
            self._test = held_out.new_rows(reader.examples(test), "test_dataset", *others)
            self._groups = held_out.groups_of(self._test, sensitive)
        self._pretrained: list[np.ndarray] = []
        self._trained: Linear | None = None
        self._rows: TrainingRows  # as texts, which `protect` decodes

    def protect(self, given: Sequence[str], model_name: str) -> None:
        train, tuning = map(self._decoder.split, (self._train, self._tuning))
        self._rows = TrainingRows(train, tuning, self._classes, self._goal.positive)
        guess = partial(self._decoder.guessed_parts, self._train, model_name)
        self._protection = protect(given, self._rows, guess, self._trainer.args.seed, warn)

    def before_training(self) -> None:
        """A second training goes on from the layer that the first left, and not from its correction."""
        self.undo()
        self._trained, reader = None, self._reader
        self._pretrained = self._pretrained or [
            reader.read(reader.features, rows) for rows in (self._sample, self._tuning)
        ]

    def undo(self) -> None:
        if self._trained is not None:
            write_linear(self._reader.head, self._trained)

    def after_training(self) -> dict[str, Any]:
        """Leaves the layer that ships in the model, and gives the record."""
        self._trained = read_linear(self._reader.head)
        correction = self._once(partial(self._corrected, self._last_layer(self._trained)))
        remedy = "`protect` for pictures, or fairattn.repair with group labels on 30 rows,"
        for message in (warnings := correction.warnings(remedy)):
            warn(message)
        judgement = self._judged(correction)
        shipped = correction.shipping(judgement.roles)
        record: dict[str, Any] = {
            "protected": [named.name for named in self._protection.attributes],
            "engine": correction.engine,
            "warnings": warnings,
            "rows": {"tuning": len(self._tuning), "test": len(self._test or ())},
            **judgement.record,
            "mentions": [],
        }
        if self._protection.words:  # training may have tied a word to a class beyond what a last layer can undo
            record |= self._identity_words({"plain": self._trained, judgement.shipped: shipped}, judgement)
        write_linear(self._reader.head, shipped)
        return record

    def _last_layer(self, weights: Linear) -> LastLayer:
        reader, on_words = self._reader, None
        places = held_out.drawn(len(self._sample), max(8, READER_ROWS - len(self._tuning)), 0)
        train, tuning = (reader.read(reader.head_inputs, rows) for rows in (self._sample[places], self._tuning))
        if words := self._protection.words:
            on_kept = reader.read(reader.head_inputs, self._train[words.kept])
            on_words = self._decoder.read(words.texts), on_kept.reshape(-1, reader.head.in_features)

        def rounded(values: np.ndarray) -> np.ndarray:
            return torch.tensor(values).to(reader.head.weight.dtype).float().numpy()

        features = np.vstack([self._pretrained[0][places], self._pretrained[1]])
        reading = Reading(np.vstack([train, tuning]), features, on_words)
        return LastLayer(weights, Windows.single(tuning), reading, reader.head.bias is not None, rounded)

    def _corrected(self, layer: LastLayer) -> Correction:
        sample = Sample(self._pretrained[0], self._sample.labels, guessed=self._protection.guessed)
        tuning = Sample(self._pretrained[1], self._tuning.labels)
        directions = find_directions(sample, tuning, self._classes, self._trainer.args.seed, self._protection)
        if groups := groups_of_the_classes(directions):
            for message in groups.warnings:
                warn(message)
        return correct(layer, directions, tuning.labels, self._goal)

    def _once(self, function: Callable[[], Any]) -> Any:
        """The first process decides for all, and its failure is everyone's."""
        outcome = [None, None]
        if self._trainer.accelerator.is_main_process:
            try:
                outcome = [function(), None]
            except Exception as error:
                outcome = [None, f"{type(error).__name__}: {first_line(error)}"]  # type: ignore[list-item]
        result, problem = broadcast_object_list(outcome)
        if problem:
            raise FairattnError(problem)
        return result

    def _judged(self, correction: Correction) -> Judgement:
        if (test := self._test) is None:
            shipped, done = "candidate", f"The last layer was corrected on {len(self._tuning):,} held-out rows."
            if correction.is_unchanged:
                shipped, done = "plain", str(correction.records[0].unchanged)
            step = "Pass test_dataset, and name its column of groups with `sensitive`."
            verdict = unverified(f"{done} There are no test rows, so fairness was not measured.", step)
            return Judgement({"verdict": verdict, "shipped": shipped}, [shipped], {}, {})
        inputs = self._reader.read(self._reader.head_inputs, test)
        probabilities = {
            role: as_probabilities(layer(inputs).astype(float), self._goal.is_one_of_several)
            for role, layer in correction.layers.items()
        }
        copies, units = np.unique(test.digests, return_inverse=True)
        has_copies = len(copies) < len(test)
        rows = Split(Items([], "tensor"), test.places, test.labels, self._groups, units if has_copies else None)
        return judge(probabilities, rows, self._classes, self._goal, correction.records, NAMES, offers_labels=False)

    def _identity_words(self, layers: dict[str, Linear], judgement: Judgement) -> dict[str, Any]:
        def logits(texts: list[Texts]) -> dict[str, np.ndarray]:
            inputs = self._decoder.read(texts)
            return {role: layer(inputs) for role, layer in layers.items()}

        test = None if self._test is None else self._decoder.split(self._test)
        attributes = self._protection.attributes
        return identity_record(self._rows, test, judgement, logits, attributes, attributes)
