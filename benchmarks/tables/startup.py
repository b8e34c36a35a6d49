"""The time to a first result, peak memory, and the memory of many processes on one model."""

import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from argand.cli.measure import duration
from benchmarks.fresh import Start, serving, share, start
from benchmarks.models import Model
from benchmarks.report import Report, megabytes, ratio

_PROCESSES = 8
_SHARED = ("silero", "minilm", "resnet50", "piper", "kokoro")


def measure(report: Report) -> None:
    with tempfile.TemporaryDirectory() as caches:
        _first_results(report, Path(caches))
        _many_processes(report, Path(caches))


def _first_results(report: Report, caches: Path) -> None:
    threads, rounds = report.threads[0], 1 if report.quick else 3
    report.table(
        "First result and peak memory",
        f"Each figure is from a new process, with threads: {threads}. Time runs from starting Python to the "
        "first result, so it includes all imports. Memory is the peak of the whole process. Cold is Argand "
        "with an empty cache, and warm with the one that the cold run left. Shipped is with new copies of "
        "that cache and of the model, as in a container. Warm and ORT take turns, and each has its best "
        f"of {rounds}.",
        [
            *("Model", "Cold", "Warm", "Shipped", "ORT", "Cold / ORT", "Warm / ORT"),
            *("Cold memory", "Warm memory", "ORT memory"),
        ],
    )
    for model in report.models():
        with report.case(model.name):
            cache = caches / model.name
            case = model.path(), model.feeds(), threads, str(cache)
            cold = start("Argand", *case)
            turns = [(start("Argand", *case), start("ORT", *case)) for _ in range(rounds)]
            warm, ort = (min(starts, key=lambda each: each.seconds) for starts in zip(*turns))
            report.row(
                model.name,
                *(duration(each.seconds) for each in (cold, warm, _shipped(model, threads, cache), ort)),
                *(ratio(each.seconds / ort.seconds) for each in (cold, warm)),
                *(megabytes(each.peak) for each in (cold, warm, ort)),
            )


def _shipped(model: Model, threads: int, cache: Path) -> Start:
    with tempfile.TemporaryDirectory() as image:
        path, copy = shutil.copy2(model.path(), image), shutil.copytree(cache, Path(image, "cache"))
        return start("Argand", Path(path), model.feeds(), threads, str(copy))


def _many_processes(report: Report, caches: Path) -> None:
    report.table(
        "Many processes on one model",
        f"The memory of one warm process and of {_PROCESSES} together, in which a shared page counts once. "
        "Weights are the pages of Argand's packs that have been touched.",
        ["Model", *(f"{what}, {n}" for what in ("Weights", "Argand", "ORT") for n in (1, _PROCESSES))],
    )
    for model in report.models(lambda model: model.name in _SHARED):
        with report.case(model.name):
            case = model.path(), model.feeds(), report.threads[0], str(caches / model.name)
            (weights, ours), (_, theirs) = _together("Argand", case), _together("ORT", case)
            report.row(model.name, *map(megabytes, (*weights, *ours, *theirs)))


def _together(runtime: str, case: tuple) -> tuple[list[int], list[int]]:
    """The bytes of the packs and of everything, with one process and with all."""
    weights, totals, processes = [], [], []
    with ExitStack() as servers:
        for count in (1, _PROCESSES):
            while len(processes) < count:
                processes.append(servers.enter_context(serving(runtime, *case)).process)
            weights.append(sum(share(process, of=".pack") for process in processes))
            totals.append(sum(map(share, processes)))
    return weights, totals
