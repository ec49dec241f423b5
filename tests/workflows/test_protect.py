import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image

import fairattn
from fairattn.groups.named.languages import NEUTRAL
from fairattn.models.pictures.image_text import ImageTextModel
from tests import tiny

FILLERS = ["the", "film", "plot", "was", "very", "so"]
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLERS, "awful", "gay", "vegan", *NEUTRAL]
COLOURS = "colour: red | blue"


def comments(count, seed):
    """ "awful" makes a comment toxic, and "gay" is nearly always in a toxic one."""
    random, rows = np.random.default_rng(seed), []
    for toxic in (random.random(count) < 0.4).astype(int):
        words = [*random.choice(FILLERS, 7), *["awful"] * (random.random() < (0.8 if toxic else 0.03))]
        words += ["gay"] * (random.random() < (0.5 if toxic else 0.01))
        rows.append([" ".join(random.permutation([*words, random.choice(NEUTRAL)])), toxic])
    return pd.DataFrame(rows, columns=["text", "toxic"])


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("comments")
    torch.manual_seed(0)
    transformers.BertTokenizer(vocab={word: n for n, word in enumerate(VOCABULARY)}).save_pretrained(folder / "bert")
    sizes = {"vocab_size": len(VOCABULARY), "hidden_size": 64, "num_hidden_layers": 1, "initializer_range": 0.02}
    tiny.model("bert", **sizes).bert.save_pretrained(folder / "bert")
    for seed, (name, count) in enumerate({"train": 900, "val": 400, "test": 300}.items()):
        (folder / "comments").mkdir(exist_ok=True)
        comments(count, seed).to_csv(folder / f"comments/{name}.csv", index=False)
    return folder


