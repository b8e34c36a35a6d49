"""Stock ORT with the plug-in of `argand build --ort`, beside ORT alone."""

import tempfile
import time
from functools import partial
from pathlib import Path

import onnxruntime

import argand
from argand.cli.measure import duration, race
from benchmarks.agreement import judge
from benchmarks.models import Model
from benchmarks.report import Report, ratio
from benchmarks.runtimes import open_session


def measure(report: Report) -> None:
    report.table(
        "Inside stock ONNX Runtime",
        "Time per run of ORT's own session: with the plug-in, on the original file, and on the built file "
        "without the plug-in. Each plug-in is built for this processor, and for the timed inputs.",
        ["Model", "Threads", "Plug-in", "ORT", "Standard body", "vs ORT", "Difference", "Build"],
    )
    for model in report.models():
        with report.case(model.name), tempfile.TemporaryDirectory() as scratch:
            _compare(report, model, Path(scratch))


def _compare(report: Report, model: Model, folder: Path) -> None:
    feeds, began = model.feeds(), time.perf_counter()
    # The judge holds it to ORT, with the allowance that this model needs.
    files = argand.build(model.path(), folder, name=model.name, examples=feeds, ort=True, verify=False).ort
    assert files
    cost = duration(time.perf_counter() - began)
    for threads in report.threads:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        options.register_custom_ops_library(str(files.library))
        sessions = {
            "Plug-in": onnxruntime.InferenceSession(files.model, options, providers=["CPUExecutionProvider"]),
            "ORT": open_session("ORT", model.path(), threads),
            "Standard body": open_session("ORT", files.model, threads),
        }
        runs = {name: partial(session.run, None, feeds) for name, session in sessions.items()}
        verdict = report.verdict(model.name, *judge(model, [(feeds, runs["Plug-in"](), runs["ORT"]())]))
        times = race(runs, report.seconds)
        speedup = ratio(times["ORT"] / times["Plug-in"])
        report.row(model.name, threads, *map(duration, times.values()), speedup, verdict, cost)
