"""Transforms and long filters that a file spells as convolutions, beside the tools that are made for them."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.signal

from argand.cli.measure import duration, race
from argand.types.arrays import Array
from argand.types.compare import difference
from benchmarks.layers import Sheet, fourier_basis
from benchmarks.report import Report, ratio
from benchmarks.runtimes import open_model

_SAMPLES = 160_000
_FRAMES = [(400, 160), (512, 128), (1024, 256)]
_TAPS = [256, 4096, 32_768]


def measure(report: Report) -> None:
    if report.names:
        return
    report.table(
        "Convolutions that are transforms",
        "One Conv node over ten seconds at 16 kHz, on one thread. An STFT's peer is Argand's own STFT node, "
        "and a filter's is `scipy.signal.oaconvolve`.",
        ["Conv", "Argand", "Peer", "vs peer", "Difference"],
    )
    signal = np.random.default_rng(0).standard_normal(_SAMPLES, np.float32)
    for frame, step in _FRAMES:
        with report.case(name := f"STFT of {frame:,}, step {step}"):
            window, sheet = np.float32(np.hanning(frame + 1)[:-1]), Sheet()
            model = sheet.model(sheet.STFT(sheet.fed(signal[None, :, None]), np.int64(step), window))
            node = partial(open_model("Argand", model, 1), sheet.feeds)
            expected = node()[0][0].T.reshape(1, frame + 2, -1)
            _compare(report, name, _convolution(signal, fourier_basis(frame), step), node, expected)
    for taps in _TAPS:
        with report.case(name := f"Filter of {taps:,} taps"):
            weights = Sheet().w(1, 1, taps)
            peer = partial(scipy.signal.oaconvolve, signal, weights[0, 0, ::-1], "valid")
            _compare(report, name, _convolution(signal, weights, 1), peer, peer()[None, None])


def _convolution(signal: Array, weights: Array, step: int) -> Callable[[], list[Array]]:
    sheet = Sheet()
    model = sheet.model(sheet.Conv(sheet.fed(signal[None, None]), weights, strides=[step]))
    return partial(open_model("Argand", model, 1), sheet.feeds)


def _compare(
    report: Report, name: str, ours: Callable[[], list[Array]], peer: Callable[[], object], expected: Array
) -> None:
    own, other = race({"Argand": ours, "peer": peer}, report.seconds / 2).values()
    agreement = report.agreement(name, difference(ours(), [expected]), 1e-5)
    report.row(name, duration(own), duration(other), ratio(other / own), agreement)
