"""Published models, beside ORT and OpenVINO."""

from functools import partial

from argand.cli.measure import duration, race
from benchmarks.agreement import judge
from benchmarks.models import Model
from benchmarks.report import ABSENT, Report, ratio
from benchmarks.runtimes import Run, installed, open_model


def measure(report: Report) -> None:
    report.table(
        "Published models",
        "Time per run. A ratio above 1 means that Argand is faster. The difference is from ORT's result, as "
        "a share of the largest value. OpenVINO computes in float32. mobilenet_v2 has seeded, untrained "
        "weights.",
        ["Model", "Threads", "Argand", "ORT", "OpenVINO", "vs ORT", "vs OpenVINO", "Difference"],
    )
    for model in report.models():
        with report.case(model.name):
            for threads in report.threads:
                _compare(report, model, threads)


def _compare(report: Report, model: Model, threads: int) -> None:
    feeds = model.feeds()
    runs = {runtime: open_model(runtime, model.path(), threads, feeds) for runtime in ("Argand", "ORT")}
    verdict = judge(model, [(feeds, runs["Argand"](feeds), runs["ORT"](feeds))])
    if openvino := on_openvino(model, threads):
        runs["OpenVINO"] = openvino
    times = race({runtime: partial(run, feeds) for runtime, run in runs.items()}, report.seconds)
    report.speedups.setdefault(model.name, {runtime: times["ORT"] / times[runtime] for runtime in times})
    report.row(
        model.name,
        threads,
        duration(times["Argand"]),
        duration(times["ORT"]),
        duration(times["OpenVINO"]) if openvino else ABSENT,
        ratio(times["ORT"] / times["Argand"]),
        ratio(times["OpenVINO"] / times["Argand"]) if openvino else ABSENT,
        report.verdict(model.name, *verdict),
    )


def on_openvino(model: Model, threads: int) -> Run | None:
    """The model on OpenVINO, if that is installed and can run it."""
    if not installed("OpenVINO"):
        return None
    try:
        run = open_model("OpenVINO", model.path(), threads)
        run(model.feeds())
    except RuntimeError:
        return None
    return run
