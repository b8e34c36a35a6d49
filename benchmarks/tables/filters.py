"""Cascades of biquads, beside SciPy."""

from functools import partial

import numpy as np
import scipy.signal
from onnx import helper

from argand.cli.measure import duration, race
from argand.ops.domains import own
from argand.types.compare import difference
from benchmarks.graphs import model_of
from benchmarks.report import Report, ratio
from benchmarks.runtimes import open_model

_RATE, _SECONDS = 48_000, 60
_CASES = [(1, 1), (1, 4), (1, 8), (2, 4), (16, 1), (16, 4), (16, 8)]
"""Channels, and sections."""


def measure(report: Report) -> None:
    if report.names:
        return
    report.table(
        "Recursive filters",
        "One thread, float32. A Butterworth low-pass at 2 kHz over a minute of noise at 48 kHz, as a Filter "
        "node and by `scipy.signal.sosfilt`. Errors are against float64, as a share of the largest value.",
        ["Channels", "Biquads", "Argand", "SciPy", "vs SciPy", "Error", "SciPy's error"],
    )
    for channels, sections in _CASES:
        name = f"{channels} channels through {sections} biquads"
        with report.case(name):
            report.row(channels, sections, *_compare(report, name, channels, sections))


def _compare(report: Report, name: str, channels: int, sections: int) -> list[str]:
    x = np.random.default_rng(0).standard_normal((channels, _RATE * _SECONDS), np.float32)
    sos = scipy.signal.butter(2 * sections, 2000, fs=_RATE, output="sos").astype(np.float32)
    node = helper.make_node("Filter", ["x", "b", "a"], ["y"], domain=own.name)
    calls = {
        "Argand": partial(
            open_model("Argand", model_of([node], x, {"b": sos[:, :3], "a": sos[:, 3:]}), 1), {"x": x}
        ),
        "SciPy": partial(scipy.signal.sosfilt, sos, x),
    }
    exact = scipy.signal.sosfilt(sos.astype(np.float64), x[-1])
    error, its_error = difference(calls["Argand"]()[0][-1], exact), difference(calls["SciPy"]()[-1], exact)
    ours, peer = race(calls, report.seconds).values()
    agreement = report.agreement(name, error, 2 * its_error)
    return [duration(ours), duration(peer), ratio(peer / ours), agreement, f"{its_error:.0e}"]
