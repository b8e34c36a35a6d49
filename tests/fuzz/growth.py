"""Growing a draft by random steps, among them branches and loops, whose bodies grow in the same way."""

import contextlib

import numpy as np

from tests.fuzz import layers, steps
from tests.fuzz.draft import BOOL, F32, F64, FLOATS, I32, I64, INTEGERS, Draft, Unfit, least, need


def branch(d, x):
    condition = d.operand([], BOOL, constant=d.chance(0.1))
    if d.dynamic and x.rank and d.chance(0.3):
        condition = d.add("Less", steps.shape_of(d, x, 0, 1), d.constant(8))
    graphs, errors = [], []
    for _ in range(2):
        with d.subgraph() as finish:
            d.tensors.append(x)
            grow(d, d.between(0, 2))
            y = next(y for y in reversed(d.tensors) if (y.dtype, y.rank) == (x.dtype, x.rank))
            graphs.append(finish([], [y]))
            errors.append(y.error)
    d.add("If", condition, then_branch=graphs[0], else_branch=graphs[1], inherited=max(errors))


def loop(d, x):
    """The states are kept to small whole numbers, so that what is exact in the first turn is so in all."""
    need(x.dtype in (F32, F64, I32, I64) and x.is_finite)
    initial = [_tamed(d, x), *(d.operand(x.shape, x.dtype, finite=True) for _ in range(d.between(0, 2)))]
    conditional = d.chance(0.3)
    stacks = not conditional and d.chance(0.6)
    with d.subgraph(loop=True) as finish:
        turn, proceed = (d.named([np.array(first)] * d.runs) for first in (0, True))
        states = [d.named(state.arrays) for state in initial]
        d.tensors += states
        if x.rank and least(x.shape[0]) and d.chance(0.4):
            d.add("Add", states[0], d.add("Gather", x, _place(d, turn, least(x.shape[0]))))
        elif d.chance(0.4):
            d.add("Add", states[-1], steps.cast(d, turn, x.dtype))
        grow(d, d.between(1, 3))
        last = d.tensors[-1]
        fitting = next(y for y in reversed(d.tensors) if (y.dtype, y.shape) == (x.dtype, x.shape))
        following = d.random.sample([_tamed(d, fitting), *states[:-1]], len(states))
        verdict = d.add("Less", turn, d.among(range(4), [], I64)) if conditional else proceed
        body = finish([turn, proceed, *states], [verdict, *following, *[last] * stacks])
    count = d.among(range(int(stacks), 5), [], I64)
    d.add(
        "Loop", count, d.constant(True, BOOL), *initial, outputs=len(initial) + stacks, body=body, sharp=True
    )


def _place(d, turn, size):
    """A position that changes with the turn, and may count from the end."""
    return d.add("Sub", d.add("Mod", turn, d.constant(size)), d.constant(d.pick(0, d.between(0, size))))


def scan(d, x):
    need(x.dtype in (F32, F64, I32, I64) and x.is_finite)
    x, axis = _tamed(d, x), steps.any_axis(d, x)
    need(least(x.shape[axis]))
    initial = d.operand(steps.replaced(x.shape, axis), x.dtype, finite=True)
    with d.subgraph(loop=True) as finish:
        state, item = d.named(initial.arrays), d.named([np.asarray(a.take(0, axis)) for a in x.arrays])
        following = _tamed(d, d.add(d.pick("Add", "Sub", "Max"), state, item))
        grow(d, d.between(0, 2))
        body = finish([state, item], [following, d.tensors[-1]])
    ways = {f"scan_{side}_directions": [d.between(0, 1)] for side in ("input", "output")}
    d.add("Scan", initial, x, outputs=2, body=body, num_scan_inputs=1, scan_input_axes=[axis], **ways)


def _tamed(d, x):
    whole = d.add("Floor", x, sharp=True) if x.dtype in FLOATS else x
    return d.add("Clip", whole, d.constant(-4, x.dtype), d.constant(4, x.dtype))


STEPS = {
    **{steps.arithmetic: 16, steps.unary: 4, steps.smooth: 5, steps.stepwise: 3, steps.division: 2},
    **{steps.bits: 1, steps.comparison: 1, steps.where: 3, steps.conversion: 3, steps.positional: 2},
    **{steps.transpose: 8, steps.reshape: 8, steps.slice_: 7, steps.repeat: 3},
    **{steps.concatenate: 6, steps.split: 3, steps.pad: 4},
    **{steps.shuffle: 1, steps.sequence: 1, layers.einsum: 1, layers.quantized: 1},
    **{steps.reduction: 7, steps.scan: 2, steps.sort: 2, steps.gather: 5, steps.scatter: 3},
    **{steps.sized_by_data: 2, steps.on_numpy: 1, branch: 2, loop: 2, scan: 1},
    **{layers.product: 6, layers.integer_product: 1, layers.rows: 3, layers.pooling: 2},
    **{layers.convolution: 3, layers.transposed_convolution: 1, layers.integer_convolution: 0.5},
    **{layers.channel_norm: 0.7, layers.recurrent: 0.3, layers.fourier: 0.5},
}
"""How often each is tried."""


def grow(d, count, choices=STEPS):
    """Take so many steps, most often from the newest tensor, since chains are what fuses."""
    for _ in range(10 * count):
        if not count:
            return
        (step,) = d.random.choices(list(choices), choices.values())
        with contextlib.suppress(Unfit):
            step(d, d.tensors[-1] if d.chance(0.7) else d.pick(*d.tensors[-6:]))
            count -= 1


def started(seed):
    """A draft that has only its first input."""
    d = Draft(seed, dynamic=seed % 5 < 2, special=seed % 7 == 0)
    dtype = F32 if d.chance(0.65) else d.pick(*FLOATS, *FLOATS, *INTEGERS, I32, I64, BOOL)
    while not d.tensors:
        with contextlib.suppress(Unfit):
            d.tensors.append(
                d.operand(d.shape(d.pick(0, 1, 1, *[2, 3] * 5, 4, 4, 4, 5)), dtype, constant=False)
            )
    return d


def random_draft(seed, most_steps):
    d = started(seed)
    while not d.nodes:
        grow(d, d.between(min(2, most_steps), most_steps))
    return d
