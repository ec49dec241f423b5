import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from benchmarks.sessions import scratch_session
from fairattn import FairattnError, train
from fairattn.data.loading import load_splits
from fairattn.experiments.baselines.ddb import amplifier, generated
from fairattn.experiments.baselines.ddb import method as ddb
from fairattn.experiments.recipes import load_recipe
from fairattn.generative import diffusion, pictures
from fairattn.generative.config import DiffusionConfig
from fairattn.models.classifier import Output
from fairattn.support import extras
from fairattn.training.checkpoints import Checkpoints
from fairattn.training.classification import Objective
from fairattn.training.config import TrainConfig
from fairattn.training.encoding import cache
from fairattn.training.learner import Batch
from tests import tiny
from tests.tiny import changed


@pytest.fixture
def recipe(tmp_path):
    short = ("train.epochs=1", "method.amplifier_epochs=2", "model.options.depth=1")
    plain = tiny.image_recipe(tiny.write_pictures(tmp_path / "pictures", 40))
    return changed(plain, "method.name=ddb", *tiny.DDB, *short)


def prepared(monkeypatch, losses, missed, **settings):
    """The method after an amplifier with these losses, on rows of alternating class."""
    found = {
        f"{split} {key}": values
        for split in ("train", "validation")
        for key, values in (("losses", losses), ("missed", missed))
    }
    monkeypatch.setattr(ddb, "amplifier_losses", lambda *_: found)
    warnings = []
    stages = SimpleNamespace(
        labels=lambda *_: torch.arange(len(losses)) % 2, details={}, class_count=2, classes="ab", warn=warnings.append
    )
    method = ddb.DDB(ddb.DDB.Config(**settings))
    stages.train = lambda _, learner: learner
    method.learner = method.run(stages)
    return method, " ".join(warnings)


@pytest.mark.parametrize("scale", [1, 37])
@pytest.mark.parametrize(
    ("high", "flag", "flagged", "message"),
    [
        (50, "auto", 50, ""),
        (120, "auto", 120, "every row that it misses is flagged"),
        (120, "outliers", 0, "method.flag=errors"),
        (0, "auto", 0, "that group is empty"),
        (700, "errors", 700, "no shortcut explains"),
    ],
)
def test_the_three_sigma_rule_and_its_limit(high, flag, flagged, message, scale, monkeypatch):
    missed = torch.arange(1000) < high
    method, warnings = prepared(monkeypatch, scale * torch.where(missed, 5, 0.01), missed, flag=flag)
    assert method.inferred_groups.train.tolist() == [2 * (row % 2) + (row < flagged) for row in range(1000)]
    assert message in warnings if message else not warnings


def test_a_flag_needs_both_a_miss_and_an_outlying_loss(monkeypatch):
    losses = torch.tensor([5.0] * 4 + [0.8] * 2 + [0.01] * 194)
    method, _ = prepared(monkeypatch, losses, (torch.arange(200) >= 2) & (losses > 0.5))
    assert torch.nonzero(method.inferred_groups.train % 2).flatten().tolist() == [2, 3]


@pytest.mark.parametrize("scaling", [False, True])
def test_recipe_two_weights_by_the_ratio_of_losses(scaling, monkeypatch):
    biased = torch.tensor([0.1, 2.0, 4.0, 0.5])
    method, _ = prepared(monkeypatch, biased, biased > 1, recipe=2, scaling=scaling)
    logits, labels = torch.randn(4, 2, requires_grad=True), torch.arange(4) % 2
    own = F.cross_entropy(logits, labels, reduction="none")
    b, d = (part / (part.view(2, 2).amax(0).repeat(2) if scaling else 1) for part in (biased, own.detach()))
    found, wanted = (
        method.learner.loss(Batch(torch.arange(4), {}, labels), Output(logits, logits)),
        (b / (b + d) * own).mean(),
    )
    torch.testing.assert_close(
        [found, *torch.autograd.grad(found, logits)], [wanted, *torch.autograd.grad(wanted, logits)]
    )


def test_recipe_two_draws_classes_equally_after_an_amplifier_that_did(monkeypatch):
    method, _ = prepared(monkeypatch, torch.ones(3), torch.arange(3) < 1, recipe=2, space="features")
    assert method.learner.sampling_weights.tolist() == [0.75, 1.5, 0.75]


