"""Programs for Windows, under wine. `.ci/run` makes its prefix, and puts Windows' Python beside it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ZIG = [sys.executable, "-m", "ziglang", "cc"]
FOR_WINDOWS = ["-target", "x86_64-windows-gnu", "-O2", "-s"]  # As a build has them, to share its C library.

_RANDOM_BYTES = """
unsigned char SystemFunction036(void *bytes, unsigned long count);
__declspec(dllexport) int ProcessPrng(void *bytes, size_t count) { return SystemFunction036(bytes, count); }
"""


def windows_folder():
    if not (folder := os.environ.get("ARGAND_TEST_WINDOWS")) or not shutil.which("wine"):
        pytest.skip("wine is not installed, or ARGAND_TEST_WINDOWS does not name the folder of .ci/run's")
    return Path(folder)


def windows_python():
    """Typer loads code in Rust, which draws its random bytes from a library that wine 8 lacks."""
    folder = windows_folder() / "python"
    if not (library := folder / "bcryptprimitives.dll").exists():
        (source := library.with_suffix(".c")).write_text(f"#include <stddef.h>{_RANDOM_BYTES}")
        subprocess.run([*ZIG, *FOR_WINDOWS, "-shared", source, "-ladvapi32", "-o", library], check=True)
    return folder / "python.exe"


def under_wine(*command, cwd=None, **variables):
    """What it prints. Wine's own C library lacks some functions, so Microsoft's is taken where it lies."""
    folder = windows_folder()
    environment = os.environ | {
        "WINEPREFIX": str(folder / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;winedbg.exe=d;winemenubuilder.exe=d;ucrtbase=n,b",
        "WINEPATH": str(folder / "python" / "Library" / "bin"),
        **variables,
    }
    streams = {"input": b"", "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(["wine", *command], cwd=cwd, env=environment, timeout=550, **streams)
    printed = done.stdout.decode(errors="replace")
    assert done.returncode == 0, printed[-6000:]
    return printed
