"""One classification run, from its splits to its model, predictions and result."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from fairattn.cost.flops import forward_counts
from fairattn.data.config import DataConfig
from fairattn.data.sources import load_splits
from fairattn.data.splits import Splits
from fairattn.errors import warn
from fairattn.models.build import build
from fairattn.models.classifier import Classifier, call
from fairattn.models.config import ModelConfig
from fairattn.models.lora import merged
from fairattn.models.storage import Usage, write_model
from fairattn.runs.folder import RunFolder
from fairattn.runs.inferred_groups import write_inferred_groups
from fairattn.runs.predictions import write_predictions
from fairattn.tasks.data_description import announce, describe_data
from fairattn.tasks.recipe import Recipe
from fairattn.tasks.split_audit import audit_split
from fairattn.training import selection
from fairattn.training.backbone import Backbone
from fairattn.training.batches import derived_seed
from fairattn.training.learner import GroupLabels
from fairattn.training.loop import Selected, restore_state
from fairattn.training.session import Session
from fairattn.training.stages import Stages, declared_cells


class ClassificationRun:
    @staticmethod
    def read_data(recipe: Recipe[DataConfig, ModelConfig], given: Any) -> Splits:
        return load_splits(recipe.data, given)

    def __init__(
        self,
        recipe: Recipe[DataConfig, ModelConfig],
        splits: Splits,
        session: Session,
        given: nn.Module | None,
        trust_remote_code: bool,
    ) -> None:
        self.recipe, self.splits, self.session, self.trust_remote_code = recipe, splits, session, trust_remote_code
        self.description = describe_data(splits)
        announce(self.description)
        self.method = recipe.new_method()
        known, count = {"train": splits.train, "validation": splits.validation}, len(splits.classes)
        self._declared = declared_cells(self.method.group_labels, known, count, f"The method {recipe.method_name}")
        self._selection_cells = self._declared.get("validation")
        if recipe.train.selection == "worst_group" or recipe.train.also_select_on_groups:
            self._selection_cells = declared_cells("validation", known, count, "Selection on groups")["validation"]
        self._backbones: dict[tuple[str | None, int | None], Backbone] = {(None, None): self._build(None, None, given)}

    def identity(self) -> dict[str, str]:
        cells = [*self._declared.values(), *([] if self._selection_cells is None else [self._selection_cells])]
        return {
            "data": self.splits.fingerprint(),
            "group labels": hashlib.sha256(json.dumps([part.tolist() for part in cells]).encode()).hexdigest()[:16],
            "frozen weights": self._backbones[None, None].fingerprint[:16],
        }

    def _build(self, name: str | None, plain_size: int | None, given: nn.Module | None = None) -> Backbone:
        config, data = self.recipe.model, self.recipe.data
        if plain_size is not None:
            config, data = ModelConfig(name=name, debias=False), data.model_copy(update={"image_size": plain_size})
        elif name is not None:
            config = config.model_copy(update={"name": name, "options": {}})
        torch.default_generator.manual_seed(derived_seed(self.recipe.train.seed, "model"))
        template, preprocessing = build(config, data, self.splits, given, self.trust_remote_code)
        return Backbone(
            type(given).__name__ if given is not None else str(config.name), template, preprocessing, self.session
        )

    def _backbone(self, name: str | None, plain_size: int | None = None) -> Backbone:
        if (name, plain_size) not in self._backbones:
            self._backbones[name, plain_size] = self._build(name, plain_size)
        backbone = self._backbones[name, plain_size]
        if not backbone.feeds:
            backbone.connect("train", self.splits.train, augment=self.recipe.data.augment)
            backbone.connect("validation", self.splits.validation)
        return backbone

    def _score(self, predictions: np.ndarray, inferred: np.ndarray | None) -> dict[str, float]:
        return selection.scores(predictions, self.splits.validation.labels, inferred, self._selection_cells)

    def complete(self, folder: RunFolder) -> dict[str, Any]:
        splits, session, backbone = self.splits, self.session, self._backbone(None)
        labels = {"train": splits.train.labels, "validation": splits.validation.labels}
        stages = Stages(session, self._backbone, labels, splits.classes, self._declared, self._score)
        model = self.method.run(stages)
        choices = stages.choices(model, self.method)

        backbone.connect("test", splits.test)  # only now, with every choice made
        (criterion, chosen), *others = choices.items()
        with session.charging("test"):
            probabilities = backbone.logits(model, "test").softmax(1).numpy()
        record: dict[str, Any] = {
            **self._tested(criterion, chosen, probabilities),
            "group_selected": None,
            "method": {"name": self.recipe.method_name, **stages.details},
            "model": self._model_facts(model, backbone),
        }
        if session.accelerator.is_main_process:
            write_model(model.model, folder.model, Usage(splits.classes, backbone.preprocessing, splits.positive))
            self._write(folder.predictions, probabilities)
            self._write_inferred_groups(folder)
            for name, write in stages.files.items():
                write(getattr(folder, name))
        for criterion, other in others:  # for comparison only, so not part of the run's cost
            if other.step != chosen.step:
                restore_state(model, other.state)
                probabilities = backbone.logits(model, "test").softmax(1).numpy()
            record["group_selected"] = self._tested(criterion, other, probabilities)
            if session.accelerator.is_main_process:
                self._write(folder.group_selected_predictions, probabilities)
        for message in record["test"]["warnings"]:
            warn(message)
        return record

    def _tested(self, criterion: str, chosen: Selected, probabilities: np.ndarray) -> dict[str, Any]:
        used: GroupLabels = self.method.group_labels
        return {
            "group_labels": "validation" if used == "none" and criterion == "worst_group" else used,
            "selection": {"criterion": criterion, "step": chosen.step, "validation": chosen.scores},
            "test": audit_split(self.splits.test, probabilities.argmax(1), self.splits.classes, self.splits.positive),
        }

    def _write(self, path: Path, probabilities: np.ndarray) -> None:
        test = self.splits.test
        write_predictions(path, test.ids, test.labels, probabilities, self.splits.classes, test.sensitive)

    def _write_inferred_groups(self, folder: RunFolder) -> None:
        if self.method.inferred_groups is not None:
            classes, found = np.array(self.splits.classes, dtype=object), self.method.inferred_groups._asdict()
            splits = {name: split for name, split in self.splits.items() if name in found}
            columns = {name: (split.ids, classes[split.labels], found[name].numpy()) for name, split in splits.items()}
            write_inferred_groups(folder.inferred_groups, columns)

    def _model_facts(self, model: Classifier, backbone: Backbone) -> dict[str, Any]:
        feed = backbone.feeds["validation"]
        typical = np.zeros(1, dtype=int) if feed.lengths is None else np.argsort(feed.lengths)[[len(feed) // 2]]
        inputs = {name: tensor.to(self.session.device) for name, tensor in feed.prepare(typical).items()}
        return {
            "name": backbone.title,
            "parameters": sum(weight.numel() for weight in model.parameters()),
            "trained_parameters": sum(weight.numel() for weight in model.parameters() if weight.requires_grad),
            "forward": forward_counts(merged(model.model), lambda copy: call(copy, inputs)),
        }
