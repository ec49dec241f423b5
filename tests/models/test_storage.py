import json
from functools import partial

import pytest
import torch
import transformers

from fairattn import DebiasedAttention, FairattnError, FairattnWarning, load, save
from fairattn.models.classifier import call
from tests import tiny
from tests.tiny import debias


def used(family, placement="last", **options):
    model = debias(tiny.model(family, **options), placement=placement, top_k=3)
    call(model, tiny.inputs(family))
    return model.eval()


@pytest.mark.filterwarnings("error::fairattn.FairattnWarning")
@pytest.mark.parametrize("placement", ["append", [1, 0]])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_saved_model_comes_back_the_same(family, placement, tmp_path):
    model = used(family, placement)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert type(loaded) is type(model)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)
    assert call(loaded, tiny.inputs(family)).equal(call(model, tiny.inputs(family)))
    assert {path.suffix for path in (tmp_path / "model").iterdir()} == {".json", ".safetensors"}


def test_statistics_keep_the_size_they_were_trained_at(tmp_path):
    model, inputs = debias(tiny.model("dinov2")), {"pixel_values": torch.randn(4, 3, 8, 8)}
    call(model, inputs)
    save(model, tmp_path / "model")
    assert call(load(tmp_path / "model"), inputs).equal(call(model.eval(), inputs))


def test_what_cannot_be_rebuilt_says_so_and_opens_with_a_base(tmp_path):
    make = partial(tiny.model, "timm-vit", act_layer="relu")  # the same weights fit, and the output differs
    model = debias(make()).eval()
    with pytest.warns(FairattnWarning, match="base="):
        save(model, tmp_path / "model")
    with pytest.raises(FairattnError, match="base="):
        load(tmp_path / "model")
    assert call(load(tmp_path / "model", base=make()), tiny.inputs("vit")).equal(call(model, tiny.inputs("vit")))
    with pytest.raises(FairattnError, match="architecture"):
        load(tmp_path / "model", base=make(depth=3))


def test_a_model_of_ones_own_opens_with_a_base(tmp_path):
    model = DebiasedAttention(8, 2)
    with pytest.warns(FairattnWarning):
        save(model, tmp_path / "model")
    torch.testing.assert_close(load(tmp_path / "model", base=DebiasedAttention(8, 2)).state_dict(), model.state_dict())


@pytest.mark.parametrize("family", ["bert", "vit", "dinov2"])
def test_from_pretrained_never_drops_the_debiasing_silently(family, tmp_path):
    model, inputs = used(family), tiny.inputs(family)
    with pytest.warns(FairattnWarning, match="fairattn.load"):
        model.save_pretrained(tmp_path / "theirs")
    assert call(load(tmp_path / "theirs"), inputs).equal(call(model, inputs))
    type(model).from_pretrained(tmp_path / "theirs").save_pretrained(tmp_path / "stripped")
    with pytest.raises(FairattnError, match="debiasing is lost"):
        load(tmp_path / "stripped")
    save(model, tmp_path / "ours")
    with pytest.raises(OSError):
        transformers.AutoModel.from_pretrained(tmp_path / "ours")


def test_saving_replaces_only_a_model(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FairattnError, match="new folder"):
        save(used("bert"), tmp_path)
    save(tiny.model("bert"), tmp_path / "model")
    (tmp_path / "model" / "notes.txt").write_text("mine")
    model = used("bert")
    save(model, tmp_path / "model")
    assert (tmp_path / "model" / "notes.txt").read_text() == "mine"
    torch.testing.assert_close(load(tmp_path / "model").state_dict(), model.state_dict())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored.update(format=99), "format 99.*Upgrade"),
        (lambda stored: stored["timm"].update(architecture="local-dir:elsewhere"), "no architecture"),
        (lambda stored: stored["timm"]["arguments"].update(checkpoint_path="weights.pt"), "checkpoint_path"),
        (lambda stored: stored.pop("debias"), "Restore"),
    ],
)
def test_a_changed_description_is_refused(change, message, tmp_path):
    save(used("timm-vit"), tmp_path / "model")
    path = tmp_path / "model" / "fairattn.json"
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored))
    with pytest.raises(FairattnError, match=message):
        load(tmp_path / "model")


def test_opening_a_folder_runs_none_of_its_code(tmp_path):
    save(used("bert"), tmp_path / "model")
    (tmp_path / "model" / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    path = tmp_path / "model" / "config.json"
    path.write_text(
        json.dumps(
            json.loads(path.read_text()) | {"auto_map": {"AutoConfig": "custom.Config", "AutoModel": "custom.M"}}
        )
    )
    assert type(load(tmp_path / "model")).__module__.startswith("transformers.")
    assert not (tmp_path / "ran").exists()
    (tmp_path / "model" / "fairattn.safetensors").write_bytes(b"cut")
    with pytest.raises(FairattnError, match="Restore"):
        load(tmp_path / "model")
