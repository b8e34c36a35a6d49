"""The ways in which a draft can grow by plain tensor operators. Each adds nodes after a tensor `x`."""

import numpy as np
from onnx import helper

from tests.fuzz.draft import BOOL, F32, FLOATS, I32, I64, INTEGERS, least, need, wide


def any_axis(d, x):
    need(x.rank)
    return d.between(-x.rank, x.rank - 1)


def some_axes(d, x):
    return d.random.sample(range(x.rank), d.between(1, x.rank))


def replaced(shape, axis, *sizes):
    axis %= len(shape)
    return [*shape[:axis], *sizes, *shape[axis + 1 :]]


def cast(d, x, dtype):
    if x.dtype in FLOATS and dtype in INTEGERS:  # Out of range, any result is right.
        whole = np.iinfo(dtype)
        need(all(((whole.min <= wide(a)) & (wide(a) <= whole.max)).all() for a in x.arrays))
    return x if x.dtype == dtype else d.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))


def floating(d, x):
    return x if x.dtype in FLOATS else cast(d, x, F32)


def numeric(d, x):
    return cast(d, x, d.pick(F32, I32)) if x.dtype == BOOL else x


def broadcasting(d, shape):
    return [size if d.chance(0.7) else 1 for size in shape[d.pick(0, 0, d.between(0, len(shape))) :]]


def partner(d, x, dtype=None):
    """A tensor that broadcasts with `x`: one that the graph has, which is then shared, or a new one."""
    dtype = x.dtype if dtype is None else dtype
    fitting = [
        y
        for y in d.tensors
        if y.dtype == dtype
        and all(1 in pair or pair[0] == pair[1] for pair in zip(x.shape[::-1], y.shape[::-1]))
    ]
    return d.pick(*fitting) if fitting and d.chance(0.55) else d.operand(broadcasting(d, x.shape), dtype)


def arithmetic(d, x):
    ops = ("And", "Or", "Xor") if x.dtype == BOOL else ("Add", "Add", "Sub", "Mul", "Mul", "Min", "Max")
    d.add(d.pick(*ops), *d.random.sample([x, partner(d, x)], 2))


def unary(d, x):
    d.add("Not" if x.dtype == BOOL else d.pick("Neg", "Abs", "Relu", "Identity"), x)


def smooth(d, x):
    names = "Exp Tanh Sigmoid Erf Sin Cos Gelu Softplus Softsign Elu Selu HardSwish LeakyRelu Mish Atan Asinh"
    d.add(d.pick(*names.split()), floating(d, x), rounds=4)


def stepwise(d, x):
    x = floating(d, x)
    match d.pick("whole", "test", "steep", "power", "clip"):
        case "whole":
            d.add(d.pick("Floor", "Ceil", "Round", "Sign"), x, sharp=True)
        case "test":
            d.add(d.pick("IsNaN", "IsInf"), x)
        case "steep":
            d.add(d.pick("Log", "Sqrt"), d.add("Abs", x) if d.chance(0.8) else x, rounds=4, sharp=True)
        case "power":
            d.add("Pow", x, d.among([0, 1, 2, 3], d.pick([], x.shape), x.dtype), rounds=4, sharp=True)
        case "clip":
            d.add("Clip", x, *(d.pick(None, d.operand([], x.dtype, finite=True)) for _ in range(2)))


def division(d, x):
    x = numeric(d, x)
    divisor = d.among(
        [1, 2, 3, 7] if x.dtype.kind == "u" else [-3, -1, 2, 4], broadcasting(d, x.shape), x.dtype
    )
    if d.chance(0.6):
        d.add("Div", x, divisor, rounds=1)
    else:
        d.add("Mod", x, divisor, fmod=int(x.dtype in FLOATS or d.chance(0.5)), sharp=True)


