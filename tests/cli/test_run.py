import os
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile

from tests.support import make_model

TWO_OUTPUTS = "g (float[b,n] x) => (float[b,n] same, float[b,n] file) { same = Identity(x) file = Neg(x) }"
SIZES = """g (float[batch,length,3] x, int64[batch,length] ids, float[2,?,4] h) => (int64[8] y) {
    a = Shape(x) b = Shape(ids) c = Shape(h) y = Concat<axis=0>(a, b, c)
}"""
OPERATORS = """
import numpy as np, argand
ops = argand.Domain("com.acme")

@ops.op
def Double(x: argand.Tensor[np.float32]) -> argand.Tensor[np.float32]:
    if (x < 0).any():
        raise KeyError("negative")
    return 2 * x
"""


def test_outputs_are_printed_and_saved(argand_command, model_file):
    out = argand_command("run", model_file(TWO_OUTPUTS), "x=[1.5, 2]", "-o", "out.npz").succeeded()
    assert "float32[1,2]  -1.5, -2" in out
    with np.load("out.npz") as arrays:
        assert {name: each.tolist() for name, each in arrays.items()} == {
            "same": [[1.5, 2]],
            "file": [[-1.5, -2]],
        }
    assert sorted(os.listdir()) == ["model.onnx", "out.npz"]


def test_a_large_output_is_summarised(argand_command, model_file):
    out = argand_command("run", model_file(TWO_OUTPUTS), "x=[1, 2, 3, 4, 5, 6, 7, 8, 9, NaN]").succeeded()
    assert "from 1 to 9, mean 5, 1 NaN or infinite" in out


def test_audio_is_saved_unclipped_with_its_channels(argand_command, model_file):
    flags = "--select", "file", "--rate", 22050, "-o", "OUT.WAV"
    argand_command("run", model_file(TWO_OUTPUTS), "x=[[1, 2, 3], [0, 0.5, 0]]", *flags).succeeded()
    samples, rate = soundfile.read("OUT.WAV")
    assert (samples.tolist(), rate) == ([[-1, 0], [-2, -0.5], [-3, 0]], 22050)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-o", "out.txt"], ".npz, .npy or .wav"),
        (["-o", "nowhere/out.npz"], "its folder does not exist"),
        (["-o", "out.wav"], "Choose with --select from: 'same', 'file'"),
        (["-o", "out.wav", "--select", "same"], "--rate"),
        (["--select", "other"], "no output 'other'"),
        (["--chunk", "4"], "go with --stream"),
        (["--shape", "n=4"], "goes with --random"),
        (["--random", "--shape", "m=4"], "'b', 'n'"),
        (["--random", "--shape", "n=four"], "is not a shape"),
        (["--random", "--shape", "n"], "NAME=VALUE"),
        (["--ops", "nothing"], "MODULE:NAME"),
        (["--ops", "not_installed:ops"], "cannot import 'not_installed'"),
        (["--ops", "json:loads"], "takes an argand.Domain"),
        (["--ops", "json:load_all"], "has no 'load_all'"),
    ],
)
def test_bad_options(argand_command, model_file, flags, cause):
    assert cause in argand_command("run", model_file(TWO_OUTPUTS), "x=[1]", *flags).failed()
    assert os.listdir() == ["model.onnx"]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "does not exist"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"", "empty"),
    ],
)
def test_a_file_that_is_no_model(argand_command, contents, cause):
    if contents is not None:
        Path("mon modèle.onnx").write_bytes(contents)
    assert cause in argand_command("run", "mon modèle.onnx", "--random").failed()


def test_a_failure_while_saving_keeps_the_older_file(argand_command, model_file):
    Path("out.wav").write_bytes(b"older")
    model = model_file("g (float[4,4,4] x) => (float[4,4,4] y) { y = Identity(x) }")
    assert (
        "is not audio" in argand_command("run", model, "--random", "--rate", 8000, "-o", "out.wav").failed()
    )
    assert Path("out.wav").read_bytes() == b"older"
    assert sorted(os.listdir()) == ["model.onnx", "out.wav"]


@pytest.mark.parametrize(
    ("flags", "sizes"),
    [
        ([], [1, 256, 3, 1, 256, 2, 1, 4]),
        (["--shape", "length=5", "--shape", "h=2x7x4"], [1, 5, 3, 1, 5, 2, 7, 4]),
        (["--shape", "ids=[2, 9]"], [2, 9, 3, 2, 9, 2, 1, 4]),
        (["ids=[[1, 2, 3, 4]]"], [1, 4, 3, 1, 4, 2, 1, 4]),
    ],
)
def test_random_inputs_agree_in_their_dimensions(argand_command, model_file, flags, sizes):
    argand_command("run", model_file(SIZES), "--random", *flags, "-o", "y.npy").succeeded()
    assert np.load("y.npy").tolist() == sizes


def test_a_refusal_of_random_inputs_says_what_they_were(argand_command, model_file):
    model = model_file("g (float[n] x) => (float[3] y) <int64[1] three = {3}> { y = Reshape(x, three) }")
    assert "These inputs were random: 'x' [256]" in argand_command("run", model, "--random").failed()


@pytest.mark.parametrize("source", ["acme_ops:ops", "lib/acme_file.py:ops"])
def test_custom_operators(argand_command, model_file, source):
    Path("lib").mkdir()
    for name in ("acme_ops.py", "lib/acme_file.py"):
        Path(name).write_text(OPERATORS)
    model = model_file("g (float[1] x) => (float[1] y) { y = com.acme.Double(x) }")
    assert "42" in argand_command("run", model, "x=[21]", "--ops", source).succeeded()
    raised = argand_command("run", model, "x=[-1]", "--ops", source)
    assert raised.status == 1
    assert "negative" in raised.err and "com.acme::Double" in raised.err and "Traceback" not in raised.err


def test_text_from_a_model_is_only_text(argand_command):
    name = "[bold]y[/oops] :smile: \x1b[2J"
    model = make_model(
        [onnx.helper.make_node("Neg", ["[/x]"], [name])], {"[/x]": np.ones(1, np.float32)}, [name]
    )
    onnx.save(model, "[red]model.onnx")
    assert (
        r"[bold]y[/oops] :smile: \x1b[2J" in argand_command("run", "[red]model.onnx", "--random").succeeded()
    )
    assert "'[/x]'" in argand_command("run", "[red]model.onnx").failed()
