"""Unedited PyTorch classes from PyPI: whether each exports, is right, and is fast."""

import sys

from argand.cli.measure import duration
from benchmarks.published import PUBLISHED
from benchmarks.published.packages import install
from benchmarks.published.trial import TOLERANCE, Trial, try_apart
from benchmarks.report import ABSENT, Report, ratio


def measure(report: Report) -> None:
    install()
    report.table(
        "Published PyTorch classes",
        "Each is exported with open sizes, and run at two. The differences are from PyTorch, as a share of "
        "the largest value. Export is in processor time, and a run is of the example on one thread.",
        ["Class", "Outcome", "Export", "Difference", "ORT's", "Native", "Argand", "PyTorch", "vs PyTorch"],
    )
    names, passed = report.chosen(PUBLISHED), 0
    for name in names:
        with report.case(name):
            passed += _row(report, name, try_apart(name, report.seconds))
    print(f"\n{passed} of {len(names)} are right on both runtimes, wholly native, and faster than PyTorch.")


def _row(report: Report, name: str, trial: Trial) -> bool:
    """Print a class's row, and tell whether it passes on every count."""
    cells = [trial.outcome, ABSENT if trial.export_seconds is None else f"{trial.export_seconds:.1f} s"]
    for runtime in ("Argand", "ORT"):
        gap = trial.differences.get(runtime)
        cells.append(ABSENT if gap is None else report.agreement(f"{name} on {runtime}", gap, TOLERANCE))
    speedup = 0.0
    if trial.seconds:
        speedup = trial.seconds["PyTorch"] / trial.seconds["Argand"]
        cells += ["yes" if trial.native else "no", *map(duration, trial.seconds.values()), ratio(speedup)]
    report.row(name, *cells)
    if trial.refusal:
        print(f"{name}: {trial.refusal}", file=sys.stderr)
    if trial.failure:
        report.fail(f"{name}: {trial.failure}")
    return trial.outcome == "right" and trial.native and speedup > 1
