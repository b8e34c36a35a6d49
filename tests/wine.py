"""Programs for Windows, under wine. `.ci/run` makes its prefix, and puts Windows' Python beside it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


def windows_folder():
    if not (folder := os.environ.get("ARGAND_TEST_WINDOWS")) or not shutil.which("wine"):
        pytest.skip(
            "wine is not installed, or ARGAND_TEST_WINDOWS does not name the folder that .ci/run makes"
        )
    return Path(folder)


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
    with tempfile.TemporaryFile() as output:  # Wine's services would keep a pipe open.
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        done = subprocess.run(["wine", *command], cwd=cwd, env=environment, timeout=500, **streams)
        output.seek(0)
        printed = output.read().decode(errors="replace")
    assert done.returncode == 0, printed[-6000:]
    return printed
