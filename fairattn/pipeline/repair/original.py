"""A classifier that is already trained, as `repair` takes it, checks it against the rows and writes it back."""

import copy
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from torch import nn

from fairattn.attention.anatomy import is_transformers_model
from fairattn.data.splits.labels import class_named
from fairattn.data.splits.parts import Splits
from fairattn.errors import FairattnError, listing, warn
from fairattn.groups.weights import equal_weights
from fairattn.models import pretrained
from fairattn.models.classifier import Classifier
from fairattn.models.formats import model_files, storage
from fairattn.models.formats.folders import model_folder
from fairattn.models.opened import PROCESSOR_FILES, TOKENIZER_FILES, numbered_classes
from fairattn.models.opening import open_model
from fairattn.models.pictures.own_pictures import OwnImagePreprocessing
from fairattn.models.preprocessing import TextPreprocessing
from fairattn.runs.held_out import check_same_kind, in_the_models_order
from fairattn.runs.seen import rows_seen_by
from fairattn.runs.seen_rows import SeenRows
from fairattn.support.console import note
from fairattn.support.files import content_digest, read_json, scratch, write_json
from fairattn.training.bound_model import BoundModel
from fairattn.training.rows import TrainingRows

CLEARLY_BETTER = 0.1  # the mean class's accuracy, with the classes in another order


class Original:
    """`source` is a name, a folder or a model in memory. Nothing here writes to it."""

    def __init__(self, source: str | nn.Module, tokenizer: Any = None, trust_remote_code: bool = False) -> None:
        self.title = source if isinstance(source, str) else type(source).__name__
        self.folder = model_folder(source) if isinstance(source, str) else self._saved(source)
        if model_files.brings_code(self.folder):
            raise FairattnError(
                f"{self.title} brings its own code, and `repair` takes only architectures that transformers or timm "
                "has. Train a model of one of those with `fairattn fit`."
            )
        opened = open_model(self.folder, tokenizer=tokenizer, trust_remote_code=trust_remote_code)
        opened.title, opened.loaded_from = self.title, getattr(source, "name_or_path", None)
        self.model, self.steps, self.bases = opened.model, opened.preprocessing, opened.bases()
        self.library, self._is_given_a_tokenizer = storage.description_of(self.folder)["library"], tokenizer is not None
        self.classifier = Classifier(self.model.requires_grad_(False), opened.head_name, frozen_layers=None)
        opened.check_classifies()
        # None where its files do not say, and the data decide.
        self.is_multi_label = opened.has_independent_classes if opened.usage or opened.problem_type else None
        self.classifier.head.requires_grad_(True)  # so copies share all the rest
        self.classes = None if opened.classes == numbered_classes(len(opened.classes)) else opened.classes

    @cached_property
    def seen_rows(self) -> SeenRows | None:
        return rows_seen_by(self.folder)

    @property
    def fingerprint(self) -> str:
        return content_digest(model_files.needed_files(self.folder))

    def rounded(self, weights: np.ndarray) -> np.ndarray:
        """As they would be after saving and loading."""
        name, value = next(iter(self._head(self.classifier).items()))
        tensor = torch.tensor(weights, dtype=torch.float32)
        for *_, kind in model_files.stored_as(self.folder, name, value):
            tensor = tensor.to(kind)
        return tensor.to(value.dtype).float().numpy()

    def save(self, repaired: BoundModel, splits: Splits, out: Path) -> None:
        """In the original's own format, with a description beside it for fairattn's commands."""
        self._write(repaired.classifier, out, storage.Usage.of(splits, repaired.backbone.preprocessing))
        if out.name != "candidate":  # a run saves three models, and says this once
            return
        if self.library == "peft" and not (out / "adapter_config.json").exists():
            warn("The adapter does not hold the last layer, so the repair is a whole model with the adapter merged in.")
        needed = {file.name for file in model_files.needed_files(self.folder)}
        if left_out := sorted({path.name for path in self.folder.glob("[!.]*")} - needed):
            note(f"Not copied, as the corrected model does not need them: {listing(left_out)}.")

    def _write(self, repaired: Classifier, out: Path, usage: storage.Usage) -> None:
        old, new = self._head(self.classifier), self._head(repaired)
        changes = {name: (old[name], new[name]) for name in old if not old[name].cpu().equal(new[name].cpu())}
        # An adapter may leave the last layer to its base model, or hold only a low-rank change to it.
        if changes and not all(any(model_files.stored_as(self.folder, name, value)) for name, value in old.items()):
            storage.write_model(repaired.model, out, usage)
            return
        with storage.staging(out) as staged:
            model_files.copy_with(self.folder, staged, changes)
            if self._is_given_a_tokenizer or not any(map(any, map(staged.glob, TOKENIZER_FILES + PROCESSOR_FILES))):
                usage.preprocessing.save(staged)
            if usage.is_multi_label and self.is_multi_label is None and self.library == "transformers":
                config = staged / "config.json"
                write_json(config, read_json(config) | {"problem_type": pretrained.MULTI_LABEL})
            described = storage.new_description(self.model, usage)
            kept = storage.description_of(self.folder)
            described |= {"library": self.library, "timm": kept.get("timm")}
            described |= {"opens_with": kept["opens_with"]} if "opens_with" in kept else {}
            write_json(staged / storage.DESCRIPTION, described)

    @staticmethod
    def _head(model: Classifier) -> dict[str, torch.Tensor]:
        return dict(model.head.named_parameters(prefix=model.head_name))

    def _saved(self, model: Any) -> Path:
        self._scratch = scratch(tempfile.TemporaryDirectory)  # goes with this object
        folder = Path(self._scratch.name)
        is_timm = getattr(model, "pretrained_cfg", None) and not is_transformers_model(model)
        is_ours = hasattr(model, "fairattn_usage") or any("fairattn" in key for key in model.state_dict())
        if is_timm and not is_ours:
            import timm

            with pretrained.loading(self.title):
                timm.models.save_for_hf(model, folder, safe_serialization=True)
        else:
            storage.save(copy.deepcopy(model), folder)  # transformers writes into the config of what it saves
        return folder

    def steps_for(self, texts: tuple[str, ...], max_length: int, size: int | None) -> Any:
        """Its own preprocessing, for these columns. A length or size says how it is used where its files do not."""
        steps = self.steps
        if isinstance(steps, TextPreprocessing):
            if steps.columns and len(steps.columns) != len(texts):
                raise FairattnError(
                    f"{self.title} reads {listing(steps.columns)}, and the input is {listing(texts)}. "
                    "Name as many columns with --input."
                )
            longest = pretrained.longest_text(self.model, min(max_length, steps.max_length))
            return replace(steps, columns=texts, max_length=longest)
        if size in (None, steps.size):
            return steps
        if isinstance(steps, OwnImagePreprocessing) and steps.timm and not hasattr(self.model, "patch_embed"):
            return OwnImagePreprocessing.of_timm(steps.timm | {"input_size": (3, size, size)})
        raise FairattnError(
            f"{self.title} reads pictures at {steps.size} pixels, and keeps that. Remove data.image_size."
        )


