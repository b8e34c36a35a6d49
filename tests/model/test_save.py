"""Past protobuf's limit, every large tensor goes to external data, wherever it is."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from argand.model import read_model, save, write_model
from tests.support import make_model

COUNT = 20_001


def weights(dtype=np.float32):
    return (np.arange(COUNT) % 7).astype(dtype)


def constant():
    return helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(weights()))


def in_the_graph(dtype):
    return make_model([], {}, ["w"], {"w": weights(dtype)})


def in_a_branch():
    branch = in_the_graph(np.float32).graph
    node = helper.make_node("If", ["c"], ["y"], then_branch=branch, else_branch=branch)
    return make_model([node], {"c": True}, ["y"])


def in_a_function():
    model = make_model(
        [helper.make_node("Table", [], ["y"], domain="local")], {}, ["y"], domains={"local": 1}
    )
    model.functions.append(
        helper.make_function("local", "Table", [], ["w"], [constant()], model.opset_import)
    )
    return model


NARROW = [ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn, ml_dtypes.int4, ml_dtypes.uint2]
MODELS = {
    **{np.dtype(dtype).name: in_the_graph(dtype) for dtype in (np.float32, np.complex64, np.bool_, *NARROW)},
    "branch": in_a_branch(),
    "attribute": make_model([constant()], {}, ["w"]),
    "function": in_a_function(),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_file_stays_small_and_opens_whole(name, tmp_path, monkeypatch):
    monkeypatch.setattr(save, "INLINE_BYTES", 2000)
    monkeypatch.setattr(save, "_SLAB", 4096)
    model, path = read_model(MODELS[name]), tmp_path / "saved.onnx"
    save.save_model(model, path)
    assert path.stat().st_size < 2000
    assert write_model(read_model(path)) == write_model(model)
    assert write_model(read_model(onnx.load(path))) == write_model(model)
