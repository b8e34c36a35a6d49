"""How time and memory grow with ten times the length or the nodes, and how soon a large graph is ready."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from onnx import helper, parser

from argand.cli.measure import duration, race
from benchmarks.fresh import start
from benchmarks.graphs import model_of
from benchmarks.models import Feeds
from benchmarks.report import Report, megabytes, ratio
from benchmarks.runtimes import open_model

# minilm has positions for only 512 tokens, so it starts below its usual length.
# whisper_mel is left out: it cuts its input to 30 s, so a longer one is no more work.
_LENGTHS = {"minilm": 50, "piper": 60}
_WIDTH, _NODES_IN_A_BLOCK = 64, 5


def measure(report: Report) -> None:
    report.table(
        "Ten times the size",
        "Each cell goes from the small case to the large. Attention's work grows with the square of the "
        "length. First results are with an empty cache, and memory is the peak of a fresh process.",
        ["Case", "Runtime", "Each run", "Growth", "First result", "Memory"],
    )
    for model in report.models(lambda model: model.name in _LENGTHS):
        with report.case(model.name):
            lengths = _LENGTHS[model.name], 10 * _LENGTHS[model.name]
            cases = [(model.path(), model.feeds(length)) for length in lengths]
            _compare(report, f"{model.name}, length {lengths[0]:,} to {lengths[1]:,}", cases)
    if not report.names:
        with report.case("residual blocks"), tempfile.TemporaryDirectory() as folder:
            counts = (100, 1000) if report.quick else (500, 5000)
            cases = [_residual_blocks(nodes, Path(folder)) for nodes in counts]
            _compare(report, f"residual blocks, {counts[0]:,} to {counts[1]:,} nodes", cases)
        _large_graphs(report)


def _large_graphs(report: Report) -> None:
    report.table(
        "Large graphs",
        "From starting Python to the first result, with an empty cache.",
        ["Case", "Argand", "ORT", "Argand / ORT"],
    )
    nodes = 1000 if report.quick else 10_000
    cases = {
        f"unrolled recurrence, {nodes:,} nodes": partial(_unrolled_recurrence, nodes),
        f"residual blocks, {nodes:,} nodes": partial(_residual_blocks, nodes),
        "Concat of 100 open lengths": partial(_concatenation, 100),
    }
    for name, written in cases.items():
        with report.case(name), tempfile.TemporaryDirectory() as folder:
            case = *written(Path(folder)), report.threads[0], folder
            ours, theirs = (start(runtime, *case).seconds for runtime in ("Argand", "ORT"))
            report.row(name, duration(ours), duration(theirs), ratio(ours / theirs))


def _compare(report: Report, name: str, cases: list[tuple[Path, Feeds]]) -> None:
    threads = report.threads[0]
    for runtime in ("Argand", "ORT"):
        starts = []
        for path, feeds in cases:
            with tempfile.TemporaryDirectory() as cache:
                starts.append(start(runtime, path, feeds, threads, cache))
        opened = {
            path: open_model(runtime, path, threads, *(feeds for own, feeds in cases if own == path))
            for path in dict(cases)
        }
        calls = {size: partial(opened[path], feeds) for size, (path, feeds) in zip(("small", "large"), cases)}
        times = race(calls, report.seconds)
        report.row(
            name,
            runtime,
            " to ".join(map(duration, times.values())),
            ratio(times["large"] / times["small"]),
            " to ".join(duration(each.seconds) for each in starts),
            " to ".join(megabytes(each.peak) for each in starts),
        )


def _residual_blocks(count: int, folder: Path) -> tuple[Path, Feeds]:
    """A chain of x + tanh(xW + b) / 10, each block with weights of its own."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((16, _WIDTH), np.float32)
    nodes, constants, last = [], {"tenth": np.float32(0.1)}, "x"
    for at in range(count // _NODES_IN_A_BLOCK):
        constants[f"w{at}"] = rng.standard_normal((_WIDTH, _WIDTH), np.float32) / 8
        constants[f"b{at}"] = rng.standard_normal(_WIDTH, np.float32)
        nodes += [
            helper.make_node("MatMul", [last, f"w{at}"], [f"product{at}"]),
            helper.make_node("Add", [f"product{at}", f"b{at}"], [f"biased{at}"]),
            helper.make_node("Tanh", [f"biased{at}"], [f"bent{at}"]),
            helper.make_node("Mul", [f"bent{at}", "tenth"], [f"step{at}"]),
            helper.make_node("Add", [last, f"step{at}"], [f"x{at}"]),
        ]
        last = f"x{at}"
    path = folder / f"blocks{count}.onnx"
    path.write_bytes(model_of(nodes, x, constants))
    return path, {"x": x}


def _unrolled_recurrence(count: int, folder: Path) -> tuple[Path, Feeds]:
    """h = tanh(x[t] W + h U), written out for each step, as tracing a Python loop leaves it."""
    rng, steps = np.random.default_rng(0), count // _NODES_IN_A_BLOCK
    x = rng.standard_normal((steps, 1, _WIDTH), np.float32)
    constants = {name: rng.standard_normal((_WIDTH, _WIDTH), np.float32) / 8 for name in "wu"}
    constants |= {"h0": np.zeros((1, _WIDTH), np.float32)} | {f"t{at}": np.int64(at) for at in range(steps)}
    nodes = []
    for at in range(steps):
        nodes += [
            helper.make_node("Gather", ["x", f"t{at}"], [f"x{at}"]),
            helper.make_node("MatMul", [f"x{at}", "w"], [f"fresh{at}"]),
            helper.make_node("MatMul", [f"h{at}", "u"], [f"carried{at}"]),
            helper.make_node("Add", [f"fresh{at}", f"carried{at}"], [f"sum{at}"]),
            helper.make_node("Tanh", [f"sum{at}"], [f"h{at + 1}"]),
        ]
    path = folder / f"recurrence{count}.onnx"
    path.write_bytes(model_of(nodes, x, constants))
    return path, {"x": x}


def _concatenation(count: int, folder: Path) -> tuple[Path, Feeds]:
    feeds = {f"x{at}": np.ones(at, np.float32) for at in range(count)}
    inputs = ", ".join(f"float[{name}_length] {name}" for name in feeds)
    text = f"joined ({inputs}) => (float[total] y) {{ y = Concat <axis = 0> ({', '.join(feeds)}) }}"
    path = folder / f"concat{count}.onnx"
    path.write_bytes(
        parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}').SerializeToString()
    )
    return path, feeds
