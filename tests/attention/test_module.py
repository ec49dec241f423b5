import copy

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from pytorch_metric_learning.losses import SupConLoss
from pytorch_metric_learning.reducers import DoNothingReducer

from fairattn import DebiasedAttention, FairattnError, FairattnWarning, alignment_loss
from fairattn.attention.alignment import supervised_contrastive
from fairattn.attention.config import DebiasConfig
from fairattn.attention.module import EncoderBlock
from fairattn.attention.normalization import TokenLayout
from tests.attention import dense

pytestmark = pytest.mark.filterwarnings("ignore:The alignment term was not added")
LABELS = torch.tensor([0, 1, 0, 1, 2, 0])
PADDED = torch.arange(7) < torch.tensor([7, 3, 5, 1, 7, 4])[:, None]
FULL = torch.ones(6, 7, dtype=torch.bool)
CLOSE = {"atol": 1e-5, "rtol": 1e-5}


def reference(module, x, real, top_k, statistics="position", **options):
    layout = module.debiaser.layout
    v = module.value(x)
    options |= {"per_position": bool(layout.grid) and statistics == "position", "prefix": layout.prefix}
    output, weights = dense.attention(module.query(x), module.key(x), v, 2, real, **options)
    registers = range(layout.class_token, layout.prefix)
    project = module.debiaser.alignment and module.debiaser.alignment.project
    term = project and dense.alignment(
        weights, v, real, project, LABELS, top_k, class_token=layout.class_token, registers=registers
    )
    return module.output(output), term


@pytest.mark.parametrize("options", [{}, {"normalize": False}, {"absolute": False}, {"statistics": "shared"}])
@pytest.mark.parametrize(
    ("layout", "real", "top_k"),
    [
        ({}, PADDED, 2),
        ({}, PADDED, 9),  # more than there are tokens
        ({"grid": (2, 3)}, FULL, 2),
        ({"grid": (2, 2), "registers": 2}, FULL, 4),
        ({"grid": (2, 3), "class_token": False, "registers": 1}, FULL, 3),
    ],
)
def test_fused_path_equals_the_dense_one(layout, real, top_k, options):
    module = DebiasedAttention(8, 2, top_k=top_k, **layout, **options)
    x = torch.randn(6, 7, 8, requires_grad=True)
    output, term = module(x, real), alignment_loss(module, LABELS)
    wanted, wanted_term = reference(module, x, real, top_k, **options)
    torch.testing.assert_close((output[real], term), (wanted[real], wanted_term), **CLOSE)
    found = dense.gradients(output[real].square().mean() + term, module, x)
    torch.testing.assert_close(found, dense.gradients(wanted[real].square().mean() + wanted_term, module, x), **CLOSE)


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize("steps", [True, False])
@pytest.mark.parametrize(("grid", "real"), [(None, PADDED), ((2, 3), FULL)])
def test_class_token_path_equals_the_dense_block(grid, real, steps, frozen):
    block = EncoderBlock(8, 2, TokenLayout(grid), DebiasConfig(normalize=steps, absolute=steps))
    for parameter in block.attention_norm.parameters():
        torch.nn.init.normal_(parameter)
    x = torch.randn(6, 7, 8, requires_grad=not frozen)
    output, term = block.forward_class_token(x, real)[:, 0], alignment_loss(block, LABELS)
    attended, wanted_term = reference(
        block.attention, block.attention_norm(x), real, 2, normalize=steps, absolute=steps
    )
    wanted = (x + attended + block.mlp(block.mlp_norm(x + attended)))[:, 0]
    torch.testing.assert_close((output, term), (wanted, wanted_term), **CLOSE)
    extra = [] if frozen else [x]
    found = dense.gradients(output.square().mean() + term, block, *extra)
    torch.testing.assert_close(found, dense.gradients(wanted.square().mean() + wanted_term, block, *extra), **CLOSE)
    block.eval()
    torch.testing.assert_close(block.forward_class_token(x, real), block(x, real)[:, :1], **CLOSE)


