"""Running the sample of a model's card."""

import ast
import contextlib
import io
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from PIL import Image

import fairattn

TEXT, PAIR = "A text to classify.", ("A text to classify.", "Its partner.")
PICTURE = Image.effect_mandelbrot((40, 30), (-2, -1, 1, 1), 9).convert("RGB")


def assert_sample_gives_our_probabilities(folder, given=PICTURE):
    """In a copy of the folder, as someone who downloaded it would have."""
    (code,) = re.findall(r"(?ms)^```python\n(.*?)^```$", ModelCard.load(folder / "README.md").text)
    assert "fairattn" not in code
    with tempfile.TemporaryDirectory() as place, contextlib.chdir(shutil.copytree(folder, Path(place, "model"))):
        PICTURE.save("picture.jpg")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, {})
        ours = fairattn.predict(Path.cwd(), [Image.open("picture.jpg") if given is PICTURE else given])
    wanted = {
        name.removeprefix("probability_"): each for name, each in ours.filter(like="probability_").iloc[0].items()
    }
    assert ast.literal_eval(printed.getvalue().splitlines()[-1]) == pytest.approx(wanted, abs=1e-4)
