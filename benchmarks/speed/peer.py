"""What a user would write instead of `fit`: python benchmarks/speed/peer.py FOLDER INPUT TARGET fast|standard."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

folder, column, target, quality = Path(sys.argv[1]), *sys.argv[2:]
rows = pd.concat([pd.read_csv(folder / f"{split}.csv").assign(split=split) for split in ("train", "val", "test")])
if column == "text":
    rows, name = rows.sort_values(column, key=lambda texts: texts.str.len()), "sentence-transformers/all-MiniLM-L6-v2"
    prepare = AutoTokenizer.from_pretrained(name)
else:
    name = "facebook/dinov2-small"
    smaller = {"size": {"shortest_edge": 98}, "crop_size": 98} if quality == "fast" else {}
    prepare = AutoImageProcessor.from_pretrained(name, **smaller)
model, features = AutoModel.from_pretrained(name).eval(), []
with torch.inference_mode():
    for start in range(0, len(rows), 32):
        batch = list(rows[column][start : start + 32])
        if column == "text":
            inputs = prepare(batch, padding=True, truncation=True, max_length=128, return_tensors="pt")
            real = inputs["attention_mask"][..., None]
            features.append((model(**inputs).last_hidden_state * real).sum(1) / real.sum(1))
        else:
            inputs = prepare([Image.open(folder / path).convert("RGB") for path in batch], return_tensors="pt")
            features.append(model(**inputs).pooler_output.clone())
x, y, split = np.concatenate(features), rows[target].to_numpy(), rows["split"].to_numpy()
head = LogisticRegression(max_iter=1000).fit(x[split == "train"], y[split == "train"])
print(head.score(x[split == "test"], y[split == "test"]))
