"""A repair's two models: the original, and the pretrained encoder in whose features groups are looked for."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fairattn.data.splits.parts import Splits
from fairattn.errors import FairattnError, warn
from fairattn.fitting.backbones import RunBackbones, frozen_config
from fairattn.fitting.defaults import PICTURE_ENCODER, PICTURE_SIZE, default_encoder
from fairattn.fitting.original import Original
from fairattn.groups.windows import Windows
from fairattn.models import pretrained
from fairattn.models.classifier import Classifier
from fairattn.models.config import ModelConfig
from fairattn.models.preprocessing import Preprocessing, TextPreprocessing
from fairattn.runs.folder import RunFolder
from fairattn.runs.recipe import Recipe
from fairattn.runs.upgrade.records import rules_of
from fairattn.support.console import note
from fairattn.training.encoding.backbone import Backbone
from fairattn.training.session import Session

_BASE = "its base model"


class SharedBody(Backbone):
    """For models that differ only in their last layer, so that each split goes through the rest once."""

    def __init__(self, title: str, template: Classifier, preprocessing: Preprocessing, session: Session) -> None:
        super().__init__(title, template, preprocessing, session)
        self._head_inputs: dict[str, Windows] = {}

    def windows(self, model: Classifier, name: str, rows: np.ndarray | None = None) -> Windows:
        if rows is not None:
            return super().windows(model, name, rows)
        if name not in self._head_inputs:
            self._head_inputs[name] = super().windows(model, name)
        return self._head_inputs[name]

    @torch.no_grad()
    def logits(self, model: Classifier, name: str, rows: np.ndarray | None = None) -> Tensor:
        found = self.windows(model, name, rows)
        logits = model.head(torch.from_numpy(found.values).to(model.head.weight)).float().cpu().numpy()
        return torch.from_numpy(replace(found, values=logits).as_logits())


class RepairBackbones(RunBackbones):
    def __init__(
        self, recipe: Recipe, splits: Splits, session: Session, original: Original, trust_remote_code: bool
    ) -> None:
        data, inputs, is_text = recipe.data, splits.train.inputs, isinstance(original.steps, TextPreprocessing)
        if inputs.kind != ("text" if is_text else "image"):
            raise FairattnError(
                f"The data are {inputs.kind}s, and {original.title} reads {'texts' if is_text else 'pictures'}. "
                "Give other data, or choose their column with --input."
            )
        named = ("premise", "hypothesis") if data.name == "multinli" else data.text
        columns = (named or ("text", "text_pair")[: len(inputs.get(0))]) if is_text else ()
        steps = original.steps_for(columns, data.max_length, data.image_size)

        def use(encoder: str, origin: str) -> None:
            usual = PICTURE_SIZE if encoder == PICTURE_ENCODER else None
            size = None if is_text else steps.size if origin == _BASE else usual
            rows = data.model_copy(update={"image_size": size, "max_length": getattr(steps, "max_length", 4)})
            frozen = replace(recipe, model=frozen_config(ModelConfig(name=encoder)), data=rows)
            RunBackbones.__init__(self, frozen, splits, session, None, trust_remote_code)
            self.encoder, self.origin = encoder, origin

        if recipe.model.encoder:
            use(recipe.model.encoder, "as model.encoder says")
        else:
            for base in original.bases:
                if not _is_trained_for(base, len(splits.classes)):
                    try:
                        use(base, _BASE)
                        break
                    except FairattnError as error:
                        warn(f"The model names {base!r} as its base, which is left out. {error}")
            else:
                rules = rules_of(RunFolder(session.checkpoints.folder.parent))
                use(default_encoder(inputs, rules)[0], "the default, as no pretrained base is known")
        self.encoder_weights = self.own.template.origin
        self.own = SharedBody(original.title, original.classifier, steps, session)

    def frozen(self) -> Backbone:
        note(f"Groups come from the features of {self.encoder} ({self.origin}). model.encoder=NAME chooses.")
        return super().frozen()


def _is_trained_for(name: str, class_count: int) -> bool:
    """Such as an earlier checkpoint. Its features would show the model's errors, and no longer the shortcut."""
    from transformers import AutoConfig

    if not pretrained.is_timm_name(name):
        with suppress(FairattnError), pretrained.loading(name), pretrained.quiet_transformers():
            config = AutoConfig.from_pretrained(pretrained.inside_run(name), trust_remote_code=False)
            return config.num_labels == class_count and "Classification" in "".join(config.architectures or ())
    return False
