"""One classification run, from its splits to its model, predictions and result."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from fairattn.cost.flops import forward_counts
from fairattn.data.config import DataConfig
from fairattn.data.splits.fewer_rows import with_most_rows
from fairattn.data.splits.parts import SPLITS, Splits
from fairattn.data.splits.readable import check_readable
from fairattn.errors import FairattnError
from fairattn.fitting.backbones import RunBackbones, keys_for_training
from fairattn.fitting.methods.auto import Auto
from fairattn.fitting.methods.head import as_tensors, read_head, set_head
from fairattn.fitting.protection.identity import identity_record
from fairattn.fitting.recovery import recovered_models
from fairattn.fitting.schedule import Schedule
from fairattn.fitting.shipping import judged
from fairattn.fitting.weakness import WeaknessCheck
from fairattn.groups import selection
from fairattn.groups.correction import mixed
from fairattn.models.batching import as_probabilities
from fairattn.models.classifier import Classifier, call
from fairattn.models.config import ModelConfig
from fairattn.models.fingerprints import preprocessing_digest
from fairattn.models.formats.storage import Usage, write_model
from fairattn.models.lora import merged
from fairattn.models.preprocessing import TextPreprocessing
from fairattn.models.text.long_texts import check_length
from fairattn.runs.data_description import announce, describe_data
from fairattn.runs.folder import RunFolder
from fairattn.runs.identity import BASE_WEIGHTS, GIVEN_WEIGHTS
from fairattn.runs.inferred_groups import write_inferred_groups
from fairattn.runs.predictions import decided, write_predictions
from fairattn.runs.recipe import Recipe
from fairattn.runs.seen import record_seen_rows
from fairattn.runs.split_audit import audit_split
from fairattn.runs.splits import read_splits
from fairattn.runs.upgrade.records import DATA, DATA_BEFORE_TEST
from fairattn.training.encoding.backbone import Backbone
from fairattn.training.loop import Selected, restore_state
from fairattn.training.method import Method
from fairattn.training.session import Session
from fairattn.training.shared_stages import SharedStages
from fairattn.training.stages import Rows, Stages
from fairattn.training.true_groups import allowed_values, declared_cells, has_value


class ClassificationRun:
    names = ("chosen", "plain")  # of a verdict's candidate and its opponent
    saves_plain = True
    _seen_before: np.ndarray | None = None  # by the model that the run starts from

    @staticmethod
    def read_data(recipe: Recipe[DataConfig, ModelConfig], given: Any, folder: RunFolder) -> Splits:
        return read_splits(folder, recipe.data, given)

    def __init__(
        self,
        recipe: Recipe[DataConfig, ModelConfig],
        splits: Splits,
        session: Session,
        method: Method,
        given: nn.Module | None = None,
        trust_remote_code: bool = False,
        encoder_reason: str | None = None,
    ) -> None:
        self.recipe, self.splits, self.session = recipe, splits, session
        self.method, self._is_given, self._encoder_reason = method, given is not None, encoder_reason
        if splits.is_multi_label and (not method.takes_any_data or recipe.train.also_select_on_groups):
            raise FairattnError(
                "These data have several labels to a row, which only `fit` and `repair` take, or method.name=auto "
                "without selection on groups. Or make a column for one of the labels, and name it with data.target."
            )
        self._schedule = Schedule(method.config, session) if isinstance(method, Auto) else None
        if self._schedule and self._schedule.needs_a_plan(recipe.data):
            check_readable(splits)
            data = self._schedule.planned(
                recipe.data, splits, self._new_backbones(given, trust_remote_code).before_reading()
            )
            self.recipe = recipe = replace(recipe, data=data)
            self.splits = splits = with_most_rows(splits, data.most_rows, data.seed)
        if method.takes_any_data and splits.train.inputs.kind == "text":
            for _, split in splits.items():
                for row, name in enumerate(split.ids):
                    check_length(split.inputs.get(row), name)
        known, count = {"train": splits.train, "validation": splits.validation}, len(splits.classes)
        most = self.method.allowed_group_rows
        self._allowed = allowed_values(known, most or 0, recipe.train.seed)
        self.description = describe_data(splits, None if most is None else self._allowed)
        announce(self.description)
        self._declared = declared_cells(self.method.group_labels, known, count, f"The method {recipe.method_name}")
        self._selection_cells = self._declared.get("validation")
        if not splits.is_multi_label and (
            recipe.train.selection == "worst_group" or recipe.train.also_select_on_groups
        ):
            self._selection_cells = declared_cells("validation", known, count, "Selection on groups")["validation"]
        self._backbones = self._new_backbones(given, trust_remote_code)

    def _new_backbones(self, given: nn.Module | None, trust_remote_code: bool) -> RunBackbones:
        return RunBackbones(self.recipe, self.splits, self.session, given, trust_remote_code, self.method)

    def identity(self) -> dict[str, str]:
        cells = [*self._declared.values(), *([] if self._selection_cells is None else [self._selection_cells])]
        cells += [column for columns in self._allowed.values() for column in columns.values()]
        return {
            DATA: self.splits.fingerprint(),
            DATA_BEFORE_TEST: self.splits.fingerprint_before_test(),
            "group labels": hashlib.sha256(json.dumps([part.tolist() for part in cells]).encode()).hexdigest()[:16],
            "frozen weights": self._backbones.own.fingerprint[:16],
            GIVEN_WEIGHTS if self._is_given else BASE_WEIGHTS: self._backbones.own.template.origin,
            "preprocessing": preprocessing_digest(self._backbones.own.preprocessing),
        }

    def _score(self, predictions: np.ndarray, inferred: np.ndarray | None) -> dict[str, float]:
        return selection.scores(predictions, self.splits.validation.labels, inferred, self._selection_cells)

    def _shared_stages(self) -> SharedStages | None:
        if (folder := self.session.shared_folder) is None:
            return None
        return SharedStages(folder, (self.identity(), self.recipe.data, self.recipe.model, self.recipe.train))

    def train(self) -> tuple[Stages, Classifier]:
        """Everything that comes before the test split is read."""
        check_readable(self.splits)
        rows = {
            name: Rows(split.inputs, split.labels, self._declared.get(name), self._allowed[name])
            for name, split in self.splits.items()
            if name in self._allowed
        }
        task = self.splits.positive, self.recipe.data.target
        stages = Stages(
            self.session, self._backbones, rows, self.splits.classes, self._score, self._shared_stages(), *task
        )
        self.method.check(stages)
        if self._schedule:
            self._schedule.start(self.splits, self._backbones.before_reading())
        if self.method.trains_the_recipes_model:
            self._backbones.named(None)  # its cache is filled outside any stage
        elif unused := keys_for_training(self.recipe):
            stages.warn(
                f"Left out: {', '.join(unused)}, which only a fine-tuned model has. "
                "Add --fine-tune (method.fine_tune=true) to train one."
            )
        return stages, self.method.run(stages)

    def probabilities(self, stages: Stages, model: Classifier, split: str) -> np.ndarray:
        backbone = stages.backbone_of(model)
        if split not in backbone.feeds:
            backbone.connect(split, getattr(self.splits, split))
        with self.session.charging("test"):
            return as_probabilities(backbone.logits(model, split).numpy(), self.splits.is_multi_label)

    def complete(self, folder: RunFolder) -> dict[str, Any]:
        is_writer, (stages, model) = self.session.accelerator.is_main_process, self.train()
        (criterion, chosen), *others = stages.choices(model, self.method).items()
        backbone = stages.backbone_of(model)
        self._write_inferred_groups(folder, stages, model)
        if self.recipe.train.encoder_precision not in (None, "auto") and self._backbones.precision is None:
            stages.warn("Left out: train.encoder_precision, which acts only on frozen layers that go into the cache.")
        check = WeaknessCheck(stages, backbone)
        if stages.opponents is None and (problem := check.warning(chosen.scores)):  # else the verdict says
            stages.details["weak"] = problem
            stages.warn(problem)

        verdict, shipped, probabilities = self._test(folder, stages, model)  # only now, with every choice made
        record: dict[str, Any] = {
            **self._selected(criterion, chosen),
            "group_selected": None,
            "method": {"name": self.recipe.method_name, **stages.details},
            "model": self._model_facts(shipped, stages.backbone_of(shipped)),
            **(verdict or {"test": self._audit(probabilities)}),
        }
        if is_writer:
            self.save(shipped, stages.backbone_of(shipped), folder.model)
            self._write(folder.predictions, probabilities)
            record_seen_rows(folder, self.splits, self._seen_before)
            for name, write in stages.files.items():
                write(getattr(folder, name))
        for criterion, other in others:  # for comparison only, so not part of the run's cost
            if other.step != chosen.step:
                restore_state(model, other.state)
                probabilities = backbone.logits(model, "test").softmax(1).numpy()
            record["group_selected"] = self._selected(criterion, other) | {"test": self._audit(probabilities)}
            if problem := check.warning(other.scores):
                record["group_selected"]["weak"] = problem
            if is_writer:
                self._write(folder.group_selected_predictions, probabilities)
        for message in (*record["test"]["warnings"], *(self._schedule.warnings(self.splits) if self._schedule else ())):
            stages.warn(message)
        return record

    def recover_models(self, folder: RunFolder, record: dict[str, Any], lost: Sequence[Path]) -> None:
        """For a finished run whose checkpoints lack its last layer."""
        for path, model, backbone in recovered_models(self.train()[0], self.splits.test, folder, record, lost):
            if self.session.accelerator.is_main_process:
                self.save(model, backbone, path)

    def _test(
        self, folder: RunFolder, stages: Stages, model: Classifier
    ) -> tuple[dict[str, Any], Classifier, np.ndarray]:
        """The verdict's part of the result, if there is one, and the model that ships, with its probabilities."""
        if (opponents := stages.opponents) is None:
            return {}, model, self.probabilities(stages, model, "test")
        models = {"candidate": model, "matched": opponents.matched, "plain": opponents.plain}
        probabilities = {name: self.probabilities(stages, each, "test") for name, each in models.items()}
        test, classes = self.splits.test, self.splits.classes
        record = judged(test, classes, probabilities, opponents.goal, opponents.records, self.names)
        roles = [entry["shipped"] for entry in record.get("labels", {"": record}).values()]
        if (shipped := record["shipped"]) not in models:
            layer = mixed({name: read_head(each) for name, each in models.items()}, roles)
            models[shipped] = set_head(stages.derive(model, Classifier.fresh_copy), **as_tensors(layer))
            probabilities[shipped] = self.probabilities(stages, models[shipped], "test")
        predictions = {name: decided(own, self.splits.is_multi_label) for name, own in probabilities.items()}
        record |= identity_record(stages, models, shipped, test, predictions)
        if self.session.accelerator.is_main_process:
            for name in ("plain", "matched", *["candidate"] * (shipped != "candidate")):
                self._write(folder.predictions_of(name), probabilities[name])
            is_rejected = any(
                role != "candidate" and not own.unchanged for role, own in zip(roles, opponents.records, strict=True)
            )
            for name in ["plain"] * self.saves_plain + ["candidate"] * is_rejected:
                self.save(models[name], stages.backbone_of(models[name]), getattr(folder, name))
        return record, models[shipped], probabilities[shipped]

    def _rows_read(self, criterion: str) -> dict[str, int]:
        """By split, the rows whose groups may have shaped the model that `criterion` chose."""
        cells = self._declared | ({"validation": self._selection_cells} if criterion == "worst_group" else {})
        counts = {}
        for name, columns in self._allowed.items():
            is_read, known = has_value(columns, len(getattr(self.splits, name))), cells.get(name)
            counts[name] = int((is_read if known is None else is_read | (known >= 0)).sum())
        return counts

    def _selected(self, criterion: str, chosen: Selected) -> dict[str, Any]:
        read = self._rows_read(criterion)
        return {
            "group_labels": next((name for name, count in read.items() if count), "none"),
            "group_label_rows": sum(read.values()),
            "selection": {"criterion": criterion, "step": chosen.step, "validation": chosen.scores},
        }

    def _audit(self, probabilities: np.ndarray) -> dict[str, Any]:
        return audit_split(self.splits.test, probabilities.argmax(1), self.splits.classes, self.splits.positive)

    def _usage(self, backbone: Backbone) -> Usage:
        return Usage(self.splits.classes, backbone.preprocessing, self.splits.positive, self.splits.is_multi_label)

    def save(self, model: Classifier, backbone: Backbone, path: Path) -> None:
        write_model(model.model, path, self._usage(backbone))

    def _write(self, path: Path, probabilities: np.ndarray) -> None:
        test = self.splits.test
        write_predictions(path, test.ids, test.labels, probabilities, self.splits.classes, test.sensitive, test.units)

    def _write_inferred_groups(self, folder: RunFolder, stages: Stages, model: Classifier) -> None:
        """With the validation predictions, by which `compare` scores trials on each other's groups."""
        if self.method.inferred_groups is None or stages.guessed or any(self._allowed.values()):
            return  # a guess is never stored beside a row
        rows, probabilities = self.splits.validation, stages.logits(model, "validation").softmax(1).numpy()
        if self.session.accelerator.is_main_process:
            classes, found = np.array(self.splits.classes, dtype=object), self.method.inferred_groups._asdict()
            splits = {name: split for name, split in self.splits.items() if name in found}
            columns = {name: (split.ids, classes[split.labels], found[name].numpy()) for name, split in splits.items()}
            write_inferred_groups(folder.inferred_groups, columns)
            write_predictions(
                folder.validation_predictions, rows.ids, rows.labels, probabilities, self.splits.classes, {}
            )

    def _model_facts(self, model: Classifier, backbone: Backbone) -> dict[str, Any]:
        feed = backbone.feeds["validation"]
        typical = np.zeros(1, dtype=int) if feed.lengths is None else np.argsort(feed.lengths)[[len(feed) // 2]]
        inputs = {name: tensor.to(self.session.device) for name, tensor in feed.prepare(typical).items()}
        return {
            "name": backbone.title,
            "reason": self._encoder_reason,
            "texts": self._how_texts_were_read(backbone),
            "encoder_precision": self._backbones.precision,
            "parameters": sum(weight.numel() for weight in model.parameters()),
            "trained_parameters": sum(weight.numel() for weight in model.parameters() if weight.requires_grad),
            "forward": forward_counts(merged(model.model), lambda copy: call(copy, inputs)),
        }

    def _how_texts_were_read(self, backbone: Backbone) -> dict[str, Any] | None:
        if not isinstance(steps := backbone.preprocessing, TextPreprocessing):
            return None
        cut = {name: feed.cut_share for name, feed in backbone.feeds.items() if name in SPLITS}
        if cut["test"]:
            self.session.warn(
                f"{cut['test']:.1%} of the test texts are longer than the {steps.max_length:,} tokens that this model "
                "reads, and were cut. It cannot see what lies beyond."
            )
        return {"max_length": steps.max_length, "pooling": steps.describe().get("pooling"), "cut_shares": cut}
