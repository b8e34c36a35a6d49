"""More ways to grow by plain tensor operators, for which exact data or one tolerance would not do."""

import numpy as np

from tests.fuzz.draft import BOOL, F32, F64, FLOATS, I32, I64, INTEGERS, least, need
from tests.fuzz.numerics import signals
from tests.fuzz.numerics.draft import MICROSOFT
from tests.fuzz.numerics.truth import Truth
from tests.fuzz.steps import any_axis, broadcasting, cast, floating, numeric, partner, replaced, some_axes


def elementary(d, x):
    names = "Exp Tanh Sigmoid Erf Sin Cos Tan Sinh Cosh Asin Acos Atan Asinh Acosh Atanh Softplus Softsign"
    d.add(d.pick(*names.split()), floating(d, x))


def activation(d, x):
    x, alpha = floating(d, x), d.pick(0.1, 0.5, 1.0, 1.7)
    match d.pick("plain", "plain", "alpha", "alpha", "Gelu", "Shrink", "PRelu", "Clip", "fused"):
        case "plain":
            d.add(d.pick("Relu", "Relu", "HardSwish", "Mish", "Selu"), x)
        case "alpha":
            d.add(
                d.pick("LeakyRelu", "Elu", "Celu", "HardSigmoid", "ThresholdedRelu", "Swish"), x, alpha=alpha
            )
        case "Gelu":
            d.add("Gelu", x, approximate=d.pick("none", "tanh"))
        case "Shrink":
            d.add("Shrink", x, lambd=alpha, bias=d.pick(0.0, alpha))
        case "PRelu":
            d.add("PRelu", x, d.operand(broadcasting(d, x.shape), x.dtype))
        case "Clip":
            d.add("Clip", x, d.constant(d.pick(0, -1, 1e-10), x.dtype), d.constant(6, x.dtype))
        case "fused":
            op = d.pick("Gelu", "QuickGelu", "BiasGelu", "FastGelu")
            need(x.rank and x.dtype != F64)
            biased = op == "BiasGelu" or (op == "FastGelu" and d.chance(0.5))
            d.add(op, x, *[d.operand(x.shape[-1:], x.dtype)] * biased, domain=MICROSOFT)


def steep(d, x):
    """These show a wrong sign, or a zero that is not quite one."""
    x = floating(d, x)
    match d.pick("Sqrt", "Log", "decibels", "Div", "Reciprocal", "Pow", "step", "threshold"):
        case "decibels":
            d.add("Log", d.add("Add", d.add("Mul", x, x), d.constant(d.pick(1e-10, 1e-4), x.dtype)))
        case "Div":
            d.add("Div", *d.random.sample([x, partner(d, x)], 2))
        case "Pow":
            exponent = d.among(
                [2, 2, 3, 0.5, -0.5, -1, -2, 1.5, 0.3, 0], d.pick([], [], x.shape[-1:]), x.dtype
            )
            d.add("Pow", d.add("Abs", x) if d.chance(0.5) else x, exponent)
        case "step":
            d.add(d.pick("Sign", "Floor", "Ceil", "Round"), x)
        case "threshold":
            d.add("Where", d.add("Greater", x, d.constant(0, x.dtype)), x, partner(d, x))
        case op:
            d.add(op, x)


def of_several(d, x):
    x = floating(d, x)
    d.add(d.pick("Sum", "Mean", "Max", "Min"), x, *(partner(d, x) for _ in range(d.between(0, 3))))


def wrapping(d, x):
    """Integers that overflow, and what then tells a wrapped result from a wider one."""
    x = x if x.dtype in INTEGERS else d.operand(x.shape, d.pick(I32, I64, *INTEGERS), constant=False)
    y = d.add(d.pick("Add", "Sub", "Mul", "Mul"), x, partner(d, x))
    match d.pick("Div", "Mod", "Less", "Cast", "Abs", "Sign", "BitwiseNot", "Pow"):
        case "Div" | "Mod" as op:
            d.add(op, y, d.among([2, 3, 7, 100] + [-2, -7] * (y.dtype.kind == "i"), [], y.dtype))
        case "Less":
            d.add("Less", y, x)
        case "Cast":
            cast(d, y, d.pick(*INTEGERS, F32, F64))
        case "Pow":
            d.add("Pow", y, d.among([0, 1, 2, 3, 5], [], y.dtype))
        case op:
            d.add(op, y)


