"""A model is run as its own files and its own library say."""

import json
import os
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import transformers
from huggingface_hub.errors import GatedRepoError
from PIL import Image

import fairattn
from fairattn import FairattnError
from fairattn.models import pretrained
from fairattn.models.pictures.own_pictures import image_preprocessing
from tests import tiny

TEXTS = ["good", "the film was so very poor", "so fine north", "the plot was very very very bad south"]
PICTURES = [Image.fromarray(p) for p in np.random.default_rng(0).integers(256, size=(3, 40, 52, 4), dtype=np.uint8)]


def by_pipeline(task, folder, inputs):
    found = transformers.pipeline(task, str(folder), device="cpu", dtype=torch.float32)(inputs, top_k=9)
    return [[each["score"] for each in sorted(row, key=lambda each: each["label"])] for row in found]


def predicted(folder, inputs):
    return fairattn.predict(folder, inputs).filter(like="probability").to_numpy()


def test_a_model_that_reads_its_last_place_is_padded_on_the_left(tmp_path):
    sizes = {"d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 16, "vocab_size": 30, "initializer_range": 0.5}
    transformers.XLNetForSequenceClassification(transformers.XLNetConfig(**sizes)).save_pretrained(
        tiny.save_bert(tmp_path / "xlnet")
    )
    run = fairattn.train(
        tiny.text_recipe(tiny.write_reviews(tmp_path / "rows"), tmp_path / "xlnet"), out=tmp_path / "run"
    )
    for folder in (tmp_path / "xlnet", run.path / "model"):
        np.testing.assert_allclose(
            predicted(folder, TEXTS), by_pipeline("text-classification", folder, TEXTS), atol=1e-5
        )


@pytest.mark.parametrize(
    "make",
    [
        lambda: transformers.MobileViTImageProcessor(size={"shortest_edge": 36}, crop_size=32),
        lambda: transformers.EfficientNetImageProcessor(size={"height": 32, "width": 32}),
        lambda: transformers.ConvNextImageProcessor(size={"shortest_edge": 384}),
    ],
)
def test_an_encoder_gets_what_its_image_processor_gives(make, tmp_path):
    (processor := make()).save_pretrained(tmp_path)
    model, rgb, flat = (
        tiny.model("vit"),
        [p.convert("RGB") for p in PICTURES],
        Image.new("RGB", (50, 50), (200, 90, 10)),
    )
    found = image_preprocessing(model, str(tmp_path), None)(rgb)["pixel_values"]
    torch.testing.assert_close(found, processor(rgb, return_tensors="pt")["pixel_values"])
    square = image_preprocessing(model, str(tmp_path), 20)
    square.save(tmp_path)
    for library in (processor, transformers.AutoImageProcessor.from_pretrained(tmp_path)):
        wanted = library([flat], return_tensors="pt")["pixel_values"][..., 5, 5]
        torch.testing.assert_close(square([flat])["pixel_values"][..., 5, 5], wanted, atol=1e-3, rtol=1e-3)


def test_a_repaired_bfloat16_picture_model_answers_as_its_library_does_and_exports(cli, tmp_path):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], num_labels=2)
    transformers.ResNetForImageClassification(config).bfloat16().save_pretrained(tmp_path / "own")
    transformers.ConvNextImageProcessor(size={"shortest_edge": 16}).save_pretrained(tmp_path / "own")
    settings = [f"model.encoder={tiny.save_dinov2(tmp_path / 'dino')}", "model.classes=[dark,light]"]
    run = fairattn.repair(
        tmp_path / "own", tiny.write_pictures(tmp_path / "rows", 40), settings=settings, out=tmp_path / "run"
    ).path
    assert cli("export", run)[0] == 0
    for folder in (run, run / "onnx"):
        np.testing.assert_allclose(
            predicted(folder, PICTURES), by_pipeline("image-classification", run / "model", PICTURES), atol=1e-4
        )


def test_a_timm_folder_is_an_encoder(tmp_path):
    model = timm.create_model("test_resnet", num_classes=5).eval()
    timm.models.save_for_hf(model, tmp_path / "own", safe_serialization=True)
    np.testing.assert_allclose(fairattn.embed(tmp_path / "own", PICTURES), fairattn.embed(model, PICTURES), atol=1e-5)
    result = fairattn.fit(tiny.write_pictures(tmp_path / "rows", 40), settings=[f"model.name={tmp_path / 'own'}"])
    assert result.model.num_classes == 2


