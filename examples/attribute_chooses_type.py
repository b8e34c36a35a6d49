"""An attribute chooses a custom operator's output type, and a standard operator is overridden.

python examples/attribute_chooses_type.py              # the operators below
python examples/attribute_chooses_type.py LIBRARY.so   # the same, from attribute_chooses_type.cc
"""

import sys
from typing import Literal

import numpy as np
import onnx.parser

import argand
from argand import Tensor

MODEL = """
<ir_version: 8, opset_import: ["": 18, "com.acme": 1]>
casts (float[n] x) => (float16[n] half, float[n] single, int8[n] clamped, int32[n] whole) {
    half = com.acme.CustomCast <bits = 16> (x)
    single = com.acme.CustomCast <bits = 32> (x)
    clamped = Cast <to = 3> (x)
    whole = Cast <to = 6> (x)
}
"""

acme = argand.Domain("com.acme", version=1)
overrides = argand.Domain("")


@acme.op
def CustomCast(x: Tensor[np.float32], *, bits: Literal[16]) -> Tensor[np.float16]:
    return x.astype(np.float16)


@CustomCast.overload
def _(x: Tensor[np.float32], *, bits: Literal[32]) -> Tensor[np.float32]:
    return x


@overrides.op
def Cast(x: Tensor[np.float32], *, to: type[np.int8]) -> Tensor[np.int8]:
    """Clamps, where the standard Cast wraps around. Casts of other types stay standard."""
    return np.clip(x, -128, 127).astype(to)


def open_session(library: str | None = None) -> argand.InferenceSession:
    model = onnx.parser.parse_model(MODEL)
    if library is None:
        return argand.InferenceSession(model, ops=[acme, overrides])
    options = argand.SessionOptions()
    options.register_custom_ops_library(library)
    return argand.InferenceSession(model, options)


if __name__ == "__main__":
    session = open_session(*sys.argv[1:])
    results = session.run(None, {"x": np.array([0.1, -2.5, 1000.3], np.float32)})
    for output, result in zip(session.get_outputs(), results):
        print(f"{output.name:8} {result.dtype!s:8} {result}")
