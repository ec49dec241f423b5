"""Can debiased attention add to `celeba/fair`? Each idea is scored on validation; the test split is never encoded."""

import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from benchmarks.boards import OTHER_TASKS
from benchmarks.record import root_override, store
from fairattn.attention.alignment import AlignmentHead
from fairattn.attention.config import DebiasConfig
from fairattn.attention.module import EncoderBlock
from fairattn.attention.normalization import TokenLayout
from fairattn.data.sources import load_splits
from fairattn.groups import selection
from fairattn.methods.group_uses import equalizing_weights
from fairattn.methods.xrm import XRM
from fairattn.models.build import build
from fairattn.tasks.recipe import load_recipe
from fairattn.training.backbone import Backbone
from fairattn.training.session import Session, start_accelerator
from fairattn.training.stages import Stages
from fairattn.training.true_groups import true_cells

STEPS, BATCH, VALIDATIONS, SEEDS = 90, 128, 3, (0,)
GRID = (7, 7)  # patches at 98 pixels
TASKS = {"Blond_Hair": "Male", **OTHER_TASKS}


@dataclass(frozen=True)
class Idea:
    debias: bool = True
    on_probe: bool = True  # the block's head starts at 0, and its logits add to the fitted probe's
    resample: bool = False
    alignment: float = 1.0
    across_groups: bool = False  # contrastive positives come from the class's other inferred group
    learned_temperature: bool = False


IDEAS = {
    "plain block alone, resampled": Idea(debias=False, on_probe=False, resample=True),
    "debiased block alone, resampled": Idea(on_probe=False, resample=True),
    "debiased block alone, weighted": Idea(on_probe=False),
    "probe + plain block": Idea(debias=False),
    "probe + debiased block": Idea(),
    "the same, no alignment": Idea(alignment=0.0),
    "the same, positives from other groups": Idea(across_groups=True),
    "the same, learned attention temperature": Idea(learned_temperature=True),
}


class Task:
    def __init__(self, target: str, attribute: str) -> None:
        recipe = load_recipe(
            "celeba/fair", [*root_override("celeba"), f"data.target={target}", f"data.sensitive={attribute}"]
        )
        splits = load_splits(recipe.data)
        known = {"train": splits.train, "validation": splits.validation}
        with tempfile.TemporaryDirectory() as folder:
            session = Session(start_accelerator(recipe.train, Path(folder)), recipe.train, Path(folder))
            self.backbone = Backbone(str(recipe.model.name), *build(recipe.model, recipe.data, splits), session)
            for name, split in known.items():
                self.backbone.connect(name, split)
            labels = {name: split.labels for name, split in known.items()}
            stages = Stages(session, lambda _: self.backbone, labels, splits.classes, {}, lambda *_: {})
            method = XRM(recipe.method)
            method.find_groups(stages)
            summaries = {name: stages.summaries(name) for name in known}
            session.meter.close()
        self.labels, self.groups = labels, method.inferred_groups
        self.cells = true_cells(splits.validation, 2)
        self.weights = equalizing_weights(self.groups.train).float()
        mean, deviation = summaries["train"].mean(0), summaries["train"].std(0)
        features = {name: (values - mean) / deviation for name, values in summaries.items()}
        probe = LogisticRegression(C=1e-3).fit(features["train"], labels["train"], self.weights)
        self.probe = {name: torch.tensor(probe.predict_log_proba(values)).float() for name, values in features.items()}

    def tokens(self, split: str, rows: np.ndarray) -> Tensor:
        return self.backbone.feeds[split].load(rows, torch.device("cpu"))[0]["tokens"]

    def score(self, logits: Tensor) -> dict[str, float]:
        return selection.scores(
            logits.argmax(1).numpy(), self.labels["validation"], self.groups.validation.numpy(), self.cells
        )


class Temperature(nn.Module):
    """Scales the normalised queries, whose size the method fixes."""

    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        self.norm, self.log_scale = norm, nn.Parameter(torch.zeros(()))

    def forward(self, *args: Tensor, **kwargs: bool) -> Tensor:
        return self.norm(*args, **kwargs) * (100 * self.log_scale).exp()  # so that it can move within 90 steps


def across_groups(alignment: AlignmentHead, labels: Tensor, groups: Tensor) -> Tensor:
    embeddings = []
    with alignment.project.register_forward_hook(lambda *seen: embeddings.append(F.normalize(seen[-1], dim=1))):
        alignment(labels)
    similarity = (embeddings[0] @ embeddings[0].T / alignment.temperature).fill_diagonal_(-1e4).log_softmax(1)
    positive = (labels[:, None] == labels) & (groups[:, None] != groups)
    return -((similarity * positive).sum(1) / positive.sum(1).clamp_min(1)).mean()


def trial(task: Task, idea: Idea, seed: int) -> dict[str, float]:
    """The validation scores at the step that the worst inferred group selects."""
    torch.manual_seed(seed)
    anatomy = task.backbone.template.anatomy
    config = DebiasConfig(normalize=idea.debias, absolute=idea.debias, alignment_weight=idea.alignment * idea.debias)
    block, head = EncoderBlock(anatomy.width, anatomy.heads, TokenLayout(GRID), config), nn.Linear(anatomy.width, 2)
    debiaser = block.attention.debiaser
    if idea.learned_temperature:
        debiaser.query_norm = Temperature(debiaser.query_norm)
    if idea.on_probe:
        nn.init.zeros_(head.weight)
        nn.init.zeros_(head.bias)
    optimizer = torch.optim.AdamW([*block.parameters(), *head.parameters()], lr=1e-4, fused=True)

    def logits(split: str, rows: np.ndarray) -> Tensor:
        return head(block.forward_class_token(task.tokens(split, rows))[:, 0]) + idea.on_probe * task.probe[split][rows]

    scores, chances = [], task.weights if idea.resample else torch.ones_like(task.weights)
    for step in range(1, STEPS + 1):
        rows = torch.multinomial(chances, BATCH, replacement=True).numpy()
        labels = torch.from_numpy(task.labels["train"][rows])
        block.train()
        losses = F.cross_entropy(logits("train", rows), labels, reduction="none")
        loss = (losses * (1 if idea.resample else task.weights[rows])).mean()
        if idea.across_groups:
            loss = loss + across_groups(debiaser.alignment, labels, task.groups.train[rows])
        elif debiaser.alignment is not None:
            loss = loss + debiaser.alignment(labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % (STEPS // VALIDATIONS) == 0:
            block.eval()
            with torch.no_grad():
                batches = np.array_split(np.arange(len(task.cells)), 24)
                scores.append(task.score(torch.cat([logits("validation", rows) for rows in batches])))
    return max(scores, key=lambda found: found["worst_inferred_group"])


def main() -> None:
    rows: dict[str, dict[str, dict[str, float]]] = {name: {} for name in ("probe alone", *IDEAS)}
    for target, attribute in TASKS.items():
        task = Task(target, attribute)
        rows["probe alone"][target] = task.score(task.probe["validation"])
        for name, idea in IDEAS.items():
            trials = [trial(task, idea, seed) for seed in SEEDS]
            rows[name][target] = {key: statistics.fmean(found[key] for found in trials) for key in trials[0]}
        for name, row in rows.items():
            print(f"{target}, {name}: accuracy {row[target]['accuracy']:.3f}, worst {row[target]['worst_group']:.3f}")
    store("ideas", {"rows": rows})


if __name__ == "__main__":
    main()
