"""The encoder and the preprocessing with which an earlier release began a run."""

from fairattn.data.config import DataConfig
from fairattn.models.classifier import Classifier
from fairattn.models.pictures.own_pictures import OwnImagePreprocessing
from fairattn.models.preprocessing import Preprocessing, TextPreprocessing
from fairattn.models.pretrained import longest_text
from fairattn.models.text.text_encoders import ENGLISH
from fairattn.runs.folder import RunFolder
from fairattn.runs.upgrade.records import rules_of

_WHOLE_TEXTS_SINCE = 4  # the rules of 98c4dcb


def earlier_encoder(folder: RunFolder, kind: str) -> str | None:
    """The default for texts was English, whatever their language."""
    return ENGLISH if kind == "text" and rules_of(folder) < _WHOLE_TEXTS_SINCE else None


def earlier_preprocessing(
    folder: RunFolder, classifier: Classifier, steps: Preprocessing, data: DataConfig
) -> Preprocessing | None:
    """None under today's rules. The earlier ones cut long texts, and took any encoder."""
    return as_it_began(rules, classifier, steps, data) if (rules := rules_of(folder)) < _WHOLE_TEXTS_SINCE else None


def as_it_began(rules: int, classifier: Classifier, steps: Preprocessing, data: DataConfig) -> Preprocessing:
    """`classifier` and `steps` are what `build` gave. A text classifier's pooling is set back in place.

    Rules 1 and 2 read no file of sentence-transformers, padded on the right, and cut every picture to a square.
    """
    if rules > 2:
        return steps
    if isinstance(steps, TextPreprocessing):
        vars(classifier.model).pop("fairattn_pooling", None)
        return TextPreprocessing(
            steps.tokenizer, longest_text(classifier.model, data.max_length or steps.max_length), steps.columns
        )
    if isinstance(steps, OwnImagePreprocessing):
        return steps.as_square()
    return steps
