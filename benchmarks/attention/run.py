"""Which parts of debiased attention help a head on frozen tokens? The ten CelebA targets, by Male.

`python -m benchmarks.attention.run "NAME/SEED" ...` trains those heads and scores them on validation, and never opens
the test split. Without arguments it trains what is missing, and then scores the saved heads on the test split.
"""

import time
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from benchmarks.attention.heads import Batch, Heads, Variant
from benchmarks.attention.variants import SEEDS, VARIANTS
from benchmarks.record import run_parts, runs_folder
from benchmarks.suite.tasks import CELEBA_TARGETS, Task, backbone_of, columns_of, features_of
from fairattn.attention.module import EncoderBlock
from fairattn.attention.normalization import TokenLayout
from fairattn.groups import selection
from fairattn.groups.engine.directions import RIDGE
from fairattn.groups.inference import infer_quietly
from fairattn.groups.linear import ridge_regression
from fairattn.groups.order import evenly
from fairattn.groups.steering import steer
from fairattn.models.attention_head import TRAINING
from fairattn.runs.environment import hardware
from fairattn.support.files import replacing
from fairattn.training.config import TrainConfig
from fairattn.training.optimization import lr_factor
from fairattn.training.process import keep_freed_memory

TASKS = [Task("celeba", target, "Male") for target in CELEBA_TARGETS]
GRID = (7, 7)  # patches at 98 pixels
GROUP_LABELS = {"steered": 0, "steered with 100 labels": 100}
READER_ROWS, HALVINGS = 3000, 4

Figures = dict[str, dict[str, list[float]]]  # by use and figure, with a value for each target


@cache
def tokens_of(split: str) -> Tensor:
    with backbone_of(TASKS[0], (split,)) as backbone:
        feed = backbone.feeds[split]
        blocks = np.array_split(np.arange(len(feed)), 50)
        return torch.cat([feed.load(rows, torch.device("cpu"))[0]["tokens"].float() for rows in blocks])


@cache
def labels_of(split: str) -> np.ndarray:
    return np.stack([columns_of(task, split)[0] for task in TASKS]).astype(np.int64)


@cache
def groups_of(seed: int, labelled: int) -> dict[str, np.ndarray]:
    """For each target: the training rows' weights and shortcut scores, and the validation rows' inferred groups."""
    file = runs_folder("attention") / f"groups-{labelled}-{seed}.npz"
    if not file.exists():
        features, found = features_of("celeba"), []
        for task in TASKS:
            labels, attribute = columns_of(task, "train")
            rows, known = evenly(labels, labelled, np.random.default_rng(seed)), np.full(len(labels), None)
            known[rows] = attribute[rows]
            groups = infer_quietly(features["train"], labels, known if labelled else None, seed)
            validation = groups.assign(features["validation"], columns_of(task, "validation")[0])
            found.append((groups.weights, groups.shortcut(features["train"][:READER_ROWS]), validation))
        with replacing(file) as temporary:
            np.savez(
                temporary, **dict(zip(("weights", "shortcut", "validation"), zip(*found, strict=True), strict=True))
            )
    return dict(np.load(file))


def new_heads(variant: Variant) -> Heads:
    width, block = tokens_of("train").shape[2], variant.block
    blocks, lasts = [], []
    for _ in TASKS:
        with torch.random.fork_rng():  # so that a seed gives all variants the same first weights
            lasts.append(nn.Linear(width, 2))
            blocks.append(EncoderBlock(width, block.block_heads, TokenLayout(GRID), block))
        torch.manual_seed(int(torch.randint(2**31, ())))
    return Heads(blocks, lasts, variant, GRID[0] * GRID[1])


