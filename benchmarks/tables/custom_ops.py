"""What a node costs when its operator is the user's: in Python, in C++, and with a native form."""

import importlib.util
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

import argand
from argand import Tensor
from argand.cli.measure import duration, race
from argand.types.compare import difference
from benchmarks.models import Unavailable
from benchmarks.report import ABSENT, Report, ratio

_DOMAIN = "ai.onnx.contrib"
"""The only one in which onnxruntime-extensions takes Python operators."""

_FEW, _MANY = 10, 110
_FEEDS = {"v0": np.ones(4, np.float32)}

ops = argand.Domain(_DOMAIN)


@ops.op
def Same(x: Tensor[np.float32]) -> Tensor[np.float32]:
    return x


@ops.op
def SameWithInference(x: Tensor[np.float32]) -> Tensor[np.float32]:
    return x


SameWithInference.infer(lambda x: x)


@ops.op
def Softsign(x: Tensor[np.float32]) -> Tensor[np.float32]:
    return x / (1 + np.abs(x))


Softsign.lower(lambda x: x / (1 + abs(x)))


def measure(report: Report) -> None:
    report.table(
        "Python operators",
        f"Time per node of an operator that returns its input, float32[4]: the difference between chains of "
        f"{_MANY} and {_FEW} nodes. The peer is a PyOp of onnxruntime-extensions on ORT.",
        ["Operator", "Argand", "Extensions"],
    )
    for name, label in (("Same", "trivial"), ("SameWithInference", "trivial, with an inference rule")):
        with report.case(label):
            _per_node(report, name, label)
    report.table(
        "C++ operators",
        "Time per node of `Twice` from examples/many_types.cc, found in the same way.",
        ["Operator", "Argand", "ORT", "Difference"],
    )
    with report.case("Twice"):
        _in_cpp(report)
    report.table(
        "Native forms",
        "Time per run of Softsign between two other nodes, on one thread. A ratio of 1 means that a user's "
        "native form costs what the built-in operator does.",
        ["Elements", "Built-in", "User's", "Ratio", "Difference"],
    )
    for count in (4, 1 << 18):
        with report.case(str(count)):
            _native(report, count)


def _per_node(report: Report, name: str, label: str) -> None:
    runtimes = {"Argand": _open}
    if name == "Same" and importlib.util.find_spec("onnxruntime_extensions"):
        runtimes["Extensions"] = _extensions()
    cells = _node_times(report, runtimes, (_DOMAIN, name))
    report.row(label, *cells, *[ABSENT] * (2 - len(cells)))


def _node_times(report: Report, runtimes: dict[str, Any], operator: tuple[str, str]) -> list[str]:
    runs = {
        f"{runtime} {length}": partial(opened(_chain([operator] * length, 4)).run, None, _FEEDS)
        for runtime, opened in runtimes.items()
        for length in (_FEW, _MANY)
    }
    times = race(runs, report.seconds)
    return [duration((times[f"{one} {_MANY}"] - times[f"{one} {_FEW}"]) / (_MANY - _FEW)) for one in runtimes]


def _in_cpp(report: Report) -> None:
    import onnxruntime

    prefix = os.environ.get("ARGAND_TEST_ORT") or Path.home() / ".cache/argand-ci"
    if not (header := max(Path(prefix).glob("**/onnxruntime_cxx_api.h"), default=None)):
        raise Unavailable("ARGAND_TEST_ORT does not name an installation of onnxruntime-cpp")
    with tempfile.TemporaryDirectory() as scratch:
        source, library = Path(__file__).parents[2] / "examples/many_types.cc", f"{scratch}/types.so"
        flags = ["-std=c++17", "-O2", "-shared", "-fPIC", f"-I{header.parent}"]
        subprocess.run(["c++", *flags, source, "-o", library], check=True)

        def opened(runtime: Any, model: bytes) -> Any:
            options = runtime.SessionOptions()
            options.intra_op_num_threads = 1
            options.register_custom_ops_library(library)
            return runtime.InferenceSession(model, options)

        runtimes = {"Argand": partial(opened, argand), "ORT": partial(opened, onnxruntime)}
        operator = "com.acme", "Twice"
        gap = difference(
            *(each(_chain([operator] * _FEW, 4)).run(None, _FEEDS) for each in runtimes.values())
        )
        report.row("Twice", *_node_times(report, runtimes, operator), report.agreement("Twice", gap, 0))


def _native(report: Report, count: int) -> None:
    feeds = {"v0": np.linspace(-3, 3, count, dtype=np.float32)}
    runs = {
        domain: partial(
            _open(_chain([("", "Neg"), (domain, "Softsign"), ("", "Relu")], count)).run, None, feeds
        )
        for domain in ("", _DOMAIN)
    }
    agreement = report.agreement("native form", difference(runs[_DOMAIN](), runs[""]()), 1e-6)
    times = race(runs, report.seconds)
    report.row(
        count, duration(times[""]), duration(times[_DOMAIN]), ratio(times[_DOMAIN] / times[""]), agreement
    )


def _chain(operators: list[tuple[str, str]], count: int) -> bytes:
    nodes = [
        helper.make_node(name, [f"v{at}"], [f"v{at + 1}"], domain=domain)
        for at, (domain, name) in enumerate(operators)
    ]
    first, last = (
        helper.make_tensor_value_info(f"v{at}", onnx.TensorProto.FLOAT, [count]) for at in (0, len(nodes))
    )
    imports = [helper.make_opsetid(domain, 1 if domain else 18) for domain in {"": "", **dict(operators)}]
    graph = helper.make_graph(nodes, "chain", [first], [last])
    return helper.make_model(graph, opset_imports=imports, ir_version=8).SerializeToString()


def _open(model: bytes) -> Any:
    options = argand.SessionOptions()
    options.intra_op_num_threads = 1
    return argand.InferenceSession(model, options, ops=[ops])


def _extensions() -> Any:
    import onnxruntime
    from onnxruntime_extensions import PyCustomOpDef, get_library_path, onnx_op

    onnx_op(op_type="Same", inputs=[PyCustomOpDef.dt_float], outputs=[PyCustomOpDef.dt_float])(lambda x: x)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.register_custom_ops_library(get_library_path())
    return lambda model: onnxruntime.InferenceSession(model, options)
