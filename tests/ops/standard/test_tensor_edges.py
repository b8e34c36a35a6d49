"""What the elementwise, movement and indexing operators refuse, and results that no peer can confirm."""

import itertools
import pickle

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

import argand
from argand.types.errors import InvalidArgument
from tests.ops.standard.tensor_cases import case, floats, ints, special
from tests.support import assert_close, compiled, interpreted, on_ort, one_node, ort_session

X = floats(2, 3)


def fed(*numbers, dtype=np.int64):
    return np.array(numbers, dtype)


def texts(*items):
    return np.array(items, object)


REFUSED = [
    (case("Add", X, floats(2)), "broadcast"),
    (case("Div", fed(1, 2), fed(1, 0)), "by zero"),
    (case("Mod", fed(1, 2), fed(0)), "by zero"),
    (case("Clip", X, floats(2)), "'min' must hold one element"),
    (case("Cast", texts("many"), to=TensorProto.FLOAT), "many"),
    (case("BitCast", X, to=TensorProto.INT16, opset=26), "differ in width"),
    (case("ReduceSum", X, [2]), "axis 2 is out of range"),
    (case("TopK", X, fed(4), outputs=2), "elements are asked"),
    (case("TopK", X, fed(-1), outputs=2), "elements are asked|negative"),
    (case("Reshape", X, fed(4, -1)), "shape"),
    (case("Reshape", X, fed(-1, -1)), "only one"),
    (case("Reshape", X, fed(-2, -3)), "below -1"),
    (case("Reshape", X, fed(0, 0, 0)), "copies axis 2"),
    (case("Squeeze", X, [0]), "size"),
    (case("Unsqueeze", X, [0, -4]), "repeat"),
    (case("Transpose", X, perm=[0, 0]), "repeat"),
    (case("Expand", X, fed(2, 4)), "broadcast"),
    (case("Tile", X, fed(2)), "one count for each axis"),
    (case("Tile", X, fed(1, -1)), "negative"),
    (case("Concat", X, floats(3, 2), axis=0), "axis"),
    (case("Split", X, fed(1, 1), axis=1, outputs=2), "do not add up"),
    (case("Split", X, fed(4, -1), axis=1, outputs=2), "slice|negative"),
    (case("Slice", X, [0], [1], [0], [0]), "step"),
    (case("Slice", X, [0, 0], [1, 1], [0, -2]), "repeat"),
    (case("Pad", X, fed(1, 1)), "two for each axis"),
    (case("Pad", X, fed(0, -2, 0, -2)), "negative|slice"),
    (case("Pad", floats(0), fed(1, 0), mode="edge"), "empty axis"),
    (case("DepthToSpace", floats(1, 6, 2, 2), blocksize=2), "blocks"),
    (case("ReverseSequence", X, fed(1, 2, 3)), "out of"),
    (case("ReverseSequence", X, fed(1, 2, -1)), "out of"),
    (case("Gather", X, fed(2)), "out of"),
    (case("Gather", X, fed(-4), axis=1), "out of"),
    (case("Gather", X, [0, 5, 1]), "out of"),
    (case("GatherElements", X, ints(0, 2, 2, 4)), "out of"),
    (case("GatherND", X, fed([0, 0, 0])), "3 parts"),
    (case("ScatterND", X, fed([2]), floats(1, 3)), "out of"),
    (case("ScatterND", X, fed([0]), floats(1, 1)), "must have the shape"),
    (case("TensorScatter", floats(1, 3, 2), floats(1, 2, 2), fed(2), opset=24), "out of"),
    (case("TensorScatter", floats(1, 3, 2), floats(1, 2, 2), fed(-1), opset=24), "out of"),
    (case("ConstantOfShape", fed(-1)), "negative"),
    (case("Range", 0, 5, np.array(0)), "no end"),
    (case("Range", np.float32(0), np.array(np.inf, np.float32), np.float32(1)), "no end"),
    (case("OneHot", fed(1), np.array(0), floats(2)), "positive"),
    (case("Dropout", X, np.array(1, np.float32), np.True_), "'ratio'"),
]

EXACT = [
    (case("Div", fed(-11, 11, -(2**63)), fed(3, -3, -1)), fed(-3, -3, -(2**63))),
    (case("Mod", fed(-11, 11, -(2**63)), fed(3, -3, -1)), fed(1, -1, 0)),
    (case("Pow", fed(3, -1, 2, -1), fed(39, -3, -1, 2)), fed(3**39, -1, 0, 1)),
    (case("Softplus", fed(-80, 200, dtype=np.float64)), fed(np.exp(-80), 200, dtype=np.float64)),
    (
        case("ReduceLogSumExp", fed([np.inf, 1], [-np.inf] * 2, dtype=float), [1]),
        fed([np.inf], [-np.inf], dtype=float),
    ),
    (case("ReduceMax", special(2, 6), [1], keepdims=0), fed(1, np.nan, dtype=np.float32)),
    (case("ReduceSum", np.ones((5000, 2), np.float16), [0]), np.full((1, 2), 5000, np.float16)),
    (case("ArgMax", special(12), keepdims=0), np.array(11)),
    (case("Expm1", fed(1e-30, dtype=np.float32), opset=29), fed(1e-30, dtype=np.float32)),
    (case("Pad", fed(1, 2, 3), [5, 0], mode="reflect"), fed(2, 1, 2, 3, 2, 1, 2, 3)),
    (case("Range", np.array(2**60), np.array(2**60 + 3), 2), fed(2**60, 2**60 + 2)),
    (case("Pad", texts("a"), [1, 1]), texts("", "a", "")),
    (case("Gather", texts("a", "bc"), 1), np.array("bc", object)),
    (case("Concat", X, floats(0, 7), axis=0), X),
    (case("NonZero", np.array(3)), np.zeros((0, 1), np.int64)),
    (
        case("ScatterND", fed(1, 2), np.zeros((2, 0), np.int64), fed([3, 4], [5, 6]), reduction="add"),
        fed(9, 12),
    ),
    (
        case("ScatterElements", fed(2**62), fed(0, 0), fed(2**62, 2**62 + 4), reduction="mean", opset=29),
        fed(2**62 + 1),
    ),
    (case("Cast", texts("9007199254740993", "-7"), to=TensorProto.INT64), fed(2**53 + 1, -7)),
    (case("Cast", texts("100.5"), to=TensorProto.INT8), fed(100, dtype=np.int8)),
    (case("Cast", fed(1 + 2j, dtype=np.complex64), to=TensorProto.DOUBLE), fed(1, dtype=float)),
    (
        case("Cast", fed(9, dtype=float), to=TensorProto.FLOAT6E2M3, opset=28),
        fed(7.5, dtype=ml_dtypes.float6_e2m3fn),
    ),
]

