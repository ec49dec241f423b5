import socket
import time
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from fairattn import FairattnError
from fairattn.attention.config import DebiasConfig
from fairattn.attention.module import EncoderBlock
from fairattn.attention.normalization import TokenLayout
from fairattn.cost.energy import EnergyTracker, check_country
from fairattn.cost.flops import FlopTally, flop_counter, forward_counts
from fairattn.cost.meter import Meter
from fairattn.training.session import _gpus_in_use

B, N, D, H = 5, 10, 16, 2
LINEAR, ATTENTION = 24 * B * N * D**2, 4 * B * N**2 * D


def block():
    return EncoderBlock(D, H, TokenLayout((3, 3)), DebiasConfig(alignment_weight=0))


def test_one_blocks_flops_equal_the_formula():
    tally, model, x = FlopTally(), block(), torch.randn(B, N, D, requires_grad=True)
    with tally.counting():
        output = model(x)
    assert tally.total == LINEAR + ATTENTION
    with tally.counting():
        output.sum().backward()
    assert tally.total == 3 * LINEAR + 3.5 * ATTENTION  # fused attention recomputes its scores in the backward pass


def test_the_shortcuts_flops_equal_the_formula():
    tally = FlopTally()
    with tally.counting():
        block().forward_class_token(torch.randn(B, N, D, requires_grad=True))
    assert tally.total == 2 * B * (N * D**2 + 11 * D**2 + 2 * H * N * D)


def test_a_known_shape_is_looked_up_and_nested_counts_do_not_double():
    tally, known, x = FlopTally(), {}, torch.ones(3, 3)
    for _ in range(4):
        with tally.counting(known, "3 x 3"), tally.counting():
            x @ x
    assert (tally.total, known) == (4 * 54, {"3 x 3": 54})


def test_thop_counts_on_a_copy():
    model, x = block(), torch.randn(B, N, D)
    keys = list(model.state_dict())
    counts = forward_counts(model, lambda copy: copy(x))
    assert counts["flops"] == LINEAR + ATTENTION
    assert LINEAR / 2 <= counts["thop_macs"] < (LINEAR + ATTENTION) / 2
    assert list(model.state_dict()) == keys
    assert model.training


def test_energy_is_tracked_without_network_or_files(monkeypatch, tmp_path):
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda *args: attempts.append(args))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **kwargs: attempts.append(args))
    monkeypatch.setenv("CODECARBON_SAVE_TO_API", "true")
    monkeypatch.chdir(tmp_path)
    intensities = []
    for country in ("FRA", "POL"):
        meter = Meter(country=country)
        time.sleep(0.2)
        cost = meter.read(fresh=True)
        assert meter.energy_source in ("measured", "estimated")
        meter.close()
        intensities.append(cost.co2_g / cost.energy_wh)
    assert 0 < 5 * intensities[0] < intensities[1] < 1  # grams for a watt-hour: nuclear power against coal
    assert not attempts
    assert not list(tmp_path.iterdir())
    with pytest.raises(FairattnError, match="three-letter"):
        check_country("France")


def test_a_repeated_total_is_not_taken_for_no_power():
    tracker = EnergyTracker()
    tracker.stop()
    tracker._latest = tracker._latest._replace(time=time.perf_counter() - 10, energy_wh=1000.0, watts=360.0)
    tracker._record(SimpleNamespace(energy_consumed=1.0, emissions=0.5), None)
    assert tracker.read()[0] >= 1001


def test_a_stray_config_file_does_not_multiply_the_energy(monkeypatch, tmp_path):
    (tmp_path / ".codecarbon.config").write_text("[codecarbon]\npue = 50\n")
    monkeypatch.chdir(tmp_path)
    tracker = EnergyTracker()
    tracker.stop()
    assert tracker._tracker._pue == 1


def test_only_the_gpus_in_use_are_read(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda number: mock.Mock(uuid=f"{number}abc"))
    gpus = [_gpus_in_use(mock.Mock(device=torch.device("cuda", 3), num_processes=count)) for count in (1, 2)]
    assert gpus == [["GPU-3abc"], ["GPU-0abc", "GPU-1abc"]]
    with mock.patch("codecarbon.OfflineEmissionsTracker") as codecarbon:
        EnergyTracker(gpus=gpus[0])
        EnergyTracker()
    assert [call.kwargs["gpu_ids"] for call in codecarbon.call_args_list] == [["GPU-3abc"], []]


@pytest.mark.parametrize("kernel", ["flash", "efficient", "cudnn"])
def test_cudas_kernels_are_counted_with_shared_keys(kernel):
    query, shared = torch.empty(2, 8, 5, 4), torch.empty(2, 2, 5, 4)
    formula = flop_counter().flop_registry[getattr(torch.ops.aten, f"_scaled_dot_product_{kernel}_attention")]
    assert formula(query, shared, shared, out_val=None) == 2 * 2 * (2 * 8 * 5 * 5 * 4)


def test_apples_fused_backward_pass_counts_what_the_plain_one_does():
    tally, layer, x = FlopTally(), torch.nn.Linear(D, 7), torch.randn(B, N, D, requires_grad=True)
    output = layer(x).sum()
    with tally.counting():
        output.backward()
    formula = flop_counter().flop_registry[torch.ops.aten.linear_backward]
    assert formula(x, torch.ones(B, N, 7), layer.weight, [True] * 3, out_val=None) == tally.total == 4 * B * N * D * 7
