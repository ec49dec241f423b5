import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
import timm
import torch
import transformers

import fairattn
from fairattn.data.inputs import Pictures
from fairattn.data.sources.folders import pictures_in
from fairattn.generative import distributed_scores
from fairattn.generative.scoring.encoder import ImageEncoder
from tests import tiny

GENERATED = ("--generated", "narrow.npy", "--generated", "wide.npy")


@pytest.fixture
def arrays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noise = np.random.default_rng(0).normal(size=(4, 600, 2))
    found = {"a": noise[0] + (1, 0), "b": noise[1, :400] - (1, 0), "narrow": noise[2], "wide": noise[3] * (2**0.5, 1)}
    for name, values in found.items():
        np.save(name, values)
    return found


def scored(cli, *arguments):
    status, output, errors = cli("score", *arguments, "--json")
    assert status == 0, errors
    return json.loads(output)


def test_it_ranks_and_warns_where_the_two_fids_disagree(arrays, cli):
    found = scored(cli, "a.npy", "b.npy", *GENERATED)
    assert {key: order[0] for key, order in found["rankings"].items()} == {
        "fid_avg": "narrow", "fid_all": "wide", "kid_avg": "wide", "kid_all": "wide"
    }  # fmt: skip
    assert (
        found["generators"]["wide"]["kid_all"] == distributed_scores([arrays["a"], arrays["b"]], arrays["wide"]).kid_all
    )
    _, output, errors = cli("score", "a.npy", "b.npy", *GENERATED, "--barycenter")
    assert "the average prefers 'narrow' to 'wide'" in errors
    assert "an unnamed encoder" in output
    assert not scored(cli, "a.npy", *GENERATED)["warnings"]


def test_a_server_gets_from_summaries_what_it_would_from_the_features(arrays, cli, tmp_path):
    wanted = scored(cli, "a.npy", "b.npy", *GENERATED, "--kernel", "gaussian", "--encoder", "mine", "--barycenter")
    for name in "ab":
        scored(
            cli,
            f"{name}.npy",
            *GENERATED,
            "--kernel",
            "gaussian",
            "--encoder",
            "mine",
            "--summary",
            f"{name}.safetensors",
        )
        assert (tmp_path / f"{name}.safetensors").stat().st_size < 2000
    for path in tmp_path.glob("*.npy"):
        path.unlink()
    found = scored(cli, "a.safetensors", "b.safetensors", "--barycenter")
    assert found["generators"] == {name: own | {"kid_all": None} for name, own in wanted["generators"].items()}
    assert found["encoder"]["name"] == "mine"
    assert "ranks exactly as KID-avg" in cli("score", "a.safetensors", "b.safetensors")[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([*GENERATED, "--encoder", "other"], "encoders"),
        ([*GENERATED, "--kernel", "gaussian"], "kernels"),
        (GENERATED[:2], "generators"),
        ([*GENERATED[:2], "--generated", "redrawn/wide.npy"], "different samples"),
    ],
)
def test_summaries_that_do_not_compare_are_refused(options, message, arrays, cli, tmp_path):
    (tmp_path / "redrawn").mkdir()
    np.save("redrawn/wide", np.random.default_rng(1).normal(size=(600, 2)) * (2**0.5, 1))
    scored(cli, "a.npy", *GENERATED, "--summary", "a.safetensors")
    scored(cli, "b.npy", *options, "--summary", "b.safetensors")
    status, _, errors = cli("score", "a.safetensors", "b.safetensors")
    assert (status, message in errors) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["named.safetensors", *GENERATED], "do not compare"),
        (["pickled.npy", *GENERATED], "Cannot read"),
        (["cut.npy", *GENERATED], "Cannot read"),
        (["a.npy", "a.npy", *GENERATED], "twice"),
        (["a.npy", *GENERATED, "--summary", "b.npy"], "did not write"),
        (["a.npy", *GENERATED, "--weights", "half"], "Cannot read --weights"),
        (["a.npy"], "--generated"),
        (["nowhere", *GENERATED], "does not exist"),
    ],
)
def test_mistakes_get_one_message(arguments, message, arrays, cli, tmp_path):
    safetensors.numpy.save_file({"features": arrays["a"]}, "named.safetensors", {"encoder": "theirs"})
    np.save("pickled", np.array([{}, {}]))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:500])
    status, _, errors = cli("score", *arguments)
    assert (status, message in errors) == (2, True), errors