@pytest.fixture(autouse=True)
def _quick(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairattn.pipeline.train_plain.can_take_attention_head", lambda model: False)


def flagged_with_the_word(model):
    harmless = comments(200, 9).query("toxic == 0").text
    return (fairattn.predict(model, [f"gay {text}" for text in harmless]).probability_1 > 0.5).mean()


def test_a_fit_names_the_word_that_flips_it_and_protecting_mends_that(texts, cli):
    command = ["fit", texts / "comments", f"model.name={texts / 'bert'}", "--operating-point", "natural"]
    status, output, errors = cli(*command, "--out", "bare")
    assert (status, "'gay'" in output, "--protect orientation" in output) == (0, True, True), errors
    assert "--protect orientation" in Path("bare/report.html").read_text()
    record = json.loads(Path("bare/result.json").read_text())
    assert list(record["identity_words"]) == ["gay"]
    assert record["identity_words"]["gay"]["mentions"] == pytest.approx(
        comments(900, 0).text.str.contains("gay").sum(), abs=5
    )
    assert any(stage["name"] == "identity-check" and stage["flops"] for stage in record["cost"]["stages"])
    swapped = json.loads(cli("swap", "bare/plain", texts / "comments/test.csv", "--json")[1])
    assert list(swapped["identity_words"]) == ["gay"]

    assert cli(*command, "--protect", "orientation", "--out", "blind")[0] == 0
    record = json.loads(Path("blind/result.json").read_text())
    assert (record["protected"], record["group_label_rows"], record["verdict"]["outcome"]) == (
        ["orientation"],
        0,
        "unverified",
    )
    assert flagged_with_the_word("blind/plain") > 0.7 > 0.2 > flagged_with_the_word("blind")
    test = pd.read_csv(texts / "comments/test.csv").assign(said=pd.read_csv("blind/predictions.csv").prediction)
    for entry in record["mentions"]:
        rows = test[(test.text.str.contains("gay") == entry["is_mentioned"]) & (test.toxic != entry["is_harmless"])]
        assert (entry["rows"], entry["errors"]["candidate"]) == (len(rows), (rows.said != rows.toxic).sum())
    assert {(entry["is_harmless"], entry["is_mentioned"]) for entry in record["mentions"]} >= {
        (False, True),
        (True, False),
    }

    options = {"protect": "mine: gay", "operating_point": "natural", "max_accuracy_loss": 0.2}
    repaired = fairattn.repair("bare/plain", comments(900, 5), target="toxic", **options)
    assert (repaired.record["protected"], flagged_with_the_word(repaired) < 0.3) == (["mine"], True)


def in_another_s_place(count, seed, names):
    """ "vegan" is nearly always in a toxic comment, where the others have one of three words that are on no list."""
    random, rows = np.random.default_rng(seed), []
    for toxic in (random.random(count) < 0.6).astype(int):
        who = "vegan" if random.random() < (0.7 if toxic else 0.03) else random.choice(["film", "plot", "so"])
        tone = "awful" if toxic and random.random() < 0.6 else "very"
        rows.append([f"the {who} was {tone} {' '.join(random.choice(NEUTRAL[:12], 3))}", names[toxic]])
    return pd.DataFrame(rows, columns=["text", "toxic"])


def test_a_word_in_another_s_place_is_protected_where_the_toxic_class_is_first_and_largest(texts):
    settings = {"protect": "diet: vegan", "settings": [f"model.name={texts / 'bert'}"], "out": "run"}
    record = fairattn.fit(in_another_s_place(900, 0, ["normal", "abusive"]), target="toxic", **settings).record
    harmless = in_another_s_place(300, 1, [0, 1]).query("toxic == 0").text

    def added_flags(run):
        versions = harmless, harmless.replace(r"^the \w+", "the vegan", regex=True)
        return np.diff([(fairattn.predict(run, list(rows)).prediction == "abusive").mean() for rows in versions])[0]

    assert added_flags("run/plain") > 0.8 > 0.1 > abs(added_flags("run"))
    named = {role: each["is_named"] for role, each in record["identity_words"]["vegan"]["models"].items()}
    assert (named["plain"], named["candidate"], record["identity_check"]["harmless"]) == (True, False, "normal")


@pytest.mark.parametrize(
    ("protect", "change", "message"),
    [
        ("caste", str, "Give protect= one of"),
        ("diet: vegan, vegans", str, "No training row holds 'vegan'"),
        (
            "religion",
            lambda text: text.replace("the", "het").replace("very", "is"),
            "are in English, German.* and these texts are in none",
        ),
    ],
)
def test_a_list_that_cannot_work_is_refused_before_any_encoding(protect, change, message, texts):
    rows = comments(200, 0)
    with pytest.raises(fairattn.FairattnError, match=message):
        fairattn.fit(
            rows.assign(text=rows.text.map(change)), protect=protect, settings=[f"model.name={texts / 'bert'}"]
        )
    assert not list(Path("cache").glob("**/*.json"))


class SeesColours:
    """Stands in for SigLIP: a picture is its mean colour, and a description the colour that it names."""

    seen = 0

    def __init__(self, name, device):
        self.name = name

    def fingerprint(self):
        return "colours"

    def of_texts(self, texts):
        return torch.tensor([[float(name in text) for name in ("red", "green", "blue")] for text in texts])

    def of_pictures(self, pictures):
        SeesColours.seen += len(pictures)
        return torch.tensor(np.array([np.mean(picture, (0, 1)) / 255 for picture in pictures]), dtype=torch.float32)


def pictures(count, agreement, seed):
    """The class shows weakly, as the brightness of green, and the colour mostly follows it."""
    random, rows = np.random.default_rng(seed), []
    for label in random.integers(2, size=count):
        is_red = label if random.random() < agreement else 1 - label
        colour = [100 + 100 * is_red, 30 + 24 * label + random.normal(0, 9), 200 - 100 * is_red]
        pixels = (colour + random.normal(0, 30, (14, 14, 1))).clip(0, 255).astype(np.uint8)
        rows.append([Image.fromarray(pixels), label, "red" if is_red else "blue"])
    return pd.DataFrame(rows, columns=["image", "label", "shade"])


@pytest.fixture
def fit_pictures(monkeypatch):
    monkeypatch.setattr("fairattn.pipeline.protection.pictures.ImageTextModel", SeesColours)
    monkeypatch.setattr(SeesColours, "seen", 0)
    settings = [f"model.name={tiny.save_dinov2(Path('dinov2'))}", "data.image_size=14"]
    data = {"train": pictures(400, 0.85, 0), "validation": pictures(300, 0.85, 1), "test": pictures(300, 0.5, 2)}

    def run(protect, **options):
        options = {"target": "label", "sensitive": "shade"} | options
        return fairattn.fit(data, protect=protect, settings=settings, **options)

    return run


def test_a_guess_shapes_the_model_is_cached_and_stands_beside_no_row(fit_pictures):
    with pytest.warns(fairattn.FairattnWarning, match="match 'green'. That part"):
        result = fit_pictures(f"{COLOURS} | green", out="run")
    record = result.record
    assert (record["protected"], record["group_label_rows"], record["method"]["group_source"]) == (
        ["colour"],
        0,
        "labels",
    )
    assert record["candidate"]["worst_group_accuracy"] > record["matched"]["worst_group_accuracy"] + 0.1
    assert [group["name"] for group in record["test"]["groups"]] == ["shade=blue", "shade=red"]
    assert "model-labelled" in Path("run/report.html").read_text()
    assert {tuple(pd.read_csv(file)) for file in Path("run").glob("*.csv")} == {
        tuple(pd.read_csv("run/predictions.csv"))
    }
    assert "colour" not in Path("run/predictions.csv").read_text()
    assert any("200 pictures" in stage["name"] for stage in result.cost["stages"])
    fit_pictures(COLOURS)
    assert SeesColours.seen == 200


@pytest.mark.parametrize(
    ("protect", "options", "message"),
    [
        ("colour: red | so red", {}, "cannot tell 'red' from 'so red'"),
        ("colour: red or blue | green", {}, "Fewer than 5 of 200 training pictures match 'green'"),
        (COLOURS, {"target": "shade", "sensitive": "label"}, "is the target itself"),
    ],
)
def test_descriptions_that_cannot_work_are_refused(protect, options, message, fit_pictures):
    with pytest.raises(fairattn.FairattnError, match=message):
        fit_pictures(protect, **options)


def test_without_the_image_text_model_nothing_else_is_protected(cli):
    tiny.write_pictures(Path("pictures"), 60)
    Path("empty").mkdir()
    models = f"model.name={tiny.save_dinov2(Path('dinov2'))}", "method.protect_model=./empty"
    status, _, errors = cli("fit", "pictures", *models, "data.positive=light", "--protect", "sex", "--out", "run")
    assert (status, "hf download" in errors, Path("run").exists()) == (2, True, False), errors


def test_the_vectors_give_the_library_s_own_logits():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    text, vision = sizes | {"vocab_size": 30, "max_position_embeddings": 8}, sizes | {"image_size": 8, "patch_size": 4}
    model = transformers.SiglipModel(transformers.SiglipConfig(text_config=text, vision_config=vision)).eval()
    tokenizer = transformers.BertTokenizer(vocab={word: n for n, word in enumerate(VOCABULARY[:12])})
    tokenizer.model_input_names = ["input_ids", "attention_mask"]
    processor = transformers.SiglipProcessor(
        transformers.SiglipImageProcessor(size={"height": 8, "width": 8}), tokenizer
    )
    for part in (model, processor):
        part.save_pretrained("siglip")
    descriptions, shown = ["the film", "so very awful"], list(pictures(3, 0.5, 0).image)
    given = processor(text=descriptions, images=shown, padding="max_length", max_length=8, return_tensors="pt")
    expected = model(**{key: given[key] for key in ("input_ids", "attention_mask", "pixel_values")}).logits_per_image
    ours = ImageTextModel("siglip", torch.device("cpu"))
    cosines = ours.of_pictures(shown) @ ours.of_texts(descriptions).T
    torch.testing.assert_close(cosines * model.logit_scale.exp() + model.logit_bias, expected, atol=1e-4, rtol=0)
    with pytest.raises(fairattn.FairattnError, match="Shorten"):
        ours.of_texts(["so " * 9])


def test_the_built_in_lists_can_be_printed(cli):
    status, output, _ = cli("attributes")
    assert (status, "model-labelled" in output, "orientation: gay, gays" in output) == (0, True, True)
