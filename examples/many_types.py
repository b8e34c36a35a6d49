"""One custom operator, many types: three kinds of float, independent inputs, and any number of mixed ones.

python examples/many_types.py              # the operators below
python examples/many_types.py LIBRARY.so   # the same, from many_types.cc
"""

import sys
from typing import TypeVar

import ml_dtypes
import numpy as np
import onnx.parser

import argand
from argand import Tensor, TensorSpec

# No output has a declared type or shape: all are inferred.
MODEL = """
<ir_version: 8, opset_import: ["": 18, "com.acme": 1]>
types (float[2] single, float16[2] half, bfloat16[2] brain, int64[3] counts) => (a, b, c, blend, d, e, f) {
    a = com.acme.Twice (single)
    b = com.acme.Twice (half)
    c = com.acme.Twice (brain)
    blend = com.acme.AddAsSecond (brain, half)
    d, e, f = com.acme.Repeat (counts, half, single)
}
"""

FEEDS = {
    "single": np.array([1.5, -2], np.float32),
    "half": np.array([0.25, 8], np.float16),
    "brain": np.array([3, 100], ml_dtypes.bfloat16),
    "counts": np.array([1, 2, 3], np.int64),
}

acme = argand.Domain("com.acme", version=1)
F = TypeVar("F", np.float32, np.float16, ml_dtypes.bfloat16)
G = TypeVar("G", np.float32, np.float16, ml_dtypes.bfloat16)


@acme.op
def Twice(x: Tensor[F]) -> Tensor[F]:
    return x + x


@Twice.infer
def _(x):
    return x


@acme.op
def AddAsSecond(a: Tensor[F], b: Tensor[G]) -> Tensor[G]:
    return (a.astype(np.float32) + b.astype(np.float32)).astype(b.dtype)


@AddAsSecond.infer
def _(a, b):
    return b


@acme.op
def Repeat(*xs: Tensor) -> tuple[Tensor, ...]:
    """Each input twice over, along a new first axis."""
    return tuple(np.stack([x, x]) for x in xs)


@Repeat.infer
def _(*xs):
    return [TensorSpec(x.dtype, (2, *x.shape)) for x in xs]


def open_session(library: str | None = None) -> argand.InferenceSession:
    model = onnx.parser.parse_model(MODEL)
    if library is None:
        return argand.InferenceSession(model, ops=[acme])
    options = argand.SessionOptions()
    options.register_custom_ops_library(library)
    return argand.InferenceSession(model, options)


if __name__ == "__main__":
    session = open_session(*sys.argv[1:])
    for output, result in zip(session.get_outputs(), session.run(None, FEEDS)):
        print(f"{output.name:6} {output.type:17} {output.shape!s:7} {result.tolist()}")
