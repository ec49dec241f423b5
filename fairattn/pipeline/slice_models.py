"""`slices` for a run: where its three models fail. It follows the verdict, and decides nothing."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairattn.data.splits.parts import Split, Splits, strata
from fairattn.groups.description import telling_words
from fairattn.groups.engine.directions import main_factors
from fairattn.groups.guess import in_turns
from fairattn.pipeline.encode import Features
from fairattn.pipeline.judge_models import JudgedModels
from fairattn.pipeline.shortcuts import written_by_person
from fairattn.pipeline.slices import CHOOSING_ROLES, Rows, Slice, clusters_of, measured, worst_slices
from fairattn.training.bound_model import BoundModel
from fairattn.training.rows import TrainingRows

STAGE = "slices"
MOST_TEST_ROWS, MOST_TEXTS, TYPICAL_ROWS = 20_000, 2000, 12


def where_it_fails(judged: JudgedModels, features: Features, splits: Splits, data: TrainingRows) -> list[Any]:
    """The `slices` of result.json."""
    models = judged.corrected.models
    session, drawn = models["plain"].backbone.session, _drawn(splits.test)
    parts = {
        "train": data.train.select(features.rows),
        "validation": data.validation,
        "test": splits.test.select(drawn),
    }
    seen = _features(models["plain"], features, splits.test, drawn)
    with session.charging(STAGE):
        predictions = {
            "train": {},
            "validation": {role: _validation_predictions(models[role], data) for role in CHOOSING_ROLES},
            "test": {role: judged.judgement.predictions[role][drawn] for role in models},
        }
        basis = "train" if "train" in seen else "validation"
        factors = main_factors(seen[basis], strata(parts[basis].labels))
        rows = {
            name: Rows(factors(values), parts[name].labels, parts[name].units, predictions[name])
            for name, values in seen.items()
        }
        chosen = worst_slices(clusters_of(rows[basis], rows["validation"]), rows["validation"])
        return [
            _class_of(each, data.classes)
            | figures
            | {"words": _words(each, rows, parts) if data.is_text else None}
            | {"typical_rows": drawn[each.sides(rows["test"])[0][:TYPICAL_ROWS]].tolist()}
            for each, figures in measured(chosen, rows["test"]).items()
        ]


def _drawn(test: Split) -> np.ndarray:
    """Evenly by class, and by the rows' content, so that their order has no say."""
    return np.sort(in_turns(np.argsort(test.digests, kind="stable"), strata(test.labels))[:MOST_TEST_ROWS])


def _features(plain: BoundModel, features: Features, test: Split, drawn: np.ndarray) -> dict[str, np.ndarray]:
    """By split, those of the pretrained encoder. Where the run has none, what the plain model's last layer reads."""
    session, encoder = plain.backbone.session, features.encoder
    rows = None if len(drawn) == len(test) else drawn
    if encoder is None:
        with session.charging(STAGE):
            return {"validation": plain.windows("validation").mean(), "test": plain.windows("test", rows).mean()}
    if "test" not in encoder.feeds:
        encoder.connect("test", test if rows is None else test.select(rows))
        rows = None
    with session.charging(STAGE):
        on_test = encoder.embeddings("test", rows).numpy()
    return {"train": features.train.features, "validation": features.validation.features, "test": on_test}


def _validation_predictions(model: BoundModel, data: TrainingRows) -> np.ndarray:
    logits = model.logits("validation")
    return (logits > 0).astype(int) if data.is_multi_label else logits.argmax(1)


def _class_of(each: Slice, classes: tuple[str, ...]) -> dict[str, str | None]:
    if (label := each.of.target.label) is None:
        return {"label": None, "class": classes[each.of.code]}
    return {"label": classes[label], "class": str(each.of.code)}


def _words(each: Slice, rows: Mapping[str, Rows], parts: Mapping[str, Split]) -> list[str]:
    """From all splits, since words only describe a slice, and few rows have few common ones."""
    texts: tuple[list[str], list[str]] = [], []
    for name, held in rows.items():
        for written, side in zip(texts, each.sides(held), strict=True):
            sample = side[np.argsort(np.square(held.factors[side]).sum(1))][:: len(side) // MOST_TEXTS + 1]
            written += written_by_person(parts[name].select(sample))
    return telling_words(*texts)