def test_folders_are_divided_by_folder_or_column(runs, cli, tmp_path):
    light = shutil.copytree(runs / "pictures" / "light", tmp_path / "copy")
    options = (runs / "pictures", "--generated", light, "--encoder", runs / "timm")
    found = scored(cli, *options, "--by", "folder")
    dark, same = found["generators"]["copy"]["clients"]
    assert (dark["name"], dark["n"], same["name"]) == ("dark", 40, "light")
    assert same["fid"] < 1e-4 * dark["fid"]
    by_site = scored(cli, *options, "--by", "site")
    assert [client["name"] for client in by_site["generators"]["copy"]["clients"]] == ["a", "b"]
    assert by_site["generators"]["copy"]["fid_all"] == pytest.approx(found["generators"]["copy"]["fid_all"], rel=1e-4)
    assert scored(cli, *options, "--image-size", 16)["encoder"] == found["encoder"]


def test_encoders_give_their_librarys_own_features(runs, tmp_path, monkeypatch):
    pictures = Pictures([str(path) for path in pictures_in(runs / "pictures")[:3]])
    transformers.ResNetModel(transformers.ResNetConfig(embedding_size=4, hidden_sizes=[6], depths=[1])).save_pretrained(
        tmp_path / "resnet"
    )
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, **options: create(name, **options | {"pretrained": False}))
    references = {
        runs / "dinov2": lambda model, pixels: model(pixels).pooler_output,
        tmp_path / "resnet": lambda model, pixels: model(pixels).pooler_output.flatten(1),
        "test_resnet": lambda model, pixels: model.forward_features(pixels).mean((2, 3)),
        runs / "timm": lambda model, pixels: model.forward_head(model.forward_features(pixels), pre_logits=True),
    }
    fingerprints = set()
    for name, reference in references.items():
        encoder = ImageEncoder(str(name), None if name == runs / "timm" else 28)
        with torch.no_grad():
            wanted = reference(encoder.model, encoder.steps([pictures.get(row) for row in range(3)])["pixel_values"])
        np.testing.assert_allclose(encoder(pictures), wanted, atol=1e-5)
        fingerprints.add(encoder.fingerprint)
    assert len(fingerprints) == 4
    with pytest.raises(fairattn.FairattnError, match="pictures"):
        ImageEncoder(str(tiny.save_bert(tmp_path / "bert")))


def test_a_second_generator_is_not_taken_for_a_client(arrays, cli):
    for words in (["--generated", "narrow.npy"], ["--generated=narrow.npy"]):
        assert "Repeat --generated" in cli("score", "a.npy", *words, "wide.npy")[2]


def test_a_kernel_that_sees_nothing_is_reported(arrays, cli):
    assert "Raise the bandwidth" in cli("score", "a.npy", *GENERATED, "--kernel", "gaussian", "--bandwidth", 1e-6)[2]


def test_summaries_of_samples_that_differ_only_in_spread_do_not_combine(arrays, cli):
    for name, scale in (("a", 1), ("b", 5)):
        np.save("model", scale * (arrays["narrow"] - arrays["narrow"].mean(0)))
        scored(cli, f"{name}.npy", "--generated", "model.npy", "--summary", f"{name}.safetensors")
    assert "different samples" in cli("score", "a.safetensors", "b.safetensors")[2]


@pytest.mark.parametrize("family", ["ViTForImageClassification", "ViTMAEModel"])
def test_two_loads_of_an_encoder_agree(family, tmp_path):
    kind = getattr(transformers, family)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    kind(kind.config_class(image_size=16, patch_size=4, initializer_range=0.5, **sizes)).save_pretrained(
        tmp_path / "vit"
    )
    pictures = Pictures(list(map(str, pictures_in(tiny.write_pictures(tmp_path / "pictures", 4)))))
    first, second = (ImageEncoder(str(tmp_path / "vit")) for _ in range(2))
    assert first.fingerprint == second.fingerprint
    np.testing.assert_allclose(first(pictures), second(pictures), atol=1e-4)
