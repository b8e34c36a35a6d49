"""Models as files: external data, and what people have in place of a model."""

import gzip
import os
import resource

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import argand
from argand.model import read_model
from argand.types.errors import ArgandError, InvalidGraph, InvalidProtobuf, NoSuchFile
from tests.fuzz.capped import GIGABYTE, capped
from tests.support import assert_close, compiled, interpreted, make_model

WEIGHTS = np.float32([1, 2, 3, 4])
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 90387606\n"


def external(name, shape=(4,), kind=TensorProto.FLOAT, **entries):
    tensor = TensorProto(name=name, dims=shape, data_type=kind, data_location=TensorProto.EXTERNAL)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def saved(path, *tensors):
    """A model that gives its tensors as they are."""
    model = make_model([], {}, [tensor.name for tensor in tensors])
    model.graph.initializer.extend(tensors)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


@pytest.fixture
def folder(tmp_path):
    """The model's folder, with weights in it and beside it."""
    inside = tmp_path / "mon modèle"
    (inside / "sub").mkdir(parents=True)
    for place in (inside / "w.bin", inside / "sub/w.bin", tmp_path / "other.bin"):
        WEIGHTS.tofile(place)
    (inside / "near").symlink_to("sub/w.bin")
    (inside / "far").symlink_to(tmp_path / "other.bin")
    (inside / "up").symlink_to(tmp_path)
    (inside / "loop").symlink_to("loop")
    (inside / "pointer").write_bytes(POINTER)
    (inside / "empty").touch()
    os.mkfifo(inside / "pipe")
    return inside


@pytest.mark.parametrize("location", ["w.bin", "./w.bin", "sub/w.bin", "sub\\w.bin", "near"])
def test_data_inside_the_folder(folder, location):
    assert_close(interpreted(saved(folder / "m.onnx", external("w", location=location)), {}), [WEIGHTS])


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "../other.bin"}, "inside the model's folder"),
        ({"location": "..\\other.bin"}, "inside the model's folder"),
        ({"location": "sub/../../other.bin"}, "inside the model's folder"),
        ({"location": "{beside}/other.bin"}, "inside the model's folder"),
        ({"location": "far"}, "links to a file outside"),
        ({"location": "up/other.bin"}, "links to a file outside"),
        ({}, "inside the model's folder"),
        ({"location": "gone.bin"}, "Keep the two files together"),
        ({"location": "sub"}, "is not in"),
        ({"location": "pipe"}, "is not in"),
        ({"location": "loop"}, "cannot be read|is not in"),
        ({"location": "a\0b"}, "cannot be read"),
        ({"location": "w" * 5000}, "cannot be read|is not in"),
        ({"location": "pointer"}, "git lfs pull"),
        ({"location": "empty"}, "cut short"),
        ({"location": "w.bin", "offset": 4}, "cut short"),
        ({"location": "w.bin", "offset": -16}, "outside"),
        ({"location": "w.bin", "length": 2**64}, "outside"),
        ({"location": "w.bin", "length": 12}, r"12 bytes, and float32\[4\] needs 16"),
        ({"location": "w.bin", "offset": "one"}, "'one'"),
    ],
)
def test_data_that_is_refused(folder, entries, message):
    entries = {key: str(value).format(beside=folder.parent) for key, value in entries.items()}
    with pytest.raises(ArgandError, match=f"tensor 'w'.*({message})"):
        argand.InferenceSession(saved(folder / "m.onnx", external("w", **entries)))


def test_bytes_have_no_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    with pytest.raises(InvalidGraph, match="Load the model by its path"):
        argand.InferenceSession(saved(folder / "m.onnx", external("w", location="w.bin")).read_bytes())


def test_hugging_face_cache(tmp_path):
    blobs, snapshot = tmp_path / "models--a--b/blobs", tmp_path / "models--a--b/snapshots/123/onnx"
    saved(blobs / "aa", external("w", location="model.onnx_data"))
    WEIGHTS.tofile(blobs / "bb")
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/aa")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/bb")
    assert_close(interpreted(snapshot / "model.onnx", {}), [WEIGHTS])

    (blobs / "bb").rename(tmp_path / "token")
    (blobs / "bb").symlink_to(tmp_path / "token")
    with pytest.raises(InvalidGraph, match="links to a file outside"):
        argand.InferenceSession(snapshot / "model.onnx")