def bits(d, x):
    x = x if x.dtype in INTEGERS else cast(d, x, d.pick(*INTEGERS))
    if x.dtype.kind == "u" and d.chance(0.4):
        d.add("BitShift", x, d.among(range(8), x.shape, x.dtype), direction=d.pick("LEFT", "RIGHT"))
    else:
        d.add(d.pick("BitwiseAnd", "BitwiseOr", "BitwiseXor"), x, partner(d, x))


def comparison(d, x):
    x = numeric(d, x)
    return d.add(d.pick("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"), x, partner(d, x))


def where(d, x):
    condition = comparison(d, x) if not x.error and d.chance(0.5) else partner(d, x, BOOL)
    d.add("Where", condition, *d.random.sample([x, partner(d, x)], 2))


def conversion(d, x):
    cast(d, x, d.pick(F32, F32, BOOL, *FLOATS, *INTEGERS))


def transpose(d, x):
    need(x.rank > 1)
    d.add("Transpose", x, perm=d.random.sample(range(x.rank), x.rank))


def shape_of(d, x, start=None, end=None):
    """An exact tensor of the same shape stands in for one that is not."""
    source = d.operand(x.shape, BOOL, constant=False) if x.error else x
    return d.add("Shape", source, start=start, end=end)


def reshape(d, x):
    axis = d.between(0, x.rank)
    match d.pick("flatten", "unsqueeze", "squeeze", "divide", "divide", "join", "reverse"):
        case "flatten":
            d.add("Flatten", x, axis=axis)
        case "unsqueeze":
            d.add("Unsqueeze", x, d.constant([axis]))
        case "squeeze":
            need(1 in x.shape)
            d.add("Squeeze", x, d.constant([x.shape.index(1)]))
        case "divide":
            rest = [size for size in x.shape[axis:] if isinstance(size, int)]
            total = int(np.prod(rest))
            factor = d.pick(*(n for n in range(1, 17) if total % n == 0))
            d.add("Reshape", x, d.constant([0] * axis + d.random.sample([factor, -1], 2)))
        case "join":
            need(axis + 2 <= x.rank)
            parts = shape_of(d, x, 0, axis), d.constant([-1]), shape_of(d, x, axis + 2)
            d.add("Reshape", x, d.add("Concat", *parts, axis=0))
        case "reverse":
            order = d.constant(d.random.sample(range(x.rank), x.rank))
            d.add("Reshape", x, d.add("Gather", shape_of(d, x), order), allowzero=1)


