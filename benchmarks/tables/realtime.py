"""Models that `argand.streamable` has converted, in blocks of 10 ms; and the cost of a large state."""

import ctypes
import itertools
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser

import argand
from argand.cli.measure import bursts, duration, race
from argand.types.arrays import Array
from argand.types.compare import difference
from benchmarks.library import Library, Processor
from benchmarks.report import ABSENT, Report, ratio
from benchmarks.runtimes import installed, open_session

_NAMES = ("denoiser", "amplifier", "spotter")
_BLOCKS, _TOLERANCE = 200, 1e-4


def measure(report: Report) -> None:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as libraries:
        report.table(
            "Real time",
            "Time for a block of 10 ms on one thread. The twin is the same model, made to stream by hand and "
            "run by Argand. From Python, a push is beside the twin's step and tract's pulse. In C, "
            "`process` is beside the twin's prepared step, both through ctypes. The difference is from "
            "PyTorch on the whole clip.",
            [
                "Model",
                "Push",
                "Twin",
                "Push / twin",
                "tract",
                "vs tract",
                "C",
                "Twin in C",
                "C / twin",
                "Difference",
            ],
        )
        cases = {}
        for name in report.chosen(_NAMES):
            with report.case(name):
                cases[name] = _Case(name, Path(scratch, name), libraries)
                report.row(name, *cases[name].compared(report))
        report.table(
            "The slowest blocks",
            "The 99.9th percentile of a block's time, as a multiple of the median on noise. The fading input "
            "falls from 1 to below 1e-45. The session has `session.set_denormal_as_zero`. The control is a "
            "`memset` as long as the block in C, so its slowest calls are the machine's own doing.",
            ["Model", "Push, noise", "Push, fading", "C, noise", "C, fading", "Control"],
        )
        for name, case in cases.items():
            with report.case(name):
                report.row(name, *case.slowest(report))
        _large_state(report, Path(scratch))


class _Case:
    def __init__(self, name: str, folder: Path, libraries: ExitStack) -> None:
        import torch

        from benchmarks.live import LIVE, Twin

        torch.manual_seed(0)
        self.name, model = name, LIVE[name]().eval()
        self.block, self.lag = model.block, model.lag
        self.audio = np.random.default_rng(0).standard_normal((1, _BLOCKS * self.block), np.float32)
        self.audio[:, : 2 * self.block] = 0  # A twin does not reflect the start.
        with torch.no_grad():
            self.expected = model(torch.from_numpy(self.audio)).numpy()
        folder.mkdir()
        self.offline, self.live, twin = (folder / f"{stem}.onnx" for stem in ("offline", "live", "twin"))
        clip = torch.from_numpy(self.audio[:, : 20 * self.block])
        argand.export(model, clip, self.offline, {"audio": {1: "samples"}})
        argand.export(Twin(model), Twin(model).arguments(), twin)
        self.for_tract = self.offline
        if installed("tract") and name != "denoiser":  # It prefers PyTorch's own exporter, which has no STFT.
            self.for_tract, axes = folder / "torch.onnx", {"audio": {1: "samples"}}
            with warnings.catch_warnings(action="ignore"):
                torch.onnx.export(
                    model, (clip,), self.for_tract, input_names=["audio"], dynamic_axes=axes, dynamo=False
                )
        argand.streamable(self.offline, self.live, time={"audio": 1})

        self.current = self.audio[:, -self.block :].copy()
        feeds = {"audio": self.current}
        self.stream, self.twin = self._stream(), open_session("Argand", twin, 1).stream()
        built = argand.build(self.live, folder / "live", examples={"audio": self.current.shape})
        self.processor = libraries.enter_context(Processor(built.folder, self.live, self.block))
        self.library = libraries.enter_context(Library(argand.build(twin, folder / "twin").folder))
        self.library.prepare(feeds)
        self.result = np.empty_like(self.current)
        self.process = self.processor.bound("process", [self.current, self.result], self.block)

    def _stream(self, flushes: bool = False) -> Any:
        options = argand.SessionOptions(intra_op_num_threads=1)
        options.add_session_config_entry("session.set_denormal_as_zero", str(int(flushes)))
        session = argand.InferenceSession(self.live, options)
        stream = session.stream()
        session.prepare({"audio": self.current, **stream.state})
        return stream

    def compared(self, report: Report) -> list[str]:
        calls = {"Push": self.stream.push, "Twin": self.twin}
        lags = {"Push": 0, "Twin": self.lag, "C": self.processor.delays[0]}
        if pulse := _tract_pulse(self.for_tract, self.block):
            calls["tract"], lags["tract"] = pulse
        steps = calls | {"C": lambda block: self.processor.process(block)[0]}
        gap = max(self._difference(step, lags[name]) for name, step in steps.items())
        contenders = {name: partial(call, self.current) for name, call in calls.items()}
        contenders |= {"C": self.process, "Twin in C": self.library.prepared({"audio": self.current}, True)}
        times = race(contenders, report.seconds)
        push, tract = times["Push"], times.get("tract")
        return [
            *(duration(push), duration(times["Twin"]), ratio(push / times["Twin"])),
            *(
                (duration(tract), ratio(tract / push))
                if tract
                else ("refuses" if installed("tract") else ABSENT, ABSENT)
            ),
            *(duration(times["C"]), duration(times["Twin in C"]), ratio(times["C"] / times["Twin in C"])),
            report.agreement(self.name, gap, _TOLERANCE),
        ]

    def _difference(self, step: Callable[[Array], Array], lag: int) -> float:
        joined = np.concatenate([step(block.copy()) for block in np.split(self.audio, _BLOCKS, 1)], 1)[
            :, lag:
        ]
        return difference(joined, self.expected[:, : joined.shape[1]])

    def slowest(self, report: Report) -> Iterator[str]:
        noise = np.split(self.audio, _BLOCKS, 1)
        fading = [
            (x * 10 ** (-48 * at / _BLOCKS)).astype(np.float32) for at, x in enumerate(np.float64(noise))
        ]

        def feed(call: Callable[[], object], blocks: Iterator[Array]) -> None:
            self.current[...] = next(blocks)
            call()

        for call in (partial(self._stream(flushes=True).push, self.current), self.process):
            signals = {"noise": noise, "fading": fading}
            calls = {name: partial(feed, call, itertools.cycle(blocks)) for name, blocks in signals.items()}
            times = [np.concatenate(each) for each in bursts(calls, 3 * report.seconds).values()]
            yield from (ratio(np.percentile(each, 99.9) / np.median(times[0])) for each in times)
        (control,) = map(
            np.concatenate, bursts({"": _fixed_work(np.median(times[0]))}, 3 * report.seconds).values()
        )
        yield ratio(np.percentile(control, 99.9) / np.median(control))


