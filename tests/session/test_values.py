import importlib
import sys

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

import argand
from argand import OrtValue, Tensor
from tests.session.models import ADD, FEEDS, X, on_ort, opened, parsed
from tests.support import assert_close

QUESTIONS = ["shape", "data_type", "element_type", "device_name", "data_ptr", "tensor_size_in_bytes"]


@pytest.mark.parametrize("array", [X, X.astype(np.float16), X > 2, np.array(3), X.astype(np.uint8)])
def test_a_tensor_answers_as_orts_does(array):
    ours, theirs = (module.OrtValue.ortvalue_from_numpy(array) for module in (argand, onnxruntime))
    for question in QUESTIONS:
        assert getattr(ours, question)() == getattr(theirs, question)(), question
    assert_close([ours.numpy(), np.asarray(ours), np.from_dlpack(ours)], [array] * 3)


def test_memory_is_shared_and_updated_in_place():
    array = X.copy()
    value = OrtValue.from_dlpack(array)
    value.update_inplace(-X)
    assert_close(array, -X)
    assert np.shares_memory(np.from_dlpack(value), array)
    with pytest.raises(argand.InvalidArgument, match=r"is float32\[3,2\], and is given float32\[2\]"):
        value.update_inplace(X[0])


def test_narrow_types():
    narrow = X.astype(ml_dtypes.bfloat16)
    value = OrtValue.ortvalue_from_numpy_with_onnx_type(narrow.view(np.uint16), TensorProto.BFLOAT16)
    session = opened("g (bfloat16[3,2] x) => (y) { y = Cast<to=1>(x) }")
    assert_close(session.run_with_ort_values(None, {"x": value})[0].numpy(), X)
    assert_close(OrtValue.ortvalue_from_shape_and_type([3, 2], TensorProto.BFLOAT16).numpy(), narrow - narrow)


def identity_of(kind):
    given, result = (helper.make_value_info(name, kind) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "g", [given], [result])
    return argand.InferenceSession(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]))


def map_type(key, element, shape=None):
    return helper.make_map_type_proto(key, helper.make_tensor_type_proto(element, shape))


TENSORS = map_type(TensorProto.STRING, TensorProto.FLOAT)
NUMBERS = map_type(TensorProto.INT64, TensorProto.DOUBLE, [])


@pytest.mark.parametrize(
    ("kind", "contents", "name"),
    [
        (TENSORS, {"h": np.ones((1, 3, 128), np.float32), "c": X}, "map(string,tensor(float))"),
        (NUMBERS, {5: np.float64(0.1), -1: np.float64(2)}, "map(int64,tensor(double))"),
        (map_type(TensorProto.INT32, TensorProto.STRING), {1: "one"}, "map(int64,tensor(string))"),
        (helper.make_sequence_type_proto(TENSORS), [{"a": X}, {"b": X[0]}], "seq(map(string,tensor(float)))"),
        (
            helper.make_map_type_proto(TensorProto.INT64, TENSORS),
            {1: {"a": X}},
            "map(int64,map(string,tensor(float)))",
        ),
    ],
)
def test_maps_pass_through_a_model(kind, contents, name):
    session = identity_of(kind)
    value = OrtValue.from_sequence(contents) if isinstance(contents, list) else OrtValue.from_map(contents)
    assert value.data_type() == name
    (result,) = session.run_with_ort_values(None, {"x": value})
    assert result.data_type() == name
    for plain in (result.value(), session.run(None, {"x": contents})[0], session(contents)):
        np.testing.assert_equal(plain, contents)


def test_the_scalars_of_a_map_are_pythons():
    assert repr(identity_of(NUMBERS)({1: 2})) == "{1: 2.0}"


