"""Small models made in place, and the engines that they are run on."""

import os

import numpy as np
import onnx
from onnx import helper, numpy_helper

import argand


def value_info(name, array, dynamic=False):
    array = np.asarray(array)
    shape = [f"{name}_{axis}" for axis in range(array.ndim)] if dynamic else array.shape
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def make_model(nodes, feeds, outputs, constants=None, opset=21, dynamic=False, domains=None):
    """A model of `nodes`, whose inputs have the types of `feeds` and whose outputs declare none."""
    graph = helper.make_graph(
        nodes,
        "test",
        [value_info(name, array, dynamic) for name, array in feeds.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()],
    )
    opsets = {"": opset, **(domains or {})}
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid(*item) for item in opsets.items()], ir_version=10
    )


def one_node(
    op, inputs, outputs=1, *, constant=(), opset=21, domain="", version=1, dynamic=False, **attributes
):
    """A model of one node, and its feeds. `None` leaves an input out; `constant` lists the initializers."""
    names = ["" if array is None else f"x{at}" for at, array in enumerate(inputs)]
    arrays = {name: np.asarray(array) for name, array in zip(names, inputs) if name}
    constants = {names[at]: arrays[names[at]] for at in constant}
    feeds = {name: array for name, array in arrays.items() if name not in constants}
    results = [f"y{at}" for at in range(outputs)]
    node = helper.make_node(op, names, results, domain=domain, **attributes)
    domains = {domain: version} if domain else None
    return make_model([node], feeds, results, constants, opset, dynamic, domains), feeds


def interpreted(model, feeds, **session):
    options = argand.SessionOptions()
    options.graph_optimization_level = argand.GraphOptimizationLevel.ORT_DISABLE_ALL
    return argand.InferenceSession(model, options, **session).run(None, feeds)


def compiled(model, feeds, native=True, **session):
    """The compiler's outputs. With `native`, no node may have fallen back on its NumPy kernel."""
    opened = argand.InferenceSession(model, **session)
    outputs = opened.run(None, feeds)
    if native:
        assert not on_numpy(opened), opened.explain()
    return outputs


def on_numpy(session):
    """The nodes of the latest plan that run on their NumPy kernels."""
    return [node for work in session.router.work() if work.reason is not None for node in work.nodes]


def in_a_fork(function):
    """The bytes that `function` gives in a child of this process."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writing, function())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        given = pipe.read()
    os.waitpid(child, 0)
    assert given, "the child failed"
    return given


def ort_session(model):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options)


def on_ort(model, feeds):
    return ort_session(model).run(None, feeds)


def assert_close(actual, expected, tolerance=1e-5):
    """Equal dtypes, shapes, NaNs and infinities; finite floats within `tolerance` of the largest."""
    if isinstance(expected, list | tuple):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected):
            assert_close(*pair, tolerance)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if "float" not in expected.dtype.name and expected.dtype.kind != "c":
        np.testing.assert_array_equal(actual, expected)
        return
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)
