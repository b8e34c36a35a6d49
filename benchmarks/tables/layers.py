"""Single layers of every family beside ORT, worst first, since a user meets the slowest of their own."""

from functools import partial
from statistics import geometric_mean

from argand.cli.measure import duration, race
from argand.types.compare import difference
from benchmarks.layers import LAYERS, Sheet
from benchmarks.report import Report, ratio
from benchmarks.runtimes import open_model

_TOLERANCE = 1e-4


def measure(report: Report) -> None:
    if not (names := report.chosen(LAYERS)):
        return
    columns = [f"{name}, threads: {n}" for n in report.threads for name in ("Argand", "vs ORT")]
    report.table(
        "Single layers",
        "Time per run, with the worst ratio first. Tokens are 384 x 768, and images 64 x 112 x 112, unless "
        "a size is given. The difference is from ORT's result, as a share of the largest value.",
        ["Layer", *columns, "Difference"],
    )
    rows = {}
    for name in names:
        with report.case(name):
            rows[name] = _compare(report, name)
    ratios = {name: [peer / ours for ours, peer in times] for name, (times, _) in rows.items()}
    for name in sorted(rows, key=lambda name: min(ratios[name])):
        times, agreement = rows[name]
        cells = [cell for ours, peer in times for cell in (duration(ours), ratio(peer / ours))]
        report.row(name, *cells, agreement)
    means = [cell for column in zip(*ratios.values()) for cell in ("", ratio(geometric_mean(column)))]
    report.row(f"Geometric mean of {len(rows)}", *means)


def _compare(report: Report, name: str) -> tuple[list[tuple[float, ...]], str]:
    """Argand's time and ORT's for each number of threads, and the cell for their difference."""
    sheet, times, gap = Sheet(), [], 0.0
    model = sheet.model(LAYERS[name](sheet))
    for threads in report.threads:
        calls = {each: partial(open_model(each, model, threads), sheet.feeds) for each in ("Argand", "ORT")}
        gap = max(gap, difference(calls["Argand"](), calls["ORT"]()))
        times.append(tuple(race(calls, report.seconds / 5).values()))
    return times, report.agreement(name, gap, _TOLERANCE)
