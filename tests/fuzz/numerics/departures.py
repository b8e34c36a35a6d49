"""Where ONNX Runtime is known to leave the bounds: each cause, with a test that it is the cause.

These excuse only ORT, and only for one node alone. Nothing excuses a result of Argand's.
"""

import copy
import math
from dataclasses import dataclass

import numpy as np

from tests.fuzz.draft import F16, F64, INTEGERS
from tests.fuzz.numerics.bounds import truths_of
from tests.fuzz.numerics.truth import Formula, Truth, exactly

DEPARTURES = {}

_IN_HALVES = {"more": 2.0**-24, "unit": 2.0**-10, "long_sum": 2.0**-10}


@dataclass
class Case:
    """A node, its inputs, and one of the results that ORT gave."""

    f: Formula
    xs: list
    place: int
    actual: np.ndarray

    def truth(self, **arithmetic):
        """With another `unit` or `long_sum`, the bounds of coarser arithmetic."""
        f = copy.copy(self.f)
        vars(f).update(arithmetic, runners={})
        return truths_of(f, [None if x is None else exactly(x) for x in self.xs])[self.place]

    @property
    def size(self):
        """The magnitudes of an elementwise node's argument, or else 0."""
        return np.abs(self.xs[0].astype(F64)) if self.f.op not in ("Attention", "RNN", "GRU", "LSTM") else 0

    def is_within(self, more=0.0, **arithmetic):
        truth = self.truth(**arithmetic)
        return not Truth(truth.value, truth.error + more).strays(self.actual).any()


def departure(cause, ops=""):
    def register(test):
        DEPARTURES[cause] = lambda case: (not ops or case.f.op in ops.split()) and test(case)

    return register


@departure("a long sum drifts, though no more than one taken in order may")
def _(case):
    return case.actual.dtype not in INTEGERS and case.is_within(long_sum=math.inf)


@departure("a transform's angles are rounded, so it errs in proportion to its length", "DFT STFT")
def _(case):
    points = max(*case.actual.shape, *case.xs[0].shape) if case.f.op == "DFT" else case.xs[3].item()
    return case.is_within(unit=2.0**-23 * points)


@departure(
    "a function is good to 1e-6 of 1 or of its argument, not of a small result",
    "Sigmoid Elu Selu Celu QuickGelu RNN",
)
def _(case):
    return case.is_within(1e-6 * np.maximum(1, case.size))


@departure("float64 is rounded to float32 on the way", "Shrink Attention")
def _(case):
    return case.actual.dtype == F64 and case.is_within(2.0**-22 * case.size, unit=2.0**-23)


@departure("a sine in float64 is good to a few ulps of its argument, not of a small result", "Sin Cos")
def _(case):
    return case.actual.dtype == F64 and case.is_within(2.0**-50 * case.size)


@departure("a sliding sum of squares keeps the rounding of the loud channels that it has passed", "LRN")
def _(case):
    loudest = np.square(case.size).max(1, keepdims=True) * case.f.attributes["alpha"]
    return case.is_within(2.0**-23 * case.size.shape[1] * loudest * case.size)


@departure("float16 is rounded inside the node", "Gelu FastGelu QuickGelu HardSwish Attention")
def _(case):
    return case.actual.dtype == F16 and case.is_within(**_IN_HALVES)


@departure("the greatest of a window that holds only padding is the least float, not -inf", "MaxPool")
def _(case):
    truth = case.truth()
    wrong = truth.strays(case.actual)
    return (truth.value[wrong] == -np.inf).all() and (case.actual[wrong] < -3.4e38).all()


@departure("SAME padding goes negative where the stride passes the window, and so skips the start", "LpPool")
def _(case):
    attributes = case.f.attributes
    axes = zip(case.xs[0].shape[2:], attributes["kernel_shape"], attributes.get("strides", ()))
    return b"SAME" in attributes.get("auto_pad", b"") and any((n - 1) % step > taps for n, taps, step in axes)


@departure("a lone query is not causal, even among several new keys", "Attention")
def _(case):
    (q, k, *_), attributes = case.xs, case.f.attributes
    halves = _IN_HALVES if q.dtype == F16 else {}
    return q.shape[-2] == 1 < k.shape[-2] and case.is_within(
        attributes=attributes | {"is_causal": 0}, **halves
    )


@departure("a position at a tie is worked out in float32, and so falls either way", "Resize")
def _(case):
    (x, *rest), rounding = case.xs, case.f.attributes.get("nearest_mode")
    if not rounding:
        return False
    positions = [case.f([ramp, *rest], mode="linear")[0] for ramp in np.indices(x.shape, F64)[2:]]
    step = 0.5 * (b"round" in rounding)
    ties = np.any([np.abs(at - step - np.rint(at - step)) <= 2.0**-22 * (at + 1) for at in positions], 0)
    return ties[case.truth().strays(case.actual)].all()


@departure("a real inverse transform neither cuts nor pads its bins to half its length", "DFT")
def _(case):
    x, attributes = case.xs[0], case.f.attributes
    axis = case.xs[2].item() if len(case.xs) > 2 else attributes["axis"]
    return (
        attributes["inverse"] and attributes["onesided"] and x.shape[axis] != case.actual.shape[axis] // 2 + 1
    )


@departure("a variance is the mean square less the squared mean, which cancel", "GroupNormalization")
def _(case):
    shape = (len(case.actual), case.f.attributes["num_groups"], -1)
    groups, strays = case.xs[0].astype(F64).reshape(shape), case.truth().strays(case.actual).reshape(shape)
    return (np.abs(groups.mean(-1)) > 3 * groups.std(-1))[strays.any(-1)].all()


@departure("integers are raised to a power in float64, and then saturate", "Pow")
def _(case):
    x, exponent = case.xs
    return x.dtype in INTEGERS and _only_beyond(case, np.abs(x.astype(F64)) ** exponent)


@departure(
    "integers are reduced in float64, and then saturate", "ReduceSum ReduceL1 ReduceSumSquare ReduceProd"
)
def _(case):
    x, *axes = case.xs
    return x.dtype in INTEGERS and _only_beyond(case, *case.f([np.abs(x.astype(F64)), *axes]))


def _only_beyond(case, sizes):
    """Whether only those integers are wrong that are too large for their dtype or for float64."""
    return not (sizes[case.truth().strays(case.actual)] < min(np.iinfo(case.actual.dtype).max, 2**53)).any()


_SECOND_FACTOR = {
    "MatMulInteger": 1,
    "MatMulIntegerToFloat": 1,
    "QLinearMatMul": 3,
    "QLinearConv": 3,
    "QGemm": 3,
}


@departure("without VNNI, a pair of uint8 by int8 products saturates at 16 bits", " ".join(_SECOND_FACTOR))
def _(case):
    a, b = case.xs[0], case.xs[_SECOND_FACTOR[case.f.op]]
    padding = case.xs[2].item() if case.f.op == "QLinearConv" else 0
    largest = max(int(a.max()), padding) * np.abs(b.astype(int)).max()
    return (a.dtype, b.dtype) == (np.uint8, np.int8) and 2 * largest >= 2**15
