"""One definition of an operator serves PyTorch: eagerly, and in an export."""

from typing import NamedTuple, TypeVar

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto

import argand
from argand import Tensor, TensorSpec
from argand.types.errors import Unsupported
from tests.support import assert_close

pytestmark = pytest.mark.slow

T = TypeVar("T")
Q = TypeVar("Q", np.int8, np.float16, ml_dtypes.bfloat16)
ops = argand.Domain("com.acme", version=2)


@ops.op
def Frames(x: Tensor[T], gain: Tensor[T] | None = None, *, size: int, hop: int = 2) -> Tensor[T]:
    frames = np.lib.stride_tricks.sliding_window_view(x, size, -1)[..., ::hop, :]
    return frames if gain is None else frames * gain


@Frames.infer
def _(x, gain, *, size, hop):
    return TensorSpec(shape=(*x.shape[:-1], (x.shape[-1] - size) // hop + 1, size))


@ops.op
def Convert(x: Tensor[np.float32], *, to: type[Q], table: Tensor, scale: float) -> Tensor[Q]:
    return (x * scale + table[0]).astype(to)


@ops.op
def Positives(*xs: Tensor) -> tuple[Tensor, ...]:
    return tuple(x[x > 0] for x in xs)


@Positives.infer
def _(*xs):
    return [TensorSpec(x.dtype, [None]) for x in xs]


class Parts(NamedTuple):
    scaled: Tensor[T]
    gain: Tensor[np.float32]
    absent: Tensor | None


@ops.op
def Scale(x: Tensor[T], *, lambda_: float) -> Parts:
    return Parts(x * lambda_, lambda_, None)


def scale_back(x):
    parts = Scale(x=x, lambda_=4)
    assert parts.absent is None
    return parts.scaled / parts.gain


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def signal(length):
    return torch.randn(2, length, generator=torch.Generator().manual_seed(length))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64])
def test_eager(dtype):
    x = signal(11).to(dtype)
    torch.testing.assert_close(Frames(x, size=4), x.unfold(-1, 4, 2), rtol=0, atol=0)


def test_a_gradient_is_refused_rather_than_cut():
    x = signal(8).requires_grad_()
    with pytest.raises(Unsupported, match=r"com\.acme::Frames has no gradient"):
        (Frames(x, size=4).sum() + x.sum()).backward()


CASES = {
    "inferred": (lambda x: Frames(x.sin(), size=4).flatten(1) + 1, [TensorProto.FLOAT]),
    "complex": (lambda x: Frames(x * 1j, x[0, :3] + 1j, size=3, hop=1).abs(), [TensorProto.COMPLEX64]),
    "with no inference": (
        lambda x: Convert(x, to=torch.int8, table=np.float32([3]), scale=10).float(),
        [TensorProto.INT8],
    ),
    "named outputs": (scale_back, [TensorProto.FLOAT, TensorProto.FLOAT]),
    "sizes from data": (
        lambda x: [part * 2 for part in Positives(x, (x * 3).long())],
        [TensorProto.FLOAT, TensorProto.INT64],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_export_writes_the_node_with_its_types(case, tmp_path):
    function, types = CASES[case]
    path = argand.export(Module(function), (signal(12),), tmp_path / "m.onnx", {"x": {1: "length"}})
    model = onnx.load(path)
    (node,) = [node for node in model.graph.node if node.domain == "com.acme"]
    declared = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
    assert [declared[name] for name in node.output] == types
    assert {entry.domain: entry.version for entry in model.opset_import}["com.acme"] == 2
    x = signal(31)
    expected = function(x)
    expected = [part.numpy() for part in (expected if isinstance(expected, list) else [expected])]
    assert_close(argand.InferenceSession(path, ops=[ops]).run(None, {"x": x.numpy()}), expected)


def test_only_argand_can_capture_an_operator():
    with pytest.raises(Unsupported, match=r"Only argand\.export can capture it"):
        torch.export.export(Module(lambda x: Frames(x, size=4)), (signal(8),), strict=False)


def test_an_attribute_cannot_be_computed_by_the_module(tmp_path):
    module = Module(lambda x: Convert(x, to=torch.int8, table=x[0], scale=1))
    with pytest.raises(Unsupported, match="an attribute is fixed in the file"):
        argand.export(module, (signal(8),), tmp_path / "m.onnx")
