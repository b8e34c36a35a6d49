"""Fourier transforms, beside PyTorch, ORT, and those of mkl-fft, pyfftw and ducc0 that are installed."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import TypeAlias

import numpy as np
import torch
from onnx import helper

from argand.cli.measure import duration, race
from argand.types.arrays import Array
from argand.types.compare import difference
from benchmarks.graphs import model_of
from benchmarks.report import ABSENT, Report, ratio
from benchmarks.runtimes import open_model

_Case: TypeAlias = tuple[bytes, Array, Callable[[], torch.Tensor]]
"""A model, its input, and the same work in PyTorch."""

# Kind, number of transforms, length.
_CASES = [
    *(("complex", 128, length) for length in (64, 128, 256, 400, 512, 960, 1000, 1024, 2048, 4096)),
    *(("real", 128, length) for length in (64, 400, 512, 1024, 4096)),
    *((kind, 8192, 1024) for kind in ("complex", "real")),
    ("complex", 128, 1009),
    *(("complex", 1, length) for length in (1024, 10_007, 1 << 16, 1 << 20)),
]
_PEERS = ["PyTorch", "MKL", "FFTW", "ducc0", "ORT"]
_TOLERANCE = 3e-6


def measure(report: Report) -> None:
    if report.names:
        return
    report.table(
        "Fourier transforms",
        "One thread, float32. Each peer's column is its time over Argand's. Argand and ORT run one DFT node, "
        "through `run`. FFTW has a measured plan and writes into the same array each time. The error is "
        "Argand's, against float64, as a share of the largest value. 1,009 and 10,007 are prime.",
        ["Transforms", "Argand", *_PEERS, "Error"],
    )
    torch.set_num_threads(1)
    for kind, batch, length in _CASES:
        name = f"{batch} {kind} of {length:,}"
        with report.case(name):
            _compare(report, name, kind == "real", batch, length)
    report.table(
        "Short-time transforms",
        "One thread. The last is an inverse STFT that its file spells as ConvTranspose, and PyTorch does as "
        "a matrix product and an overlap-add. The difference is Argand's from PyTorch.",
        ["Case", "Argand", "PyTorch", "ORT", "vs PyTorch", "vs ORT", "Difference"],
    )
    for name, case in _SHORT_TIME.items():
        with report.case(name):
            _compare_short_time(report, name, *case())


def _compare(report: Report, name: str, is_real: bool, batch: int, length: int) -> None:
    x = np.random.default_rng(0).standard_normal((batch, length, 1 if is_real else 2), np.float32)
    signal = (x if is_real else x.view(np.complex64))[..., 0]
    model = model_of([helper.make_node("DFT", ["x"], ["y"], axis=1, onesided=int(is_real))], x)
    name_of_call = "rfft" if is_real else "fft"
    calls = {
        "Argand": partial(open_model("Argand", model, 1), {"x": x}),
        "PyTorch": partial(getattr(torch.fft, name_of_call), torch.from_numpy(signal)),
        **_libraries(name_of_call, signal),
        "ORT": partial(open_model("ORT", model, 1), {"x": x}),
    }
    exact = getattr(np.fft, name_of_call)(signal.astype(np.float64 if is_real else np.complex128))
    error = difference(calls["Argand"]()[0].view(np.complex64)[..., 0], exact)
    times = race(calls, report.seconds / 4)
    ratios = [ratio(times[peer] / times["Argand"]) if peer in times else ABSENT for peer in _PEERS]
    report.row(name, duration(times["Argand"]), *ratios, report.agreement(name, error, _TOLERANCE))


def _libraries(name_of_call: str, signal: Array) -> dict[str, Callable[[], object]]:
    """The same transform by each library that is installed."""
    calls: dict[str, Callable[[], object]] = {}
    if find_spec("pyfftw"):  # Imported after MKL, it would call MKL's imitation of FFTW.
        from pyfftw import builders

        calls["FFTW"] = getattr(builders, name_of_call)(
            signal, planner_effort="FFTW_MEASURE", threads=1
        ).execute
    if find_spec("mkl_fft"):
        import mkl
        import mkl_fft

        mkl.set_num_threads(1)
        calls["MKL"] = partial(getattr(mkl_fft, name_of_call), signal)
    if find_spec("ducc0"):
        from ducc0 import fft

        calls["ducc0"] = partial(fft.r2c if name_of_call == "rfft" else fft.c2c, signal, axes=[1], nthreads=1)
    return calls


def _normal(*shape: int) -> Array:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _stft(batch: int, length: int, frame: int, step: int) -> _Case:
    x, window = _normal(batch, length, 1), torch.hann_window(frame)
    node = helper.make_node("STFT", ["x", "step", "window"], ["y"])
    signal = torch.from_numpy(x[..., 0])

    def in_torch() -> torch.Tensor:
        spectra = torch.stft(signal, frame, step, window=window, center=False, return_complex=True)
        return torch.view_as_real(spectra.mT)

    return model_of([node], x, {"step": np.int64(step), "window": window.numpy()}), x, in_torch


def _conv_transpose(batch: int, bins: int, frames: int, frame: int, step: int) -> _Case:
    x, basis = _normal(batch, bins, frames), _normal(bins, 1, frame)
    node = helper.make_node("ConvTranspose", ["x", "basis"], ["y"], strides=[step])
    spectra, rows = torch.from_numpy(x), torch.from_numpy(basis[:, 0])

    def in_torch() -> torch.Tensor:
        signal, pieces = torch.zeros(batch, 1, (frames - 1) * step + frame), spectra.mT @ rows
        for index in range(frames):
            signal[:, 0, index * step : index * step + frame] += pieces[:, index]
        return signal

    return model_of([node], x, {"basis": basis}), x, in_torch


_SHORT_TIME = {
    "STFT of 100 x 1,024, frame 128, step 8": partial(_stft, 100, 1024, 128, 8),
    "STFT of 100 x 1,000, frame 100, step 10": partial(_stft, 100, 1000, 100, 10),
    "STFT of 480,400, frame 400, step 160": partial(_stft, 1, 480_400, 400, 160),
    "12 x 2,049 x 340 to frames of 4,096, step 1,024": partial(_conv_transpose, 12, 2049, 340, 4096, 1024),
}


def _compare_short_time(
    report: Report, name: str, model: bytes, x: Array, in_torch: Callable[[], torch.Tensor]
) -> None:
    calls = {
        "Argand": partial(open_model("Argand", model, 1), {"x": x}),
        "PyTorch": in_torch,
        "ORT": partial(open_model("ORT", model, 1), {"x": x}),
    }
    gap = difference(calls["Argand"](), [in_torch().numpy()])
    ours, *peers = race(calls, report.seconds / 4).values()
    ratios = [ratio(peer / ours) for peer in peers]
    report.row(name, *map(duration, [ours, *peers]), *ratios, report.agreement(name, gap, 1e-5))