def _fixed_work(seconds: float) -> Callable[[], object]:
    memory = ctypes.create_string_buffer(1 << 17)
    (once,) = race({"": partial(ctypes.memset, memory, 0, len(memory))}, 0.02).values()
    return lambda: [ctypes.memset(memory, 0, len(memory)) for _ in range(max(round(seconds / once), 1))]


def _tract_pulse(path: Path, block: int) -> tuple[Callable[[Array], Array], int] | None:
    """A step and the delay of its output, if tract is installed and takes the model."""
    if not installed("tract"):
        return None
    import tract

    try:
        model = tract.onnx().load(path).into_model()
        model.transform(tract.Pulse(str(block), symbol="samples"))
    except tract.TractError:
        return None
    delay, state = int(model.property("pulse.delay").to_numpy()[0]), model.into_runnable().spawn_state()
    return lambda audio: state.run([audio])[0].to_numpy(), delay


_LARGE_STATES = {
    "One row written": """g (float[1, 512] x, int64[1, 1] at, float[ROWS, 512] h) => (float[1, 512] y, h_next)
        <int64[1] first = {0}> { h_next = ScatterND(h, at, x)  y = Gather(h_next, first) }""",
    "One row added": """g (float[1, 512] x, int64[1, 1] at, float[ROWS, 512] h) => (float[1, 512] y, h_next)
        <int64[1] first = {0}, int64[1] one = {1}, int64[1] end = {99999}>
        { whole = Concat<axis = 0>(h, x)  h_next = Slice(whole, one, end)  y = Slice(whole, first, one) }""",
}


def _large_state(report: Report, folder: Path) -> None:
    report.table(
        "A large state",
        "Time for a step that changes one row of 512 floats, in a state of 64 rows and in one of 16,384.",
        ["Step", "From", "128 KB", "32 MB", "Large / small"],
    )
    feeds = {"x": np.ones((1, 512), np.float32), "at": np.array([[5]])}
    for label, text in _LARGE_STATES.items():
        with report.case(label), ExitStack() as libraries:
            steps: dict[str, dict[str, Any]] = {"Python": {}, "C": {}}
            for rows in ("64", "16384"):
                model = onnx.parser.parse_model(
                    '<ir_version: 10, opset_import: ["": 21]>' + text.replace("ROWS", rows)
                )
                stream = open_session("Argand", model.SerializeToString(), 1).stream()
                built = argand.build(model, folder / f"{label} {rows}", examples=feeds, verify=False)
                steps["Python"][rows] = partial(stream.run, None, feeds)
                library = libraries.enter_context(Library(built.folder))
                library.prepare(feeds)
                steps["C"][rows] = library.prepared(feeds, step=True)
            for way, contenders in steps.items():
                small, large = race(contenders, report.seconds).values()
                report.row(label, way, duration(small), duration(large), ratio(large / small))
