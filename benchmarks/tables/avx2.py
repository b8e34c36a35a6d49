"""The main tables again, with Argand held to AVX2."""

import os
import platform
import subprocess
import sys

from benchmarks.report import Report


def measure(report: Report) -> None:
    print("\n# Held to AVX2\n")
    if platform.machine().lower() not in ("x86_64", "amd64"):
        print("Skipped: this is not an x86 processor.")
        return
    print("The peers still use every instruction that the processor has.\n", flush=True)
    # The setting is read once, when a process first compiles.
    command = [
        sys.executable,
        "-m",
        "benchmarks",
        "models",
        "fft",
        "--threads",
        str(report.threads[0]),
        "--quick",
    ]
    chosen = ["--models", *report.names] if report.names else []
    if subprocess.run([*command, *chosen], env={**os.environ, "ARGAND_ISA": "avx2"}).returncode:
        report.fail("a table failed with Argand held to AVX2")