def test_no_real_picture_reaches_the_amplifiers_optimiser(recipe, tmp_path, monkeypatch):
    forward, seen = Objective.forward, {}

    def watch(self, loaded):
        stage = "final" if isinstance(self.method, ddb.LossRatio) else "amplifier"
        seen.setdefault(stage, set()).update(row.numpy().tobytes() for row in loaded[0].inputs["pixel_values"])
        return forward(self, loaded)

    monkeypatch.setattr(Objective, "forward", watch)
    recipe = changed(recipe, "method.recipe=2", "method.diffusion.size=16")  # so that shrinking changes no picture
    train(changed(recipe, "method.amplifier_data=real"), out=tmp_path / "control")
    assert seen["amplifier"] == seen["final"]
    real = seen.pop("amplifier")
    train(recipe, out=tmp_path / "run")
    assert len(seen["amplifier"]) == len(list((tmp_path / "run" / "generated").rglob("*.png"))) == 8
    assert not seen["amplifier"] & real

    for path in (tmp_path / "pictures").rglob("*.png"):
        Image.open(path).rotate(180).save(path)
    train(changed(recipe, f"method.generated={tmp_path / 'run' / 'generated'}"), out=tmp_path / "other")
    amplifiers = (Checkpoints(tmp_path / name / "checkpoints").latest("amplifier").tensors for name in ("run", "other"))
    torch.testing.assert_close(*amplifiers, atol=0, rtol=0)
    next((tmp_path / "run" / "generated").rglob("*.png")).unlink()
    with pytest.raises(FairattnError, match="different files for its method"):
        train(changed(recipe, f"method.generated={tmp_path / 'run' / 'generated'}"), out=tmp_path / "other")


def test_the_diffusion_model_resumes_is_reused_and_is_charged_to_each_run(recipe, tmp_path, monkeypatch):
    first = train(recipe, out=tmp_path / "first")
    assert set(first.record["method"]["generated"]["classes"]["dark"]) == {"fid", "kid"}
    (entry,) = cache.entries()
    assert (entry["title"], entry["filled"], cache.clear(entry["key"])) == ("diffusion model", 1, True)
    with tiny.stopping_at("diffusion", 2):
        train(recipe, out=tmp_path / "broken")
    resumed = train(recipe, out=tmp_path / "broken")
    assert resumed.record["resumed_from_step"] == 2
    assert (resumed.path / "samples.png").read_bytes() == (first.path / "samples.png").read_bytes()
    tiny.assert_same_weights(first.path, resumed.path)

    monkeypatch.setattr(diffusion.UNet2DModel, "forward", None)
    other = train(changed(recipe, "train.seed=1", "method.recipe=2"), out=tmp_path / "other")
    paid = [
        [stage for stage in run.cost["stages"] if stage["name"] in ("diffusion", "sampling")]
        for run in (resumed, other)
    ]
    assert paid[0] == paid[1]
    assert [stage["flops"] > 0 and not stage["shared"] for stage in paid[1]] == [True, True]
    assert other.record["resumed_from_step"] is None


def test_the_papers_schedule_and_guidance():
    paper = load_recipe("waterbirds/ddb").method.diffusion
    assert float(diffusion.make_scheduler(paper).alphas_cumprod[-1]) == pytest.approx(6.9e-7, rel=0.01)

    def ideal(noisy, time, labels):
        """For data whose every pixel is 0.2 in class 0, and -0.1 without a class."""
        kept = diffusion.make_scheduler(DiffusionConfig()).alphas_cumprod[time]
        clean = torch.where(labels == 0, 0.2, -0.1)[:, None, None, None]
        return SimpleNamespace(sample=(kept.sqrt() * noisy - clean) / (1 - kept).sqrt())

    for guidance, level in ((0, 0.2), (1, 0.5), (2, 0.8)):
        found = diffusion.denoise(
            ideal, DiffusionConfig(guidance=guidance, sampling_steps=4), torch.randn(2, 3, 4, 4), 0, 1
        )
        np.testing.assert_allclose(found, (level + 1) * 127.5, atol=0.51)


def test_a_diffusion_model_learns_a_planted_shortcut_and_the_flags_find_its_exceptions(tmp_path):
    small = ["method.diffusion={size: 2, channels: [8], steps: 150, batch_size: 32, lr: 0.01, per_class: 100}"]
    data = [f"data.root={tiny.write_mnist(tmp_path / 'mnist', 2000, 100)}", "data.image_size=4", "train.epochs=1"]
    result = train(load_recipe("colored_mnist/ddb", [*data, *small]).to_dict(), out=tmp_path / "run")
    flagged = pd.read_csv(result.path / "inferred-groups.csv").query("split == 'train'").group.to_numpy() % 2 == 1
    rows = load_splits(load_recipe(result.path / "recipe.yaml").data).train
    exceptions = rows.sensitive["colour"] != np.array(["red", "blue"])[rows.labels]
    assert exceptions.sum() > 10
    assert (flagged != exceptions).sum() <= 2


@pytest.fixture
def on_features(recipe):
    return changed(recipe, *tiny.DDB_ON_FEATURES)


