import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import argand
from argand.cli.denoiser import tune
from tests.support import assert_close, on_ort

NEGATE = "g (float[b,n] x) => (float[b,n] y) { y = Neg(x) }"
NETWORK = """
import torch

class Scale(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(1))

    def forward(self, z, extra):
        return (self.gain * z).abs() + extra["bias"]

def with_arguments():
    return Scale(), (torch.ones(2, 4, dtype=torch.complex64), {"bias": torch.ones(1)})
"""


def test_starting_imports_nothing_heavy():
    code = "import sys, argand.cli.app; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "scipy", "soundfile", "onnxruntime"} & set(imported)


def test_as_a_module():
    result = subprocess.run(
        [sys.executable, "-m", "argand", "run", "absent.onnx"], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (1, "error: model 'absent.onnx' does not exist\n")


def test_demo_saves_the_gain_that_it_prints(argand_command):
    printed = float(re.search(r"a gain of (\S+) dB", argand_command("demo").succeeded())[1])
    noisy, denoised = (
        soundfile.read(f"argand-demo/{name}.wav", dtype="float32")[0] for name in ("noisy", "denoised")
    )
    gain = 20 * np.log10(np.linalg.norm(noisy - tune()) / np.linalg.norm(denoised - tune()))
    assert gain > 10
    assert printed == pytest.approx(gain, abs=0.06)
    assert_close(denoised, on_ort("argand-demo/denoiser.onnx", {"noisy": noisy[None]})[0][0], 3e-4)


def test_bench_beside_ort(argand_command, model_file):
    out = argand_command(
        "bench", model_file(NEGATE), "--random", "--shape", "n=9", "--seconds", 0
    ).succeeded()
    assert "x [1, 9]" in out and "times the speed of ONNX Runtime" in out and "differ by 0.0e+00" in out


def test_bench_of_a_model_that_ort_refuses(argand_command, model_file):
    outcome = argand_command("bench", model_file(NEGATE.replace("float", "complex64")), "--seconds", 0)
    assert "Argand" in outcome.succeeded()
    assert "ONNX Runtime cannot run this model" in outcome.err


def test_bench_without_ort(argand_command, model_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    outcome = argand_command("bench", model_file(NEGATE), "--seconds", 0)
    assert "ONNX Runtime" not in outcome.succeeded()
    assert "install onnxruntime" in outcome.err


def test_export_without_torch(argand_command, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "`torch` extra" in argand_command("export", "network:Scale", "-o", "m.onnx").failed()


@pytest.mark.slow
@pytest.mark.parametrize(
    "source", [["network:Scale", "2x4:complex64", "extra.json"], ["network.py:with_arguments"]]
)
def test_export(argand_command, source):
    import torch

    Path("network.py").write_text(NETWORK)
    Path("extra.json").write_text('{"bias": [0.5]}')
    torch.save({"gain": torch.tensor([2.0])}, "weights.pt")
    flags = "--weights", "weights.pt", "--dynamic", "z:1=length", "-o", "m.onnx"
    assert "float32[2,length,2]" in argand_command("export", *source, *flags).succeeded()
    result = argand.InferenceSession("m.onnx")(
        np.full((2, 3), 3 + 4j, np.complex64), {"bias": np.ones(1, np.float32)}
    )
    assert_close(result, np.full((2, 3), 11, np.float32))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["network:Scale"], "give an example of each argument"),
        (["network:Scale", "2x4:real"], "'real' is not a dtype"),
        (["network:Scale", "2x4", "--dynamic", "z=length"], "INPUT:AXIS=NAME"),
        (["builtins:dict"], "not a torch.nn.Module"),
    ],
)
def test_export_refusals(argand_command, arguments, cause):
    Path("network.py").write_text(NETWORK)
    assert cause in argand_command("export", *arguments, "-o", "m.onnx").failed()
    assert not Path("m.onnx").exists()
