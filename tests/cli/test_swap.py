import json

import numpy as np
import pytest
import torch
import transformers
from scipy.stats import binomtest, ttest_1samp

from tests import tiny

TEXTS = [text for text, _, _ in tiny.review_rows(40, 0.5, 0)]  # each ends in north or south
OTHER = {"north": "south", "south": "north"}
SWAPPED = [" ".join(OTHER.get(word, word) for word in text.split()) for text in TEXTS]


@pytest.fixture
def swapped(cli, tmp_path):
    def run(model, *options, words="north,south", status=0):
        tiny.write_csv(tmp_path / "texts.csv", [["text"], *zip(TEXTS), ["the film was good"]])
        (tmp_path / "pairs.txt").write_text(words)
        found, output, errors = cli("swap", model, tmp_path / "texts.csv", "--words", tmp_path / "pairs.txt", *options)
        assert found == status, errors
        return errors if status else json.loads(output) if "--json" in options else output

    return run


def assert_figures(found, before, after, flipped):
    changes = abs(after - before).max(1)
    assert changes.mean() > 1e-4
    assert (found["n_texts"], found["n_swapped"], found["flipped_share"]) == (41, 40, flipped.mean())
    assert found["flipped_interval"] == pytest.approx(list(binomtest(int(flipped.sum()), 40).proportion_ci()))
    assert found["mean_change"] == pytest.approx(changes.mean(), abs=1e-5)
    assert found["change_interval"] == pytest.approx(list(ttest_1samp(changes, 0).confidence_interval()), abs=1e-5)
    worst = max(range(40), key=lambda row: (flipped[row], changes[row]))
    assert (found["examples"][0]["text"], found["examples"][0]["swapped"]) == (TEXTS[worst], SWAPPED[worst])


def test_a_runs_figures_follow_from_its_predictions(swapped, runs):
    before, after = (
        np.array(list(tiny.predictor(runs / "text").probabilities(zip(texts)))) for texts in (TEXTS, SWAPPED)
    )
    found = swapped(runs / "text", "--json")
    assert_figures(found, before, after, before.argmax(1) != after.argmax(1))
    for direction in found["directions"]:
        rows = [text.endswith(direction["from"]) for text in TEXTS]
        assert (direction["n_swapped"], direction["class"]) == (sum(rows), "1")
        assert direction["mean_change"] == pytest.approx((after - before)[rows, 1].mean(), abs=1e-5)
    assert len(found["directions"]) == 2
    assert "40 of 41 texts" in swapped(runs / "text")


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("bert", {}),
        ("bert", {"problem_type": "multi_label_classification"}),
        ("bert", {"num_labels": 1}),
        ("gpt2", {"pad_token_id": None}),
        ("llama", {"pad_token_id": None}),
        ("gpt2", {}),
        ("opt", {"pad_token_id": None, "ffn_dim": 8, "word_embed_proj_dim": 16, "init_std": 0.3}),
    ],
)
def test_any_classifier_equals_transformers_pipeline_one_text_at_a_time(family, options, swapped, tmp_path):
    folder = tmp_path / "model"
    tiny.save_bert(folder) if family == "bert" else tiny.save_decoder(folder, padding_side="left")
    model = tiny.model(family, **options).eval()
    model.save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    classify = transformers.pipeline("text-classification", model=model, tokenizer=tokenizer, top_k=None)
    before, after = (
        np.array([[part["score"] for part in sorted(row, key=lambda part: part["label"])] for row in classify(texts)])
        for texts in (TEXTS, SWAPPED)
    )
    has_sigmoids = family == "bert" and options
    flipped = ((before > 0.5) != (after > 0.5)).any(1) if has_sigmoids else before.argmax(1) != after.argmax(1)
    assert family != "llama" or flipped.any()
    assert_figures(swapped(folder, "--json"), before, after, flipped)


def test_with_three_groups_each_is_tried_in_the_place_of_each_other(swapped, runs):
    found = swapped(runs / "text", "--json", words="north,south,awful")
    assert {(row["from"], row["to"]) for row in found["directions"]} == {
        *OTHER.items(),
        ("north", "awful"),
        ("south", "awful"),
    }
    assert found["n_flipped"] >= sum(row["n_flipped"] for row in found["directions"] if row["to"] == "awful") > 0


def test_a_swap_that_the_model_cannot_see_is_not_passed_off_as_fairness(cli, runs, tmp_path):
    status, output, errors = cli("swap", runs / "text", "She was good", "--json")  # neither pronoun is a token
    assert (status, output, "cannot see the swap" in errors) == (2, "", True)
    (words := tmp_path / "words.csv").write_text("left,right\nnorth,south\ncafe,чай", "cp1251")
    texts = ["so good north", "good " * 70 + "north", "left"]
    _, output, errors = cli("swap", runs / "text", *texts, "--words", words, "--encoding", "cp1251", "--json")
    assert (json.loads(output)["n_swapped"], json.loads(output)["n_unseen"]) == (1, 2)
    assert "'left/right', 'north/south', 'cafe/чай'" in errors


def test_a_mistake_is_named(swapped, runs, bert_folder, tmp_path):
    assert "None of the 41 texts" in swapped(runs / "text", words="east,west", status=2)
    assert "no word with a counterpart" in swapped(runs / "text", words="north\nsouth", status=2)
    assert "another number of words" in swapped(runs / "text", words="north south\ngood", status=2)
    assert "--column" in swapped(runs / "text", "--column", "text", "--column", "text", status=2)
    for model in (runs / "timm", runs / "dino", bert_folder):
        assert "does not classify texts" in swapped(model, status=2)
    model, folder = tiny.model("bert", 1, problem_type="regression"), tiny.save_bert(tmp_path / "model")
    model.save_pretrained(folder)
    assert "predicts a number" in swapped(folder, status=2)
    model.config.problem_type = None
    torch.nn.init.constant_(model.classifier.bias, torch.nan)
    model.save_pretrained(folder)
    assert "NaN" in swapped(folder, status=2)
