"""What a card would be given is assembled by NVIDIA's own assembler."""

import re

import numpy as np
import pytest

from argand import program as p
from argand.gpu import TorchBackend
from argand.gpu.runtime.ptx import ptx_of
from argand.gpu.runtime.routine import IdleKernels
from argand.types import dtypes
from benchmarks.tables.launches import generated
from tests.exported import NAMES
from tests.gpu.nvidia import assembled
from tests.gpu.test_kernels import UNARY, functions_of
from tests.program.support import built

pytestmark = pytest.mark.slow


@pytest.fixture
def sources(monkeypatch):
    """Those of the plans that are made for the `meta` device."""
    found = []
    monkeypatch.setattr(IdleKernels, "__init__", lambda _, source: found.append(source))
    return found


@pytest.mark.parametrize("name", NAMES)
def test_a_workloads_kernels_assemble_with_no_spills(name, workload, sources, tmp_path):
    exported = workload(name)
    count = generated(exported.path, exported.feeds)
    assert name != "logmel" or count.launches <= 3
    (source,) = sources
    ptx = ptx_of(source)
    for architecture in "sm_75", "sm_90":
        registers, spills = assembled(ptx, architecture, tmp_path)
        assert len(registers) == len(source.functions) > 0 and spills and not any(spills)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16", "int64", "uint8", "bool"])
def test_every_function_and_stage_assembles(dtype, sources, tmp_path):
    """None may call what a card lacks, such as the C library."""
    dtype = np.dtype(dtype)

    def everything(x, y):
        combiners = ["minimum", "maximum"] + ["add", "multiply"] * (dtype != dtypes.BOOL)
        return [
            *(p.apply(name, *[x, y][: 1 if name in UNARY else 2]) for name in sorted(functions_of(dtype))),
            *(p.cast(x, other) for other in sorted(dtypes.NATIVE, key=str)),
            *(each(name, x, 0) for name in combiners for each in (p.reduce, p.scan)),
            *(p.scatter(x, [p.cast(y, np.int64)], y, name) for name in [None, *combiners]),
        ]

    TorchBackend("meta", generated=True).compile(built(everything, (100,), (100,), dtype=dtype))
    ptx = ptx_of(sources[0])
    registers, _ = assembled(ptx, "sm_75", tmp_path)
    assert not re.findall(r"\.approx|\.ftz|div\.full", ptx), "it would round otherwise than the emulator"
    assert len(registers) == len(sources[0].functions) > 0