@pytest.mark.parametrize("dtype", [np.float64, np.bool_, np.complex64, ml_dtypes.bfloat16, ml_dtypes.int4])
def test_every_kind_of_dtype_at_an_odd_offset(tmp_path, dtype):
    weights = np.array([1, 0, 3]).astype(dtype)
    inline = numpy_helper.from_array(weights)
    (tmp_path / "w.bin").write_bytes(b"-" + inline.raw_data + b"more")
    tensor = external("w", [3], inline.data_type, location="w.bin", offset=1, length=len(inline.raw_data))
    array = read_model(saved(tmp_path / "m.onnx", tensor)).graph.constants["w"]
    assert (array.dtype, array.tolist(), array.flags.aligned) == (weights.dtype, weights.tolist(), True)


def test_the_fingerprint_follows_the_data(folder):
    path = saved(folder / "m.onnx", external("w", location="w.bin"))
    before = read_model(path)
    (-WEIGHTS).tofile(folder / "w.bin")
    assert read_model(path).fingerprint != before.fingerprint
    assert_close(before.graph.constants["w"], WEIGHTS)


def with_few_descriptors(path):
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    return len(read_model(path).graph.constants)


def test_a_file_for_each_tensor(tmp_path):
    for at in range(100):
        WEIGHTS.tofile(tmp_path / str(at))
    path = saved(tmp_path / "m.onnx", *(external(f"w{at}", location=at) for at in range(100)))
    assert capped(with_few_descriptors, path) == 100


@pytest.mark.slow
@pytest.mark.parametrize("run", [interpreted, compiled])
def test_more_weights_than_memory(tmp_path, run):
    rows = 5 * GIGABYTE // 2 // WEIGHTS.nbytes
    with (tmp_path / "table.bin").open("wb") as file:
        file.seek((rows - 1) * WEIGHTS.nbytes)
        file.write(WEIGHTS.tobytes())
    feeds = {"row": np.array([rows - 1, 5])}
    model = make_model([helper.make_node("Gather", ["table", "row"], ["y"])], feeds, ["y"])
    model.graph.initializer.append(external("table", [rows, 4], location="table.bin"))
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    outputs = capped(run, tmp_path / "m.onnx", feeds, memory=GIGABYTE, seconds=40)
    assert_close(outputs, [np.stack([WEIGHTS, 0 * WEIGHTS])])


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (POINTER, "Git LFS pointer"),
        (POINTER.replace(b"\n", b"\r\n"), "Git LFS pointer"),
        (b"", "it is empty"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b'<ir_version: 8, opset_import: ["": 18]>', "text form"),
        (b"PK\x03\x04\x00\x00", "zip archive"),
        (b"\x80\x04\x95\x10\x00", "pickle"),
        (gzip.compress(b"model", mtime=0), "gzip"),
        (b"\x14\x00\x00\x00ORTM\x00", r"\.ort format"),
        (make_model([], {"x": WEIGHTS}, ["x"]).SerializeToString()[:-9], "cut short"),
    ],
)
def test_what_is_not_a_model(tmp_path, contents, message):
    (tmp_path / "m.onnx").write_bytes(contents)
    for source in (contents, tmp_path / "m.onnx"):
        with pytest.raises(InvalidProtobuf, match=message):
            argand.InferenceSession(source)


def test_a_file_past_what_protobuf_holds(tmp_path):
    with (tmp_path / "m.onnx").open("wb") as file:
        file.truncate(2**31)
    with pytest.raises(InvalidProtobuf, match="external data"):
        argand.InferenceSession(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("name", "message"), [("", "is a folder"), ("gone.onnx", "does not exist"), ("a\0", "does not exist")]
)
def test_paths_that_name_no_file(tmp_path, name, message):
    with pytest.raises(NoSuchFile, match=message):
        argand.InferenceSession(tmp_path / name)


def test_names_that_are_not_utf8():
    nodes = [helper.make_node("Neg", ["x"], ["@@"], name="@@"), helper.make_node("Abs", ["@@"], ["y"])]
    model = make_model(nodes, {"x": WEIGHTS}, ["y"])
    helper.set_model_props(model, {"author": "@@"})
    contents = model.SerializeToString().replace(b"@@", "层".encode("gbk"))
    assert_close(interpreted(contents, {"x": WEIGHTS}), [WEIGHTS])
    assert read_model(contents).metadata == {"author": "\\xb2\\xe3"}


def test_a_later_opset_runs_with_a_warning():
    model = make_model([helper.make_node("Abs", ["x"], ["y"])], {"x": WEIGHTS}, ["y"], opset=99)
    with pytest.warns(UserWarning, match=f"version 99 of ai.onnx.* up to {onnx.defs.onnx_opset_version()}"):
        assert_close(interpreted(model, {"x": WEIGHTS}), [WEIGHTS])