@pytest.mark.parametrize("options", [{"normalize": False, "absolute": False}, {"statistics": "shared"}])
def test_a_light_block_equals_the_dense_one(options):
    config = DebiasConfig(block_head_size=3, block_mlp_ratio=0, **options)
    block, x = EncoderBlock(8, 2, TokenLayout((2, 3)), config), torch.randn(6, 7, 8)
    output, term = block.forward_class_token(x)[:, 0], alignment_loss(block, LABELS)
    attended, wanted_term = reference(block.attention, block.attention_norm(x), FULL, 2, **options)
    assert block.attention.key.weight.shape == (6, 8)
    torch.testing.assert_close((output, term), ((x + attended)[:, 0], wanted_term), **CLOSE)
    torch.testing.assert_close(block.eval().forward_class_token(x), block(x)[:, :1], **CLOSE)


def test_shared_statistics_serve_any_image_size_unchanged():
    module = DebiasedAttention(8, 2, grid=(2, 3), statistics="shared")
    module(torch.randn(6, 7, 8) * 3)
    x = torch.randn(6, 13, 8)
    norm, order = module.eval().debiaser.key_norm, torch.cat([torch.zeros(1, dtype=int), 1 + torch.randperm(12)])
    torch.testing.assert_close(module(x, grid=(3, 4))[:, order], module(x[:, order]), **CLOSE)
    assert norm.mean.shape == (2, 8)


@pytest.mark.parametrize(("grid", "statistics"), [(None, "position"), ((2, 3), "position"), ((2, 3), "shared")])
def test_running_statistics_follow_the_batch_and_serve_in_evaluation(grid, statistics):
    module, x = DebiasedAttention(8, 2, grid=grid, statistics=statistics), torch.randn(6, 7, 8)
    real = FULL if grid else PADDED
    trained = module(x, real)
    keys, norm = module.key(x).detach(), module.debiaser.key_norm
    by_position = grid and statistics == "position"
    samples = list(keys.transpose(0, 1)) if by_position else [keys[:, 0], keys[:, 1:][real[:, 1:]]]
    torch.testing.assert_close(norm.mean, 0.1 * torch.stack([part.mean(0) for part in samples]))
    torch.testing.assert_close(norm.var, 0.9 + 0.1 * torch.stack([part.var(0, unbiased=False) for part in samples]))
    for _ in range(200):
        module(x, real)
    torch.testing.assert_close(module.eval()(x, real)[real], trained[real], atol=1e-4, rtol=0)


def test_a_tiny_batch_uses_and_still_updates_the_running_statistics():
    module, x = DebiasedAttention(8, 2, grid=(2, 3)), torch.randn(2, 7, 8)
    evaluated = copy.deepcopy(module).eval()(x)
    torch.testing.assert_close(module(x), evaluated)
    torch.testing.assert_close(module.debiaser.key_norm.mean, 0.1 * module.key(x).mean(0))
    with pytest.warns(FairattnWarning, match="fewer than 4"):
        for _ in range(60):
            module(torch.randn(1, 7, 8))
    assert module.debiaser.key_norm.var.mean() > 0.2  # a single sample's own variance is 0


def test_statistics_are_resampled_for_another_image_size():
    module = DebiasedAttention(8, 2, grid=(2, 3))
    module(torch.randn(6, 7, 8) * 3)
    norm = module.debiaser.key_norm
    before = norm.mean.clone()
    module.eval()(torch.randn(1, 25, 8), grid=(4, 6))
    mean, var = norm.running_statistics()
    image = F.interpolate(before[1:].view(1, 2, 3, 8).permute(0, 3, 1, 2), (4, 6), mode="bicubic")
    torch.testing.assert_close(mean, torch.cat([before[:1], image.permute(0, 2, 3, 1).reshape(24, 8)]))
    assert var.min() > 0
    assert norm.mean.equal(before)
    module.train()(torch.randn(6, 25, 8))
    fresh = DebiasedAttention(8, 2, grid=(2, 3))
    fresh.load_state_dict(module.state_dict())
    assert fresh.debiaser.key_norm.mean.equal(norm.mean)
    with pytest.raises(FairattnError, match="10 tokens"):
        module(torch.randn(6, 10, 8))


