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
from fairattn.cost import energy
from fairattn.cost.energy import EnergyTracker, check_country
from fairattn.cost.flops import FlopTally, flop_counter, forward_counts
from fairattn.cost.meter import Meter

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
        meter = Meter(torch.device("cpu"), country)
        time.sleep(0.2)
        cost = meter.read(fresh=True)
        assert meter.energy.is_measured in (True, False)
        meter.close()
        intensities.append(cost.co2_g / cost.energy_wh)
    assert 0 < 5 * intensities[0] < intensities[1] < 1  # grams for a watt-hour: nuclear power against coal
    assert not attempts
    assert not list(tmp_path.iterdir())
    with pytest.raises(FairattnError, match="three-letter"):
        check_country("France")


@pytest.fixture
def machine(monkeypatch):
    """It gives a tracker on 4 cores whose memory takes 20 W, and a function that lets some seconds pass."""
    clocks = dict.fromkeys(["wall", "own", "busy", "cpu_wh", "gpu_wh"], 0.0)
    stand_in = mock.Mock(perf_counter=lambda: clocks["wall"], process_time=lambda: clocks["own"])
    monkeypatch.setattr(energy, "time", stand_in)
    monkeypatch.setattr(energy.psutil, "cpu_times", lambda: SimpleNamespace(user=clocks["busy"], system=0))

    def start(mode):
        with mock.patch("codecarbon.OfflineEmissionsTracker") as codecarbon:
            codecarbon.return_value._hardware = [SimpleNamespace(_mode=mode, _tdp=100)]
            tracker = EnergyTracker()
        tracker.stop()

        def after(**added):
            clocks.update({name: clocks[name] + amount for name, amount in added.items()})
            cpu, gpu = clocks["cpu_wh"] / 1000, clocks["gpu_wh"] / 1000
            kwh = {"cpu_energy": cpu, "gpu_energy": gpu, "energy_consumed": cpu + gpu}
            tracker._record(SimpleNamespace(**kwh, emissions=0, ram_power=20, cpu_count=4), None)
            return tracker.read()[0]

        return tracker, after

    return start


@pytest.mark.parametrize(("hours", "busy_cores"), [(1, 1), (1, 4), (3, 4)])
def test_an_estimate_is_the_same_whatever_else_the_machine_does(hours, busy_cores, machine):
    tracker, after = machine("cpu_load")
    spent = after(wall=3600 * hours, own=3600, busy=3600 * hours * busy_cores, cpu_wh=25 * hours * busy_cores)
    assert (spent, tracker.is_measured) == (pytest.approx((100 + 20) / 4), False)


def test_the_processors_counters_are_shared_out_by_cpu_time_and_a_gpu_counts_whole(machine):
    tracker, after = machine("intel_rapl")
    spent = after(wall=3600, own=3600, busy=3 * 3600, cpu_wh=90, gpu_wh=200)
    assert (spent, tracker.is_measured) == (pytest.approx(90 / 3 + 200 + 20 / 4), True)


def test_a_repeated_total_is_not_taken_for_no_power(machine):
    _, after = machine("cpu_load")
    assert [after(wall=10, gpu_wh=1), after(wall=10)] == pytest.approx([1, 2])


def test_a_stray_config_file_does_not_multiply_the_energy(monkeypatch, tmp_path):
    (tmp_path / ".codecarbon.config").write_text("[codecarbon]\npue = 50\n")
    monkeypatch.chdir(tmp_path)
    tracker = EnergyTracker()
    tracker.stop()
    assert tracker._tracker._pue == 1


def test_only_the_gpu_in_use_is_read(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: mock.Mock(uuid=f"{device.index}abc"))
    with mock.patch("codecarbon.OfflineEmissionsTracker") as codecarbon:
        Meter(torch.device("cuda", 3)).close()
        Meter(torch.device("cpu")).close()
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