def test_a_map_from_keys_and_a_tensor_reaches_a_custom_operator():
    local = argand.Domain("test")

    @local.op
    def Difference(table: dict[str, Tensor[np.float32]]) -> Tensor[np.float32]:
        return table["h"] - table["c"]

    model = parsed("g (float m) => (y) { y = test.Difference(m) }")
    model.graph.input[0].type.CopyFrom(TENSORS)
    stacked = np.random.default_rng(0).standard_normal((2, 1, 3, 128), np.float32)
    value = OrtValue.from_map(np.array(["h", "c"]), stacked)
    assert_close(argand.InferenceSession(model, ops=[local])(value), stacked[0] - stacked[1])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: OrtValue.from_map(["h", "c"], X), "2 keys and 3 values"),
        (lambda: OrtValue.from_map(["h", 1], [X, X]), "mixed"),
        (lambda: OrtValue.from_map([0.5], [X]), "strings or integers, not 0.5"),
        (lambda: OrtValue.from_map(np.array([["h", "c"]]), [X]), "strings or integers"),
        (lambda: OrtValue.from_map(["h", "h"], [X, X]), "'h' is given twice"),
        (lambda: OrtValue.from_map(["h"]), "values of a map are a list or an array, not None"),
        (lambda: OrtValue.from_map({"h": X, "c": X > 0}), "have several: bool, float32"),
        (lambda: OrtValue.from_sequence([X, {"a": X}]), "have several"),
        (lambda: OrtValue.from_map({"h": X}).numpy(), "not a tensor"),
        (lambda: OrtValue.ortvalue_from_numpy(object()), "not like an array"),
        (lambda: OrtValue.ortvalue_from_numpy({"h": X}), "Make a map of it with OrtValue.from_map"),
        (lambda: OrtValue.ortvalue_from_numpy_with_onnx_type(X, TensorProto.BFLOAT16), "cannot be read as"),
        (lambda: OrtValue.ortvalue_from_shape_and_type([1], 999), "not an element type"),
        (lambda: identity_of(TENSORS)({1: X}), "string keys, and is given the key 1"),
        (lambda: identity_of(TENSORS)({"h": X > 0}), r"input 'x'\['h'\] takes float32, and is given bool"),
        (lambda: identity_of(TENSORS)(X), r"takes map\(string, float32\)"),
        (lambda: identity_of(map_type(TensorProto.INT8, TensorProto.FLOAT))({300: X}), "int8 keys"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(argand.InvalidArgument, match=message):
        attempt()


def bound_runs(module, session):
    """Every way of binding, twice, with an input changed in place between."""
    x, y, k = X.copy(), np.zeros_like(X), module.OrtValue.ortvalue_from_numpy(np.array(1))
    binding, seen = session.io_binding(), []
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_ortvalue_input("k", k)
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    for _ in range(2):
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        seen += [*map(np.copy, binding.copy_outputs_to_cpu()), y.copy()]
        x += 1
        k.update_inplace(np.array(5))
    binding.clear_binding_outputs()
    binding.bind_cpu_input("x", -X)
    binding.bind_ortvalue_output(
        "y", into := module.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32)
    )
    session.run_with_iobinding(binding)
    return [*seen, into.numpy().copy(), *(value.numpy().copy() for value in binding.get_outputs())]


def test_bindings_behave_as_orts():
    assert_close(bound_runs(argand, opened(ADD)), bound_runs(onnxruntime, on_ort(ADD)))


def test_a_binding_that_does_not_fit_writes_nothing():
    session, y = opened(ADD), np.zeros_like(X)
    binding = session.io_binding()
    for name, value in FEEDS.items():
        binding.bind_cpu_input(name, value)
    with pytest.raises(argand.Fail, match="no output is bound"):
        session.run_with_iobinding(binding)
    binding.bind_ortvalue_output("y", OrtValue.ortvalue_from_numpy(y))
    binding.bind_ortvalue_output("z", OrtValue.ortvalue_from_numpy(y))
    with pytest.raises(argand.InvalidArgument, match=r"'z' is int64\[\], and is bound to a float32\[3,2\]"):
        session.run_with_iobinding(binding)
    assert not y.any()
    with pytest.raises(argand.InvalidArgument, match="no input 'q'"):
        binding.bind_cpu_input("q", X)
    with pytest.raises(argand.InvalidArgument, match="at address 0"):
        binding.bind_input("x", "cpu", 0, np.float32, [3, 2], 0)


@pytest.mark.parametrize("with_torch", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_bare_capsule_is_read_in_place(with_torch, monkeypatch):
    if with_torch:
        importlib.import_module("torch")
    else:
        monkeypatch.delitem(sys.modules, "torch", raising=False)
    array = X.copy()
    value = OrtValue.from_dlpack(array.__dlpack__())
    assert_close(value.numpy(), X)
    assert np.shares_memory(value.numpy(), array)


def test_tensors_are_copied_into_those_that_a_session_makes():
    target = opened(ADD).create_ortvalue_from_shape_and_type([3, 2], np.float32, "cpu")
    argand.copy_tensors([OrtValue.ortvalue_from_numpy(X)], [target])
    assert_close(target.numpy(), X)


def test_memory_and_devices_are_described_as_by_ort():
    def described(module, session):
        made = module.OrtMemoryInfo(
            "Cpu", module.OrtAllocatorType.ORT_DEVICE_ALLOCATOR, 0, module.OrtMemType.DEFAULT
        )
        infos = [made, *session.get_input_memory_infos(), *session.get_output_memory_infos()]
        devices = [module.OrtDevice.make(*place) for place in [("cpu", 0), ("cuda", 1), ("gpu", 2, 5)]]
        return [
            (x.name, int(x.allocator_type), x.device_id, int(x.mem_type), x.device_vendor_id) for x in infos
        ] + [(x.device_type(), x.device_id(), x.device_vendor_id(), x.device_mem_type()) for x in devices]

    assert described(argand, opened(ADD)) == described(onnxruntime, on_ort(ADD))
