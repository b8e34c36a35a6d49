"""Published models of many families, which must give ORT's results at two sizes."""

from functools import partial

from argand.cli.measure import duration, race
from benchmarks.agreement import judge
from benchmarks.families import FAMILIES
from benchmarks.models import Model
from benchmarks.report import ABSENT, Report, ratio
from benchmarks.runtimes import open_model
from benchmarks.tables.models import on_openvino


def measure(report: Report) -> None:
    report.table(
        "Other families",
        f"Time per run, threads: {report.threads[0]}. The difference is from ORT's result, as a share of the "
        "largest value, at the timed size and at another.",
        ["Model", "Argand", "ORT", "vs ORT", "vs OpenVINO", "Difference"],
    )
    for name in report.chosen(FAMILIES):
        with report.case(name):
            _compare(report, FAMILIES[name])


def _compare(report: Report, model: Model) -> None:
    usual, other, threads = model.feeds(), model.feeds(model.length * 3 // 4), report.threads[0]
    runs = {runtime: open_model(runtime, model.path(), threads, usual) for runtime in ("Argand", "ORT")}
    verdict = judge(model, [(feeds, runs["Argand"](feeds), runs["ORT"](feeds)) for feeds in (usual, other)])
    if openvino := on_openvino(model, threads):
        runs["OpenVINO"] = openvino
    times = race({runtime: partial(run, usual) for runtime, run in runs.items()}, report.seconds)
    report.row(
        model.name,
        duration(times["Argand"]),
        duration(times["ORT"]),
        ratio(times["ORT"] / times["Argand"]),
        ratio(times["OpenVINO"] / times["Argand"]) if openvino else ABSENT,
        report.verdict(model.name, *verdict),
    )
