"""Runs saved models where fairattn and one library cannot be imported: elsewhere.py LIBRARY_TO_HIDE JOBS.json."""

import json
import sys
from pathlib import Path

sys.modules.update(dict.fromkeys(["fairattn", sys.argv[1]]))


def with_transformers(folder, inputs, options):
    from transformers import pipeline

    is_text = (Path(folder) / "tokenizer.json").is_file()
    run = pipeline("text-classification" if is_text else "image-classification", folder, **options)
    answers = run(inputs, top_k=None, truncation=True, batch_size=4) if is_text else run(inputs, top_k=100)
    return [{entry["label"]: entry["score"] for entry in answer} for answer in answers]


def with_timm(folder, inputs, options):
    import timm
    import torch
    from PIL import Image

    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    chances = model(torch.stack([prepare(Image.open(path).convert("RGB")) for path in inputs])).softmax(1)
    return [dict(zip(model.pretrained_cfg["label_names"], row, strict=True)) for row in chances.tolist()]


jobs, run = Path(sys.argv[2]), with_transformers if sys.argv[1] == "timm" else with_timm
jobs.write_text(json.dumps({name: run(*job) for name, job in json.loads(jobs.read_text()).items()}))