def on_sizes(d, x):
    """Arithmetic on a shape, which a plan does on symbols. It may wrap, and may come back as a size."""
    need(x.rank)
    n = d.add("Gather", d.add("Shape", x), d.constant(d.pick([any_axis(d, x)], some_axes(d, x))))
    tame = d.chance(0.4)
    numbers = (1, 2, 3, 7, -1, -3) + (1000, 2**31 - 1, 2**40, 6364136223846793005, -(2**63)) * (not tame)
    for _ in range(d.between(1, 4)):
        op = d.pick("Add", "Sub", "Mul", "Mul", "Div", "Mod", "Min", "Max", "Cast", "Neg", "Abs", "ratio")
        operand = d.constant(np.array([d.pick(*numbers)]).astype(n.dtype), n.dtype)
        if op == "Cast":
            n = cast(d, n, d.pick(I32, I64, *INTEGERS))
        elif op == "ratio":
            scaled = d.add("Div", cast(d, n, F32), d.constant(d.pick(2, 3, 10, 160), F32))
            n = cast(d, d.add(d.pick("Floor", "Ceil"), scaled), I64)
        elif op in ("Neg", "Abs"):
            n = d.add(op, n)
        else:
            need(op not in ("Div", "Mod") or operand.arrays[0] not in (0, -1))
            n = d.add(op, n, n if op == "Mul" and d.chance(0.3) else operand)
    if n.shape == [1] and n.dtype == I64 and d.chance(0.6):
        d.add(
            "Slice", x, *d.pick((d.constant([0]), n), (n, d.constant([2**62]))), d.constant([any_axis(d, x)])
        )
    elif n.shape == [1] and d.chance(0.5):
        d.add("Mul", x, cast(d, n, x.dtype))


def long_reduction(d, x):
    """Along any of the axes of a new tensor, one of which is long."""
    others = [d.pick(1, 2, 3, 5, 16, 17, 40) for _ in range(d.pick(0, 1, 1, 2))]
    axis = d.between(0, len(others))
    x = source(d, [*others[:axis], d.filling(np.prod(others)), *others[axis:]], x.dtype)
    x, axes = numeric(d, x), list({axis, d.pick(axis, axis, any_axis(d, x) % x.rank)})
    ops = [
        "Sum",
        "Sum",
        "SumSquare",
        "L1",
        "Max",
        *["Mean", "Mean", "L2", "LogSumExp", "LogSum"] * (x.dtype in FLOATS),
    ]
    match d.pick("reduce", "reduce", "reduce", "CumSum", "CumSum", "ArgMax", "TopK"):
        case "reduce":
            d.add(f"Reduce{d.pick(*ops)}", x, d.constant(axes), keepdims=d.between(0, 1))
        case "CumSum":
            d.add("CumSum", x, d.constant(axis), exclusive=d.between(0, 1), reverse=d.between(0, 1))
        case "ArgMax":
            d.add(d.pick("ArgMax", "ArgMin"), x, axis=axis, select_last_index=d.between(0, 1))
        case "TopK":
            need(d.budget <= 1_000_000)
            count = d.constant([min(d.up_to(300), least(x.shape[axis]))])
            d.add("TopK", x, count, outputs=2, axis=axis, largest=d.between(0, 1))


def source(d, shape, dtype, kinds=signals.ANY):
    """A new input, or a view or a function of one, which a layer may take into its loads."""

    def fed(shape):
        return d.signal(shape, dtype, kinds) if dtype in FLOATS else d.operand(shape, dtype, constant=False)

    match d.pick("input", "input", "input", "turned", "function"):
        case "turned" if len(shape) > 1:
            order = d.random.sample(range(len(shape)), len(shape))
            return d.add("Transpose", fed([shape[axis] for axis in order]), perm=np.argsort(order).tolist())
        case "function" if dtype in FLOATS:
            x, op = fed(shape), d.pick("Relu", "Abs", "Neg", "Mul")
            return d.add(op, x, *[d.signal(shape[-1:], dtype, [signals.positive], None)] * (op == "Mul"))
    return fed(shape)