AS_ORT = [
    case("Cast", special(12), to=TensorProto.STRING),
    case("Cast", floats(5, dtype=float), to=TensorProto.STRING),
    case("Cast", np.array(-7), to=TensorProto.STRING),
    case("Cast", X > 0, to=TensorProto.STRING),
    case("Cast", texts("+INF", "-inf", "NaN", "1e-5", "3.14"), to=TensorProto.FLOAT),
    case("Equal", texts("a", "b"), texts("b")),
    case("Where", fed(1, 0, dtype=bool), texts("a"), texts("b", "c")),
    case("ReduceMean", floats(2, 0), [1]),
    case("Unique", texts("b", "a", "b", "ab"), sorted=0, outputs=4),
    case("Unique", ints(0, 2, 3, 9), axis=-1, outputs=4),
    case("Unique", ints(0, 2, 9, 2).astype(np.float32), axis=0, sorted=0, outputs=4),
]


@pytest.mark.parametrize("run", [interpreted, compiled])
@pytest.mark.parametrize(("each", "cause"), REFUSED, ids=lambda item: str(item).split("-")[0])
def test_bad_input_is_refused_with_its_node_and_cause(each, cause, run):
    with pytest.raises(InvalidArgument, match=cause) as raised:
        run(*each.build())
    assert each.op in str(raised.value)


@pytest.mark.parametrize(("each", "expected"), EXACT, ids=[str(each) for each, _ in EXACT])
def test_results_worked_out_by_hand(each, expected):
    assert_close(interpreted(*each.build()), [expected], 1e-7)
    assert_close(compiled(*each.build(), native=False), [expected], 1e-7)


@pytest.mark.parametrize("each", AS_ORT, ids=str)
def test_kernels_agree_with_ort(each):
    assert_close(interpreted(*each.build()), on_ort(*each.build()), 0)


@pytest.mark.parametrize("dtype", [np.int16, np.int64, np.float64])
def test_cast_keeps_the_numbers_of_an_array_from_another_process(dtype):
    x = pickle.loads(pickle.dumps(np.array([-300, 2**14 + 1], dtype)))
    assert_close(interpreted(*one_node("Cast", [x], to=TensorProto.INT32)), [np.int32([-300, 2**14 + 1])])


@pytest.mark.parametrize("step", [-2, -1, 1])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_slice_with_fed_bounds_agrees_with_ort(step, dtype):
    def one(number):
        return fed(number, dtype=dtype)

    model, feeds = one_node("Slice", [floats(4), one(0), one(0), one(0), one(step)], constant=[3, 4])
    ours, theirs, span = argand.InferenceSession(model), ort_session(model), np.iinfo(dtype)
    bounds = [span.min, -5, -1, 0, 2, 9, 2**31 - 1, span.max - 1, span.max]
    for start, end in itertools.product(bounds, repeat=2):
        feeds |= {"x1": one(start), "x2": one(end)}
        assert_close(ours.run(None, feeds), theirs.run(None, feeds))
        assert_close(interpreted(model, feeds), theirs.run(None, feeds))


POWERS = [
    (np.float32([-np.inf, -0.0, 4, -4]), np.float32(0.5), [np.inf, 0.0, 2, np.nan]),
    (np.float64([-np.inf, -0.0]), np.float64([0.5]), [np.inf, 0.0]),
    (np.float32([-1, 1]), np.int64(2**24 + 1), [-1, 1]),
    (fed(2**31 + 1, 3), np.float32(2), [(2**31 + 1) ** 2, 9]),
    (fed(3, -1, 2), np.int8(-128), [0, 1, 0]),
]


@pytest.mark.parametrize("constant", [[], [1], [0, 1]], ids=["fed", "constant exponent", "folded"])
@pytest.mark.parametrize(("base", "exponent", "expected"), POWERS)
def test_a_power_is_the_same_however_it_is_worked_out(base, exponent, expected, constant):
    model, feeds = one_node("Pow", [base, exponent], constant=constant)
    for (y,) in (interpreted(model, feeds), compiled(model, feeds, native=False)):
        assert list(map(repr, y)) == list(map(repr, np.array(expected, base.dtype)))
