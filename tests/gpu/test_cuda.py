"""The calls to the CUDA driver, against a stand-in for it; and the trial of a plan's first run."""

import ctypes
import functools
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import argand
from argand import program as p
from argand.gpu import backend, ir, tactics
from argand.gpu.kernels import Source
from argand.gpu.runtime import cuda, routine
from argand.llvm import functions
from argand.schedule.ir import Launch
from argand.types.dims import Symbol
from tests.gpu.nvidia import toolkit
from tests.gpu.support import DEVICE, parsed, providers
from tests.program.support import built
from tests.support import assert_close

STREAM = 0x7F12_3456_789A


@pytest.fixture
def driver(tmp_path, monkeypatch):
    library, source = tmp_path / "libcuda.so", Path(__file__).with_name("driver.c")
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-Werror", f"-I{toolkit()}/include", source, "-o", library], check=True
    )
    monkeypatch.setattr(cuda, "LIBRARY", str(library))
    for name in "_driver", "_context", "_functions":
        monkeypatch.setattr(cuda, name, functools.cache(getattr(cuda, name).__wrapped__))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=STREAM))
    return ctypes.CDLL(library)


def test_a_launch_reaches_the_driver_as_its_header_asks(driver):
    program = built(lambda x: p.rfft(x, 1)[:1], (Symbol("rows", 5, 1).dim, 16_384))
    source = Source(
        [x.kernel for x in tactics.schedule(program, ir.Card()).actions if isinstance(x, Launch)][:1]
    )
    (entry,) = source.entries.values()
    assert (len(entry.buffers), len(entry.symbols)) == (4, 1)
    tensors = [torch.empty(1) for _ in range(5)]
    cuda.CudaKernels(source, torch.device("cuda:1")).launch(entry, 5, tensors, [1 << 40])
    launched, parameters = (
        list((ctypes.c_int64 * n).in_dll(driver, x)) for x, n in [("launched", 8), ("parameters", 6)]
    )
    assert launched == [5, 1, 1, 256, 1, 1, 1 << 16, STREAM]
    assert parameters == [*(x.data_ptr() for x in tensors), 1 << 40]
    with pytest.raises(RuntimeError, match="cuDeviceGet failed with CUDA error 101: invalid device ordinal"):
        cuda.CudaKernels(source, torch.device("cuda:2"))


@pytest.mark.parametrize(
    ("capability", "hip", "is_served"), [((7, 5), None, True), ((7, 0), None, False), ((9, 4), "7", False)]
)
def test_only_cards_that_take_the_ptx_are_given_it(capability, hip, is_served, monkeypatch):
    found = SimpleNamespace(
        major=capability[0], minor=capability[1], shared_memory_per_block_optin=9, multi_processor_count=7
    )
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: found)
    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setattr(backend, "Device", lambda name, *_: SimpleNamespace(torch=torch.device(name)))
    assert backend.TorchBackend("cuda").card == (ir.Card(9, 7) if is_served else None)
    assert backend.TorchBackend("cuda", generated=False).card is None
    if not is_served:
        with pytest.raises(argand.Fail, match=r"compute capability 7\.5 or more"):
            backend.TorchBackend("cuda", generated=True)


# The trial

LOOKUP = parsed("(float[4] x, int64[4] i) => (y)", "a = Gather(x, i)  y = Abs(a)")
X, INDEX = np.float32([1, -2, 3, -4]), np.array([3, 1, 1, 0])


@pytest.fixture
def session(monkeypatch):
    monkeypatch.setattr(backend, "ON_TRIAL", torch.device(DEVICE).type)
    return lambda model=LOOKUP: argand.InferenceSession(model, providers=providers(kernels="generated"))


@pytest.mark.filterwarnings("error")
def test_kernels_that_agree_are_tried_once_and_not_on_bad_inputs(session, monkeypatch):
    def counted(*arguments, usual=torch.absolute):
        calls.append(arguments)
        return usual(*arguments)

    calls, opened = [], session()
    monkeypatch.setattr(torch, "absolute", counted)
    with pytest.raises(argand.InvalidArgument, match="Gather"):
        opened(X, INDEX + 1)
    for _ in range(3):
        assert_close(opened(X, INDEX), abs(X[INDEX]))
    assert len(calls) == 2 and "generated" in opened.explain()


@pytest.mark.filterwarnings("error")
def test_random_numbers_are_not_held_against_them(session):
    opened = session(parsed("(float[4] x) => (y)", "n = RandomNormalLike(x)  y = Add(x, n)"))
    assert opened(X).shape == (4,) and "generated" in opened.explain()


def refuse(*_):
    raise RuntimeError("CUDA error 218")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda patch: patch.setitem(functions.FUNCTIONS, "absolute", lambda x: x),
            "differ from PyTorch's in 3 of 4",
        ),
        (lambda patch: patch.setattr(routine, "_loaded", refuse), "could not be loaded .CUDA error 218"),
        (lambda patch: patch.setattr(routine.ScheduleRoutine, "_launch", refuse), "failed .CUDA error 218"),
    ],
)
def test_kernels_that_differ_or_fail_warn_once_and_give_way(spoil, message, session, monkeypatch):
    spoil(monkeypatch)
    opened = session()
    with pytest.warns(RuntimeWarning, match=message) as caught:
        for _ in range(3):
            assert_close(opened(X, INDEX), abs(X[INDEX]))
    assert len(caught) == 1 and "generated" not in opened.explain()
