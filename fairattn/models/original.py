"""A classifier that is already trained, with its own classes and preprocessing, as `repair` takes it."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import nn

from fairattn.attention.anatomy import is_transformers_model
from fairattn.errors import FairattnError, first_line, listing
from fairattn.files import content_digest, read_json, write_json
from fairattn.models import original_files, pretrained, storage
from fairattn.models.adapter_folder import ADAPTER_SETTINGS
from fairattn.models.classifier import Classifier, call, linear_inputs
from fairattn.models.own_pictures import OwnImagePreprocessing
from fairattn.models.preprocessing import ImagePreprocessing, TextPreprocessing
from fairattn.models.transformers_folder import is_stock_class

MOST_TOKENS = 65536
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")


class Original:
    """`source` is a name, a folder or a model in memory. Nothing here writes to it."""

    def __init__(self, source: str | nn.Module, trust_remote_code: bool = False) -> None:
        self._trust_remote_code, self._loaded_from = trust_remote_code, getattr(source, "name_or_path", None)
        self.title = source if isinstance(source, str) else type(source).__name__
        self.folder = original_files.folder_of(source) if isinstance(source, str) else self._saved(source)
        self.model = self._loaded()
        self.library = storage.description_of(self.folder)["library"]
        self.steps = self._own_steps()
        self.classifier = Classifier(self.model.requires_grad_(False), self._head_name(), frozen_layers=None)
        self.classifier.head.requires_grad_(True)  # so copies share all the rest
        self.classes = self._class_names()

    @property
    def fingerprint(self) -> str:
        return content_digest(original_files.needed_files(self.folder))

    @property
    def left_out(self) -> list[str]:
        """What its folder has and a repaired copy does not."""
        visible = {path.name for path in self.folder.glob("[!.]*")}
        return sorted(visible - {file.name for file in original_files.needed_files(self.folder)})

    @property
    def stores_its_head(self) -> bool:
        """An adapter may leave the last layer to its base model, or hold only a low-rank change to it."""
        return all(
            any(original_files.stored_as(self.folder, name, value))
            for name, value in self._head(self.classifier).items()
        )

    def rounded(self, weights: torch.Tensor) -> torch.Tensor:
        """As they would be after saving and loading."""
        name, value = next(iter(self._head(self.classifier).items()))
        for *_, kind in original_files.stored_as(self.folder, name, value):
            weights = weights.to(kind)
        return weights.to(value.dtype).float()

    def bases(self) -> list[str]:
        """The pretrained models that its files say it was made from, the surest first."""
        named: list[Any] = []
        if (self.folder / ADAPTER_SETTINGS).is_file():
            named.append(read_json(self.folder / ADAPTER_SETTINGS).get("base_model_name_or_path"))
        if (
            self.folder.name in ("model", "plain", "candidate")
            and (result := self.folder.with_name("result.json")).is_file()
        ):
            record = read_json(result)
            section = record.get("recipe", {}).get("model", {})
            named.append(record.get("method", {}).get("encoder") or (section.get("pretrained") and section["name"]))
        if (card := self.folder / original_files.CARD).is_file():
            named.append(_base_in_card(card))
        if self.library == "transformers":
            named += [read_json(self.folder / "config.json").get("_name_or_path"), self._loaded_from]
        elif (known := getattr(self.model, "pretrained_cfg", {})).get("tag"):
            named.append(f"{known['architecture']}.{known['tag']}")
        return [name for name in dict.fromkeys(filter(None, named)) if isinstance(name, str) and not self._is(name)]

    def save(self, repaired: Classifier, out: Path, usage: storage.Usage) -> None:
        """In the original's own format, with a description beside it for fairattn's commands."""
        old, new = self._head(self.classifier), self._head(repaired)
        changes = {name: (old[name], new[name]) for name in old if not old[name].cpu().equal(new[name].cpu())}
        if changes and not self.stores_its_head:
            storage.write_model(repaired.model, out, usage)
            return
        with storage.staging(out) as staged:
            original_files.copy_with(self.folder, staged, changes)
            if self._steps_from != str(self.folder):
                usage.preprocessing.save(staged)
            described = storage.new_description(self.model, usage)
            kept = storage.description_of(self.folder)
            write_json(staged / storage.DESCRIPTION, described | {"library": self.library, "timm": kept.get("timm")})

    def _is(self, name: str) -> bool:
        own = (self.folder, *[self.folder.parent] * (self.folder.name == "model"))
        return name == self.title or Path(name).expanduser().resolve() in map(Path.resolve, own)

    @staticmethod
    def _head(model: Classifier) -> dict[str, torch.Tensor]:
        return dict(model.head.named_parameters(prefix=model.head_name))

    def _saved(self, model: Any) -> Path:
        self._scratch = tempfile.TemporaryDirectory()  # goes with this object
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
            storage.save(model, folder)
        return folder

    def _loaded(self) -> Any:
        settings = read_json(file) if (file := self.folder / "config.json").is_file() else {}
        if settings.get("auto_map") and not is_stock_class(next(iter(settings.get("architectures") or [""]))):
            raise FairattnError(
                f"{self.title} brings its own code, and `repair` takes only architectures that transformers or timm "
                "has. Train a model of one of those with `fairattn fit`."
            )
        model = storage.load(self.folder)
        if is_transformers_model(model):
            if not type(model).__name__.endswith(("ForSequenceClassification", "ForImageClassification")):
                raise FairattnError(
                    f"{self.title} is a {type(model).__name__}, and `repair` takes a trained classifier of whole "
                    "texts or pictures. To make one from an encoder, use `fairattn fit DATA model.name=NAME`."
                )
            kind = model.config.problem_type
            if kind in ("regression", "multi_label_classification") and model.config.num_labels > 1:
                raise FairattnError(
                    f"{self.title} was trained for {kind}, and `repair` takes a model that picks one class for each "
                    "row. `fairattn audit --score` can still check its scores."
                )
        return model

    def _own_steps(self) -> ImagePreprocessing | TextPreprocessing:
        self._steps_from = str(self.folder)
        if (usage := getattr(self.model, "fairattn_usage", None)) is not None:
            if isinstance(usage.preprocessing, ImagePreprocessing | TextPreprocessing):
                return usage.preprocessing
        elif is_transformers_model(self.model):
            return self._transformers_steps()
        elif getattr(self.model, "pretrained_cfg", None):
            from timm.data import resolve_model_data_config

            settings = resolve_model_data_config(self.model)
            if fixed := getattr(getattr(self.model, "patch_embed", None), "img_size", None):
                settings["input_size"] = (settings["input_size"][0], *fixed)
            return OwnImagePreprocessing.of_timm(settings)
        raise FairattnError(
            f"{self.title} does not record how it reads pictures or texts. Give a timm or Hugging Face classifier, or "
            "a run on pictures or texts."
        )

    def _transformers_steps(self) -> ImagePreprocessing | TextPreprocessing:
        """From its folder. An adapter's or a checkpoint's often leaves them to the base model."""
        is_text = type(self.model).__name__.endswith("ForSequenceClassification")
        marks = ("tokenizer*", "vocab*", "*.model") if is_text else _PROCESSOR_FILES
        is_wrapped_timm = self.model.config.model_type == "timm_wrapper"
        if not is_wrapped_timm and not any(any(self.folder.glob(mark)) for mark in marks):
            if not (bases := self.bases()):
                what = "tokenizer" if is_text else "image processor"
                raise FairattnError(
                    f"{self.title} has no {what}, and names no base model that has one. Save the one that it was "
                    "trained with beside it, with save_pretrained."
                )
            self._steps_from = pretrained.inside_run(bases[0])
        if not is_text:
            with pretrained.loading(self._steps_from):
                return OwnImagePreprocessing.of_processor(self._steps_from, self._trust_remote_code)
        tokenizer = pretrained.tokenizer_of(self._steps_from, self._trust_remote_code, self.model)
        longest = pretrained.longest_text(self.model, min(tokenizer.model_max_length, MOST_TOKENS))
        return TextPreprocessing(tokenizer, longest, ())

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

    @torch.no_grad()
    def _head_name(self) -> str:
        """The linear layer whose outputs are the logits."""
        is_text = isinstance(self.steps, TextPreprocessing)
        items: list[Any] = [("so very good",)] if is_text else [Image.effect_mandelbrot((32, 32), (-2, -1, 1, 1), 9)]
        try:
            with linear_inputs(self.model) as ran:
                logits = call(self.model, self.steps(items if is_text else [items[0].convert("RGB")]))
        except (RuntimeError, AssertionError, ValueError, TypeError, IndexError, AttributeError) as error:
            raise FairattnError(
                f"{self.title} does not run on what its own preprocessing gives: {first_line(error)}. "
                "Check that both were saved together, and that it reads RGB pictures or texts."
            ) from error
        if logits.shape[1:] == (1,):
            raise FairattnError(
                f"{self.title} has a single-logit head, and `repair` needs a logit for each class. Give its last layer "
                "a first row of zeros and num_labels=2: softmax then gives the chances that the sigmoid did."
            )
        last = self.model.get_submodule(ran[0][0])(ran[0][1]) if ran else logits[:0]
        last = last[:, -1] if last.ndim == 3 and is_text else last  # a decoder's head scores every token
        if last.shape != logits.shape or not torch.allclose(last, logits, atol=1e-5):
            raise FairattnError(
                f"The logits of {self.title} do not come from one last linear layer, which is all that `repair` "
                "changes: it has two heads, a convolution for a head, or none. Train another with `fairattn fit`."
            )
        return ran[0][0]

    def _class_names(self) -> list[str] | None:
        """None where it only numbers its classes."""
        count = self.classifier.head.out_features
        names: Any = getattr(self.model, "pretrained_cfg", {}).get("label_names")
        if usage := getattr(self.model, "fairattn_usage", None):
            names = usage.classes
        elif is_transformers_model(self.model):
            names = self.model.config.id2label
        if isinstance(names, dict):
            names = [names.get(code, names.get(str(code), f"LABEL_{code}")) for code in range(count)]
        names = [str(name) for name in names or ()]
        return names if len(names) == count and names != numbered_classes(count) else None


def numbered_classes(count: int) -> list[str]:
    return [f"LABEL_{code}" for code in range(count)]


def _base_in_card(card: Path) -> Any:
    from huggingface_hub import metadata_load
    from yaml import YAMLError

    try:
        named = (metadata_load(card) or {}).get("base_model")
    except (ValueError, YAMLError):
        return None
    return next(iter(named), None) if isinstance(named, list) else named
