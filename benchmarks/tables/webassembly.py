"""Models built as WebAssembly, beside onnxruntime-web, in Node."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import argand
from argand.cli.measure import duration
from benchmarks.models import Unavailable
from benchmarks.report import Report, ratio
from benchmarks.tables.libraries import cases_of

_NAMES = ("gtcrn", "silero", "whisper_mel", "stft_enhancer")
_TOLERANCE = 5e-4
_PEER = "onnxruntime-web@1.31.1"


def measure(report: Report) -> None:
    report.table(
        "WebAssembly",
        f"Time per call from JavaScript, copies included, in Node on one thread, beside {_PEER} with SIMD. "
        "Each module is built with the inputs that are timed as its example. The size includes the weights.",
        ["Model", "Argand", "onnxruntime-web", "vs onnxruntime-web", "Difference", "Size"],
    )
    with tempfile.TemporaryDirectory() as scratch:
        for name in report.chosen(_NAMES):
            with report.case(name):
                packages, (path, cases) = _installed(Path(scratch)), cases_of(name)
                folder, example = Path(scratch, name), next(iter(cases.values()))
                argand.build(path, folder, name=name, target="wasm", examples=example)
                script, module = Path(__file__).with_suffix(".mjs"), folder / f"{name}.mjs"
                command = ["node", script, module, path, packages, str(report.seconds)]
                found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
                report.row(
                    name,
                    duration(found["ours"]),
                    duration(found["theirs"]),
                    ratio(found["theirs"] / found["ours"]),
                    report.agreement(name, found["difference"], _TOLERANCE),
                    f"{module.with_suffix('.wasm').stat().st_size / 1e3:,.0f} KB",
                )


def _installed(folder: Path) -> Path:
    if not shutil.which("npm"):
        raise Unavailable("it needs Node and npm")
    if not (folder / "node_modules").exists():
        quietly = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
        subprocess.run(
            ["npm", "install", *quietly, "--prefix", folder, _PEER], check=True, capture_output=True
        )
    return folder