def train(variant: Variant, seed: int) -> Heads:
    torch.manual_seed(seed)
    heads, config, random = new_heads(variant), TrainConfig(**TRAINING), np.random.default_rng(seed)
    tokens, labels = tokens_of("train"), torch.from_numpy(labels_of("train"))
    weights, decaying = torch.from_numpy(groups_of(seed, 0)["weights"]).float(), heads.decaying()
    others = {"params": [part for part in heads.parameters() if part not in set(decaying)], "weight_decay": 0}
    optimizer = torch.optim.AdamW([{"params": decaying}, others], weight_decay=config.weight_decay, fused=True)
    orders = [random.permutation(len(tokens)) for _ in range(int(config.epochs))]
    batches = [rows for order in orders for rows in np.array_split(order, len(order) // config.batch_size)]
    for step, rows in enumerate(batches):
        for group in optimizer.param_groups:
            group["lr"] = config.lr * lr_factor(step / len(batches), (step + 1) / len(batches), config)
        optimizer.zero_grad()
        heads.loss(Batch(tokens[rows]), labels[:, rows], weights[:, rows]).backward()
        optimizer.step()
    return heads.eval()


@dataclass(frozen=True)
class Outputs:
    """(targets, rows, ...)."""

    features: np.ndarray
    logits: np.ndarray


@torch.no_grad()
def outputs(heads: Heads, tokens: Tensor) -> Outputs:
    features = torch.cat([heads(Batch(rows))[0] for rows in tokens.split(64)], 1)
    return Outputs(features.numpy(), heads.last(features).numpy().astype(float))


def _figures(task: Task, split: str, predictions: np.ndarray) -> dict[str, float]:
    labels, attribute = columns_of(task, split)
    cells = 2 * labels + np.unique(attribute, return_inverse=True)[1]
    found = selection.scores(predictions, labels, true=cells)
    score = selection.group_score(predictions, labels, cells)
    return {"accuracy": found["accuracy"], "worst_group": found["worst_group"], "group_score": score}


def _cross_fitted(logits: np.ndarray, cue: np.ndarray, labels: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Each half of validation, as the steering that was fitted on the other half predicts it."""
    order = np.random.default_rng(seed).permutation(len(labels))
    order, predictions = order[np.argsort(groups[order], kind="stable")], np.empty_like(labels)
    for known, held_out in ((order[::2], order[1::2]), (order[1::2], order[::2])):
        steering = steer(logits[known], cue[known], labels[known], groups[known])
        predictions[held_out] = steering(logits[held_out], cue[held_out]).argmax(1)
    return predictions


def score(heads: Heads, seed: int, split: str) -> Figures:
    seen, held_out = outputs(heads, tokens_of("train")[:READER_ROWS]), outputs(heads, tokens_of("validation"))
    scored = held_out if split == "validation" else outputs(heads, tokens_of(split))
    found: Figures = {}
    for n, task in enumerate(TASKS):
        predictions = {"not steered": [scored.logits[n].argmax(1)]}
        for use, labelled in GROUP_LABELS.items():
            groups = groups_of(seed, labelled)
            reader = ridge_regression(seen.features[n], groups["shortcut"][n], RIDGE)
            known = (
                held_out.logits[n],
                reader(held_out.features[n]),
                labels_of("validation")[n],
                groups["validation"][n],
            )
            if split == "validation":
                predictions[use] = [_cross_fitted(*known, halving) for halving in range(HALVINGS)]
            else:
                predictions[use] = [steer(*known)(scored.logits[n], reader(scored.features[n])).argmax(1)]
        for use, repeats in predictions.items():
            figures = [_figures(task, split, repeat) for repeat in repeats]
            for name in figures[0]:
                found.setdefault(use, {}).setdefault(name, []).append(float(np.mean([one[name] for one in figures])))
    return found


def _weights_file(name: str, seed: int) -> Path:
    return runs_folder("attention") / name / f"{seed}.safetensors"


def develop(name: str, seed: int) -> Figures:
    start, heads = time.process_time(), train(VARIANTS[name], seed)
    with replacing(_weights_file(name, seed)) as temporary:
        save_file(heads.state_dict(), temporary)
    found = score(heads, seed, "validation")
    means = {use: [round(100 * float(np.mean(part)), 1) for part in row.values()] for use, row in found.items()}
    print(f"{name}/{seed}: {means}, {time.process_time() - start:.0f} CPU seconds", flush=True)
    return found


def test(name: str, seed: int) -> Figures:
    heads = new_heads(VARIANTS[name])
    heads.load_state_dict(load_file(_weights_file(name, seed)))
    return score(heads.eval(), seed, "test")


if __name__ == "__main__":
    keep_freed_memory()
    runs = [(name, seed) for seed in SEEDS for name in VARIANTS]
    parts = {f"{name}/{seed}": partial(develop, name, seed) for name, seed in runs}
    parts |= {f"{name}/{seed} test": partial(test, name, seed) for name, seed in runs}
    run_parts("attention", parts | {"hardware": partial(hardware, torch.device("cpu"), 1)})
