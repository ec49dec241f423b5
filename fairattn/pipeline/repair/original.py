"""A classifier that is already trained, as `repair` takes it and writes it back."""

import copy
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import nn

from fairattn.attention.anatomy import is_transformers_model
from fairattn.data.splits.parts import Splits
from fairattn.errors import FairattnError, listing, warn
from fairattn.models import pretrained
from fairattn.models.classifier import Classifier
from fairattn.models.formats import model_files, storage
from fairattn.models.opened import PROCESSOR_FILES, TOKENIZER_FILES, numbered_classes
from fairattn.models.opening import open_model
from fairattn.models.pictures.own_pictures import OwnImagePreprocessing
from fairattn.models.preprocessing import TextPreprocessing
from fairattn.runs.held_out import check_same_kind
from fairattn.runs.seen import rows_seen_by
from fairattn.runs.seen_rows import SeenRows
from fairattn.support.console import note
from fairattn.support.files import content_digest, read_json, scratch, write_json
from fairattn.training.bound_model import BoundModel


class Original:
    """`source` is a name, a folder or a model in memory. Nothing here writes to it."""

    def __init__(self, source: str | nn.Module, tokenizer: Any = None, trust_remote_code: bool = False) -> None:
        self.title = source if isinstance(source, str) else type(source).__name__
        self.folder = model_files.folder_of(source) if isinstance(source, str) else self._saved(source)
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

    @property
    def left_out(self) -> list[str]:
        """What its folder has and a repaired copy does not."""
        visible = {path.name for path in self.folder.glob("[!.]*")}
        return sorted(visible - {file.name for file in model_files.needed_files(self.folder)})

    @property
    def stores_its_head(self) -> bool:
        """An adapter may leave the last layer to its base model, or hold only a low-rank change to it."""
        return all(
            any(model_files.stored_as(self.folder, name, value)) for name, value in self._head(self.classifier).items()
        )

    def rounded(self, weights: torch.Tensor) -> torch.Tensor:
        """As they would be after saving and loading."""
        name, value = next(iter(self._head(self.classifier).items()))
        for *_, kind in model_files.stored_as(self.folder, name, value):
            weights = weights.to(kind)
        return weights.to(value.dtype).float()

    def check_kind_of(self, splits: Splits) -> None:
        if self.is_multi_label is not None:
            check_same_kind(splits.is_multi_label, self.is_multi_label)

    def save(self, repaired: BoundModel, splits: Splits, out: Path) -> None:
        """In the original's own format, with a description beside it for fairattn's commands."""
        self._write(repaired.classifier, out, storage.Usage.of(splits, repaired.backbone.preprocessing))
        if out.name != "candidate":  # a run saves three models, and says this once
            return
        if self.library == "peft" and not (out / "adapter_config.json").exists():
            warn("The adapter does not hold the last layer, so the repair is a whole model with the adapter merged in.")
        if self.left_out:
            note(f"Not copied, as the repaired model does not need them: {listing(self.left_out)}.")

    def _write(self, repaired: Classifier, out: Path, usage: storage.Usage) -> None:
        old, new = self._head(self.classifier), self._head(repaired)
        changes = {name: (old[name], new[name]) for name in old if not old[name].cpu().equal(new[name].cpu())}
        if changes and not self.stores_its_head:
            storage.write_model(repaired.model, out, usage)
            return
        with storage.staging(out) as staged:
            model_files.copy_with(self.folder, staged, changes)
            if self._is_given_a_tokenizer or not any(map(any, map(staged.glob, TOKENIZER_FILES + PROCESSOR_FILES))):
                usage.preprocessing.save(staged)
            if usage.is_multi_label and self.is_multi_label is None and self.library == "transformers":
                write_json(
                    staged / "config.json", read_json(staged / "config.json") | {"problem_type": pretrained.MULTI_LABEL}
                )
            described = storage.new_description(self.model, usage)
            kept = storage.description_of(self.folder)
            write_json(staged / storage.DESCRIPTION, described | {"library": self.library, "timm": kept.get("timm")})

    @staticmethod
    def _head(model: Classifier) -> dict[str, torch.Tensor]:
        return dict(model.head.named_parameters(prefix=model.head_name))

    def _saved(self, model: Any) -> Path:
        self._scratch = scratch(tempfile.TemporaryDirectory)  # goes with this object
        folder = Path(self._scratch.name)
        is_timm = getattr(model, "pretrained_cfg", None) and not is_transformers_model(model)
        if (
            is_timm
            and not hasattr(model, "fairattn_usage")
            and not any("fairattn" in key for key in model.state_dict())
        ):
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
