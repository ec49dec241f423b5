import copy

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import transformers
from PIL import Image

import fairattn
from fairattn import FairattnError, FairattnWarning, embed
from fairattn.data.loading import load_splits
from fairattn.experiments.recipes import load_recipe
from fairattn.models.build import build
from fairattn.support import console
from fairattn.training.encoding.backbone import Backbone
from fairattn.training.session import Session, start_accelerator
from fairattn.workflows import embed as embed_module
from tests import tiny

TEXTS = [text for text, _, _ in tiny.review_rows(9, 0.8, 0)]
CNN = {"layers": (1, 1, 1, 1), "channels": (8, 8, 8, 8)}


def close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-5)


def pictures(count=5):
    random = np.random.default_rng(0)
    return [Image.fromarray(random.integers(256, size=(20 + n, 24, 3), dtype=np.uint8)) for n in range(count)]


def beside_a_tokenizer(model, folder):
    tiny.save_bert(folder)
    transformers.AutoTokenizer.from_pretrained(folder, model_input_names=["input_ids"]).save_pretrained(folder)
    model.save_pretrained(folder)
    return folder


def other(kind, **sizes):
    return transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes)).eval()


def saved(model, folder):
    model.save_pretrained(folder)
    transformers.BitImageProcessor().save_pretrained(folder)
    return folder


_SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
TEXT_FOLDERS = {
    "bert": tiny.save_bert,
    "modernbert": lambda folder: beside_a_tokenizer(tiny.model("modernbert"), folder),
    "mpnet": lambda folder: beside_a_tokenizer(other("mpnet", vocab_size=30, **_SIZES), folder),
    "t5": lambda folder: beside_a_tokenizer(other("t5", vocab_size=30, d_model=8, d_ff=8, num_layers=1), folder),
    "gpt2": lambda folder: tiny.save_decoder(folder, "gpt2", "left"),
    "llama": lambda folder: tiny.save_decoder(folder, "llama", "right"),
}
IMAGE_FOLDERS = {
    "dinov2": tiny.save_dinov2,
    "vit": lambda folder: saved(tiny.model("vit"), folder),
    "resnet": lambda folder: saved(other("resnet", embedding_size=4, hidden_sizes=[8], depths=[1]), folder),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embed")
    tiny.write_reviews(folder / "reviews", (12, 8, 8))
    tiny.write_pictures(folder / "pictures", 20)
    return folder


def trainers(recipe, folder, model=None):
    """The training inputs, and what a run infers their groups from."""
    recipe = load_recipe(recipe, ["model.debias=false", "model.freeze=all", "train.cache=false"])
    splits = load_splits(recipe.data)
    session = Session(start_accelerator(recipe.train, folder), recipe.train, folder)
    try:
        backbone = Backbone("", *build(recipe.model, recipe.data, splits, model), session)
        backbone.connect("train", splits.train)
        return [splits.train.inputs.get(row) for row in range(len(splits.train))], backbone.embeddings("train").numpy()
    finally:
        session.meter.close()


@pytest.mark.parametrize("family", TEXT_FOLDERS)
def test_a_text_gives_the_mean_of_its_tokens_as_if_it_were_alone(family, tmp_path, files):
    folder = TEXT_FOLDERS[family](tmp_path / "model")
    model, tokenizer = (kind.from_pretrained(folder) for kind in (transformers.AutoModel, transformers.AutoTokenizer))
    encoder = model.encoder if family == "t5" else model
    with torch.no_grad():
        alone = np.stack([encoder(tokenizer(t, return_tensors="pt").input_ids)[0][0].mean(0) for t in TEXTS])
    found = embed(folder, TEXTS, batch_size=4)
    assert found.dtype == np.float32
    close(found, alone)
    close(embed(model, iter(TEXTS)), alone)
    if family != "t5":
        texts, expected = trainers(tiny.text_recipe(files / "reviews", folder), tmp_path)
        close(embed(folder, texts), expected)


@pytest.mark.parametrize("family", IMAGE_FOLDERS)
def test_a_hugging_face_image_model_gives_what_the_trainer_does(family, tmp_path, files):
    folder = IMAGE_FOLDERS[family](tmp_path / "model")
    recipe = {"data": {"name": "folder", "root": str(files / "pictures"), "image_size": 28}}
    images, expected = trainers(recipe | {"model": {"name": str(folder)}}, tmp_path)
    close(embed(folder, images, image_size=28, batch_size=5), expected)
    if family != "vit":  # whose positions are resampled only when it is loaded by name
        close(embed(transformers.AutoModel.from_pretrained(folder), images, image_size=28), expected)


@pytest.mark.parametrize("family", ["timm-vit", "timm-dinov2", "timm-siglip", "cnn"])
def test_so_does_a_timm_model_with_its_head_or_without(family, tmp_path, files):
    model = timm.create_model("resnet18", num_classes=2, **CNN) if family == "cnn" else tiny.model(family, 2)
    recipe = {"data": {"name": "folder", "root": str(files / "pictures"), "image_size": 16}}
    images, expected = trainers(recipe, tmp_path, model)
    close(embed(model, images, image_size=16, batch_size=1), expected)
    model.reset_classifier(0)
    close(embed(model, images, image_size=16), expected)


def test_a_picture_gives_the_class_token_beside_the_mean_patch_without_registers():
    model, images = tiny.model("timm-dinov2").eval(), [image.resize((16, 16)) for image in pictures()]
    settings = timm.data.resolve_model_data_config(model) | {"input_size": (3, 16, 16), "crop_pct": 1}
    with torch.no_grad():
        tokens = model.forward_features(torch.stack([*map(timm.data.create_transform(**settings), images)]))
    close(embed(model, images), torch.cat([tokens[:, 0], tokens[:, 5:].mean(1)], 1))


def test_a_timm_name_is_loaded_with_its_pretrained_weights(monkeypatch):
    model, asked = timm.create_model("resnet18", num_classes=0, **CNN), []
    monkeypatch.setattr(timm, "create_model", lambda name, **options: asked.append((name, options)) or model)
    close(embed("timm/resnet18.a1_in1k", pictures(2)), embed(model, pictures(2)))
    assert asked == [("resnet18.a1_in1k", {"pretrained": True, "num_classes": 0})]


def test_clip_reads_whichever_it_is_given(tmp_path):
    towers = {"text_config": _SIZES | {"vocab_size": 30}, "vision_config": _SIZES | {"image_size": 8, "patch_size": 4}}
    model = other("clip", **towers)
    folder = beside_a_tokenizer(model, tmp_path)
    assert embed(model, pictures()).shape == (5, 16)
    close(embed(folder, TEXTS)[:1], embed(model, TEXTS[:1], tokenizer=folder))
    assert len(embed(folder, pictures())) == 5
    with pytest.raises(FairattnError, match="is no file"):
        embed(model, ["gone.png"])


def test_an_encoder_without_a_limit_on_length_reads_texts(bert_folder):
    model = other("xlnet", vocab_size=30, d_model=16, n_layer=1, n_head=2, d_inner=8)
    assert embed(model, ["see good.png", *TEXTS], tokenizer=bert_folder).shape == (10, 16)


def test_a_run_reads_inputs_as_it_was_trained_to(runs):
    for name, inputs, width in (("text", TEXTS, 16), ("timm", pictures(), 32), ("dino", pictures(), 32)):
        found = embed(runs / name, inputs)
        assert found.shape == (len(inputs), width)
        close(embed(fairattn.load(runs / name), inputs, batch_size=1), found)
    close(found, embed(runs / "dinov2", pictures(), image_size=32))  # that run froze the encoder


def test_any_container_gives_the_same_rows(bert_folder, tmp_path):
    model = transformers.AutoModel.from_pretrained(bert_folder)
    expected = embed(model, TEXTS)
    for inputs in (pd.Series(TEXTS, index=range(9, 0, -1)), np.array(TEXTS), pd.DataFrame({"text": TEXTS})):
        close(embed(model, inputs), expected)
    pairs = pd.DataFrame({"premise": TEXTS, "hypothesis": TEXTS[::-1]})
    with torch.no_grad():
        first = model(**transformers.AutoTokenizer.from_pretrained(bert_folder)(*pairs.iloc[0], return_tensors="pt"))
    close(embed(model, pairs)[0], first[0][0].mean(0))
    close(embed(model, zip(TEXTS, TEXTS[::-1], strict=True)), embed(model, pairs))
    assert np.isfinite(embed(model, ["", "good \ud800"])).all()

    model, images, paths = tiny.model("timm-vit"), pictures(3), [tmp_path / f"{n}.png" for n in range(3)]
    for image, path in zip(images, paths, strict=True):
        image.save(path)
    close(embed(model, [paths[0], str(paths[1]), images[2].convert("RGBA")]), embed(model, images))


def test_a_generator_is_read_a_block_at_a_time_and_sorted_within_it(bert_folder, monkeypatch, capsys):
    model, drawn, seen = transformers.AutoModel.from_pretrained(bert_folder), [], []
    expected = embed(model, TEXTS)
    monkeypatch.setattr(embed_module, "BATCHES_SORTED_TOGETHER", 2)
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_LOG_LINES", 0)
    model.embeddings.register_forward_hook(lambda _, __, tokens: seen.append((len(drawn), tokens.shape[1])))
    close(embed(model, (drawn.append(text) or text for text in TEXTS), batch_size=2), expected)
    lengths = [sorted(len(text.split()) + 2 for text in TEXTS[start : start + 4]) for start in (0, 4)]
    assert seen[:4] == [(4, lengths[0][3]), (4, lengths[0][1]), (8, lengths[1][3]), (8, lengths[1][1])]
    assert capsys.readouterr().err.splitlines()[-1] == "embedding: 9"


def test_a_given_model_its_tokenizer_and_the_random_state_are_left_as_they_were(tmp_path):
    folder = tiny.save_decoder(tmp_path, "gpt2", "left")
    model = tiny.debias(transformers.AutoModelForSequenceClassification.from_pretrained(folder)).train()
    model.transformer.drop.eval()
    tokenizer, state = transformers.AutoTokenizer.from_pretrained(folder), copy.deepcopy(model.state_dict())
    modes, random = [module.training for module in model.modules()], torch.get_rng_state()
    close(embed(model, TEXTS, tokenizer=tokenizer), embed(model, TEXTS, batch_size=1))
    embed(folder, TEXTS)
    torch.testing.assert_close(model.state_dict(), state, atol=0, rtol=0)
    assert [module.training for module in model.modules()] == modes
    assert (model.config.pad_token_id, tokenizer.pad_token, tokenizer.padding_side) == (None, None, "left")
    assert torch.get_rng_state().equal(random)


def test_a_model_in_half_precision_gives_float32():
    model = tiny.model("timm-vit")
    expected, found = embed(model, pictures()), embed(model.bfloat16(), pictures())
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, atol=0.2)


