import numpy as np
import pytest
import soundfile

import argand
from tests.support import assert_close

SMOOTHER = """g (float[batch, 1, samples] audio) => (float[batch, 1, m] slow, float[batch, 1, 1] peak)
    <float[1, 1, 5] w = {1, 2, -3, 0.5, 1}, int64[1] two = {2}>
    { [down] slow = Conv<strides = [2], pads = [2, 2]>(audio, w)  peak = ReduceMax(audio, two) }"""


@pytest.mark.parametrize(
    ("converting", "running"), [([], ["--chunk", 7]), (["--block", 8, "--time", "audio=-1"], [])]
)
def test_a_converted_file_gives_the_offline_result(converting, running, argand_command, model_file):
    audio = np.random.default_rng(0).uniform(-1, 1, 1001).astype(np.float32)
    soundfile.write("in.wav", audio, 8000, "FLOAT")
    assert (
        "node 'down' (Conv)"
        in argand_command("streamable", model_file(SMOOTHER), "live.onnx", *converting).succeeded()
    )
    argand_command("run", "live.onnx", "in.wav", "--stream", "-o", "out.npz", *running).succeeded()
    assert_close(
        list(np.load("out.npz").values()), list(argand.InferenceSession("model.onnx")(audio[None, None]))
    )


def test_chunks_through_an_offline_model_point_to_the_command(argand_command, model_file):
    np.save("x.npy", np.zeros((1, 1, 20), np.float32))
    assert (
        "argand streamable"
        in argand_command("run", model_file(SMOOTHER), "x.npy", "--stream", "--chunk", 8).err
    )


def test_an_inner_tensor_is_run_to_its_end(argand_command, model_file):
    model = model_file(
        "g (float[1, n] x) => (float[1, n] y) <int64 one = {1}> { p = Softmax(x)  y = CumSum(p, one) }"
    )
    np.save("x.npy", np.zeros((1, 100), np.float32))
    argand_command("streamable", model, "live.onnx", "x.npy", "--time", "p=1").succeeded()
    argand_command("run", "live.onnx", "x.npy", "--stream", "-o", "y.npy").succeeded()
    assert_close(np.load("y.npy"), np.arange(1, 101, dtype=np.float32)[None] / 100)


@pytest.mark.parametrize(
    ("graph", "flags", "message"),
    [
        ("g (float[a, b] x) => (float[a, b] y) { y = Neg(x) }", [], "as in --time x=-1"),
        (SMOOTHER, ["--time", "audio=last"], "number of an axis"),
        ("g (float[n] x) => (float[n] y) { [all] y = Softmax(x) }", [], "node 'all' (Softmax) cannot stream"),
    ],
)
def test_mistakes_are_named(graph, flags, message, argand_command, model_file):
    assert message in argand_command("streamable", model_file(graph), "-o", "live.onnx", *flags).failed()
