"""Measure Argand beside its peers, and print the tables as Markdown."""

import argparse
import importlib
import importlib.metadata
import os
import platform
import re
import sys
from pathlib import Path

from benchmarks import chart
from benchmarks.families import FAMILIES
from benchmarks.layers import LAYERS
from benchmarks.models import MODELS
from benchmarks.report import Report
from benchmarks.runtimes import MODULES, installed

TABLES = [
    "models",
    "families",
    "layers",
    "tokens",
    "peak",
    "startup",
    "lengths",
    "growth",
    "memory",
    "fft",
    "spellings",
    "filters",
    "workloads",
    "launches",
    "streaming",
    "realtime",
    "speech",
    "custom_ops",
    "libraries",
    "webassembly",
    "plugin",
    "avx2",
]
ON_REQUEST = ["gpu", "inductor", "published"]


def main() -> int:
    arguments = _arguments()
    if arguments.folder:
        os.environ["ARGAND_BENCH_MODELS"] = str(arguments.folder)
    report = Report(arguments.models, arguments.threads, arguments.quick)
    print(_machine())
    for table in arguments.tables or TABLES:
        importlib.import_module(f"benchmarks.tables.{table}").measure(report)
    if arguments.chart:
        title = f"Speed as a multiple of ONNX Runtime's, threads: {report.threads[0]}"
        arguments.chart.write_text(chart.svg(report.speedups, title), encoding="utf-8")
    return 1 if report.failures else 0


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    choices = f"by default {', '.join(TABLES)}; or {', '.join(ON_REQUEST)}"
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=choices)
    parser.add_argument(
        "--models", nargs="+", default=[], metavar="NAME", help="only these models or workloads"
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N", help="by default, 1 2")
    parser.add_argument("--quick", action="store_true", help="shorter and rougher timings")
    parser.add_argument("--folder", type=Path, help="where NAME.onnx files lie, and where missing ones go")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the models table")
    arguments = parser.parse_args()
    _check_names(parser, arguments.tables, TABLES + ON_REQUEST)
    if not set(arguments.models) <= MODELS.keys():
        from benchmarks.live import LIVE
        from benchmarks.published import PUBLISHED
        from benchmarks.workloads import WORKLOADS

        _check_names(parser, arguments.models, [*MODELS, *FAMILIES, *LAYERS, *WORKLOADS, *LIVE, *PUBLISHED])
    if arguments.chart and "models" not in (arguments.tables or TABLES):
        parser.error("--chart draws the models table, so ask for that too")
    return arguments


def _check_names(parser: argparse.ArgumentParser, given: list[str], known: list[str]) -> None:
    for name in given:
        if name not in known:
            parser.error(f"{name!r} is none of {', '.join(known)}")


def _machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    described = cpuinfo.read_text() if cpuinfo.exists() else ""
    named = re.search(r"model name\s*: (.*)", described)
    processor = named[1] if named else platform.processor() or platform.machine()
    if family := re.search(r"cpu family\s*: (\d+)\s+model\s*: (\d+)", described):
        processor += f" (family {family[1]}, model {family[2]})"  # A virtual machine often hides the name.
    forced = f", Argand held to {isa}" if (isa := os.environ.get("ARGAND_ISA")) else ""
    versions = [f"{name} {importlib.metadata.version(MODULES[name])}" for name in MODULES if installed(name)]
    return f"{processor}{forced}. Python {platform.python_version()}, {', '.join(versions)}."


if __name__ == "__main__":
    sys.exit(main())