def test_what_is_cut_or_left_out_is_said(bert_folder):
    with pytest.warns(FairattnWarning, match="1 of 2 texts were cut to 5 tokens. Raise max_length"):
        found = embed(bert_folder, ["the film was", "the film was good"], max_length=5)
    close(found[0], found[1])
    with pytest.warns(FairattnWarning, match="cut to 64 tokens. The encoder has no positions"):
        embed(bert_folder, ["so " * 99], max_length=500)
    with pytest.warns(FairattnWarning, match="Left out: image_size, since the encoder reads texts"):
        embed(bert_folder, TEXTS, image_size=98)


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ("good", {}, "a single text"),
        ([], {}, "no inputs"),
        ({"good", "bad"}, {}, "are a set"),
        (pd.DataFrame([["a", "b", "c"]]), {}, "Pass one column"),
        (pd.Series(["good", None]), {}, "Row 1 of the inputs is missing"),
        ([("good", "bad"), ("good", pd.NA)], {}, "Row 1 of the inputs is missing"),
        (iter(["good", 7]), {}, "Row 1 of the inputs holds a"),
        (["good", ("good", "bad")], {}, "Row 1 of the inputs has 2 texts"),
        ([["the", "film", "was"]], {}, "Row 0 of the inputs has 3 texts"),
        (pictures(1), {}, "inputs are pictures, and the encoder reads texts"),
        (TEXTS, {"batch_size": 0}, "batch_size cannot be 0"),
        (TEXTS, {"max_length": 9.5}, "max_length cannot be 9.5"),
        (TEXTS, {"device": "gpu"}, "Cannot use the device 'gpu'"),
        (TEXTS, {"tokenizer": str.split}, "The tokenizer is a"),
    ],
)
def test_bad_texts_and_options_are_named(bert_folder, inputs, options, message):
    with pytest.raises(FairattnError, match=message):
        embed(bert_folder, inputs, **options)


def test_bad_pictures_and_encoders_are_named(bert_folder, tmp_path):
    model, good, cut = tiny.model("timm-vit"), tmp_path / "good.png", tmp_path / "cut.png"
    pictures(1)[0].save(good)
    cut.write_bytes(good.read_bytes()[:200])
    broken = tiny.model("timm-vit")
    broken.norm.bias.data[0] = np.nan
    with Image.open(cut) as lazy:
        for encoder, inputs, options, message in [
            (model, [good, cut], {}, r"picture in row 1 \(.*cut.png'\): .*truncated.*leave the row out"),
            (model, [good, lazy], {}, "picture in row 1: .*truncated"),
            (model, TEXTS, {}, "reads pictures, and row 0 .* is no file"),
            (model, np.zeros((2, 8, 8, 3), np.uint8), {}, "PIL.Image.fromarray"),
            (model, [good], {"image_size": 20}, "does not run on pictures of 20 pixels"),
            (broken, [good], {}, "gives NaN"),
            (bert_folder, [str(good)], {}, "inputs are pictures"),
            (tiny.model("bert"), TEXTS, {}, "pass tokenizer="),
            (tmp_path, TEXTS, {}, "Cannot load the model"),
            (TEXTS, TEXTS, {}, "The encoder is a list"),
        ]:
            with pytest.raises(FairattnError, match=message):
                embed(encoder, inputs, **options)
    model.patch_embed.register_forward_hook(lambda *_: pytest.fail("A wrong path must be found before any work."))
    with pytest.raises(FairattnError, match="row 1 "):
        embed(model, [good, tmp_path / "gone.png"], batch_size=1)
