"""What FairTrainer does around a training: keep pretrained features, then correct the last layer and judge it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from accelerate.utils import broadcast_object_list
from scipy.special import softmax

from fairattn.data.inputs import Items
from fairattn.data.splits.parts import Split
from fairattn.errors import FairattnError, first_line, warn
from fairattn.fitting.shipping import judged
from fairattn.groups.engine.directions import Directions, main_factors
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.head import Record, fairer_head, matched_head
from fairattn.groups.inference import cues_of, infer_quietly
from fairattn.groups.linear import Linear, without_bias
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

        def search() -> tuple[dict[str, Linear], Record]:
            known, features = np.vstack([train, tuning]), np.vstack([self._pretrained[0][places], self._pretrained[1]])
            return self._layers(
                trained, tuning, self._protection.added_to(self._directions().read_from(known, features), words, known)
            )

        layers, engine = self._once(search)
        record: dict[str, Any] = {
            "protected": [named.name for named in self._protection.attributes],
            "engine": asdict(engine),
        }
        record |= {"rows": {"tuning": len(self._tuning), "test": len(self._test or ())}} | self._judged(layers, engine)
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

    def _directions(self) -> Directions:
        (sample, tuning), labels, guessed = self._pretrained, self._sample.labels, self._protection.guessed
        groups = infer_quietly(sample, labels, guessed or None, self._trainer.args.seed)
        for message in groups.warnings:
            warn(message)
        # A class that the sample lacks has no shortcut of its own.
        known = np.where(np.isin(self._tuning.labels, labels), self._tuning.labels, labels[0])
        return Directions(main_factors(sample, labels), cues_of(groups, tuning, known))

    def _layers(self, trained: Linear, inputs: np.ndarray, directions: Directions) -> tuple[dict[str, Linear], Record]:
        head, labels = self._reader.head, self._tuning.labels

        def as_stored(layer: Linear) -> Linear:
            layer = layer if head.bias is not None else without_bias(layer, inputs)
            return Linear(
                *(torch.tensor(part).to(head.weight.dtype).float().numpy() for part in (layer.weight, layer.bias))
            )

        candidate, record = fairer_head(trained, inputs, labels, directions, self._goal, as_stored=as_stored)
        matched = trained
        if not record.unchanged:
            matched = as_stored(matched_head(trained, inputs, labels, candidate(inputs).argmax(1), self._goal))
        return {"candidate": candidate, "matched": matched, "plain": trained}, record

    def _judged(self, layers: dict[str, Linear], engine: Record) -> dict[str, Any]:
        if (test := self._test) is None:
            done = engine.unchanged or f"The last layer was corrected on {len(self._tuning):,} held-out rows."
            step = "Pass test_dataset, and name its column of groups with `sensitive`."
            verdict = unverified(f"{done} There are no test rows, so fairness was not measured.", step)
            return {"verdict": verdict, "shipped": "plain" if engine.unchanged else "candidate"}
        inputs = self._reader.read(self._reader.head_inputs, test)
        probabilities = {name: softmax(layer(inputs).astype(float), 1) for name, layer in layers.items()}
        copies, units = np.unique(test.digests, return_inverse=True)
        rows = Split(
            Items([], "tensor"), test.places, test.labels, self._groups, units if len(copies) < len(test) else None
        )
        record = judged(rows, self._classes, probabilities, self._goal, engine, NAMES)
        if record["verdict"]["outcome"] == "worse":  # the rest asks for group labels, which training never reads here
            record["verdict"]["next_step"] = record["verdict"]["next_step"].partition(" Group labels")[0]
        mentions = self._protection.mentions(test, {name: found.argmax(1) for name, found in probabilities.items()})
        return record | {"test": record[record["shipped"]], "mentions": mentions}

    @torch.no_grad()
    def _install(self, layer: Linear) -> None:
        head = self._reader.head
        head.weight.copy_(torch.from_numpy(layer.weight))
        if head.bias is not None:
            head.bias.copy_(torch.from_numpy(layer.bias))
