"""Files as people save them give the clean file's result, or a message that names the cause."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from onnx import numpy_helper

X = np.array([[1, 2, 3], [4, 5, 6.5]], np.float32)
TEXT = json.dumps({"x": X.tolist()}, indent=1)
WAVE = np.sin(np.arange(200) / 5) / 2


@pytest.fixture
def received(argand_command, model_file):
    """What reaches an input `x` of the given type."""

    def run(declared, *arguments, **metadata):
        model = model_file(f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}", **metadata)
        return argand_command("run", model, *arguments, "-o", "out.npz")

    return run


def saved(outcome):
    outcome.succeeded()
    with np.load("out.npz") as arrays:
        return arrays["y"]


def put(name, contents):
    with open(name, "wb") as file:
        if isinstance(contents, np.ndarray):
            np.save(file, contents)
        elif isinstance(contents, dict):
            np.savez(file, **contents)
        else:
            file.write(contents)
    return name


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("x.npy", X),
        ("fortran.npy", np.asfortranarray(X)),
        ("big-endian.npy", X.astype(">f4")),
        ("double.NPY", X.astype(">f8")),
        ("café au lait=1.npy", X),
        ("named.npz", {"x": X}),
        ("unnamed.npz", {"arr_0": X}),
        ("plain.json", TEXT.encode()),
        ("bare.json", json.dumps(X.tolist()).encode()),
        ("notepad.JSON", TEXT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("powershell.json", TEXT.encode("utf-16")),
        ("named.pb", numpy_helper.from_array(X, "x").SerializeToString()),
        ("stale.pb", numpy_helper.from_array(X, "input_0").SerializeToString()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("prefix", ["", "x="])
def test_every_form_gives_the_same_array(received, name, contents, prefix):
    np.testing.assert_array_equal(saved(received("float[2,3]", prefix + put(name, contents))), X, strict=True)


@pytest.mark.parametrize(
    ("declared", "text", "expected"),
    [
        ("int64", "16000", np.array(16000)),
        ("int64", "[7]", np.array(7)),
        ("int32[b,n]", "[1.0, 2]", np.array([[1, 2]], np.int32)),
        ("bool[2]", "[0, true]", np.array([False, True])),
        ("uint64[1]", "[18446744073709551615]", np.array([2**64 - 1], np.uint64)),
        ("float[2]", "[NaN, -Infinity]", np.array([np.nan, -np.inf], np.float32)),
        ("bfloat16[1]", "[1.5]", np.array([1.5], np.float32)),
        ("string[n]", '["né", "b"]', np.array(["né", "b"])),
        ("float[n]", "[]", np.zeros(0, np.float32)),
    ],
)
def test_values_on_the_command_line(received, declared, text, expected):
    np.testing.assert_array_equal(saved(received(declared, f"x={text}")), expected, strict=True)


def test_complex_numbers_become_pairs(received):
    np.testing.assert_array_equal(saved(received("float[n,2]", put("z.npy", np.array([1 + 2j])))), [[1, 2]])


@pytest.mark.parametrize(
    ("declared", "name", "contents", "cause"),
    [
        ("float[2,3]", "x.npy", b"", "it is empty"),
        ("float[2,3]", "x.npy", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("float[2,3]", "x.npy", b"1,2,3\n", "not written by numpy.save"),
        ("float[2,3]", "x.npy", b"\x93NUMPY\x01\x00v\x00{'descr'", "cut short"),
        ("float[2,3]", "x.npz", b"PK\x03\x04 and no more", "zip"),
        ("float[2,3]", "x.npy", np.array([{}], object), "pickled"),
        ("float[2,3]", "x.npz", {"X": X}, "no input 'X'"),
        ("float[2,3]", "x.csv", b"1,2,3\n", ".npy, .npz, .json, .pb, or audio"),
        ("float[2,3]", "x.pb", b"\xff\xff", "cannot read 'x.pb'"),
        ("float[2,3]", "x.json", b'{"x": [1, 2 3]}', "line 1 column 13"),
        ("float[2,3]", "x.json", b'{"x": [1], "x": [2]}', "'x' is there 2 times"),
        ("float[2,3]", "x.json", b"[[1, 2], [3]]", "rows differ"),
        ("float[2,3]", "x.json", b"[" * 100_000, "cannot read"),
        ("float[2]", "x.json", b"[1, null]", "null in place of a number"),
        ("float[2]", "x.json", b'[1, "2"]', "'2' in place of a number"),
        ("float[2]", "x.json", b'["1", "2"]', "holds text"),
        ("float[1]", "x.json", b"[1e39]", "1e+39, which float32 cannot"),
        ("int64[1]", "x.json", b"[1.5]", "1.5, which int64 cannot"),
        ("uint8[1]", "x.json", b"[-1]", "-1, which uint8 cannot"),
        ("float[1]", "x.npy", np.array([1j]), "complex"),
        ("float[3,2]", "x.npy", X, "'x'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_name_the_cause(received, declared, name, contents, cause):
    assert cause in received(declared, put(name, contents)).failed()
    assert not Path("out.npz").exists()


@pytest.mark.parametrize(
    ("name", "subtype", "channels", "step"),
    [
        ("a.wav", "PCM_U8", 1, 2**-7),
        ("a.wav", "PCM_16", 1, 2**-15),
        ("LOUD é.WAV", "PCM_24", 2, 2**-22),
        ("a.wav", "DOUBLE", 6, 2**-22),
        ("a.Flac", "PCM_16", 2, 2**-15),
        ("a.aiff", "PCM_32", 1, 2**-22),
    ],
)
def test_audio_of_any_depth_and_channels(received, name, subtype, channels, step):
    soundfile.write(name, np.tile(WAVE[:, None], channels), 8000, subtype)
    outcome = received("float[batch,samples]", name)
    np.testing.assert_allclose(saved(outcome), WAVE[None], atol=step)
    assert ("mixed to one" in outcome.err) == (channels > 1)


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("float[n]", 0.25 * WAVE),
        ("float[b,n,1]", 0.25 * WAVE[None, :, None]),
        ("float[b,200]", 0.25 * WAVE[None]),
        ("float[2,n]", np.stack([WAVE, -WAVE / 2])),
        ("float[1,n,2]", np.stack([WAVE, -WAVE / 2], 1)[None]),
        ("float[b,c,n]", np.stack([WAVE, -WAVE / 2])[None]),
        ("float[batch,samples,channels]", np.stack([WAVE, -WAVE / 2], 1)[None]),
        ("float[N,T,nChannels]", np.stack([WAVE, -WAVE / 2], 1)[None]),
        ("float[1,n,num_channels]", np.stack([WAVE, -WAVE / 2], 1)[None]),
        ("float[channels,n]", np.stack([WAVE, -WAVE / 2])),
        ("float[samples_per_channel,ch]", np.stack([WAVE, -WAVE / 2], 1)),
        ("float[sequence_length,batch_size]", 0.25 * WAVE[:, None]),
        ("float[frames,200]", 0.25 * WAVE[None]),
        ("int16[1,n]", np.rint(8192 * WAVE)[None]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_audio_takes_the_layout_of_the_input(received, declared, expected):
    soundfile.write("a.wav", np.stack([WAVE, -WAVE / 2], 1), 8000, "DOUBLE")
    actual = saved(received(declared, "a.wav"))
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("declared", "metadata", "cause"),
    [
        ("float[2,n]", {}, "audio of 1 channel(s)"),
        ("float[1,80,n]", {}, "does not fill"),
        ("int64[1,n]", {}, "floats or of int16"),
        ("float[1,n]", {"sample_rate": "16000"}, "the model is at 16000 Hz, 'a.wav' is at 8000 Hz"),
    ],
)
def test_audio_that_does_not_suit(received, declared, metadata, cause):
    soundfile.write("a.wav", WAVE, 8000)
    assert cause in received(declared, "a.wav", **metadata).failed()


def long_recording(name, samples):
    """Noise and then a tone, so that a variable bit rate varies. It gives the file's bytes."""
    signal = np.sin(np.arange(samples) / 20) / 2
    signal[:16_000] = np.random.default_rng(0).uniform(-0.5, 0.5, 16_000)
    with soundfile.SoundFile(name, "w", 16_000, 1) as file:
        for part in np.array_split(signal, samples // 8000):
            file.write(part)
    return Path(name).read_bytes()


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("a.mp3", lambda data: data),
        ("a.ogg", lambda data: data),
        ("a.flac", lambda data: data[:22] + bytes(4) + data[26:]),
        ("a.wav", lambda data: data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:]),
    ],
    ids=["MP3", "Ogg", "FLAC of unknown length", "WAV from a pipe"],
)
@pytest.mark.parametrize("options", [[], ["--stream", "--chunk", 4000]], ids=["whole", "in chunks"])
def test_a_long_recording_arrives_whole(received, name, edit, options):
    data = long_recording(name, 280_000)
    expected = soundfile.read(name)[0]
    Path(name).write_bytes(edit(data))
    outcome = received("float[1,n]", name, *options)
    np.testing.assert_allclose(saved(outcome), expected[None], atol=1e-6)
    assert [line for line in outcome.err.splitlines() if "has no state pairs" not in line] == []