def slice_(d, x):
    axes = some_axes(d, x)[:2]
    steps = [d.pick(1, 1, 1, 2, 3, -1, -1, -2) for _ in axes]
    sizes = [least(x.shape[axis]) for axis in axes]
    firsts = [d.pick(0, 1, d.between(-n - 1, n // 2)) for n in sizes]
    lasts = [d.pick(2**63 - 1, -1, d.between(n // 2, n + 1)) for n in sizes]
    spans = [(a, b) if s > 0 else (b, a or -(2**63)) for a, b, s in zip(firsts, lasts, steps)]
    starts, ends = map(list, zip(*spans))
    if d.chance(0.15) and not d.in_loop:
        starts = d.fed([np.clip(starts, -200, 200) + d.between(0, 2) for _ in range(d.runs)])
    else:
        starts = d.constant(starts)
    d.add("Slice", x, starts, d.constant(ends), d.constant(axes), d.constant(steps))


def repeat(d, x):
    if d.chance(0.4):
        d.add("Tile", x, d.constant([d.pick(1, 1, 2, 3) for _ in x.shape]))
    else:
        shape = [d.size(9) if size == 1 else size for size in [1] * d.between(0, 1) + x.shape]
        d.add("Expand", x, shape_of(d, d.operand(shape, BOOL)))


def concatenate(d, x):
    axis = any_axis(d, x)
    others = replaced(x.shape, axis)
    fitting = [
        y for y in d.tensors if (y.dtype, y.rank) == (x.dtype, x.rank) and replaced(y.shape, axis) == others
    ]
    parts = [
        d.pick(*fitting, x) if d.chance(0.6) else d.operand(replaced(x.shape, axis, d.size(17)), x.dtype)
        for _ in range(d.pick(1, 1, 2, 3))
    ]
    d.add("Concat", *d.random.sample([x, *parts], len(parts) + 1), axis=axis)


def split(d, x):
    axis, count = any_axis(d, x), d.pick(2, 2, 3)
    need(least(x.shape[axis]) >= 2 * count - 1)
    d.add("Split", x, outputs=count, axis=axis, num_outputs=count)


def sequence(d, x):
    """A draft follows only tensors, so the sequence lives inside a branch."""
    axis = any_axis(d, x)
    need(isinstance(x.shape[axis], int) and 0 < x.shape[axis] < 6)
    stem, code = f"{x.name}_{len(d.known)}", helper.np_dtype_to_tensor_dtype(x.dtype)
    joined = {"axis": any_axis(d, x), "new_axis": d.between(0, 1)}
    nodes = [
        helper.make_node("SplitToSequence", [x.name], [f"{stem}_parts"], axis=axis),
        helper.make_node("ConcatFromSequence", [f"{stem}_parts"], [f"{stem}_whole"], **joined),
    ]
    body = helper.make_graph(nodes, "body", [], [helper.make_tensor_value_info(f"{stem}_whole", code, None)])
    d.add("If", d.constant(True, BOOL), then_branch=body, else_branch=body)


def shuffle(d, x):
    need(x.rank == 4)
    if d.chance(0.5):
        d.add("SpaceToDepth", x, blocksize=d.pick(2, 3))
    else:
        d.add("DepthToSpace", x, blocksize=2, mode=d.pick("DCR", "CRD"))


def pad(d, x):
    mode, axes = d.pick("constant", "constant", "reflect", "edge", "wrap"), some_axes(d, x)[:3]
    sizes = [least(x.shape[axis]) for axis in axes] * 2
    spans = [(-(n > 2), 3) if mode == "constant" else (0, min(n - 1, 3)) for n in sizes]
    fill = d.operand([], x.dtype) if mode == "constant" and d.chance(0.5) else None
    d.add("Pad", x, d.constant([d.between(*span) for span in spans]), fill, d.constant(axes), mode=mode)


def positional(d, x):
    axis = any_axis(d, x)
    if x.rank > 1 and d.chance(0.4):
        d.add("Trilu", x, d.among(range(-2, 3), [], I64), upper=d.between(0, 1))
        return
    size = d.add("Gather", shape_of(d, x), d.constant(axis))
    places = d.add("Range", d.constant(0), size, d.constant(1))
    shifted = d.add(d.pick("Add", "Mul", "Sub"), places, d.pick(size, d.constant(d.between(-3, 3))))
    if d.chance(0.5):
        need(least(x.shape[axis]))
        d.add("Gather", x, d.add("Mod", shifted, size), axis=axis)
    else:
        bent = d.add(d.pick("Div", "Min", "Max", "Mod"), shifted, d.constant(d.pick(2, 3, -2)))
        shape = d.constant([-1] + [1] * (x.rank - 1 - axis % x.rank))
        d.add("Add", x, cast(d, d.add("Reshape", bent, shape), x.dtype))


def reduction(d, x):
    x = numeric(d, x)
    ops = ["Sum", "Sum", "Sum", "Max", "Min", "L1", "SumSquare", "Prod"]
    op = d.pick(*ops, *["Mean", "Mean", "L2", "LogSumExp"] * (x.dtype in FLOATS))
    axes = some_axes(d, x)
    if op == "Prod" and x.dtype in FLOATS:  # In no order may it overflow before it meets a zero.
        sizes = (np.nan_to_num(np.abs(wide(a)), nan=1, posinf=1) for a in x.arrays)
        need(not x.error and all((np.abs(np.log2(a + (a == 0))).sum(tuple(axes)) < 100).all() for a in sizes))
    rounds = 8 * (op in ("Mean", "L2", "LogSumExp", "Prod"))
    if x.error or rounds:  # Each term rounds, and the order is free.
        rounds += max(np.prod(np.take(a.shape, axes)) for a in x.arrays) ** 0.5 / 4
    d.add(f"Reduce{op}", x, d.constant(axes), keepdims=d.between(0, 1), rounds=rounds)


def scan(d, x):
    flags = {flag: int(d.chance(0.3)) for flag in ("exclusive", "reverse")}
    d.add("CumSum", numeric(d, x), d.constant(any_axis(d, x)), **flags)


def sort(d, x):
    axis, x = any_axis(d, x), numeric(d, x)
    most = least(x.shape[axis])
    if d.chance(0.4):
        flags = {flag: d.between(0, 1) for flag in ("keepdims", "select_last_index")}
        d.add(d.pick("ArgMax", "ArgMin"), x, axis=axis, **flags)
    else:
        count = d.among([most, d.between(0, most)], [1], I64, constant=d.in_loop or d.chance(0.8))
        d.add("TopK", x, count, outputs=2, axis=axis, largest=d.between(0, 1))


def gather(d, x):
    axis = any_axis(d, x)
    match d.pick("Gather", "Gather", "even", "GatherElements", "GatherND"):
        case "Gather":
            indices = d.indices([d.size(17) for _ in range(d.between(0, 2))], x.shape[axis])
            d.add("Gather", x, cast(d, indices, d.pick(I64, I32)), axis=axis)
        case "even":
            table = np.add.outer(np.arange(d.between(1, 3)) * d.between(1, 3), np.arange(d.between(1, 4)))
            d.add("Gather", x, d.constant(d.pick(table, table[:, 0]) + d.between(0, 2)), axis=axis)
        case "GatherElements":
            d.add(
                "GatherElements", x, d.indices(replaced(x.shape, axis, d.size(17)), x.shape[axis]), axis=axis
            )
        case "GatherND":
            depth = d.between(1, min(x.rank, 2))
            d.add("GatherND", x, d.indices([d.size(9), depth], min(map(least, x.shape[:depth]))))


def scatter(d, x):
    axis, x = any_axis(d, x), numeric(d, x)
    combined = d.pick("none", "add", "max", "min")
    need(combined != "add" or x.dtype.itemsize > 2 or x.dtype in INTEGERS)  # Halves round at each update.
    if d.chance(0.5):
        shape = replaced(x.shape, axis, 1 if combined == "none" else d.size(9))
        indices = d.indices(shape, x.shape[axis])
        d.add("ScatterElements", x, indices, d.operand(shape, x.dtype), axis=axis, reduction=combined)
        return
    rows = d.between(0, least(x.shape[0]))
    arrange = d.pick(np.sort, np.asarray)
    distinct = lambda run, shape: arrange(d.numbers.permutation(least(x.shape[0]))[:rows])[:, None]  # noqa: E731
    indices = (
        d.operand([rows, 1], I64, values=distinct) if combined == "none" else d.indices([rows, 1], x.shape[0])
    )
    d.add("ScatterND", x, indices, d.operand([rows, *x.shape[1:]], x.dtype), reduction=combined)


def sized_by_data(d, x):
    need(not d.in_loop)
    match d.pick("NonZero", "Compress", "Range", "ConstantOfShape"):
        case "NonZero":
            need(x.rank)
            found = d.add("NonZero", x)
            d.add("GatherND", x, d.add("Transpose", found))
        case "Compress":
            axis = any_axis(d, x)
            d.add("Compress", x, d.operand([x.shape[axis]], BOOL, constant=False), axis=axis)
        case "Range":
            ends = (d.among(range(-9, 20), [], I64) for _ in range(2))
            d.add("Range", *ends, d.constant(d.pick(1, 2, -3)))
        case "ConstantOfShape":
            d.add("ConstantOfShape", d.among(range(6), [d.between(1, 2)], I64, constant=False))


def on_numpy(d, x):
    """A node with no native form, which cuts the program in two."""
    need(x.is_finite and not d.in_loop and d.chance(0.5))
    d.add("Unique", x, sharp=True)
