"""Whether memory levels off in a process that lives long."""

import os
import tempfile
from collections.abc import Callable

import numpy as np
import onnx

import argand
from benchmarks.fresh import in_fresh_process, memory
from benchmarks.report import Report

_MODEL = """<ir_version: 10, opset_import: ["": 21]> g (float[N, 64] x) => (float[N, 64] y) {
    a = MatMul (x, w)  b = Relu (a)  y = Add (b, x)
}"""

_MOST_GROWTH = 2 << 20
"""Over the second half of a case. llvmlite itself keeps about 2 KB of each compilation."""


def measure(report: Report) -> None:
    count = 200 if report.quick else 1000
    marks = [count // 10, count // 2, count * 3 // 4, count]
    report.table(
        "Memory over time",
        "Resident memory of a fresh process, after so many. Sizes come in random order, up to 1,000 rows.",
        ["Case", *(f"{mark:,}" for mark in marks)],
    )
    cases = {
        "input sizes on one session": (_sizes, True),
        "sessions made and dropped, read from the cache": (_sessions, True),
        "sessions made and dropped, each compiled": (_sessions, False),
    }
    for name, (case, cached) in cases.items():
        with report.case(name), tempfile.TemporaryDirectory() as cache:
            resident = in_fresh_process(_watch, case, marks, cache if cached else "")
            report.row(name, *(f"{size / 1e6:.1f} MB" for size in resident))
            if resident[-1] - resident[1] > _MOST_GROWTH:
                report.fail(f"{name}: memory is still growing")


def _watch(case: Callable[[], Callable[[int], object]], marks: list[int], cache: str) -> list[int]:
    os.environ["ARGAND_CACHE_DIR"] = cache
    step, resident = case(), []
    for number in range(1, marks[-1] + 1):
        step(number)
        if number in marks:
            resident.append(memory("VmRSS"))
    return resident


def _session() -> argand.InferenceSession:
    model = onnx.parser.parse_model(_MODEL)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(64, dtype=np.float32), "w"))
    return argand.InferenceSession(model.SerializeToString())


def _sizes() -> Callable[[int], object]:
    session, lengths = _session(), np.random.default_rng(0).permutation(1001)
    return lambda number: session.run(None, {"x": np.ones((lengths[number], 64), np.float32)})


def _sessions() -> Callable[[int], object]:
    return lambda number: _session().run(None, {"x": np.ones((2, 64), np.float32)})
