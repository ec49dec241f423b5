"""The models that `make repair` repairs, fine-tuned as their owners would: nothing here imports fairattn."""

import tempfile
from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
from PIL import Image
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments, set_seed

TEXT_MODEL, PICTURE_MODEL, PICTURE_SIZE = "sentence-transformers/all-MiniLM-L6-v2", "resnet18.a1_in1k", 64
EPOCHS, BATCH_SIZE = 2, 32


def fine_tune_on_texts(texts: list[str], labels: list[int], folder: Path) -> None:
    set_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(TEXT_MODEL, model_max_length=128)
    model = AutoModelForSequenceClassification.from_pretrained(TEXT_MODEL, num_labels=2)
    rows = [{**tokenizer(text, truncation=True), "labels": label} for text, label in zip(texts, labels, strict=True)]
    with tempfile.TemporaryDirectory() as scratch:
        settings = TrainingArguments(
            scratch,
            num_train_epochs=EPOCHS,
            per_device_train_batch_size=BATCH_SIZE,
            learning_rate=1e-4,
            train_sampling_strategy="group_by_length",
            use_cpu=not torch.cuda.is_available(),
            save_strategy="no",
        )
        trainer = Trainer(model, settings, train_dataset=rows, processing_class=tokenizer)
        trainer.train()
        trainer.save_model(folder)


def picture_steps(model: Any) -> Any:
    return timm.data.create_transform(**timm.data.resolve_model_data_config(model))


def fine_tune_on_pictures(paths: list[Path], labels: list[int], folder: Path) -> None:
    set_seed(0)
    size = dict.fromkeys(("input_size", "test_input_size"), (3, PICTURE_SIZE, PICTURE_SIZE))
    model = timm.create_model(PICTURE_MODEL, pretrained=True, num_classes=2, pretrained_cfg_overlay=size)
    steps = picture_steps(model)
    rows = [(steps(Image.open(path).convert("RGB")), label) for path, label in zip(paths, labels, strict=True)]
    batches = torch.utils.data.DataLoader(rows, BATCH_SIZE, shuffle=True, drop_last=True)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, total_steps=EPOCHS * len(batches))
    for _ in range(EPOCHS):
        for pictures, classes in batches:
            F.cross_entropy(model(pictures), classes).backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    timm.models.save_for_hf(model, folder, safe_serialization=True)
