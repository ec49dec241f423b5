"""`--quality`: which encoder `fit` takes, and how much of a picture or text it is shown."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fairattn.data.config import DataConfig
from fairattn.data.splits.parts import Split
from fairattn.errors import FairattnError, suggestion, warn
from fairattn.models.config import ModelConfig
from fairattn.models.text import text_encoders
from fairattn.pipeline.options import PICTURE_ENCODER, PICTURE_SIZE, FitOptions, default_encoder, default_sections
from fairattn.runs.folder import RunFolder
from fairattn.runs.recipe import Recipe, checked_recipe
from fairattn.runs.upgrade.preprocessing import earlier_encoder
from fairattn.settings.overrides import merged
from fairattn.settings.sections import Settings
from fairattn.settings.yaml_text import read_yaml

QUALITIES = ("best", "standard", "fast")
LARGER = {
    PICTURE_ENCODER: "facebook/dinov2-base",
    text_encoders.ENGLISH: "FacebookAI/roberta-base",
    text_encoders.OF_BYTES: "FacebookAI/roberta-base",
    text_encoders.MULTILINGUAL: "sentence-transformers/paraphrase-multilingual-mpnet-base-v2",
}


@dataclass(frozen=True)
class Qualities:
    recipes: Mapping[str, Recipe]  # by quality: the one that was asked for, and then the lower ones
    reason: str | None = None  # for the encoder

    def of(self, recipe: Mapping[str, Any]) -> str | None:
        """The quality that a recipe, as it is stored, has."""
        return next(
            (name for name, each in self.recipes.items() if _encoding(each.to_dict()) == _encoding(recipe)), None
        )

    def recipe_for(self, folder: RunFolder, may_be_lower: bool) -> Recipe:
        """A run that has begun keeps its quality, which a time limit or an earlier default may have set."""
        begun = self.of(read_yaml(folder.recipe)) if may_be_lower and folder.recipe.is_file() else None
        return self.recipes[begun or next(iter(self.recipes))]


NO_QUALITIES = Qualities({})  # a recipe names its encoder itself


def _encoding(recipe: Mapping[str, Any]) -> list[Any]:
    keys = (("model", "name"), ("data", "image_size"), ("data", "max_length"))
    return [recipe[section].get(key) for section, key in keys if isinstance(recipe.get(section), dict)]


def checked_quality(quality: Any) -> str:
    name = "standard" if quality is None else str(quality).strip().casefold()
    if name not in QUALITIES:
        raise FairattnError(f"The quality cannot be {quality!r}. {suggestion(name, QUALITIES)}")
    return name


def qualities_from(
    quality: str, changes: Mapping[str, Any], data: Mapping[str, Any], train: Split, folder: RunFolder
) -> Qualities:
    """The user's `changes` and `data` section, over the defaults that suit these training rows."""
    inputs = train.inputs
    is_text, named = inputs.kind == "text", changes["model"].get("name")
    encoder, reason = named or earlier_encoder(folder, inputs), None
    if not encoder:
        encoder, reason = default_encoder(inputs, train.labels)
    recipes = {}
    for name in QUALITIES:
        model = LARGER.get(encoder, encoder) if name == "best" and not named else encoder
        content = merged(
            default_sections(model, is_text, len(inputs)), {key: keys for key, keys in changes.items() if keys}
        )
        content |= {"task": "classification", "data": input_keys(name, model, is_text) | dict(data)}
        recipes[name] = checked_recipe(content, DataConfig, ModelConfig, FitOptions, Settings)
    if quality != "standard" and recipes[quality] == recipes["standard"]:
        warn(f"Left out: the quality {quality}, since your own settings name the encoder or the size of its input.")
    return Qualities({name: recipes[name] for name in QUALITIES[QUALITIES.index(quality) :]}, reason)


def input_keys(quality: str, encoder: str, is_text: bool) -> dict[str, Any]:
    """Those of `data`. None leaves the size of a picture, or the length of a text, to the encoder's publisher."""
    if quality != "fast":
        return {"max_length" if is_text else "image_size": None}
    return {"image_size": PICTURE_SIZE} if encoder == PICTURE_ENCODER else {}
