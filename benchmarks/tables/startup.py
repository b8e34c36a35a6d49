"""The time to a first result, and peak memory."""

import tempfile

from argand.cli.measure import duration
from benchmarks.fresh import start
from benchmarks.report import Report, megabytes


def measure(report: Report) -> None:
    threads = report.threads[0]
    report.table(
        "First result and peak memory",
        f"Each figure is from a fresh process, with threads: {threads}. Time runs from importing the runtime "
        "to the first result. Memory is the peak of the whole process. Cold and warm are Argand "
        "with an empty code cache, and with the one that the cold run left.",
        ["Model", "Cold", "Warm", "ORT", "Cold memory", "Warm memory", "ORT memory"],
    )
    for model in report.models():
        with report.case(model.name), tempfile.TemporaryDirectory() as cache:
            starts = [
                start(runtime, model.path(), model.feeds(), threads, cache)
                for runtime in ("Argand", "Argand", "ORT")
            ]
            times = [duration(each.seconds) for each in starts]
            report.row(model.name, *times, *(megabytes(each.peak) for each in starts))