def rearrangement(d, x):
    axis = any_axis(d, x)
    match d.pick("ReverseSequence", "CenterCropPad", "Pad", "Split", "Hardmax", "OneHot", "Dropout", "Size"):
        case "ReverseSequence":
            need(x.rank > 1)
            time = d.between(0, 1)
            lengths = d.among(range(least(x.shape[time]) + 1), [x.shape[1 - time]], I64)
            d.add("ReverseSequence", x, lengths, time_axis=time, batch_axis=1 - time)
        case "CenterCropPad":
            d.add("CenterCropPad", x, d.constant([d.up_to(2 * least(x.shape[axis]) + 2)]), axes=[axis])
        case "Pad":
            mode = d.pick("constant", "reflect", "edge")
            room = [0] * max(x.rank - 2, 0) + [min(least(n) - 1, 40) for n in x.shape[-2:]]
            d.add("Pad", x, d.constant([d.between(0, most) for most in room * 2]), mode=mode)
        case "Split":
            need(isinstance(x.shape[axis], int))
            cut = d.between(0, x.shape[axis])
            d.add("Split", x, d.constant([cut, x.shape[axis] - cut]), outputs=2, axis=axis)
        case "Hardmax":
            d.add("Hardmax", floating(d, x), axis=axis)
        case "OneHot":
            depth = d.between(1, 9)
            indices = d.indices(replaced(x.shape, axis), depth, negative=d.opset >= 11)
            d.add("OneHot", indices, d.constant(depth), d.operand([2], x.dtype), axis=axis)
        case op:
            d.add(op, x)


def running_product(d, x):
    x = floating(d, x)
    factors = d.operand(x.shape, x.dtype, False, lambda run, shape: 1 + 1e-2 * d.numbers.normal(size=shape))
    d.add("CumProd", factors, d.constant(any_axis(d, x)), exclusive=d.between(0, 1), reverse=d.between(0, 1))


def branch(d, x):
    need(x.dtype.itemsize != 2 and d.opset >= 11)
    condition, graphs, results = d.operand([], BOOL, constant=False), [], []
    for _ in range(2):
        with d.subgraph() as finish:
            d.tensors.append(x)
            d.pick(elementary, activation, of_several)(d, x)
            results.append(d.tensors[-1])
            graphs.append(finish([], results[-1:]))

    def taken(run):
        return [results[not condition.arrays[run]].truths[run]]

    d.add("If", condition, then_branch=graphs[0], else_branch=graphs[1], inherited=taken)


def smoothing(d, x):
    """A Scan whose state is `decay * state + item`."""
    axis, decay = any_axis(d, x), d.pick(0.5, 0.875)
    need(x.dtype in (F32, F64) and x.is_finite and d.opset >= 11)
    need(all(0 < a.shape[axis] < 2000 for a in x.arrays))
    initial = d.operand(replaced(x.shape, axis), x.dtype)
    with d.subgraph() as finish:
        state, item = d.named(initial.arrays), d.named(initial.arrays)
        following = d.add("Add", d.add("Mul", state, d.constant(decay, x.dtype)), item)
        body = finish([state, item], [following, following])

    def unrolled(run):
        items, states = x.truths[run], [initial.truths[run]]
        for value, error in zip(
            *(np.moveaxis(a + 0 * items.value, axis, 0) for a in (items.value, items.error))
        ):
            last = states[-1]
            ceiling = last.ceiling + np.abs(value)
            error = error + decay * last.error + 2.0**-23 * ceiling + 1e-37 * (ceiling > 0)
            states.append(Truth(np.asarray(decay * last.value + value), error))
        return [states[-1], Truth(*map(np.stack, zip(*((y.value, y.error) for y in states[1:]))))]

    d.add(
        "Scan",
        initial,
        x,
        outputs=2,
        body=body,
        num_scan_inputs=1,
        scan_input_axes=[axis],
        inherited=unrolled,
    )
