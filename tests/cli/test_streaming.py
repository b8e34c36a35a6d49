import os
import tracemalloc

import numpy as np
import pytest
import soundfile

from argand.cli import chunks
from argand.cli.files import writing


@pytest.fixture
def running_sum(model_file):
    """Each chunk of `x`, plus the sum of all the chunks before it."""

    def save(shape):
        return model_file(f"""g (float{shape} x, float[1] total) => (float{shape} y, float[1] total_out) {{
            y = Add(x, total)
            sum = ReduceSum<keepdims=0>(x)
            total_out = Add(total, sum)
        }}""")

    return save


def expected(array, axis, size):
    pieces = np.split(array, range(size, array.shape[axis], size), axis)
    totals = np.cumsum([0, *(piece.sum() for piece in pieces)])
    return np.concatenate([piece + total for piece, total in zip(pieces, totals)], axis)


@pytest.mark.parametrize(
    ("declared", "shape", "flags", "axis", "size"),
    [
        ("[1,n]", (1, 103), ["--chunk", 10], 1, 10),
        ("[1,8]", (1, 103), [], 1, 8),
        ("[1,4]", (50, 4), [], 0, 1),
        ("[1,3,1,2]", (1, 3, 41, 2), [], 2, 1),
        ("[t,n]", (41, 3), ["--axis", 0, "--chunk", 4], 0, 4),
        ("[2,3]", (30, 2, 3), [], 0, 1),
    ],
)
def test_arrays(argand_command, running_sum, monkeypatch, declared, shape, flags, axis, size):
    monkeypatch.setattr(chunks, "_SLAB_VALUES", 32)
    monkeypatch.setattr(writing, "_SLAB_BYTES", 100)
    array = np.random.default_rng(0).integers(-9, 9, shape)
    np.save("x.npy", np.asfortranarray(array.astype(">f8")))
    out = argand_command("run", running_sum(declared), "x.npy", "--stream", *flags, "-o", "y.npz").succeeded()
    assert f"float32[{','.join(map(str, shape))}]" in out
    with np.load("y.npz") as arrays:
        np.testing.assert_array_equal(
            arrays["y"], expected(array, axis, size).astype(np.float32), strict=True
        )


def test_audio_keeps_its_length_rate_and_channels(argand_command, running_sum):
    audio = np.random.default_rng(0).integers(-9, 9, (1001, 2)) / 64
    soundfile.write("x.wav", audio, 44100, "PCM_24")
    argand_command(
        "run", running_sum("[1,2,n]"), "x.wav", "--stream", "--chunk", 100, "-o", "y.wav"
    ).succeeded()
    samples, rate = soundfile.read("y.wav")
    assert rate == 44100
    np.testing.assert_array_equal(samples, expected(audio, 0, 100))


def test_given_pairs_whole_values_and_stacked_outputs(argand_command, model_file):
    model = model_file("""g (float[2] x, float gain, float a) => (float y, float b) {
        sum = ReduceSum<keepdims=0>(x) b = Add(a, sum) y = Mul(b, gain)
    }""")
    np.save("x.npy", np.arange(5))
    argand_command("run", model, "x.npy", "gain=10", "--stream", "--state", "a=b", "-o", "y.npy").succeeded()
    assert np.load("y.npy").tolist() == [10, 60, 100]


@pytest.mark.parametrize(
    ("declared", "arguments", "cause"),
    [
        ("[1,n]", ["x.npy"], "give one with --chunk"),
        ("[1,8]", ["x.npy", "--chunk", 4], "chunks of 8 along axis 1, not of 4"),
        ("[2,8]", ["x.npy"], "more than the axis of time"),
        ("[1,n]", ["x.npy", "--chunk", 4, "--axis", 2], "no axis 2"),
        ("[1,n]", ["x=[[1, 2]]", "--chunk", 1], "needs an audio or .npy file"),
    ],
)
def test_refusals(argand_command, running_sum, declared, arguments, cause):
    np.save("x.npy", np.ones((1, 20)))
    assert (
        cause in argand_command("run", running_sum(declared), *arguments, "--stream", "-o", "y.npz").failed()
    )
    assert sorted(os.listdir()) == ["model.onnx", "x.npy"]


@pytest.mark.parametrize("output", ["y.wav", "y.npz"])
def test_memory_does_not_follow_the_length(argand_command, running_sum, output):
    peaks = []
    for samples in (2_000_000, 2_000_000, 10_000_000):
        soundfile.write("x.wav", np.zeros(samples, np.int16), 16000)
        tracemalloc.start()
        argand_command(
            "run", running_sum("[1,n]"), "x.wav", "--stream", "--chunk", 50_000, "-o", output
        ).succeeded()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 4e6


def test_published_voice_detector(argand_command, model_path, outside_models):
    recording = outside_models / "gtcrn_enhanced.wav"
    argand_command(
        "run", model_path("silero"), recording, "--stream", "--chunk", 576, "-o", "p.npy"
    ).succeeded()
    speech = np.load("p.npy")
    assert speech.shape == (-(-soundfile.info(recording).frames // 576), 1, 1)
    assert speech.min() < 0.1 and speech.max() > 0.9


def test_a_model_with_no_state_is_run_chunk_by_chunk(argand_command, model_file):
    np.save("x.npy", np.arange(10, dtype=np.float32)[None])
    model = model_file("g (float[1,4] x) => (float[1,4] y) { y = Neg(x) }")
    argand_command("run", model, "x.npy", "--stream", "-o", "y.npy").succeeded()
    assert np.array_equal(np.load("y.npy"), -np.load("x.npy"))


def test_doubtful_pairs_are_asked_for_by_flag(argand_command, model_file):
    model = model_file("g (float[2] a, float[2] b) => (float[2] y) { y = Add(a, b) }")
    assert "--state INPUT=OUTPUT" in argand_command("run", model, "--stream").failed()
