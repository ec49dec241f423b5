"""What `debias` adds to a step and to inference, in the user's own loop."""

import copy
from collections.abc import Callable

import timm
import torch
import torch.nn.functional as F
import transformers

import fairattn
from benchmarks.speed.plain import descend
from benchmarks.speed.timing import Timing, Work, side_by_side
from fairattn.models.classifier import call

BATCH, REPEATS = 16, 50  # the difference is near the noise of a shared machine


def _compare(plain: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> tuple[dict[str, Timing], dict[str, Timing]]:
    models, labels = (
        {"fairattn": fairattn.debias(copy.deepcopy(plain), warmup_steps=0), "other": plain},
        torch.arange(BATCH) % 2,
    )

    def step(model: torch.nn.Module) -> Work:
        optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-5, fused=True)

        def work() -> None:
            loss = F.cross_entropy(call(model, inputs), labels)
            descend(optimizer, loss if model is plain else loss + fairattn.alignment_loss(model, labels))

        return work

    def inference(model: torch.nn.Module) -> Work:
        model.eval()

        @torch.no_grad()
        def work() -> None:
            call(model, inputs)

        return work

    def timed(kind: Callable[[torch.nn.Module], Work], repeats: int) -> dict[str, Timing]:
        return side_by_side({name: kind(model) for name, model in models.items()}, repeats)

    return timed(step, REPEATS), timed(inference, 2 * REPEATS)


def drop_in() -> dict[str, dict[str, Timing]]:
    image = timm.create_model("vit_small_patch16_224", img_size=112, num_classes=2)
    sizes = transformers.BertConfig(hidden_size=384, intermediate_size=1536)
    mask = torch.arange(48) < torch.linspace(40, 48, BATCH)[:, None]
    text = {"input_ids": torch.randint(1000, (BATCH, 48)), "attention_mask": mask.long()}
    found = {}
    found["step_vit"], found["inference_vit"] = _compare(image, {"pixel_values": torch.randn(BATCH, 3, 112, 112)})
    found["step_bert"], found["inference_bert"] = _compare(transformers.BertForSequenceClassification(sizes), text)
    return found