def test_a_diffusion_model_of_vectors_learns_each_class_and_guidance_parts_them():
    labels = (np.arange(1000) < 100).astype(int)
    values = (np.random.default_rng(0).normal(size=(1000, 2)) + np.outer(labels - 0.5, [2, 0])).astype(np.float32)
    sizes = {"channels": (32,), "blocks": 2, "steps": 400, "batch_size": 128, "lr": 0.005, "per_class": 600}
    with scratch_session(TrainConfig()) as session:
        drawn = [
            generated.generated_rows(session, DiffusionConfig(**sizes, guidance=w), values, labels, 2) for w in (0, 2)
        ]
    plain, guided = (rows.reshape(2, -1, 2) for rows, _ in drawn)
    np.testing.assert_allclose(plain.mean(1), [[-1, 0], [1, 0]], atol=0.3)
    np.testing.assert_allclose(plain.std(1), 1, atol=0.25)
    assert (abs(guided.mean(1)[:, 0]) > abs(plain.mean(1)[:, 0]) + 0.4).all()


def test_features_resume_inside_sampling_and_serve_both_recipes(on_features, tmp_path, monkeypatch):
    monkeypatch.setattr(generated, "ROWS_PER_PART", 3)
    first, calls, denoise = train(on_features, out=tmp_path / "first"), [], diffusion.denoise
    assert "samples.png" not in (first.path / "report.html").read_text()
    (entry,) = (own for own in cache.entries() if own["title"] == "diffusion model")
    cache.clear(entry["key"])

    def killed_in_the_second_part(*arguments, **options):
        calls.append(options["label"])
        if len(calls) == 2:
            raise KeyboardInterrupt
        return denoise(*arguments, **options)

    monkeypatch.setattr(diffusion, "denoise", killed_in_the_second_part)
    with pytest.raises(KeyboardInterrupt):
        train(on_features, out=tmp_path / "broken")
    resumed = train(on_features, out=tmp_path / "broken")
    train(changed(on_features, "method.recipe=2"), out=tmp_path / "other")
    assert calls == [0, 0, 0, 1, 1]
    assert resumed.record["method"]["generated"] == first.record["method"]["generated"]
    tiny.assert_same_weights(first.path, resumed.path)


def test_a_guessing_amplifier_passes_the_check_once_in_twenty():
    random, labels = torch.Generator().manual_seed(0), torch.tensor([0] * 300 + [1] * 60 + [2] * 40)
    guesses = torch.randint(3, (1000, len(labels)), generator=random)
    passed = [np.greater(*amplifier.against_chance(own != labels, labels, 3)) for own in guesses]
    assert 0.03 < np.mean(passed) < 0.07
    assert not np.greater(*amplifier.against_chance(labels != 0, labels, 3))


def test_an_amplifier_that_has_learned_nothing_stops_the_run(on_features, tmp_path, monkeypatch):
    monkeypatch.setattr(diffusion, "denoise", lambda _, __, noise, **___: torch.zeros_like(noise))
    with pytest.raises(FairattnError, match=r"is 50.0% on validation.*Raise method.diffusion.steps"):
        train(changed(on_features, "method.check_amplifier=true"), out=tmp_path / "run")
    assert not (tmp_path / "run" / "model").exists()


def test_groups_have_no_effect_and_the_amplifier_may_be_another_model(recipe, tmp_path):
    recipe = changed(recipe, f"method.amplifier={tiny.save_dinov2(tmp_path / 'dino')}", "method.diffusion.size=14")
    wanted = train(recipe, out=tmp_path / "intact")
    (tmp_path / "pictures" / "metadata.csv").unlink()
    shutil.rmtree(tmp_path / "cache")
    tiny.assert_same_weights(wanted.path, train(changed(recipe, "data.sensitive=null"), out=tmp_path / "deleted").path)


def test_any_class_name_is_a_folder_of_its_own(tmp_path):
    classes, labels = ["..", "a/b", "50%"], np.arange(6) // 2
    pictures.write_by_class(np.zeros((6, 2, 2, 3), np.uint8), labels, classes, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert np.bincount(pictures.read_by_class(tmp_path / "out", classes)[1]).tolist() == [2, 2, 2]


def test_mistakes_are_named(recipe, text_recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    for wrong, message in (
        (changed(text_recipe, "method.name=ddb"), "these data are texts. Try poe"),
        (changed(recipe, "method.diffusion.step=3"), "`method.diffusion.step`. Did you mean 'steps'"),
        (changed(recipe, "method.diffusion={size: 5, channels: [8, 8]}"), "multiple of 2"),
        (changed(recipe, f"method.generated={tmp_path / 'pictures' / 'dark'}"), "fewer than 2 pictures of the class"),
        (changed(recipe, "method.diffusion.sampling_steps=61"), "must divide 1,000"),
        (changed(recipe, "method.space=features"), "diffusion.size is used only with space=pixels"),
        (recipe, "pip install diffusers"),
    ):
        with pytest.raises(FairattnError, match=message):
            train(wrong, out=tmp_path / "run")


def test_a_class_of_few_pictures_is_named(recipe, tmp_path):
    with pytest.raises(FairattnError, match=r"fewer than 5 training pictures.*data.limit"):
        train(changed(recipe, "data.limit=8"), out=tmp_path / "run")
