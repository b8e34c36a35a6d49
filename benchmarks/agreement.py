"""Whether Argand's results on a published model agree with ONNX Runtime's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from argand.interpret import Interpreter
from argand.model import bind, read_model
from argand.ops.catalogue import Catalogue
from argand.rewrite.wide import keep_wide
from argand.types import dtypes
from argand.types.compare import difference
from benchmarks.models import Feeds, Model

Outputs = Sequence[Any]

CLOSE = 5e-4
"""As a share of an output's largest value."""

MOST_DECIBELS = 0.5
_WINDOW_SECONDS = 0.025
_SILENCE = 2.0**-32
"""The power of half a step of 16-bit sound. What lies below it is lost when the sound is played."""

_WORST = 5
"""Float64 is slow, so it is asked only about the cases on which the two differ most."""


def judge(model: Model, cases: Sequence[tuple[Feeds, Outputs, Outputs]]) -> tuple[bool, str]:
    """Given feeds with Argand's outputs and then ORT's: whether they agree, and a few words on how well.

    Two runtimes that are not close may both be right, if the model magnifies rounding. Argand must then be
    no more than twice as far from a run in float64 as ORT is.
    """
    if model.heard_at:
        gap = max(loudness_gap(ours[0], theirs[0], model.heard_at) for _, ours, theirs in cases)
        return gap <= MOST_DECIBELS, f"{gap:.2f} dB"
    worst = sorted(cases, key=lambda case: difference(*case[1:]))[-_WORST:]
    gap = difference(*worst[-1][1:])
    if gap <= CLOSE:
        return True, f"{gap:.0e}" if gap else "0"
    exact = in_float64(model, [feeds for feeds, _, _ in worst])
    ours, theirs = (difference([case[side] for case in worst], exact) for side in (1, 2))
    return ours <= 2 * theirs < np.inf, f"{gap:.0e} (from float64: {ours:.0e}, ORT {theirs:.0e})"


def in_float64(model: Model, cases: Sequence[Feeds]) -> list[Outputs]:
    """The model on its NumPy kernels, with float32 values held in float64 from node to node."""
    graph = bind(read_model(model.path()), Catalogue()).graph
    interpreter = Interpreter(keep_wide(graph, [dtypes.FLOAT32], dtypes.FLOAT64))
    return [interpreter.run([{**graph.constants, **feeds}[name] for name in graph.inputs]) for feeds in cases]


def loudness_gap(one: Any, other: Any, rate: int) -> float:
    """The mean difference in level over short windows, in decibels."""
    if one.shape != other.shape:
        return np.inf
    window = round(rate * _WINDOW_SECONDS)

    def levels(sound: Any) -> Any:
        windows = sound.ravel()[: sound.size // window * window].reshape(-1, window)
        return 10 * np.log10(np.mean(np.square(windows, dtype=np.float64), 1) + _SILENCE)

    return float(np.abs(levels(one) - levels(other)).mean())
