"""A user's script under a launcher: python -m ... FOLDER. Each process writes what it got, and what it did itself."""

import errno
import json
import os
import sys
from pathlib import Path

import pandas as pd
import torch

import fairattn
from fairattn.pipeline import limits
from fairattn.support import sharing_work
from fairattn.training.encoding import cache, feed
from fairattn.workflows import embed

folder, rank, found, done = Path(sys.argv[1]), sharing_work.rank(), {}, {"cached": 0, "embedded": 0}
feed.TOKENS_PER_ENCODING_BATCH["cpu"], cache.SECONDS_BETWEEN_RECORDS, sharing_work.ROWS_IN_A_ROUND = 100, -1, 7
encode, embedding = feed.Feed._encode, embed.embedding


def counting(self, arithmetic, batches):
    for tokens in encode(self, arithmetic, batches):
        if "full" not in found and rank and done["cached"] > 20:
            raise OSError(errno.ENOSPC, "No space left on device")
        done["cached"] += len(tokens)
        yield tokens


def counting_embeddings(model, inputs, pooling):
    done["embedded"] += len(inputs["input_ids"])
    return embedding(model, inputs, pooling)


def fit(out):
    settings = [f"model.name={folder / 'bert'}", "train.max_steps=2"]
    return fairattn.fit(folder / "reviews", target="liked", sensitive="region", settings=settings, out=folder / out)


def refusal(work):
    try:
        work()
    except fairattn.FairattnError as error:
        return str(error)


fairattn.embed(folder / "bert", ["good", "bad"])  # it starts the process group, for `fit` too
found["hours to wait"] = (
    torch.distributed.group.WORLD._get_backend(torch.device("cpu")).options._timeout.total_seconds() / 3600
)
feed.Feed._encode, embed.embedding = counting, counting_embeddings
found["full"] = refusal(lambda: fit("run"))
result, texts = fit("run"), pd.read_csv(folder / "reviews/test.csv").text
found |= {"verdict": result.verdict["outcome"], "features": fairattn.embed(folder / "bert", texts).tolist()}
found |= {"done": dict(done), "predicted": result.predict(texts).probability_1.tolist()}
found["unlike"] = [
    refusal(lambda call=call: call(texts[rank::2]))
    for call in (result.predict, lambda own: fairattn.embed(folder / "bert", own))
]
found["apart"] = refusal(lambda: fit(f"machine-{rank}"))
os.environ["FAIRATTN_CACHE"] = str(folder / f"cache-{rank}")
found["own cache"] = fit("again").test["accuracy"] == result.test["accuracy"]
limits.FEWEST_ROWS = {"train": 40, "validation": 20}
os.environ.update(FAIRATTN_CACHE=str(folder / "small"), FAIRATTN_CACHE_GB="1" if rank else "0")
found["too small"] = refusal(lambda: fit("bounded"))
os.environ["FAIRATTN_CACHE_GB"] = "1" if rank else "0.00005"
found["bounded"] = fit("bounded").record["warnings"]
(folder / f"{rank}.json").write_text(json.dumps(found))
