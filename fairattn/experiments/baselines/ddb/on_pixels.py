"""The paper's amplifier: a whole model that trains on generated pictures."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from torch import Tensor

from fairattn.data.inputs import Pixels
from fairattn.experiments.baselines.ddb.config import AmplifierConfig
from fairattn.experiments.baselines.ddb.samples import (
    BUDGET_SHARE,
    SPLITS,
    Labelled,
    distances_by_class,
    training_settings,
)
from fairattn.generative import pictures
from fairattn.generative.config import PIXELS
from fairattn.generative.scoring.encoder import PIXELS_SIDE, encoder_named
from fairattn.training.stages import Stages


def trained_amplifier(stages: Stages, config: AmplifierConfig) -> Callable[[str], Tensor]:
    """From a split's name to the logits of its real rows."""
    size, session = config.diffusion.size, stages.session
    model = stages.new_model() if config.amplifier is None else stages.plain_model(config.amplifier, size)
    with session.charging("reading"):
        # Real pictures are shrunk like the generated ones, so that sharpness does not tell the two apart.
        real = {split: pictures.square_pixels(stages.inputs(split), size) for split in SPLITS}
    pixels, labels = real["train"], stages.labels().numpy()
    if config.amplifier_data == "generated":
        pixels, labels = _generated(stages, config, (pixels, labels))
    stages.add_split(model, "generated", Pixels(pixels), labels)
    for split in SPLITS:
        stages.add_split(model, f"shrunk {split}", Pixels(real[split]), stages.labels(split).numpy())
    stages.fit("amplifier", model=model, budget_share=BUDGET_SHARE, split="generated", **training_settings(config))
    return lambda split: stages.logits(model, f"shrunk {split}")


def _generated(stages: Stages, config: AmplifierConfig, real: Labelled) -> Labelled:
    size, session = config.diffusion.size, stages.session
    encoder = encoder_named(config.encoder, min(size, PIXELS_SIDE) if config.encoder == PIXELS else None)
    if config.generated is None:
        from fairattn.experiments.baselines.ddb.generated import generated_rows

        pixels, labels = generated_rows(session, config.diffusion, *real, stages.class_count)
        stages.files["generated"] = lambda path: pictures.write_by_class(pixels, labels, stages.classes, path)
    else:
        with session.charging("reading"):
            inputs, labels = pictures.read_by_class(Path(config.generated).expanduser(), stages.classes)
            pixels = pictures.square_pixels(inputs, size)
    members = [np.flatnonzero(labels == code) for code in range(stages.class_count)]
    sheet = pictures.grid([pixels[rows[: pictures.GRID_COLUMNS]] for rows in members])
    stages.files["samples"] = lambda path: pictures.write_picture(sheet, path)
    stages.details["generated"] = {
        "encoder": {"name": encoder.name, "fingerprint": encoder.fingerprint},
        "classes": distances_by_class(stages, real, (pixels, labels), lambda values: encoder(Pixels(values))),
    }
    return pixels, labels
