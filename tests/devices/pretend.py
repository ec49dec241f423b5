"""A pytest plugin that gives the process an accelerator, whose numbers secretly lie on the CPU.

It enforces what a GPU does: no mixing of devices, no numpy, no CPU generator and, by the rules of MPS, no float64.
Each test runs by both sets of rules.
It knows nothing of kernels, mixed precision or speed, and rests on experimental API of torch 2.14.
"""

from functools import partial

import pytest
import torch
from torch.utils import backend_registration
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import return_and_correct_aliasing

from fairattn.support.devices import widest_float

NAME = "pretend"
CPU, aten = torch.device("cpu"), torch.ops.aten
TAKE_CPU_INDICES = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class Backend(backend_registration._DummyBackendModule):
    """Its random numbers are the CPU's, so it has no state of its own."""

    def manual_seed(self, seed):
        pass

    def get_rng_state(self, device=None):
        return torch.empty(0)

    def set_rng_state(self, state, device=None):
        pass

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    has_float64 = True

    @staticmethod
    def __new__(cls, values):
        if values.dtype == torch.float64 and not Remote.has_float64:
            raise TypeError("This device has no float64.")
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=torch.device(NAME, 0), **layout)
        tensor.on_host = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operation.overloadpacket is aten.copy_:
            on_host(args[0]).copy_(on_host(args[1]))
            return args[0]
        check_devices(operation, args, kwargs)
        found = operation(*mapped(on_host, args), **{name: mapped(on_host, value) for name, value in kwargs.items()})
        if found is None or (kwargs.get("device") or torch.device(NAME)).type != NAME:
            return found
        if operation._schema.is_mutable and torch.Tag.inplace_view not in operation.tags:
            for tensor in leaves(args, kwargs):
                if isinstance(tensor, Remote) and tensor.shape != tensor.on_host.shape:  # out= has resized it
                    with no_dispatch():
                        tensor.data = Remote(tensor.on_host)
        wrapped = mapped(lambda value: Remote(value) if torch.is_tensor(value) else value, found)
        return return_and_correct_aliasing(operation, args, kwargs, wrapped)

    # With these two, Module.to swaps parameters in place, as optimisers and tied weights expect.
    def __tensor_flatten__(self):
        return ["on_host"], None

    @staticmethod
    def __tensor_unflatten__(parts, context, size, stride):
        return Remote(parts["on_host"])

    def __deepcopy__(self, memo):
        twin = Remote(self.on_host.clone())
        memo[id(self)] = torch.nn.Parameter(twin, self.requires_grad) if isinstance(self, torch.nn.Parameter) else twin
        return memo[id(self)]

    def __repr__(self):
        return f"Remote({self.on_host!r})"

    def tolist(self):
        return self.on_host.tolist()

    def untyped_storage(self):
        return self.on_host.untyped_storage()

    def data_ptr(self):
        return self.on_host.data_ptr()


def mapped(function, value):
    """torch's `tree_map` would do, but takes longer than the operations themselves."""
    if isinstance(value, list | tuple):
        return type(value)([mapped(function, part) for part in value])
    return function(value)


def leaves(args, kwargs):
    for value in (*args, *kwargs.values()):
        yield from value if isinstance(value, list | tuple) else [value]


def on_host(value):
    if isinstance(value, torch.device):
        return CPU
    return value.on_host if isinstance(value, Remote) else value


def check_devices(operation, args, kwargs):
    given = (args[:1] + args[2:]) if operation.overloadpacket in TAKE_CPU_INDICES else args
    written = args[0] if operation._schema.is_mutable and args else None
    for value in leaves(given, kwargs):
        is_stray = torch.is_tensor(value) and not isinstance(value, Remote) and (value.ndim or value is written)
        if is_stray or isinstance(value, torch.Generator):
            raise RuntimeError(f"{operation} got a {type(value).__name__} of the CPU beside a tensor on the device.")


def made_there(operation, *args, **kwargs):
    return Remote(operation(*args, **kwargs | {"device": CPU, "pin_memory": None}))


def copied(source, target, non_blocking=False):
    on_host(target).copy_(on_host(source))
    return target


@pytest.fixture(autouse=True, params=["cuda", "mps"])
def _rules(request):
    Remote.has_float64 = request.param == "cuda"
    widest_float.cache_clear()


backend_registration._setup_privateuseone_for_python_backend(NAME, Backend())
torch.autograd.set_multithreading_enabled(False)  # the backward pass must stay in this thread
kernels = torch.library.Library("aten", "IMPL")
kernels.impl("_copy_from", copied, "PrivateUse1")
FACTORIES = [aten.empty.memory_format, aten.empty_strided.default, aten.eye.default, aten.eye.m]
for factory in [*FACTORIES, aten.arange.default, aten.arange.start, aten.arange.start_step]:
    kernels.impl(factory, partial(made_there, factory), "PrivateUse1")