@pytest.mark.parametrize("suffix", ["wav", "rf64", "w64", "aiff", "au", "ogg", "mp3"])
def test_a_recording_that_is_cut_short_is_read_with_a_warning(received, suffix):
    data = long_recording(name := f"a.{suffix}", 200_000)
    Path(name).write_bytes(data[: len(data) * 3 // 4])
    outcome = received("float[1,n]", name)
    assert 0 < saved(outcome).size < 200_000
    assert outcome.err.count("shorter than its header says") == 1


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("a.mp3", lambda data: data * 3),
        ("a.mp3", lambda data: data.replace(b"Xing", bytes(4), 1)),
        ("a.ogg", lambda data: data * 3),
    ],
    ids=["joined MP3s", "MP3 of variable rate with no length", "joined Oggs"],
)
def test_audio_that_the_decoder_leaves_unread_is_mentioned(received, name, edit):
    Path(name).write_bytes(edit(long_recording(name, 200_000)))
    assert "bytes follow" in received("float[1,n]", name).err


def test_an_input_for_the_rate_is_filled_from_the_audio(argand_command, model_file):
    model = model_file("g (float[1,n] x, int64 sr) => (int64 y) { y = Identity(sr) }")
    soundfile.write("a.wav", WAVE, 8000)
    assert saved(argand_command("run", model, "a.wav", "-o", "out.npz")) == 8000
    assert "rates differ" in argand_command("run", model, "a.wav", "sr=16000").failed()


