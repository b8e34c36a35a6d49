"""How time and memory grow with ten times the length, and with ten times the nodes."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from onnx import helper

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


def _compare(report: Report, name: str, cases: list[tuple[Path, Feeds]]) -> None:
    threads = report.threads[0]
    for runtime in ("Argand", "ORT"):
        starts = []
        for path, feeds in cases:
            with tempfile.TemporaryDirectory() as cache:
                starts.append(start(runtime, path, feeds, threads, cache))
        opened = {path: open_model(runtime, path, threads) for path in dict(cases)}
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
