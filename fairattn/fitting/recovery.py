"""Writing again a deleted model of a finished run whose checkpoints lack its last layer."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairattn.data.splits.parts import Split
from fairattn.fitting.methods.head import as_tensors, read_head, set_head
from fairattn.models.classifier import Classifier
from fairattn.runs.folder import RunFolder
from fairattn.runs.predictions import probability_columns
from fairattn.runs.upgrade.records import recovered_layer, trained_model_of
from fairattn.training.encoding.backbone import Backbone
from fairattn.training.stages import Stages


def recovered_models(
    stages: Stages, test: Split, folder: RunFolder, record: dict[str, Any], lost: Sequence[Path]
) -> Iterator[tuple[Path, Classifier, Backbone]]:
    """Each is held to the predictions that the run stored, and stays lost if it cannot meet them."""
    sources = {
        folder.model: ("chosen", {"test": folder.predictions, "validation": folder.validation_predictions}),
        folder.plain: ("plain", {"test": folder.predictions_of("plain")}),
    }
    for path, (role, tables) in sources.items():
        tables = {split: table for split, table in tables.items() if table.is_file()}
        if path not in lost or not tables:
            continue
        trained = stages.trained[trained_model_of(record["method"][role], list(stages.trained))]
        model, backbone = stages.derive(trained, Classifier.fresh_copy), stages.backbone_of(trained)
        if "test" not in backbone.feeds:
            backbone.connect("test", test)
        inputs = np.vstack([backbone.features(model, split).numpy() for split in tables])
        stored = np.vstack([pd.read_csv(table)[probability_columns(stages.classes)] for table in tables.values()])
        layer = recovered_layer(read_head(model), inputs, stored, model.head.bias is not None)
        if layer is not None:
            yield path, set_head(model, **as_tensors(layer)), backbone
