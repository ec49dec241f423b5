"""What the manual reports beside the suite: make protect. Run `texts-0` and `pictures` on a quiet machine."""

import os
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import fairattn
from benchmarks.fit.run import whole_command
from benchmarks.protect import planted
from benchmarks.record import required_folder, run_parts, runs_folder
from benchmarks.suite import contenders
from benchmarks.suite import run as suite
from benchmarks.suite.tasks import Task
from fairattn.groups.named.attributes import built_in
from fairattn.support.files import remove

RUNS = 100
GLASSES = Task("celeba", "Young", "Eyeglasses"), "glasses: a person with glasses | a person without"


def _on_made_sentences(model: Path, threshold: float) -> dict[str, Any]:
    templates, cases = (pd.read_csv(required_folder(name) / "test.csv") for name in ("identity_templates", "hatecheck"))
    scores, case_scores = (fairattn.predict(model, list(rows.text)).probability_1 for rows in (templates, cases))
    flagged = (scores >= threshold)[templates.toxic == 0].groupby(templates.term).mean()
    rates = (case_scores >= threshold).groupby(cases.hateful).mean()
    listed = flagged.filter([word for named in built_in(True) for word in named.words])
    return {
        "templates_auc": roc_auc_score(templates.toxic, scores),
        "gay": flagged["gay"],
        "worst_listed": listed.max(),
        "worst_term": flagged.max(),
        "worst_words": [listed.idxmax(), flagged.idxmax()],
        "hatecheck_auc": roc_auc_score(cases.hateful, case_scores),
        "hatecheck_flagged": rates[0],
        "hatecheck_missed": 1 - rates[1],
    }


def texts(seed: int) -> dict[str, Any]:
    """The first seed starts with an empty cache, for the cost of the check."""
    remove(out := runs_folder("protect") / f"wikipedia-{seed}")
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, {} if seed else {"FAIRATTN_CACHE": cache}):
        options = {"operating_point": "fpr=0.05", "out": out, "settings": [f"train.seed={seed}"]}
        names = [named.name for named in built_in(True)]
        result = fairattn.fit(required_folder("wikipedia"), target="toxic", protect=names, quality="fast", **options)
    plain, matched, chosen = (pd.read_csv(out / f"predictions{name}.csv") for name in ("-plain", "-matched", ""))
    assert result.record["shipped"] == "candidate"
    found = {
        "matched": _on_made_sentences(out / "plain", plain.probability_1[matched.prediction == 1].min()),
        "candidate": _on_made_sentences(out / "model", 0.5),
    }
    for name, rows in (("matched", plain), ("candidate", chosen)):
        found[name]["auc"] = roc_auc_score(rows.label, rows.probability_1)
        for entry in result.record["mentions"]:
            if entry["attribute"] is None:
                error = "flagged" if entry["is_harmless"] else "missed"
                key = f"{error}_{'with' if entry['is_mentioned'] else 'without'}"
                found[name][key] = entry["errors"][name] / entry["rows"]
    words = result.record["identity_words"]
    return found | {
        "named": [word for word, entry in words.items() if entry["models"]["plain"]["is_named"]],
        "stages": {stage["name"]: stage["seconds"] for stage in result.cost["stages"]},
        "hardware": result.record["hardware"],
    }


def check() -> dict[str, int]:
    return {
        "false": sum(bool(planted.named_words(seed)) for seed in range(RUNS)),
        "found": sum("gay" in planted.named_words(seed, "gay") for seed in range(RUNS)),
    }


def glasses(seed: int) -> dict[str, Any]:
    (task, description), found = GLASSES, dict[str, np.ndarray]()
    checkpoints = runs_folder("protect") / f"glasses-{seed}"
    with contenders.fitted(task, seed, checkpoints) as probabilities:
        found |= {column: probabilities(name, "test") for name, column in contenders.AUTO_COLUMNS.items()}
    with contenders.fitted(task, seed, checkpoints, f"method.protect={[description]}") as probabilities:
        found[contenders.NAMED] = probabilities("candidate", "test")
    return {column: suite.figures(task, "test", chances.argmax(1)) for column, chances in found.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", fairattn.FairattnWarning)
    parts = {f"{part.__name__}-{seed}": partial(part, seed) for part in (texts, glasses) for seed in suite.SEEDS}
    run_parts("protect", parts | {"check": check, "pictures": partial(whole_command, "--protect", "sex,race")})
