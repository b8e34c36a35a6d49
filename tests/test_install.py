"""Argand as a user installs it: outside the checkout, with neither onnxruntime nor torch."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent.resolve()


def call(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with a bare environment. Both ways of installing use it, to fetch the dependencies once."""
    folder = tmp_path_factory.mktemp("user")
    call(sys.executable, "-m", "venv", "venv", cwd=folder)
    return folder


@pytest.fixture(scope="module", params=["wheel", "git"])
def argand(request, home):
    python = home / "venv/bin/python"
    if request.param == "wheel":
        call(python, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=home)
        source = next(home.glob("argand-*.whl"))
    elif (ROOT / ".git").exists():
        source = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("unservable: this is not a git checkout")
    call(python, "-m", "pip", "uninstall", "--yes", "argand", cwd=home)
    call(python, "-m", "pip", "install", "--no-compile", source, cwd=home)
    packages = call(python, "-m", "pip", "freeze", cwd=home)
    assert not re.search(r"^(onnxruntime|torch|-e)\b", packages, re.MULTILINE)
    return home / "venv/bin/argand"


def test_demo(argand, tmp_path):
    assert float(re.search(r"a gain of (\S+) dB", call(argand, "demo", cwd=tmp_path))[1]) > 10
    assert "Argand" in call(argand, "bench", "argand-demo/denoiser.onnx", "--seconds", "0", cwd=tmp_path)


def test_published_model_on_random_inputs(outside_models, argand, tmp_path):
    assert "float32[1,257,1,2]" in call(
        argand, "run", outside_models / "gtcrn.onnx", "--random", cwd=tmp_path
    )
