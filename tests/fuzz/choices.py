"""Forcing the planner's options at random, and the steps that lead to decisions which small graphs lack."""

import random
from collections import Counter

import numpy as np

from argand.program.steering import spelt
from tests.fuzz import growth
from tests.fuzz.draft import F32, least, need


class Chooser:
    """A `Steering`'s `force`. It takes the `fixed` options, and overrules cost in a `share` of the rest."""

    def __init__(self, seed=0, share=0.0, **fixed):
        self._random, self._share, self._fixed = random.Random(seed), share, fixed
        self.counts = Counter()
        """How often each option that was on offer was taken."""

    def __call__(self, decision):
        name, options, taken, *_ = decision
        if self._fixed.get(name) in options:
            taken = self._fixed[name]
        elif self._random.random() < self._share:
            taken = self._random.choice(options)
        self.counts.update({(name, spelt(option)): int(option == taken) for option in options})
        return taken


def learnt_convolution(d, shape, filters, taps, dilations):
    """One that may take Winograd's form: it is centred, has a bias, and its weights are of no pattern."""
    x = d.operand(shape, F32, constant=False, finite=True)
    weights = d.numbers.normal(0, 1 / np.sqrt(shape[1] * np.prod(taps)), [filters, shape[1], *taps])
    weights.reshape(filters, -1)[:, :2] = 0.1, -0.2
    pads = [(size - 1) * gap // 2 for size, gap in zip(taps, dilations)] * 2
    bias = d.among([-1, 1, 2], [filters], F32, constant=True)
    return d.add("Conv", x, d.constant(weights, F32), bias, pads=pads, dilations=dilations, rounds=32)


def winograd(d, _):
    taps = d.pick([3, 3], [3, 3], [5, 5], [3], [5], [7], [11])
    shape = [d.size(2), d.size(17, 2, fixed=True), *(d.size(130 // len(taps) ** 3, 1) for _ in taps)]
    learnt_convolution(d, shape, d.size(24, 1, fixed=True), taps, [d.pick(1, 1, 2) for _ in taps])


def attention(d, _):
    stack, width, keys = [d.size(3) for _ in range(d.between(1, 2))], d.size(9, 1), d.size(33, 1)
    q, k = (
        d.among([-0.5, 0, 0.5], [*stack, *own], F32, False) for own in ([d.size(17), width], [width, keys])
    )
    scores = d.add("MatMul", q, k)
    scores = d.add("Add", scores, d.operand([keys], F32, finite=True)) if d.chance(0.5) else scores
    d.add(
        "MatMul", d.add("Softmax", scores, rounds=8), d.operand([*stack, keys, d.size(17)], F32, finite=True)
    )


def transform(d, _):
    """Perhaps of a padded signal, of operands that lie different ways, or followed by `fftshift`."""
    rows, length = d.size(33, 1), d.pick(16, 32, 64, d.size(48, 1))
    x = d.operand([rows, length], F32, constant=False, finite=True)
    if d.chance(0.5):
        x = d.add("Mul", x, d.add("Transpose", d.among([-1, 1], [length, rows], F32, constant=False)))
    x = d.add("Unsqueeze", x, d.constant([-1]))
    padded = d.constant(2 * least(length) + 2) if d.chance(0.4) else None
    y = d.add("DFT", x, padded, d.constant(1), rounds=16)
    if d.chance(0.5):
        need(isinstance(y.shape[1], int) and y.shape[1] > 1)
        d.add("Concat", *d.add("Split", y, axis=1, num_outputs=2, outputs=2)[::-1], axis=1)


def recursive_filter(d, _):
    """Its poles are at 0 or on the unit circle, so that it neither rounds nor grows fast."""
    d.opsets = (("", 21), ("ai.argand", 2))
    sections, x = d.between(1, 2), d.among([-1, 0, 1], [d.size(17, 1), d.size(17)], F32, constant=False)
    b = d.among([-1, 0, 1], [sections, d.between(1, 3)], F32)
    a = d.constant([d.pick([1, 0, 0], [1, 1, 1], [1, 0, 1], [1, -1, 1]) for _ in range(sections)], F32)
    d.add("Filter", x, b, a, outputs=2, domain="ai.argand")


def chain(d, _):
    """Layers that may be taken in bands: each reads a little more than the next one needs."""
    x = d.among([-1, 0, 1], [d.size(2, 1), d.size(9, 1, fixed=True), d.size(17, 3), d.size(7, 3)], F32, False)
    for _ in range(d.between(2, 3)):
        channels, taps = x.shape[1], d.pick(1, 3)
        window = {"kernel_shape": [taps] * 2, "pads": [taps // 2] * 4, "strides": [d.pick(1, 1, 2)] * 2}
        if d.chance(0.2):
            x = d.add("MaxPool", x, **window)
            continue
        groups, filters = d.pick((channels, channels), (1, d.size(17, 1, fixed=True)))
        weights = d.among([-1, 0, 1], [filters, channels // groups, taps, taps], F32, constant=True)
        x = d.add("Relu", d.add("Conv", x, weights, group=groups, **window))


def siblings(d, _):
    """Products and sums that have an operand in common."""
    shape = [d.size(2, 1), d.size(20, 1, fixed=True)]
    a, b = (d.among([-1, 0, 1], shape, F32, constant=False) for _ in "ab")
    first, second = (d.among([-1, 0, 1], [shape[1], d.between(1, 9)], F32, constant=True) for _ in "ab")
    for left, right in [(a, first), (b, first), (a, second)]:
        d.add("MatMul", left, right)
    axes = d.constant([d.between(0, 1)])
    for op, x in [("ReduceMax", a), ("ReduceSum", d.add("Mul", a, b)), ("ReduceMin", b)]:
        d.add(op, x, axes)


STEPS = {winograd: 4, attention: 2, transform: 2, recursive_filter: 1, chain: 3, siblings: 1}


def random_draft(seed, most_steps):
    """One graph in eight begins with one of `STEPS`."""
    if seed % 17 > 1:
        return growth.random_draft(seed, most_steps)
    d = growth.started(seed)
    while not d.nodes:
        growth.grow(d, 1, STEPS)
    growth.grow(d, d.between(0, most_steps // 2))
    return d
