"""Debiased attention in its paper's own regime, a ViT trained from scratch: make attention-scratch.

It is `celeba/paper/vit`, made narrower and shorter for a CPU. Every variant tries the same rates at the first seed.
The rate and the epoch are chosen by the worst class on validation, so no group is read before the test.
"""

from dataclasses import asdict
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import fairattn
from benchmarks.record import root_override, run_parts, runs_folder
from benchmarks.suite.tasks import Task, columns_of, splits_of
from fairattn.experiments.recipes import load_recipe
from fairattn.groups import selection
from fairattn.groups.engine import thresholds
from fairattn.metrics.uncertainty.paired import paired_differences
from fairattn.models.build import build
from fairattn.models.classifier import Classifier
from fairattn.runs.environment import hardware
from fairattn.runs.recipe import Recipe
from fairattn.support.files import replacing
from fairattn.training.process import keep_freed_memory

TASKS = (Task("celeba", "Blond_Hair", "Male"),)
SEEDS, RATES = (0, 1, 2), (3e-4, 1e-3)
SMALLER = (
    *("model.options={depth: 4, num_heads: 4, embed_dim: 128, mlp_ratio: 1}", "train.epochs=15"),
    "train.batch_size=128",
)
PLAIN = "plain attention"
VARIANTS = {
    PLAIN: ("model.debias=false",),
    "both parts": (),
    "normalising alone": ("model.alignment_weight=0",),
    "alignment alone": ("model.normalize=false", "model.absolute=false"),
}
HELD_OUT, FIGURES = ("validation", "test"), ("accuracy", "worst_group_accuracy", "equalized_odds")


def _recipe(variant: str) -> Recipe:
    return load_recipe("celeba/paper/vit", [*root_override("celeba"), *SMALLER, *VARIANTS[variant]])


@cache
def _pixels(split: str) -> Tensor:
    """Decoded once, since that takes longer than an epoch of so small a model."""
    recipe, splits = _recipe(PLAIN), splits_of(TASKS[0])
    steps, inputs = build(recipe.model, recipe.data, splits)[1], getattr(splits, split).inputs
    return torch.cat([steps([inputs.get(row)])["pixel_values"] for row in range(len(inputs))])


def _logits(model: Classifier, pixels: Tensor) -> Tensor:
    # At 17 tokens a CPU's fused attention takes half of a step.
    with sdpa_kernel(SDPBackend.MATH):
        return model({"pixel_values": pixels}).logits


@torch.no_grad()
def _read(model: Classifier, split: str) -> np.ndarray:
    return torch.cat([_logits(model.eval(), part) for part in _pixels(split).split(128)]).numpy().astype(float)


def _train(task: Task, variant: str, rate: float, seed: int) -> dict[str, np.ndarray]:
    """The best epoch's worst class on validation, and its logits."""
    pixels, labels = _pixels("train"), torch.from_numpy(columns_of(task, "train")[0]).long()
    _pixels("validation")  # before the seed is set, as it builds a model
    torch.manual_seed(seed)
    recipe, random, best, weights = _recipe(variant), np.random.default_rng(seed), -1.0, {}
    model = build(recipe.model, recipe.data, splits_of(task))[0]
    optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=recipe.train.weight_decay, fused=True)
    for _ in range(int(recipe.train.epochs)):
        model.train()
        for rows in np.array_split(random.permutation(len(labels)), len(labels) // recipe.train.batch_size):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(_logits(model, pixels[rows]), labels[rows])
            (loss + fairattn.alignment_loss(model.model, labels[rows])).backward()
            optimizer.step()
        found = selection.scores(_read(model, "validation").argmax(1), columns_of(task, "validation")[0])
        if found["worst_class"] > best:
            best, weights = found["worst_class"], {name: part.clone() for name, part in model.state_dict().items()}
    model.load_state_dict(weights)
    return {"score": np.array(best)} | {split: _read(model, split) for split in HELD_OUT}


def _run(task: Task, variant: str, rate: float, seed: int) -> dict[str, np.ndarray]:
    file = runs_folder("attention-scratch") / f"{task.target}-{variant}-{rate}-{seed}.npz"
    if not file.exists():
        found = _train(task, variant, rate, seed)
        with replacing(file) as temporary:
            np.savez(temporary, **found)
    return dict(np.load(file))


def _same_threshold(run: dict[str, np.ndarray], plain: dict[str, np.ndarray], labels: np.ndarray) -> np.ndarray:
    """The offsets at which a model finds as many validation positives as the plain one with classes balanced."""
    wanted = (plain["validation"] + thresholds.balanced(plain["validation"], labels)).argmax(1)
    return thresholds.predicting(run["validation"], np.bincount(wanted, minlength=2))


def _compared(task: Task, split: str, predictions: dict[str, dict[int, np.ndarray]]) -> dict[str, Any]:
    labels, attribute = columns_of(task, split)
    groups, found = np.unique(attribute, return_inverse=True)[1], {}
    for variant, seeds in predictions.items():
        audits = [fairattn.audit(labels, own, sensitive=attribute) for own in seeds.values()]
        gains = paired_differences(labels, groups, seeds, predictions[PLAIN], 2, 1, figures=FIGURES)
        found[variant] = {
            name: {"mean": float(np.mean([getattr(audit, name) for audit in audits]))} | asdict(gain)
            for name, gain in gains.items()
            if gain
        }
    return found


def measure(task: Task) -> dict[str, Any]:
    rates = {name: max(RATES, key=lambda rate: _run(task, name, rate, SEEDS[0])["score"]) for name in VARIANTS}
    runs = {name: {seed: _run(task, name, rate, seed) for seed in SEEDS} for name, rate in rates.items()}

    def predicted(name: str, seed: int, split: str, is_moved: bool) -> np.ndarray:
        run, labels = runs[name][seed], columns_of(task, "validation")[0]
        return (run[split] + is_moved * _same_threshold(run, runs[PLAIN][seed], labels)).argmax(1)

    return {"rates": rates} | {
        split: {
            title: _compared(task, split, {n: {s: predicted(n, s, split, is_moved) for s in SEEDS} for n in runs})
            for title, is_moved in (("as trained", False), ("same threshold", True))
        }
        for split in HELD_OUT
    }


if __name__ == "__main__":
    keep_freed_memory()
    parts = {task.target: partial(measure, task) for task in TASKS}
    run_parts("attention-scratch", parts | {"hardware": partial(hardware, torch.device("cpu"), 1)})
