"""Nodes of the elementwise, reduction, movement and indexing operators, for any length of one axis."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, numpy_helper

from tests.support import one_node

END = 2**63 - 1
SPECIAL = np.array([0, -0.0, 1, -1, 0.5, -2.5, 1e-20, 30, -100, np.inf, -np.inf, np.nan])


@dataclass(frozen=True)
class Case:
    op: str
    inputs: tuple
    options: dict

    def build(self, dynamic=False):
        """A model and its feeds. Arrays are fed, and any other input is an initializer."""
        constant = [at for at, x in enumerate(self.inputs) if not isinstance(x, np.ndarray | None)]
        return one_node(self.op, self.inputs, constant=constant, dynamic=dynamic, **self.options)

    def __str__(self):
        dtype = getattr(self.inputs[0], "dtype", "")
        return "-".join(map(str, [self.op, dtype, *(f"{k}={v}"[:24] for k, v in self.options.items())]))


def case(op, *inputs, **options):
    return Case(op, inputs, options)


def floats(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(0, 2, shape).astype(dtype)


def ints(low, high, *shape, dtype=np.int64):
    return np.random.default_rng(shape).integers(low, max(high, low + 1), shape).astype(dtype)


def special(*shape, dtype=np.float32):
    return np.resize(SPECIAL, shape).astype(dtype)


def unary(n):
    functions = (
        "Abs Neg Sign Reciprocal Ceil Floor Round Sqrt Exp Log Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh "
        "Asinh Acosh Atanh Erf IsNaN IsInf Relu LeakyRelu Elu Selu Sigmoid HardSigmoid ThresholdedRelu"
    )
    for op in functions.split():
        yield case(op, special(3, n))
    finite = floats(3, n) * np.float32(4)
    for op in ("Celu", "Softplus", "Softsign", "HardSwish", "Mish", "Gelu"):
        yield case(op, finite)
    yield case("Gelu", finite, approximate="tanh")
    yield case("Swish", finite, alpha=0.5, opset=24)
    yield case("Shrink", finite, bias=1.0, lambd=2.0)
    yield case("Elu", floats(n, dtype=np.float16), alpha=0.3)
    yield case("IsInf", special(3, n), detect_negative=0)
    yield case("IsInf", special(3, n), detect_negative=0, detect_positive=0)
    yield case("Not", floats(n) > 0)
    for op, dtype in [("Abs", np.int8), ("Neg", np.int32), ("Sign", np.uint8), ("BitwiseNot", np.int16)]:
        yield case(op, ints(-9, 9, 3, n, dtype=dtype))
    yield case("Clip", special(3, n), min=-1.0, max=0.75, opset=10)
    yield case("Clip", finite, max=0.75, opset=7)
    yield case("Clip", finite, None, np.float32(0.5))
    yield case("Clip", ints(-9, 9, n), np.array(3), np.array(1))


def binary(n):
    left, right = special(12, 1), special(2 * n)
    for op in ("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Equal", "Less", "Greater", "LessOrEqual"):
        yield case(op, left, right)
    yield case("GreaterOrEqual", left, right)
    yield case("Mod", floats(3, n), floats(n), fmod=1)
    yield case("PRelu", floats(2, 3, n), floats(3, 1))
    for op in ("Sum", "Mean", "Max"):
        yield case(op, floats(3, n), floats(n), floats(3, 1))
    yield case("Add", floats(n, dtype=np.float16), floats(2, n, dtype=np.float16))
    for dtype in (np.int32, np.uint8):
        a, b = ints(-50, 50, 3, n, dtype=dtype), (2 * ints(-4, 4, n) + 1).astype(dtype)
        for op in ("Mul", "Div", "Mod", "Min", "Less", "BitwiseXor"):
            yield case(op, a, b)
        yield case("Mod", a, b, fmod=1)
    for direction in ("LEFT", "RIGHT"):
        amounts = ints(0, 40, 3, n, dtype=np.uint32)
        yield case("BitShift", ints(0, 2**32, n, dtype=np.uint32), amounts, direction=direction)
    for op in ("And", "Or", "Xor"):
        yield case(op, floats(3, n) > 0, floats(n) > 0)
    for exponent in (np.float32(2), np.float32(0.5), np.float32(-1), np.int64(3), ints(-3, 3, n)):
        yield case("Pow", floats(3, n), exponent)
    yield case("Pow", ints(-9, 9, n), np.float32(3))
    yield case("Where", floats(3, 1) > 0, floats(n), floats(3, n))


def casts(n):
    for to in (TensorProto.BOOL, TensorProto.FLOAT16, TensorProto.DOUBLE):
        yield case("Cast", special(3, n), to=to)
    for to in (TensorProto.INT8, TensorProto.INT64):
        yield case("Cast", floats(3, n), to=to)
    for to in (TensorProto.UINT8, TensorProto.FLOAT):
        yield case("Cast", ints(-999, 999, n), to=to)
    yield case("CastLike", floats(n) > 0, floats(1))


def reductions(n):
    x = floats(3, n, 4)
    for name in ("Sum", "Prod", "Max", "Min", "Mean", "SumSquare", "L1", "L2", "LogSumExp"):
        yield case(f"Reduce{name}", x, [1], keepdims=0)
        yield case(f"Reduce{name}", x, axes=[0, -1], opset=11)
    yield case("ReduceLogSum", abs(x))
    yield case("ReduceSum", x, noop_with_empty_axes=1)
    yield case("ReduceSumSquare", x, noop_with_empty_axes=1)
    yield case("ReduceSum", special(n, 3), [1])
    yield case("ReduceMean", floats(2, n, dtype=np.float16), [0])
    yield case("ReduceMax", floats(n, 3) > 1, [1])
    for name in ("Sum", "Mean", "Min", "L2"):
        yield case(f"Reduce{name}", ints(-9, 9, n, 3, dtype=np.int32), [1])
    ties = ints(0, 3, 4, n).astype(np.float32)
    yield case("ArgMax", ties, opset=7)
    yield case("ArgMax", ties, axis=-1, select_last_index=1)
    yield case("ArgMin", ties, axis=1, keepdims=0)
    yield case("CumSum", x, 1)
    yield case("CumSum", ints(-9, 9, 2, n), -1, exclusive=1, reverse=1)
    yield case("CumProd", x, 0, exclusive=1, opset=26)
    yield case("TopK", ties, k=2, axis=0, outputs=2, opset=9)
    yield case("TopK", ties, np.array([min(n, 3)]), outputs=2)
    yield case("TopK", ints(0, 4, n, 6), [4], largest=0, outputs=2)


def shapes(n):
    x = floats(2, n, 6)
    yield case("Shape", x)
    yield case("Shape", x, start=-2, end=9)
    yield case("Size", x)
    for shape in ([0, 0, 2, 3], [-1, 3], [2, 0, -1]):
        yield case("Reshape", x, shape)
    yield case("Reshape", x, np.array([n, 12]), allowzero=1)
    yield case("Reshape", x, np.array([0, -1]))
    for axis in (0, -1, 3):
        yield case("Flatten", x, axis=axis)
    yield case("Squeeze", floats(1, n, 1))
    yield case("Squeeze", floats(1, n, 1), [-1])
    yield case("Squeeze", floats(1, n, 1), axes=[0], opset=11)
    yield case("Unsqueeze", x, [4, 0])
    yield case("Unsqueeze", x, axes=[-1, 1], opset=11)
    yield case("Dropout", x, ratio=0.3, opset=7)
    yield case("Dropout", x, np.float32(0.3), np.False_, outputs=2)


def movement(n):
    x = floats(2, n, 6)
    yield case("Transpose", x)
    yield case("Transpose", x, perm=[0, 2, 1])
    yield case("Expand", floats(n, 1), [2, 1, 3])
    yield case("Expand", floats(3, 1), np.array([1, n]))
    yield case("Tile", x, [1, 3, 2])
    yield case("Tile", floats(2, 3), np.array([n, 2]))
    yield case("Concat", x, floats(2, 3, 6), x, axis=-2)
    yield case("Split", x, axis=2, split=[1, 0, 5], outputs=3, opset=11)
    yield case("Split", x, axis=-1, outputs=2, opset=7)
    yield case("Split", floats(2 * n + 3), num_outputs=2, outputs=2)
    yield case("Split", floats(n + 2, 3), np.array([2, n]), outputs=2)
    yield case("Slice", x, starts=[1, -3], ends=[END, -1], opset=9)
    yield case("Slice", x, starts=[2], ends=[4], axes=[1], opset=7)
    for start, end, step in [
        (-1, -END, -1),
        (1, END, 3),
        (-99, -END, -1),
        (END, 1, -2),
        (3, END, -1),
        (4, 2, 1),
    ]:
        yield case("Slice", x, [start], [end], [1], [step])
    yield case("Slice", x, np.array([n // 2], np.int32), np.array([-1], np.int32), np.array([-2], np.int32))
    for mode in ("constant", "reflect", "edge"):
        yield case("Pad", floats(3, n + 3), pads=[1, 2, 0, 1], mode=mode, opset=10)
    yield case("Pad", x, pads=[0, 1, 0, 0, 0, 2], value=1.5, opset=7)
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield case("Pad", floats(4, n + 4), [2, -1, -1, 2], mode=mode)
    yield case("Pad", floats(n, 2), [-1, 3, 2, -2])
    yield case("Pad", ints(0, 9, n + 1, 2), [7, 9], None, [0], mode="wrap")
    yield case("Pad", floats(2, 3), np.array([n, 0, 1, -1]), np.array(7, np.float32))
    for mode in ("DCR", "CRD"):
        yield case("DepthToSpace", floats(1, 8, n, 3), blocksize=2, mode=mode)
    yield case("SpaceToDepth", floats(2, 2, 2 * n, 4), blocksize=2)
    yield case("Trilu", special(2, n, 4))
    yield case("Trilu", x, np.array(-1), upper=0)
    yield case("ReverseSequence", x, ints(0, n + 1, 2), batch_axis=0, time_axis=1)
    yield case("ReverseSequence", x, ints(0, 3, n))


def indexing(n):
    x, table = floats(3, n, 4), floats(6, 4)
    yield case("Gather", table, ints(-6, 6, 2, n))
    for indices in (-1, [0, 2], [[3, 0], [1, 1]]):
        yield case("Gather", x, indices, axis=2)
    yield case("Gather", floats(n, 9, 2), [[1, 4, 7], [2, 5, 8]], axis=1)
    yield case("GatherElements", table, ints(-6, 6, n, 3, dtype=np.int32))
    yield case("GatherND", table, ints(-4, 4, n, 2))
    yield case("GatherND", floats(n, 4, 2), ints(0, 4, n, 3, 1), batch_dims=1)
    yield case("Scatter", floats(n, 4), ints(0, 4, n, 1), floats(n, 1), axis=1, opset=9)
    yield case("ScatterND", x, [[2], [0]], floats(2, n, 4))
    yield case("ScatterND", floats(3, 4, n), [[1, 1], [1, 2], [2, 1], [2, 2]], floats(4, n))
    yield case("ScatterND", floats(n, 2), np.arange(-n, 0, 2)[:, None], floats((n + 1) // 2, 2))
    for reduction in ("add", "mul", "max", "min"):
        yield case("ScatterElements", table, ints(-6, 6, n, 3), floats(n, 3), reduction=reduction)
    yield case("ScatterND", table, ints(0, 6, n, 1), floats(n, 4), reduction="add")
    for mode in ("linear", "circular"):
        starts = np.array([0, 2 if mode == "linear" else n + 1])
        yield case("TensorScatter", floats(2, n + 2, 3), floats(2, n, 3), starts, mode=mode, opset=24)
    yield case("NonZero", x > 1)
    yield case("NonZero", special(n))
    yield case("Compress", x, floats(n) > 0, axis=1)
    yield case("Compress", x, floats(40) > 0)


def generators(n):
    yield case("ConstantOfShape", np.array([2, n]))
    yield case("ConstantOfShape", np.array([n]), value=numpy_helper.from_array(np.array([7], np.int8)))
    yield case("Range", 0, np.array(n), 1)
    yield case("Range", np.array(n, np.int32), np.int32(2), np.array(-2, np.int32))
    yield case("Range", np.float32(0.5), np.array(n, np.float32), np.float32(0.75))
    yield case("EyeLike", floats(n, 4), k=1)
    yield case("EyeLike", floats(3, n), k=-1, dtype=TensorProto.INT64)
    yield case("OneHot", ints(-5, 5, 2, n), 4, np.array([2, 7], np.float32), axis=1)
    yield case("OneHot", ints(0, 5, n).astype(np.float32), np.array(n + 1, np.float32), floats(2))


def cases(n):
    families = (unary, binary, casts, reductions, shapes, movement, indexing, generators)
    return [each for family in families for each in family(n)]