@given(
    st.lists(st.integers(0, 3), min_size=5, max_size=16).filter(lambda labels: len(set(labels)) > 1), st.integers(0, 99)
)
def test_contrastive_loss_equals_pytorch_metric_learning(labels, seed):
    labels = torch.tensor(labels)
    embeddings = F.normalize(torch.randn(len(labels), 5, generator=torch.Generator().manual_seed(seed)).double(), dim=1)
    each = SupConLoss(0.07, reducer=DoNothingReducer())(embeddings, labels)["loss"]["losses"]
    wanted = each[torch.bincount(labels)[labels] > 1].mean()
    torch.testing.assert_close(supervised_contrastive(embeddings, labels, 0.07), wanted)


@pytest.mark.parametrize("size", [1, 4])
def test_no_positives_give_zero_with_a_zero_gradient(size):
    embeddings = torch.randn(size, 5, requires_grad=True)
    loss = supervised_contrastive(embeddings, torch.arange(size), 0.07)
    loss.backward()
    assert loss == 0
    assert not embeddings.grad.any()


def test_a_queue_gives_pairs_to_a_batch_that_has_none():
    module, labels = DebiasedAttention(8, 2, queue_size=6), torch.arange(4)
    module(torch.randn(4, 7, 8))
    assert alignment_loss(module, labels) == 0
    head = module.debiaser.alignment
    past = head.queue[-4:].clone()
    module(torch.randn(4, 7, 8))
    term = alignment_loss(module, labels)
    live = head.queue[-4:]
    logits = (live @ torch.cat([live, past]).T / 0.07).masked_fill(torch.eye(4, 8, dtype=torch.bool), -torch.inf)
    torch.testing.assert_close(term, F.cross_entropy(logits, labels + 4))
    assert head.queue_labels.tolist() == [2, 3, 0, 1, 2, 3]
    term.backward()
    assert module.value.weight.grad.any()


@pytest.mark.parametrize("cast", [False, True])
def test_half_precision_keeps_statistics_and_loss_in_float32(cast):
    module, x = DebiasedAttention(8, 2), torch.randn(6, 7, 8)
    wanted = copy.deepcopy(module)(x, PADDED)
    if cast:
        module, x = module.bfloat16(), x.bfloat16()
    with torch.autocast("cpu", torch.bfloat16, enabled=not cast):
        output, term = module(x, PADDED), alignment_loss(module, LABELS)
    assert (output.dtype, term.dtype) == (torch.bfloat16, torch.float32)
    assert module.debiaser.key_norm.var.dtype == torch.float32
    torch.testing.assert_close(output.float(), wanted, atol=0.05, rtol=0)


def test_misuse_of_the_alignment_term_is_named():
    module = DebiasedAttention(8, 2)
    with pytest.raises(FairattnError, match="no forward pass"):
        alignment_loss(module, LABELS)
    with pytest.raises(FairattnError, match="no debiased attention"):
        alignment_loss(torch.nn.Linear(2, 2), LABELS)
    module(torch.randn(6, 7, 8))
    with pytest.warns(FairattnWarning, match="not added"):
        module(torch.randn(6, 7, 8))
    with pytest.raises(FairattnError, match="one integer class"):
        alignment_loss(module, LABELS.float())
    alignment_loss(module, LABELS)
    with pytest.warns(FairattnWarning, match="twice") as caught:
        alignment_loss(module, LABELS)
        alignment_loss(module, LABELS)
    assert len(caught) == 1