def test_names_come_first_and_the_rest_go_in_order(argand_command, model_file):
    model = model_file(
        'g (float[1] a, float[1] "state.h", float[1] b) => (float[3] y)'
        '{ y = Concat<axis=0>(a, "state.h", b) }'
    )
    files = put("1.json", b"[1]"), put("3.json", b"[3]"), put("2.json", b'{"state": {"h": [2]}}')
    assert saved(argand_command("run", model, *files, "-o", "out.npz")).tolist() == [1, 2, 3]
    assert "no input is left for '1.json'" in argand_command("run", model, *files, "1.json").failed()
    assert "'a' is in both" in argand_command("run", model, "a=[1]", "a=[2]").failed()
    assert "no value is given for 'b'" in argand_command("run", model, "a=[1]", "2.json").failed()


@pytest.mark.parametrize(
    ("declared", "text", "expected"),
    [
        ("seq(float[n])", "[[1], [2, 3]]", {"y.0": [1], "y.1": [2, 3]}),
        ("map(int64, float[n])", '{"7": [1, 2]}', {"y.7": [1, 2]}),
    ],
)
def test_sequences_and_maps(received, declared, text, expected):
    received(declared, put("x.json", text.encode())).succeeded()
    with np.load("out.npz") as arrays:
        assert {name: array.tolist() for name, array in arrays.items()} == expected
