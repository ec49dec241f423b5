"""Last-encoder training on CelebA: the cache, the class-token block and the trainer's own overhead."""

import itertools
import os
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.record import root_override
from benchmarks.speed.plain import dense_block, descend
from benchmarks.speed.timing import Timing, once, side_by_side
from fairattn import alignment_loss
from fairattn.attention.config import DebiasConfig
from fairattn.attention.module import EncoderBlock
from fairattn.attention.normalization import TokenLayout
from fairattn.data.loading import load_splits
from fairattn.experiments.method import Method
from fairattn.experiments.recipes import load_recipe
from fairattn.experiments.train import run_recipe
from fairattn.models.build import build
from fairattn.runs.recipe import Recipe
from fairattn.runs.result import read_result
from fairattn.training.bound_model import BoundModel
from fairattn.training.classification import ClassificationJob
from fairattn.training.encoding.backbone import Backbone
from fairattn.training.encoding.feed import Feed
from fairattn.training.loop import Loop
from fairattn.training.optimization import make_optimizer
from fairattn.training.rows import TrainingRows
from fairattn.training.session import Session, start_accelerator

EPOCHS, WIDTH, HEADS = 12, 384, 6


def matrix_rate() -> float:
    """The machine's best FLOPs a second on square float32 products."""

    def multiply(square: torch.Tensor) -> None:
        square.mm(square)

    found = side_by_side({str(size): partial(multiply, torch.randn(size, size)) for size in (1024, 2048, 4096)}, 5)
    return max(2 * int(size) ** 3 / timing.seconds for size, timing in found.items())


def block_step() -> dict[str, Timing]:
    block, head = EncoderBlock(WIDTH, HEADS, TokenLayout((14, 14)), DebiasConfig()), nn.Linear(WIDTH, 2)
    tokens, labels = torch.randn(128, 197, WIDTH), torch.arange(128) % 2
    optimizer = torch.optim.AdamW([*block.parameters(), *head.parameters()], lr=1e-4, fused=True)

    def dense() -> torch.Tensor:
        first, term = dense_block(block, tokens, labels)
        return F.cross_entropy(head(first), labels) + term

    def ours() -> torch.Tensor:
        return F.cross_entropy(head(block.forward_class_token(tokens)[:, 0]), labels) + alignment_loss(block, labels)

    torch.testing.assert_close(ours(), dense(), atol=1e-3, rtol=0)  # the two sides do the same job
    return side_by_side(
        {"fairattn": lambda: descend(optimizer, ours()), "other": lambda: descend(optimizer, dense())}, 3
    )


def _plain_training(recipe: Recipe) -> Timing:
    """Timed over a few batches, and scaled to the rows of all epochs with a validation after each."""
    splits = load_splits(recipe.data)
    model, preprocessing = build(recipe.model, recipe.data, splits)
    feed, labels = Feed(splits.train.inputs, preprocessing), torch.from_numpy(splits.train.labels)
    block, head = model.anatomy.encoder.fairattn_appended.block, nn.Linear(WIDTH, 2)
    optimizer = torch.optim.AdamW([*block.parameters(), *head.parameters()], lr=1e-4)
    size = recipe.train.batch_size
    batches = itertools.cycle(np.arange(20 * size).reshape(20, size))

    def loss() -> torch.Tensor:
        rows = next(batches)
        first, term = dense_block(block, model.encode(feed.prepare(rows)), labels[rows])
        return F.cross_entropy(head(first), labels[rows]) + term

    @torch.no_grad()
    def evaluate() -> None:
        loss()

    found = side_by_side({"step": lambda: descend(optimizer, loss()), "evaluate": evaluate}, 5)
    trained, read = EPOCHS * len(splits.train), EPOCHS * len(splits.validation) + len(splits.test)
    return Timing((trained * found["step"].seconds + read * found["evaluate"].seconds) / size, found["step"].peak_mb)


def _trainer_overhead(recipe: Recipe, folder: Path) -> dict[str, Timing]:
    """One epoch on cached features, where steps are shortest and overhead counts most."""
    config, splits = recipe.train.model_copy(update={"epochs": 1}), load_splits(recipe.data)
    accelerator, labels = start_accelerator(config, folder), torch.from_numpy(splits.train.labels)
    backbone = Backbone("benchmark", *build(recipe.model, recipe.data, splits), Session(accelerator, config, folder))
    backbone.connect("train", splits.train)
    backbone.session.meter.close()

    def job() -> ClassificationJob:
        model = BoundModel(backbone.template.fresh_copy().train(), backbone)
        return ClassificationJob("train", model, Method(), TrainingRows.of(splits, config, None, 0), config)

    def trainer() -> float:
        work, began = job(), time.perf_counter()
        session = Session(accelerator, config, Path(tempfile.mkdtemp(dir=folder)))
        Loop(session, "train", work, config, []).run()
        session.meter.close()
        return time.perf_counter() - began

    def bare() -> float:
        work, began = job(), time.perf_counter()
        optimizer = make_optimizer(work.networks[0], {}, config)
        for rows in work.batches(0):
            logits = work.product(backbone.feeds["train"].load(rows, accelerator.device)[0]).logits
            descend(optimizer, F.cross_entropy(logits, labels[rows]) + alignment_loss(work.product, labels[rows]))
        return time.perf_counter() - began

    return side_by_side({"fairattn": trainer, "other": bare}, 10)


def celeba() -> dict[str, Any]:
    recipe = load_recipe(
        "celeba/debiased", [*root_override("celeba"), f"train.epochs={EPOCHS}", "train.validations_per_epoch=1"]
    )
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, FAIRATTN_CACHE=name):
        folder = Path(name)

        def run(out: str) -> None:
            run_recipe(recipe, folder / out)

        cold, rate, plain, warm = (
            once(lambda: run("cold")),
            matrix_rate(),
            _plain_training(recipe),
            once(lambda: run("warm")),
        )
        shared = read_result(folder / "cold").cost["shared"]
        return {
            "cold": {"fairattn": cold, "other": plain},
            "warm": {"fairattn": warm, "other": plain},
            "encoding": {"fairattn": Timing(shared["seconds"], None), "other": Timing(shared["flops"] / rate, None)},
            "trainer": _trainer_overhead(recipe, folder),
        }
