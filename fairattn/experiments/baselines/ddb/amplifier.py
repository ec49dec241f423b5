"""The bias amplifier: a classifier that is trained on generated pictures, and what it makes of the real ones."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fairattn import extras
from fairattn.data.inputs import Pixels
from fairattn.errors import FairattnError
from fairattn.generative import pictures
from fairattn.generative.config import PIXELS, DiffusionConfig
from fairattn.generative.judge import some_rows
from fairattn.generative.scoring.encoder import PIXELS_SIDE, encoder_named
from fairattn.generative.scoring.frechet import Moments
from fairattn.generative.scoring.kernels import Kernel
from fairattn.settings.sections import Settings
from fairattn.training.stages import SplitName, Stages

_SPLITS: tuple[SplitName, ...] = ("train", "validation")


class AmplifierConfig(Settings):
    diffusion: DiffusionConfig = DiffusionConfig()
    generated: str | None = None  # a folder of pictures by class, instead of the diffusion model
    encoder: str = PIXELS
    amplifier: str | None = None  # a model's name; the recipe's own by default
    amplifier_data: Literal["generated", "real"] = "generated"
    amplifier_epochs: float = Field(default=10, gt=0)
    amplifier_lr: float = Field(default=5e-4, gt=0)
    amplifier_batch_size: int = Field(default=64, ge=1)

    def input_paths(self) -> tuple[str, ...]:
        return () if self.generated is None else (self.generated,)


def amplifier_losses(stages: Stages, config: AmplifierConfig) -> dict[str, Tensor]:
    """For the real training and validation rows: "SPLIT losses" and "SPLIT missed"."""
    _check(stages, config)
    size, session = config.diffusion.size, stages.session
    model = stages.new_model() if config.amplifier is None else stages.plain_model(config.amplifier, size)
    with session.charging("reading"):
        # Real pictures are shrunk like the generated ones, so that sharpness does not tell the two apart.
        real = {split: pictures.square_pixels(stages.inputs(split), size) for split in _SPLITS}
    pixels, labels = real["train"], stages.labels().numpy()
    if config.amplifier_data == "generated":
        pixels, labels = _generated(stages, config, pixels, labels)
    stages.add_split(model, "generated", Pixels(pixels), labels)
    for split in _SPLITS:
        stages.add_split(model, f"shrunk {split}", Pixels(real[split]), stages.labels(split).numpy())
    settings: dict[str, Any] = {"lr": config.amplifier_lr, "batch_size": config.amplifier_batch_size}
    settings |= {"optimizer": "adamw", "weight_decay": 0.01, "head_lr": None, "gradient_accumulation": 1}
    # The diffusion model may have spent half of a budget already.
    stages.fit(
        "amplifier", model=model, epochs=config.amplifier_epochs, budget_share=0.75, split="generated", **settings
    )

    def judge() -> dict[str, Tensor]:
        found = {}
        for split in _SPLITS:
            logits, truth = stages.logits(model, f"shrunk {split}"), stages.labels(split)
            found[f"{split} losses"] = F.cross_entropy(logits, truth, reduction="none")
            found[f"{split} missed"] = logits.argmax(1) != truth
        return found

    return stages.compute("flags", judge)


def _check(stages: Stages, config: AmplifierConfig) -> None:
    if (kind := stages.inputs("train").kind) != "image":
        fix = "Try poe, jtt or xrm" if kind == "text" else "Pass a data set of PIL pictures"
        raise FairattnError(f"The method ddb generates pictures, and these data are {kind}s. {fix}.")
    if config.amplifier_data == "real" and config.generated is not None:
        raise FairattnError("method.generated is not used with method.amplifier_data=real. Remove one of them.")
    if config.amplifier_data == "generated" and config.generated is None:
        extras.require("diffusion", "The method ddb, without a folder in method.generated,")


def _generated(
    stages: Stages, config: AmplifierConfig, real: np.ndarray, real_labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    size, session = config.diffusion.size, stages.session
    encoder = encoder_named(config.encoder, min(size, PIXELS_SIDE) if config.encoder == PIXELS else None)
    if config.generated is None:
        from fairattn.experiments.baselines.ddb.generated import generated_pictures

        pixels, labels = generated_pictures(session, config.diffusion, real, real_labels, stages.class_count)
        stages.files["generated"] = lambda path: pictures.write_by_class(pixels, labels, stages.classes, path)
    else:
        with session.charging("reading"):
            inputs, labels = pictures.read_by_class(Path(config.generated).expanduser(), stages.classes)
            pixels = pictures.square_pixels(inputs, size)
    members = [np.flatnonzero(labels == code) for code in range(stages.class_count)]
    sheet = pictures.grid([pixels[rows[: pictures.GRID_COLUMNS]] for rows in members])
    stages.files["samples"] = lambda path: pictures.write_picture(sheet, path)

    def scores(code: int) -> list[float]:
        sides = ((real, np.flatnonzero(real_labels == code)), (pixels, members[code]))
        first, second = (encoder(Pixels(values[rows[some_rows(len(rows))]])) for values, rows in sides)
        if len(first) < 2:
            return [np.nan, np.nan]
        kernel = Kernel()
        kid = kernel.within(first) + kernel.within(second) - 2 * kernel.between(first, second)
        return [Moments.of(first).distance_to(Moments.of(second)), kid]

    found = stages.compute("scores", lambda: {"all": torch.tensor(list(map(scores, range(stages.class_count))))})["all"]
    by_class: dict[str, Any] = {
        name: {key: None if np.isnan(value) else value for key, value in zip(("fid", "kid"), row, strict=True)}
        for name, row in zip(stages.classes, found.tolist(), strict=True)
    }
    stages.details["generated"] = {
        "encoder": {"name": encoder.name, "fingerprint": encoder.fingerprint},
        "classes": by_class,
    }
    return pixels, labels
