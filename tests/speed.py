"""A pytest plugin that takes out costs which hundreds of tests would pay, and which none of them is about.

It imports no numerical library at the top: the process that only hands out tests need not wait for one.
"""

import gc
import inspect
import os
from functools import cache
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
SLOWEST_FIRST = (
    "devices/",
    "training/",
    "test_docs.py",
    "workflows/",
    "pipeline/",
    "experiments/",
    "test_api.py",
    "generative/",
)
ALWAYS_DRAWN = ("benchmarks/", "reports/", "test_docs.py", "test_stored_", "workflows/test_diagnose.py")

# The models are too small to gain from threads, and the pools of two workers would fight over the cores.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", RAYON_NUM_THREADS="1")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(TESTS / "startup")]))
gc.set_threshold(50_000)


def lies_in(item, places):
    return item.nodeid.removeprefix("tests/").startswith(places)


def pytest_collection_modifyitems(items):
    """The quick files come last, so that no worker ends long after the others."""
    items.sort(key=lambda item: [not lies_in(item, place) for place in SLOWEST_FIRST])


def pytest_collection_finish():
    gc.freeze()  # the libraries are loaded, and no collection need walk through them again


@pytest.fixture(autouse=True)
def _plots_only_where_pages_are_read(request, monkeypatch):
    """Every run writes a report, and laying out its plots takes about as long as training a tiny model.

    Elsewhere each figure is still built, but saved empty. Runs in fixtures of a wider scope are always drawn.
    """
    if not lies_in(request.node, ALWAYS_DRAWN) and "html" not in inspect.getsource(request.function):
        monkeypatch.setattr("matplotlib.figure.Figure.draw", lambda figure, renderer: None)


@cache
def is_free(operation):
    """Whether torch's counter would only run it: it has no formula, and is not made of operations that may have one."""
    import torch

    from fairattn.cost.flops import flop_counter

    if not isinstance(operation, torch._ops.OpOverload) or operation.namespace != "aten":
        return False
    return operation.overloadpacket not in flop_counter().flop_registry and not operation._can_decompose()


@pytest.fixture(autouse=True)
def _quick_operation_counts(request, monkeypatch):
    """For every operation anew, torch's counter asks what `is_free` remembers. tests/cost/ uses it untouched."""
    from torch.utils.flop_counter import _FlopCounterMode

    dispatch = _FlopCounterMode.__torch_dispatch__

    def quick_dispatch(mode, operation, types, args=(), kwargs=None):
        if is_free(operation):
            return operation(*args, **kwargs or {})
        return dispatch(mode, operation, types, args, kwargs)

    if not lies_in(request.node, "cost/"):
        monkeypatch.setattr(_FlopCounterMode, "__torch_dispatch__", quick_dispatch)
