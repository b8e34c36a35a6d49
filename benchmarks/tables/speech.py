"""How soon a speech synthesiser is heard, once `argand.streamable` has cut it at an inner tensor."""

import os
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import argand
from argand.cli.measure import duration, race
from argand.types.arrays import Array
from argand.types.compare import difference
from benchmarks.models import MODELS, Feeds
from benchmarks.report import Report, ratio
from benchmarks.runtimes import open_session

_FLOW_INPUT = {"/Add_output_0": 2}
_PHONEMES, _RATE, _TOLERANCE = 325, 22_050, 1e-4


def measure(report: Report) -> None:
    report.table(
        "First audio",
        "One sentence on one thread, cut at the input of the flow. The difference is of the joined pieces "
        "from the whole run.",
        [
            "Model",
            "Sentence",
            "Whole run",
            "First audio",
            "First / whole",
            "First piece",
            "All pieces",
            "Difference",
        ],
    )
    for name in report.chosen(["piper"]):
        # A cached plan for another length sums in another order, and the model magnifies that 300 times.
        uncached = mock.patch.dict(os.environ, ARGAND_CACHE_DIR="")
        with report.case(name), tempfile.TemporaryDirectory() as folder, uncached:
            path, feeds = MODELS[name].path(), MODELS[name].feeds(_PHONEMES)
            live = argand.streamable(path, Path(folder, "live.onnx"), _FLOW_INPUT, verify=False)
            whole, stream = open_session("Argand", path, 1), open_session("Argand", live.path, 1).stream()
            calls = {"whole": partial(whole, **feeds), "first": partial(_first, stream, feeds)}
            times = race(calls | {"all": partial(_all, stream, feeds)}, report.seconds)
            expected, pieces = whole(**feeds), _all(stream, feeds)
            report.row(
                name,
                duration(expected.size / _RATE),
                *map(duration, (times["whole"], times["first"])),
                ratio(times["first"] / times["whole"]),
                *map(duration, (pieces[0].size / _RATE, times["all"])),
                report.agreement(name, difference(np.concatenate(pieces, -1), expected), _TOLERANCE),
            )


def _first(stream: argand.Stream, feeds: Feeds) -> Array:
    stream.reset()
    return stream.push(**feeds)


def _all(stream: argand.Stream, feeds: Feeds) -> list[Array]:
    pieces = [_first(stream, feeds)]
    while (piece := stream.push()).size:
        pieces.append(piece)
    return pieces
