"""How long `annotate` and `verify` take on a run with many test rows."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers

import fairattn
from fairattn.runs.environment import hardware

TEST_ROWS = 100_000
_WORDS = [f"word{number}" for number in range(200)]


def _seconds(*arguments: object) -> float:
    """The processor's, from the command's start to its end."""
    began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "fairattn", *map(str, arguments)], check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - began


def _fitted(folder: Path, random: np.random.Generator) -> Path:
    """Neither command runs a model, so a tiny untrained encoder serves."""
    vocabulary = {word: n for n, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_WORDS])}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder / "encoder")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(
        folder / "encoder"
    )
    (folder / "data").mkdir()
    for name, rows in {"train": 2000, "val": 1000, "test": TEST_ROWS}.items():
        words = random.integers(len(_WORDS), size=(rows, 12))
        texts = [" ".join(row) for row in np.array(_WORDS)[words]]
        table = pd.DataFrame({"text": texts, "label": 1 * (words.mean(1) > 100)})
        table.to_csv(folder / "data" / f"{name}.csv", index=False)
    return fairattn.fit(folder / "data", settings=[f"model.name={folder / 'encoder'}"], out=folder / "run").path


def speed() -> dict[str, Any]:
    random, seconds = np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as scratch:
        run = _fitted(Path(scratch), random)
        for source, second in ((run, "verify"), (run / "predictions.csv", "audit")):
            sheet, kind = Path(scratch, second), "a run" if source == run else "a table"
            seconds[f"annotate, on {kind}"] = _seconds("annotate", source, "--attribute", "sex=f,m", "--out", sheet)
            rows = pd.read_csv(sheet / "sheet.csv")
            rows.assign(sex=random.choice(["f", "m"], len(rows))).to_csv(sheet / "sheet.csv", index=False)
            seconds[f"{second} --groups, on {kind}"] = _seconds(second, source, "--groups", sheet)
    return {"rows": TEST_ROWS, "seconds": seconds, "hardware": hardware(torch.device("cpu"), 1)}