@pytest.mark.parametrize("mode", ["cls_token", "mean_tokens", "max_tokens", "lasttoken"])
def test_a_sentence_encoder_has_its_own_pooling_prompt_and_length(mode, tmp_path):
    folder = tiny.save_bert(tmp_path / "own")
    (folder / "1_Pooling").mkdir()
    files = {
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": False, f"pooling_mode_{mode}": True},
        "sentence_bert_config.json": {"max_seq_length": 8},
        "config_sentence_transformers.json": {"prompts": {"query": "the plot "}, "default_prompt_name": "query"},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(folder),
        transformers.AutoModel.from_pretrained(folder),
    )
    rows = (tokenizer(f"the plot {text}", truncation=True, max_length=8, return_tensors="pt") for text in TEXTS)
    pool = {
        "cls_token": lambda t: t[0],
        "mean_tokens": lambda t: t.mean(0),
        "max_tokens": lambda t: t.amax(0),
        "lasttoken": lambda t: t[-1],
    }
    wanted = torch.stack([pool[mode](model(**row)[0][0]) for row in rows]).detach()
    np.testing.assert_allclose(fairattn.embed(folder, TEXTS), wanted, atol=1e-5)
    if mode == "cls_token":
        reviews = tiny.write_reviews(tmp_path / "rows")
        result = fairattn.fit(reviews, target="liked", settings=[f"model.name={folder}", "train.max_steps=2"])
        tested = pd.read_csv(result.path / "predictions.csv").filter(like="probability")
        np.testing.assert_allclose(predicted(result.path, pd.read_csv(reviews / "test.csv").text), tested, atol=5e-3)
        assert result.model.fairattn_usage.preprocessing.prompt == "the plot "


def test_the_encoder_of_a_t5_needs_no_decoder(tmp_path):
    model = transformers.T5EncoderModel(transformers.T5Config(vocab_size=30, d_model=16, d_ff=16, num_layers=1)).eval()
    model.save_pretrained(folder := tiny.save_decoder(tmp_path))
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS[1], return_tensors="pt")["input_ids"]
    np.testing.assert_allclose(fairattn.embed(folder, TEXTS)[1], model(tokens)[0][0].mean(0).detach(), atol=1e-5)


@pytest.mark.parametrize(("family", "longest"), [("bert", 64), ("roberta", 62), ("longformer", 62), ("mpnet", 62)])
def test_the_longest_text_allows_for_skipped_positions(family, longest):
    assert pretrained.longest_text(tiny.model(family), 999) == longest


def test_no_conversion_service_is_asked_and_a_gated_model_is_named_as_such():
    seen = []

    def refuse(*args, **kwargs):
        seen.append(os.environ.get("DISABLE_SAFETENSORS_CONVERSION"))
        raise OSError("401 Client Error") from GatedRepoError("no", response=mock.Mock(headers={}))

    with (
        mock.patch("transformers.AutoConfig.from_pretrained", refuse),
        pytest.raises(FairattnError, match="accept its terms"),
    ):
        fairattn.embed("someone/model", TEXTS)
    assert (seen, os.environ.get("DISABLE_SAFETENSORS_CONVERSION")) == (["1"], None)


def test_a_model_whose_classes_are_in_another_order_is_refused_with_that_order(runs, bert_folder, tmp_path):
    rows = pd.DataFrame(tiny.review_rows(500, 0.5, 9), columns=["text", "label", "region"])
    rows["label"] = 1 - fairattn.predict(runs / "plain-text", rows).probability_1.rank(pct=True).round().astype(int)
    options = {"out": tmp_path / "run", "settings": [f"model.encoder={bert_folder}"]}
    with pytest.raises(FairattnError, match=r"model\.classes=\[1,0\]"):
        fairattn.repair(runs / "plain-text", rows, **options)
    options["settings"].append("model.classes=[1,0]")
    assert fairattn.repair(runs / "plain-text", rows, **options).record["test"]["accuracy"] > 0.8