def in_the_originals_order(splits: Splits, original: Original, given: tuple[str, ...]) -> Splits:
    """The splits with their classes in the order of the model's outputs."""
    if original.is_multi_label is not None:
        check_same_kind(splits.is_multi_label, original.is_multi_label)
    count, named = original.classifier.head.out_features, original.classes
    if given:
        options = [[class_named(name, splits.classes) or name for name in given]]
    else:
        options = [named] if named else [[str(code) for code in range(count)], numbered_classes(count)]
    for classes in options:
        if len(classes) == count and list((ordered := in_the_models_order(splits, classes)).classes) == classes:
            return ordered
    fix = "Give the data's name for each of the model's, in the model's order, as in model.classes=[A,B]"
    if len(splits.classes) != count:
        fix = "Repair needs rows of all the model's classes and no others. data.classes leaves some out"
    raise FairattnError(
        f"The classes do not match. The model has {listing(named or numbered_classes(count))}, and the data have "
        f"{listing(splits.classes)}{f', and model.classes is {listing(given)}' if given else ''}. {fix}."
    )


def check_class_order(original: BoundModel, data: TrainingRows) -> None:
    """Before anything is stored, so that the corrected command may use the same folder."""
    if data.is_multi_label:
        return
    with original.backbone.session.charging("class-order"):
        logits = original.logits("validation")
    labels, count = data.validation.labels, len(data.classes)
    answers = (logits - np.average(logits, 0, equal_weights(labels))).argmax(1)  # whatever its threshold
    shares = coo_array((equal_weights(labels) / len(labels), (answers, labels)), (count, count)).toarray()
    order = linear_sum_assignment(shares, maximize=True)[1]
    as_named, best = np.trace(shares), shares[np.arange(count), order].sum()
    noise = np.sqrt(np.square(equal_weights(labels)).sum()) / len(labels)
    if best - as_named > max(CLEARLY_BETTER, 3 * noise):
        raise FairattnError(
            f"The model gets {as_named:.0%} of the mean class right, and {best:.0%} if its outputs mean other classes "
            "than their names or numbers say, so its classes seem to be in another order. If so, set "
            f"model.classes=[{','.join(data.classes[code] for code in order)}]. If not, list them there as they are."
        )
