"""A session that finds its plans in the cache reads no model, and behaves like one that did."""

import gc
import json
import os
import pickle
import shutil
import subprocess
import sys
import warnings
import weakref
from pathlib import Path

import numpy as np
import onnx
import pytest

import argand
from argand import Tensor
from argand.cpu import compiler
from argand.session.shell import loading
from tests.session.models import ADD, FEEDS, SUM, X, parsed

WIDTH = 512
LAYER = "g (float[n, 512] x) => (float[n, 512] y) { inner = MatMul(x, w) y = Neg(inner) }"
CUT = """g (float[n, 512] x) => (float[n, 512] y) <float[2, 2] eye = {1, 0, 0, 1}> {
    inner = MatMul(x, w)  top = ReduceMax <keepdims = 0> (x)  square = Mul(eye, top)
    sign = Det(square)  scaled = Mul(inner, sign)  y = Neg(scaled)
}"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("argand.session.shell.source.HEAVY_BYTES", 1 << 20)
    return tmp_path / "cache" / "compiled"


@pytest.fixture
def readings(monkeypatch):
    """A weak reference to the weights of each model that has been read."""
    seen, read_model = [], loading.read_model

    def spy(files):
        model = read_model(files)
        seen.append(weakref.ref(model.graph.constants.get("w", X)))
        return model

    monkeypatch.setattr(loading, "read_model", spy)
    return seen


@pytest.fixture
def compilations(monkeypatch):
    seen, compile_schedule = [], compiler.compile_schedule
    monkeypatch.setattr(
        compiler,
        "compile_schedule",
        lambda *given, **more: seen.append(1) or compile_schedule(*given, **more),
    )
    return seen


def saved(path, scale=2, text=LAYER, external=False):
    """A model that multiplies ones by `-scale`. Each scale gives files of the same size."""
    model = parsed(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(scale * np.eye(WIDTH, dtype=np.float32), "w"))
    if external:
        path.with_name("w.bin").write_bytes(b"")  # onnx appends.
    onnx.save(model, path, save_as_external_data=external, location="w.bin")
    return path


def scale_of(session, name="y", rows=3):
    """Asking for the inner tensor takes another plan, and so the model."""
    (y,) = session.run([name], {"x": np.ones((rows, WIDTH), np.float32)})
    assert y.shape == (rows, WIDTH) and y.min() == y.max()
    return abs(y.min())


WARM = """
import json, pickle, sys
import numpy as np
import argand
argand.install()
import onnxruntime

layer, add, total = map(onnxruntime.InferenceSession, sys.argv[1:])
x = np.float32([[1, 2], [3, 4], [5, 6]])
stream = total.stream()
try:
    add.run(None, {"x": x.astype(int), "k": 7})
except argand.InvalidArgument as error:
    message = str(error)
