"""Built C libraries, beside the session that runs the same model in Python."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import argand
from argand.cli.measure import duration, race
from argand.types.arrays import as_pairs
from argand.types.compare import difference
from benchmarks.library import Library
from benchmarks.models import MODELS, Feeds
from benchmarks.report import Report, ratio
from benchmarks.runtimes import open_session

_NAMES = ("complex_linear", "lstm_policy", "stft_enhancer", "gtcrn", "silero", "whisper_mel")
_TOLERANCE = 5e-4


def measure(report: Report) -> None:
    report.table(
        "C libraries",
        "Time per call of the shared library, which includes ctypes' own, and of `session.run`. "
        "Each library is built for this processor, with the inputs that are timed as its examples.",
        ["Model", "Threads", "Library", "Python", "vs Python", "Difference", "Build", "Size"],
    )
    for name in report.chosen(_NAMES):
        with report.case(name), tempfile.TemporaryDirectory() as scratch:
            path, cases = cases_of(name)
            began = time.perf_counter()
            built = argand.build(path, Path(scratch, "built"), name=name, examples=cases.values())
            size = (built.folder / "lib" / f"lib{name}.so").stat().st_size
            cost = duration(time.perf_counter() - began), f"{size / 1e6:.2f} MB"
            for threads in report.threads:
                for row in _rows(report, path, built.folder, cases, threads):
                    report.row(*row, *cost)


def cases_of(name: str) -> tuple[Path, dict[str, Feeds]]:
    if name in MODELS:
        return MODELS[name].path(), {name: MODELS[name].feeds()}
    from benchmarks.eager import feeds_of
    from benchmarks.workloads import WORKLOADS, exported

    path = exported(name, dynamic=name == "stft_enhancer")
    feeds = feeds_of(path, WORKLOADS[name]()[1])
    if name != "stft_enhancer":
        return path, {name: feeds}
    parts = feeds["audio"], feeds["audio"][:, : feeds["audio"].shape[1] // 3].copy()
    return path, {f"{name}, {audio.shape[1]:,} samples": {"audio": audio} for audio in parts}


def _rows(
    report: Report, path: Path, folder: Path, cases: dict[str, Feeds], threads: int
) -> Iterator[tuple[object, ...]]:
    session = open_session("Argand", path, threads, *cases.values())
    with Library(folder, threads) as library:
        for label, feeds in cases.items():
            gap = difference(list(map(as_pairs, library.run(feeds))), session.run(None, feeds))
            contenders = {"Library": library.prepared(feeds), "Python": partial(session.run, None, feeds)}
            ours, python = race(contenders, report.seconds).values()
            agreement = report.agreement(label, gap, _TOLERANCE)
            yield label, threads, duration(ours), duration(python), ratio(python / ours), agreement
