"""NVIDIA's assembler and headers: those of the `nvidia-cuda-nvcc` package, or else of a toolkit."""

import importlib.metadata
import re
import shutil
import subprocess
from pathlib import Path

import pytest


def toolkit():
    """The folder that holds `bin` and `include`."""
    for package in importlib.metadata.distributions(name="nvidia-cuda-nvcc"):
        return next(Path(file.locate()).parents[1] for file in package.files if file.name == "ptxas")
    if not (ptxas := shutil.which("ptxas")):
        pytest.skip("nvidia-cuda-nvcc is not installed")
    return Path(ptxas).resolve().parents[1]


def assembled(ptx, architecture, folder):
    """The registers of each kernel, and the bytes that each function spills or keeps on a stack."""
    (source := folder / "kernels.ptx").write_text(ptx)
    command = [
        toolkit() / "bin/ptxas",
        "-v",
        "--warning-as-error",
        f"-arch={architecture}",
        source,
        "-o",
        folder / "cubin",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    patterns = r"Used (\d+) registers", r"(\d+) bytes (?:spill|stack frame)"
    return [list(map(int, re.findall(pattern, done.stderr))) for pattern in patterns]