print(json.dumps([
    layer(np.ones((3, 512), np.float32)).sum().item(), add(x, 7)[0].tolist(),
    [stream(x).tolist() for _ in "ab"],
    repr([*add.get_inputs(), *add.get_outputs(), *add.get_overridable_initializers(), add.get_modelmeta()]),
    message, layer.explain(), stream.save().hex(),
]))
print(json.dumps(list(sys.modules)))
"""


def test_a_second_process_says_the_same_and_imports_no_compiler(tmp_path):
    paths = [saved(tmp_path / "layer.onnx"), tmp_path / "add.onnx", tmp_path / "sum.onnx"]
    onnx.save(parsed(ADD, author="me"), paths[1])
    onnx.save(parsed(SUM), paths[2])
    (cold, _), (warm, modules) = (
        map(json.loads, subprocess.check_output([sys.executable, "-c", WARM, *paths]).splitlines())
        for _ in "ab"
    )
    assert cold == warm and warm[0] == -2 * 3 * WIDTH
    heavy = {"onnx", "ml_dtypes", "google.protobuf", "scipy", "argand.ops.catalogue", "argand.program.graph"}
    heavy |= {"argand.schedule", "argand.rewrite", "argand.interpret", "argand.llvm.language", "subprocess"}
    if os.uname().machine == "x86_64" and sys.platform == "linux":
        heavy.add("llvmlite.binding")
    assert not heavy & set(modules)


SOURCES = {"path": Path, "bytes": Path.read_bytes, "message": onnx.load}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_the_model_is_read_only_for_a_new_plan(tmp_path, readings, compilations, source):
    path = saved(tmp_path / "m.onnx")
    assert scale_of(argand.InferenceSession(source(path))) == 2
    session = argand.InferenceSession(source(path))
    assert (scale_of(session), len(readings), len(compilations)) == (2, 1, 1)
    assert (scale_of(session, "inner"), len(readings), len(compilations)) == (2, 2, 2)


@pytest.mark.parametrize("text", [LAYER, CUT], ids=["native", "cut by NumPy"])
@pytest.mark.parametrize("cached", [True, False])
def test_the_original_weights_go_once_they_are_packed(tmp_path, readings, monkeypatch, text, cached):
    if not cached:
        monkeypatch.setenv("ARGAND_CACHE_DIR", "")
    session = argand.InferenceSession(saved(tmp_path / "m.onnx", text=text))
    assert readings[0]() is not None
    for name, rows in [("y", 3), ("y", 3), ("y", 1), ("inner", 3)]:
        count = len(readings)
        assert scale_of(session, name, rows) == 2
        assert len(readings) <= count + 1 and not any(weights() is not None for weights in readings)


def test_they_go_even_if_the_declared_outputs_are_never_asked_for(tmp_path, readings):
    assert scale_of(session := argand.InferenceSession(saved(tmp_path / "m.onnx")), "inner") == 2
    assert session and not any(weights() is not None for weights in readings)


def test_a_seeded_node_goes_on_from_plan_to_plan(tmp_path):
    text = LAYER.replace("y = Neg(inner)", "y = RandomUniformLike <seed = 1.0> (inner)")
    session = argand.InferenceSession(saved(tmp_path / "m.onnx", text=text))
    drawn = [session(np.ones((rows, WIDTH), np.float32)) for rows in (2, 1, 3)]
    np.testing.assert_allclose(np.concatenate(drawn), np.random.RandomState(1).random((6, WIDTH)), 1e-6)


def overwritten(path, external):
    data = path.with_name("w.bin") if external else path
    before = data.stat()
    saved(path, 5, external=external)
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (data.stat().st_ino, data.stat().st_size) == (before.st_ino, before.st_size)


def replaced(path, external):
    (other := path.parent / "other").mkdir()
    saved(other / path.name, 5, external=external)
    for file in other.iterdir():
        file.replace(path.with_name(file.name))


def deleted(path, external):
    shutil.rmtree(path.parent)


@pytest.mark.parametrize("change", [overwritten, replaced, deleted])
@pytest.mark.parametrize("external", [False, True], ids=["inline", "external"])
def test_open_sessions_keep_their_model_and_new_ones_get_the_new(tmp_path, monkeypatch, change, external):
    monkeypatch.setattr("argand.cache.identity._TICK", 5_000_000)  # So that the files' marks come to count.
    (tmp_path / "model").mkdir()
    path = saved(tmp_path / "model" / "m.onnx", external=external)
    cold = argand.InferenceSession(path)
    assert scale_of(cold) == 2
    warm = argand.InferenceSession(path)
    change(path, external)
    assert [scale_of(warm), scale_of(warm, "inner"), scale_of(cold, "inner", 1)] == [2, 2, 2]
    assert scale_of(pickle.loads(pickle.dumps(warm)), rows=1) == 2
    if change is deleted:
        with pytest.raises(argand.NoSuchFile):
            argand.InferenceSession(path)
    else:
        assert scale_of(argand.InferenceSession(path)) == 5


def test_a_session_outlives_its_cache_and_its_file(tmp_path, cache):
    scale_of(argand.InferenceSession(path := saved(tmp_path / "m.onnx")))
    session = argand.InferenceSession(path)
    shutil.rmtree(cache)
    saved(path, 5)
    assert [scale_of(session), scale_of(session, "inner")] == [2, 2]


@pytest.mark.parametrize("change", [overwritten, replaced])
def test_data_that_is_too_large_to_copy(tmp_path, monkeypatch, change):
    monkeypatch.setattr("argand.model.external._MAPPED_BYTES", 0)
    scale_of(argand.InferenceSession(path := saved(tmp_path / "m.onnx", external=True)))
    session = argand.InferenceSession(path)
    change(path, True)
    assert scale_of(session) == 2
    if change is overwritten:
        with pytest.raises(argand.Fail, match=r"w\.bin' has changed since it was opened"):
            scale_of(session, "inner")
    else:
        assert scale_of(session, "inner") == 2


def test_missing_external_data_is_refused_as_before(tmp_path):
    scale_of(argand.InferenceSession(path := saved(tmp_path / "m.onnx", external=True)))
    (tmp_path / "w.bin").unlink()
    with pytest.raises(argand.NoSuchFile, match=r"tensor 'w' is stored in 'w\.bin'.*together"):
        argand.InferenceSession(path)


@pytest.mark.parametrize("kind", ["pack", "model", "record"])
def test_damage_that_keeps_a_files_size_and_date_is_seen(tmp_path, cache, kind):
    scale_of(earlier := argand.InferenceSession(path := saved(tmp_path / "m.onnx")))
    for file in cache.glob(f"*.{kind}"):
        before = file.stat()
        with file.open("r+b") as contents:
            contents.seek(before.st_size // 2)
            contents.write(b"\x7f" * 8)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    session = argand.InferenceSession(path)
    assert [scale_of(session), scale_of(session, "inner")] == [2, 2]
    del earlier


def test_a_cache_serves_from_another_place_and_read_only(tmp_path, cache, monkeypatch, readings):
    scale_of(argand.InferenceSession(path := saved(tmp_path / "m.onnx")))
    shipped = shutil.copytree(
        cache, tmp_path / "image" / "compiled", ignore=shutil.ignore_patterns("*.model")
    )
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(shipped.parent))

    def refuse(*arguments, **keywords):  # Permissions would not stop root.
        raise PermissionError

    model, before = shutil.copy(path, shipped.parent), sorted(shipped.iterdir())
    for name in ("os.utime", "os.open", "os.replace"):
        monkeypatch.setattr(name, refuse)
    session = argand.InferenceSession(model)
    assert (scale_of(session), len(readings)) == (2, 1)
    assert scale_of(session, "inner") == 2
    assert sorted(shipped.iterdir()) == before


def test_plans_and_sessions_map_one_pack(tmp_path, cache):
    sessions = [argand.InferenceSession(path) for path in [saved(tmp_path / "m.onnx")] * 2]
    assert [scale_of(session, name) for session in sessions for name in ("y", "inner")] == [2] * 4
    gc.collect()
    (pack,) = cache.glob("*.pack")
    assert Path("/proc/self/maps").read_text().count(str(pack)) == 1


def test_warnings_come_at_each_opening_and_only_then(tmp_path, readings):
    model = parsed(ADD, ir=99)
    model.opset_import[0].version = 99
    for count in (1, 1):
        with pytest.warns(UserWarning) as said:
            session = argand.InferenceSession(model)
        assert [str(each.message)[:23] for each in said] == [
            "the model has IR versio",
            "the model imports versi",
        ]
        assert len(readings) == count
    with warnings.catch_warnings(action="error"):
        session.run(["inner"], FEEDS)


def test_an_error_still_names_its_node(tmp_path):
    model = parsed('g (float[3] x, int64[1] at) => (y) { ["pick"] y = Gather(x, at) }')
    for _ in range(2):
        session = argand.InferenceSession(model)
        assert session([1, 2, 3], [1]) == 2
        with pytest.raises(argand.InvalidArgument, match="node 'pick'"):
            session([1, 2, 3], [3])


def test_fixed_sizes_are_part_of_what_is_recalled():
    for size in (3, 4, 3):
        options = argand.SessionOptions()
        options.add_free_dimension_override_by_name("n", size)
        assert argand.InferenceSession(parsed(ADD), options).get_inputs()[0].shape == [size, 2]


def test_a_users_operator_is_cached_by_what_it_lowers_to(compilations):
    settings, ops = {}, argand.Domain("test")

    @ops.op
    def Scaled(x: Tensor[np.float32]) -> Tensor[np.float32]:
        return settings["function"](x, settings["table"])

    Scaled.lower(lambda x: settings["function"](x, argand.native.constant(settings["table"])))
    model = parsed("g (float[100] x) => (y) { y = test.Scaled(x) }")
    x, table = np.full(100, 2, np.float32), np.arange(100, dtype=np.float32)
    add, multiply = (lambda a, b: a + b), (lambda a, b: a * b)
    other = np.where(table == 70, 0, table)
    for function, weights, count in [(add, table, 1), (add, table, 1), (multiply, table, 2), (add, other, 3)]:
        settings.update(function=function, table=weights)
        np.testing.assert_array_equal(argand.InferenceSession(model, ops=[ops])(x), function(x, weights))
        assert len(compilations) == count
