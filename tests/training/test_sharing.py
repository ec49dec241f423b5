"""Two processes divide the encoding, and give what one gives."""

import io
import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd

import fairattn
from fairattn.training.encoding import cache
from tests import tiny


def launched(folder, *arguments):
    command, environment = tiny.two_processes()
    environment |= {"FAIRATTN_CACHE": str(folder / "shared")}
    done = subprocess.run(
        [*command, "-m", *arguments],
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
        cwd=Path(__file__).parents[2],
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done


def test_fit_embed_and_predict_share_their_work_and_lose_nothing_to_a_full_disk(tmp_path):
    tiny.write_reviews(tmp_path / "reviews", (200, 80, 53))
    settings = [f"model.name={tiny.save_bert(tmp_path / 'bert')}", "train.max_steps=2"]
    said = launched(tmp_path, "tests.training.sharing_script", tmp_path).stderr
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    work = [found.pop("done") for found in (first, second)]
    assert first == second and first["own cache"] and "each fills its own" in said
    assert first["hours to wait"] == 24
    assert ("No space left" in first["full"], "Not all machines see" in first["apart"]) == (True, True)
    assert ["shared=False" in message for message in first["unlike"]] == [True, True]
    assert "too small" in first["too small"] and any("within its bound" in line for line in first["bounded"])
    assert 40_000 < sum(path.stat().st_size for path in tmp_path.glob("small/features/*/tokens*")) <= 50_000
    bounded, tested = (pd.read_csv(tmp_path / name) for name in ("bounded/predictions.csv", "reviews/test.csv"))
    again = fairattn.predict(tmp_path / "bounded", tested.text)
    np.testing.assert_allclose(bounded.probability_1, again.probability_1, atol=2e-3)

    alone, texts = (
        fairattn.fit(tmp_path / "reviews", target="liked", sensitive="region", settings=settings),
        pd.read_csv(tmp_path / "reviews/test.csv").text,
    )
    rows = sum(entry["rows"] for entry in cache.entries())
    assert (sum(own["cached"] for own in work), [own["embedded"] for own in work]) == (rows, [27, 26])  # none twice
    assert min(own["cached"] for own in work) > rows / 4
    for entry in cache.entries():
        two, one = (
            np.fromfile(top / entry["key"] / "tokens.safetensors", "f2", offset=256)
            for top in (tmp_path / "shared/features", cache.features_folder())
        )
        np.testing.assert_allclose(two, one, atol=2e-3)  # its batches were smaller
    assert first["verdict"] == alone.verdict["outcome"]
    np.testing.assert_allclose(first["features"], fairattn.embed(tmp_path / "bert", texts), atol=1e-5)
    np.testing.assert_allclose(first["predicted"], fairattn.predict(tmp_path / "run", texts).probability_1, atol=1e-5)


def test_the_command_writes_each_prediction_once_and_in_order(runs, tmp_path, cli):
    pictures = tiny.write_pictures(tmp_path / "pictures", 9)
    (pictures / "dark/2.png").write_bytes(b"broken")
    arguments = ["predict", runs / "timm", pictures, "--skip-broken"]
    two, one = (
        pd.read_csv(io.StringIO(text))
        for text in (launched(tmp_path, "fairattn", *arguments).stdout, cli(*arguments)[1])
    )
    pd.testing.assert_frame_equal(two, one, atol=1e-5)
    assert len(two) == 8
