"""Fourier transforms, beside PyTorch, SciPy and ORT."""

from functools import partial

import numpy as np
import scipy.fft
import torch
from onnx import helper

from argand.cli.measure import difference, duration, race
from benchmarks.graphs import model_of
from benchmarks.report import Report, ratio
from benchmarks.runtimes import open_model

# Kind, number of transforms, length.
_CASES = [
    *(("complex", 128, length) for length in (64, 128, 256, 400, 512, 960, 1000, 1024, 2048, 4096)),
    *(("real", 128, length) for length in (400, 512, 1024, 4096)),
    ("complex", 128, 1009),
    *(("complex", 1, length) for length in (1024, 10_007, 1 << 16, 1 << 20)),
]
_TOLERANCE = 3e-6


def measure(report: Report) -> None:
    if report.names:
        return
    report.table(
        "Fourier transforms",
        "One thread, float32. Argand and ORT run one DFT node, through `run`. The error is Argand's, against "
        "float64, as a share of the largest value. 1,009 and 10,007 are prime.",
        ["Transforms", "Argand", "PyTorch", "SciPy", "ORT", "vs PyTorch", "vs SciPy", "vs ORT", "Error"],
    )
    torch.set_num_threads(1)
    for kind, batch, length in _CASES:
        name = f"{batch} {kind} of {length:,}"
        with report.case(name):
            _compare(report, name, kind == "real", batch, length)


def _compare(report: Report, name: str, is_real: bool, batch: int, length: int) -> None:
    x = np.random.default_rng(0).standard_normal((batch, length, 1 if is_real else 2), np.float32)
    signal = (x if is_real else x.view(np.complex64))[..., 0]
    model = model_of([helper.make_node("DFT", ["x"], ["y"], axis=1, onesided=int(is_real))], x)
    in_torch, in_scipy = (module.rfft if is_real else module.fft for module in (torch.fft, scipy.fft))
    calls = {
        "Argand": partial(open_model("Argand", model, 1), {"x": x}),
        "PyTorch": partial(in_torch, torch.from_numpy(signal)),
        "SciPy": partial(in_scipy, signal),
        "ORT": partial(open_model("ORT", model, 1), {"x": x}),
    }
    exact = in_scipy(signal.astype(np.float64 if is_real else np.complex128))
    error = difference(calls["Argand"]()[0].view(np.complex64)[..., 0], exact)
    ours, *peers = race(calls, report.seconds / 4).values()
    ratios = [ratio(peer / ours) for peer in peers]
    report.row(name, *map(duration, [ours, *peers]), *ratios, report.agreement(name, error, _TOLERANCE))
