"""Operators that are written in the syntax for generics of Python 3.12."""

import sys

import numpy as np
import pytest

import argand
from tests.session.models import opened
from tests.support import assert_close

pytestmark = pytest.mark.skipif(sys.version_info < (3, 12), reason="unservable: the syntax needs Python 3.12")

DEFINITIONS = {
    "constraints": "@ops.op\ndef Op[T: (np.float32, np.float16)](x: Tensor[T]) -> Tensor[T]: return -x",
    "bound": "@ops.op\ndef Op[T: np.floating](x: Tensor[T]) -> Tensor[T]: return -x",
    "union": "@ops.op\ndef Op[T: np.float32 | np.float16](x: Tensor[T]) -> Tensor[T]: return -x",
    "attribute": "@ops.op\ndef Op[T: np.floating, U](x: Tensor[T], *, to: type[U] = np.float16) -> Tensor[U]:"
    " return -x.astype(to)",
    "alias": "type Real[T] = Tensor[T]\n@ops.op\ndef Op[T: np.floating](x: Real[T]) -> Real[T]: return -x",
    "alias as bound": "type Real = np.float32 | np.float16\n"
    "@ops.op\ndef Op[T: Real](x: Tensor[T]) -> Tensor[T]: return -x",
    "class": "@ops.op\nclass Op[T: np.floating]:\n def __call__(self, x: Tensor[T]) -> Tensor[T]: return -x",
    "method": "@ops.op\nclass Op:\n def __call__[T: np.floating](self, x: Tensor[T]) -> Tensor[T]: return -x",
}


@pytest.mark.parametrize("header", ["", "from __future__ import annotations\n"], ids=["objects", "strings"])
@pytest.mark.parametrize("source", DEFINITIONS.values(), ids=DEFINITIONS)
def test_type_parameters_tie_and_limit_dtypes(header, source):
    ops = argand.Domain("test")
    exec(header + source, {"ops": ops, "np": np, "Tensor": argand.Tensor})
    session = opened("g (float16[2] x) => (y) { y = test.Op(x) }", [ops])
    assert session.get_outputs()[0].type == "tensor(float16)"
    assert_close(session(np.float16([1, 2])), np.float16([-1, -2]))
    with pytest.raises(argand.InvalidGraph, match="int32"):
        opened("g (int32[2] x) => (y) { y = test.Op(x) }", [ops])
