"""What FairTrainer does around a training: keep pretrained features, then correct the last layer and judge it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from accelerate.utils import broadcast_object_list

from fairattn.data.inputs import Items
from fairattn.data.splits.parts import Split
from fairattn.errors import FairattnError, first_line, warn
from fairattn.fitting.shipping import judged
from fairattn.groups.correction import (
    Layers,
    Sample,
    directions_in,
    directions_of_label,
    layers_by_label,
    layers_for,
    mixed,
)
from fairattn.groups.engine.directions import Directions
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.head import Record
from fairattn.groups.linear import Linear, without_bias
from fairattn.groups.windows import Windows
from fairattn.models.batching import as_probabilities
from fairattn.runs.predictions import decided
from fairattn.workflows.trainer import held_out
from fairattn.workflows.trainer.protection import Protection
from fairattn.workflows.trainer.reading import Reader

NAMES = ("corrected", "trained")
# Of the rows that training will pass, the share in which shortcuts are looked for. A pass costs a third of a step.
SAMPLE_SHARE, SAMPLE_ROWS = 0.25, (1000, 12_000)
READER_ROWS = 2000  # on which the trained features are searched for the directions, the held-out ones first


def unverified(text: str, next_step: str) -> dict[str, Any]:
    return {"outcome": "unverified", "text": text, "next_step": next_step}


class Correction:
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
        fix, positive = "Pass a larger eval_dataset", 1 if count == 2 else None
        if reader.is_multi_label:
            self._goal = goal.for_labels(self._tuning.labels, self._classes, "held-out rows", fix)
        else:
            self._goal = goal.for_rows(self._tuning.labels, self._classes, positive, "held-out rows", fix)
        self._test, self._protection = None, Protection(trainer, reader, positive)
        if test is not None:
            others = np.append(seen, rows.digests), "train_dataset or eval_dataset"
            self._test = held_out.new_rows(reader.examples(test), "test_dataset", *others)
            self._groups = held_out.groups_of(self._test, sensitive)
        self._pretrained: list[np.ndarray] = []
        self._trained: Linear | None = None

    def protect(self, given: Sequence[str], model_name: str) -> None:
        self._protection.prepare(given, self._train, self._tuning, self._classes, model_name)

    def before_training(self) -> None:
        """A second training goes on from the layer that the first left, and not from its correction."""
        self.undo()
        self._trained, reader = None, self._reader
        self._pretrained = self._pretrained or [
            reader.read(reader.features, rows) for rows in (self._sample, self._tuning)
        ]

    def undo(self) -> None:
        if self._trained is not None:
            self._install(self._trained)

    def after_training(self) -> dict[str, Any]:
        """Leaves the layer that ships in the model, and gives the record."""
        reader, head = self._reader, self._reader.head
        bias = torch.zeros(head.out_features) if head.bias is None else head.bias
        self._trained = trained = Linear(*(part.detach().float().cpu().numpy().copy() for part in (head.weight, bias)))
        places = held_out.drawn(len(self._sample), max(8, READER_ROWS - len(self._tuning)), 0)
        train, tuning = (reader.read(reader.head_inputs, rows) for rows in (self._sample[places], self._tuning))
        words = self._protection.read_words()

        def search() -> tuple[Layers, list[Record]]:
            known, features = np.vstack([train, tuning]), np.vstack([self._pretrained[0][places], self._pretrained[1]])
            return self._layers(trained, Windows.single(tuning), known, features, words)

        layers, engines = self._once(search)
        record: dict[str, Any] = {
            "protected": [named.name for named in self._protection.attributes],
            "engine": list(map(asdict, engines)) if reader.is_multi_label else asdict(engines[0]),
        }
        record |= {"rows": {"tuning": len(self._tuning), "test": len(self._test or ())}} | self._judged(layers, engines)
        record |= self._protection.check(layers, record["shipped"], self._tuning, self._classes)
        self._install(layers[record["shipped"]])
        return record

    def _once(self, function: Callable[[], Any]) -> Any:
        """The first process decides for all, and its failure is everyone's."""
        outcome = [None, None]
        if self._trainer.accelerator.is_main_process:
            try:
                outcome = [function(), None]
            except Exception as error:
                outcome = [None, f"{type(error).__name__}: {first_line(error)}"]  # type: ignore[list-item]
        found, problem = broadcast_object_list(outcome)
        if problem:
            raise FairattnError(problem)
        return found

    def _layers(
        self, trained: Linear, inputs: Windows, known: np.ndarray, features: np.ndarray, words: list[np.ndarray]
    ) -> tuple[Layers, list[Record]]:
        """`known` are the layer's inputs on the rows that have the pretrained `features`."""
        head, labels, protection = self._reader.head, self._tuning.labels, self._protection
        sample = Sample(self._pretrained[0], self._sample.labels, guessed=protection.guessed)
        tuning, seed = Sample(self._pretrained[1], labels), self._trainer.args.seed

        def as_stored(layer: Linear) -> Linear:
            layer = layer if head.bias is not None else without_bias(layer, inputs.values)
            return Linear(
                *(torch.tensor(part).to(head.weight.dtype).float().numpy() for part in (layer.weight, layer.bias))
            )

        def of_label(label: int) -> Directions:
            found = directions_of_label(protection.labels.sample_of(sample, label), tuning.of_label(label), seed)
            return protection.added_to(found.read_from(known, features), words, known, label)

        if self._reader.is_multi_label:
            return layers_by_label(trained, inputs, labels, of_label, self._goal, as_stored)
        found, groups = directions_in(sample, tuning, seed)
        for message in groups.warnings if groups else ():
            warn(message)
        directions = protection.added_to(found.read_from(known, features), words, known)
        layers, record = layers_for(trained, inputs, labels, directions, self._goal, as_stored)
        return layers, [record]

    def _judged(self, layers: Layers, engines: list[Record]) -> dict[str, Any]:
        """It adds the layer that ships, where that is none of the three."""
        if (test := self._test) is None:
            unchanged = engines[0].unchanged if all(engine.unchanged for engine in engines) else None
            done = unchanged or f"The last layer was corrected on {len(self._tuning):,} held-out rows."
            step = "Pass test_dataset, and name its column of groups with `sensitive`."
            verdict = unverified(f"{done} There are no test rows, so fairness was not measured.", step)
            return {"verdict": verdict, "shipped": "plain" if unchanged else "candidate"}
        inputs, is_multi_label = self._reader.read(self._reader.head_inputs, test), self._reader.is_multi_label

        def probabilities() -> dict[str, np.ndarray]:
            return {
                name: as_probabilities(layer(inputs).astype(float), is_multi_label) for name, layer in layers.items()
            }

        copies, units = np.unique(test.digests, return_inverse=True)
        rows = Split(
            Items([], "tensor"), test.places, test.labels, self._groups, units if len(copies) < len(test) else None
        )
        record = judged(rows, self._classes, probabilities(), self._goal, engines, NAMES, offers_labels=False)
        if record["shipped"] not in layers:
            layers[record["shipped"]] = mixed(layers, [entry["shipped"] for entry in record["labels"].values()])
        predictions = {name: decided(found, is_multi_label) for name, found in probabilities().items()}
        return record | {"mentions": self._protection.mentions(test, predictions)}

    @torch.no_grad()
    def _install(self, layer: Linear) -> None:
        head = self._reader.head
        head.weight.copy_(torch.from_numpy(layer.weight))
        if head.bias is not None:
            head.bias.copy_(torch.from_numpy(layer.bias))
