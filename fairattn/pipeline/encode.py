"""`encode`: the features in which shortcuts are looked for. They are a pretrained encoder's, or else a text's words."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from fairattn.data.splits.parts import strata
from fairattn.groups.order import in_turns
from fairattn.pipeline.find_directions import Sample
from fairattn.pipeline.protection.words import NOTHING, Protection
from fairattn.pipeline.word_expert import Chances, Expert, fit_expert
from fairattn.training.encoding.backbone import Backbone
from fairattn.training.rows import TrainingRows, has_value
from fairattn.training.session import Session

STAGE = "groups"
MOST_ROWS = 40_000  # whose features are held in memory
READER_ROWS = 4000  # on which a trained model's features are searched for the directions, validation's first
WORD_EXPERT = Expert(penalty=0.004, strength=1.6, scale_prior=False)


@dataclass(frozen=True, eq=False)
class Features:
    rows: np.ndarray  # the training rows that are held in memory
    train: Sample  # of those
    validation: Sample
    of_rows: Callable[[np.ndarray], np.ndarray]  # of any other training rows
    expert: Chances | None = None  # where the features are the chances that single words give each class
    encoder: Backbone | None = None  # that gave them otherwise

    def reader_places(self, session: Session) -> np.ndarray:
        """Among `rows`, those that join the validation rows in finding the directions again in a trained model."""
        places = torch.randperm(len(self.rows), generator=session.generator("reader rows")).numpy()
        return np.sort(places[: max(8, READER_ROWS - len(self.validation.labels))])

    def with_validation(self, places: np.ndarray) -> np.ndarray:
        return np.vstack([self.train.features[places], self.validation.features])


def encode(backbone: Backbone, data: TrainingRows, protection: Protection = NOTHING) -> Features:
    """As the encoder saw the rows before any training. Its tokens are cached, and every head reads them from there."""
    rows = _rows_in_memory(backbone.session, data, protection)

    def of_rows(chosen: np.ndarray) -> np.ndarray:
        return backbone.embeddings("train", chosen).numpy()

    with backbone.session.charging(STAGE):
        train, validation = of_rows(rows), backbone.embeddings("validation").numpy()
    known = {name: column[rows] for name, column in data.train.sensitive.items()}
    guessed = {name: column[rows] for name, column in protection.guessed.items()}
    held_out = Sample(validation, data.validation.labels, data.validation.sensitive)
    return Features(rows, Sample(train, data.train.labels[rows], known, guessed), held_out, of_rows, encoder=backbone)


def encode_words(session: Session, data: TrainingRows) -> Features:
    """For pairs of texts: the chance that an expert on their single words gives each class."""
    with session.charging(STAGE), session.meter.flops.counting():
        chances = session.once(fit_expert, data, WORD_EXPERT, session.generator("expert rows"))
    rows, train = _rows_in_memory(session, data, NOTHING), chances["train"].numpy()
    held_out = Sample(chances["validation"].numpy(), data.validation.labels)
    return Features(rows, Sample(train[rows], data.train.labels[rows]), held_out, train.__getitem__, chances)


def _rows_in_memory(session: Session, data: TrainingRows, protection: Protection) -> np.ndarray:
    """All training rows, or a random sample that holds those with group labels and some of each class."""
    labels = strata(data.train.labels)
    order = torch.randperm(len(labels), generator=session.generator("rows in memory")).numpy()
    is_needed = has_value(data.train.sensitive | protection.guessed, len(labels))
    is_needed[in_turns(order, labels)[: MOST_ROWS // 10]] = True
    return np.sort(order[np.argsort(~is_needed[order], kind="stable")[:MOST_ROWS]])
