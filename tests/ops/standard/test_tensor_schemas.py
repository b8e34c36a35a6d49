"""The elementwise, reduction, movement and indexing operators take all that ONNX's schemas allow."""

import numpy as np
import onnx
import pytest

from argand.ops.catalogue import Catalogue
from argand.types import dtypes
from tests.ops.standard.tensor_cases import Case, case, cases, floats
from tests.support import assert_close, interpreted

NEWEST = onnx.defs.onnx_opset_version()
BY_ONNX_NAME = {f"tensor({dtypes.onnx_name(dtype)})": dtype for dtype in dtypes.ALL}
CURRENT = {each.op: each for each in reversed(cases(5)) if each.options.get("opset", 21) >= 21}
CURRENT["Pow"] = case("Pow", floats(5), np.arange(5))

# Of these, the first input is not the data.
UNTYPED = {"Where", "ConstantOfShape", "Range", "Cast", "CastLike", "Not", "And", "Or", "Xor"}
COMPLEX = {
    "Add": np.add,
    "Div": np.divide,
    "Pow": np.power,
    "Mean": lambda a, b: (a + b) / 2,
    "Equal": np.equal,
    "Abs": np.abs,
    "Sign": lambda z: z / abs(z),
    "Reciprocal": np.reciprocal,
    "Sqrt": np.sqrt,
    "Log": np.log,
    "Asinh": np.arcsinh,
    "Sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "IsNaN": np.isnan,
    "IsInf": np.isinf,
    "ReduceProd": lambda z: z.prod(keepdims=True),
    "ReduceMean": lambda z: z.mean(keepdims=True),
    "ReduceL1": lambda z: abs(z).sum(keepdims=True),
    "ReduceL2": lambda z: np.linalg.norm(z, keepdims=True),
    "ReduceLogSumExp": lambda z: np.log(np.exp(z).sum(keepdims=True)),
    "Trilu": np.triu,
}


@pytest.mark.parametrize("op", sorted({each.op for each in cases(5)}))
def test_every_version_has_its_attributes(op):
    for version in range(7, NEWEST + 1):
        if onnx.defs.has(op, version):
            operator = Catalogue().find("", op, version)
            known = {*operator.promoted, *(name for kernel in operator.kernels for name in kernel.attributes)}
            assert set(onnx.defs.get_schema(op, version).attributes) <= known, version


def retyped(each, schema, dtype):
    """A case whose data hold 1 and 2, or truths, in another dtype."""
    formal = [schema.inputs[min(at, len(schema.inputs) - 1)].type_str for at in range(len(each.inputs))]
    inputs = []
    for x, name in zip(each.inputs, formal):
        if x is not None and name == formal[0]:
            numbers = np.arange(np.size(x)).reshape(np.shape(x)) % 3 // 2 + 1
            x = np.asarray(numbers).astype(str if dtype == dtypes.STRING else dtype).astype(dtype)
        inputs.append(x)
    return Case(each.op, tuple(inputs), {**each.options, "opset": NEWEST}).build()


@pytest.mark.parametrize("op", sorted(CURRENT.keys() - UNTYPED))
def test_every_dtype_gives_what_a_wide_one_gives(op):
    schema = onnx.defs.get_schema(op)
    (allowed,) = (
        c.allowed_type_strs for c in schema.type_constraints if c.type_param_str == schema.inputs[0].type_str
    )
    wide = {
        False: np.dtype(np.float64 if "tensor(double)" in allowed else np.int64),
        True: np.dtype(np.int64 if "tensor(int64)" in allowed else np.float64),
    }
    expected = {whole: interpreted(*retyped(CURRENT[op], schema, dtype)) for whole, dtype in wide.items()}
    for dtype in map(BY_ONNX_NAME.get, allowed):
        outputs = interpreted(*retyped(CURRENT[op], schema, dtype))
        for actual, wanted in zip(outputs, expected[dtypes.is_integer(dtype)], strict=True):
            assert actual.shape == wanted.shape
            # The others cannot hold both the data and the zeros that fill gaps.
            if dtype.name not in ("object", "bool", "int2", "float8_e8m0fnu"):
                assert_close(actual, wanted.astype(actual.dtype), 1e-2 if dtype.itemsize < 4 else 1e-6)


@pytest.mark.parametrize("op", COMPLEX)
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_numbers(op, dtype):
    z = np.array([[1 + 2j, -0.5j], [-3, 0.25 - 1j]], dtype)
    inputs = (z, z.T) if op in ("Add", "Div", "Pow", "Mean", "Equal") else (z,)
    assert_close(interpreted(*Case(op, inputs, {}).build()), [COMPLEX[op](*inputs)])
