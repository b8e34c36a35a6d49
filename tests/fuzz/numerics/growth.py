"""The graph of a seed: a layer at the size that its budget allows, and a few steps around it."""

import contextlib

from tests.fuzz import layers as small_layers
from tests.fuzz import steps as plain
from tests.fuzz.draft import BF16, BOOL, F16, F32, F64, I32, I64, INTEGERS, Unfit
from tests.fuzz.growth import STEPS as SMALL_STEPS
from tests.fuzz.growth import grow
from tests.fuzz.numerics import layers, quantised, rarer, steps
from tests.fuzz.numerics.draft import BUDGETS, WideDraft

LAYERS = {
    **{layers.dense: 8, layers.deep_product: 4, layers.attention: 5, layers.rotation: 0.7},
    **{layers.convolution: 6, layers.wide_convolution: 7, layers.transposed_convolution: 4},
    **{layers.pooling: 4, layers.resizing: 3, layers.sampling: 1, layers.overlap_add: 1},
    **{layers.softmax: 3, layers.layer_norm: 5, layers.channel_norm: 3, steps.long_reduction: 9},
    **{layers.long_channel: 1.5, layers.recurrent: 2, layers.fourier: 5, layers.short_time_fourier: 3},
    **{
        quantised.product: 4,
        quantised.convolution: 3,
        quantised.wide_convolution: 2,
        quantised.on_codes: 3,
        quantised.packed_product: 1.5,
    },
}
"""How often each is tried."""

STEPS = {
    **{step: often / 2 for step, often in SMALL_STEPS.items() if step.__module__ == plain.__name__},
    **{
        plain.sequence: 0,
        plain.smooth: 0,
        plain.shuffle: 0,
        plain.comparison: 2,
        small_layers.product: 1,
        small_layers.einsum: 1,
    },
    **{steps.elementary: 5, steps.activation: 6, steps.steep: 6, steps.of_several: 1, steps.wrapping: 3},
    **{steps.on_sizes: 4, steps.rearrangement: 3, steps.running_product: 0.5, steps.branch: 1},
    **{steps.smoothing: 1, quantised.round_trip: 2, quantised.dynamically: 1},
    **dict.fromkeys(rarer.STEPS, 0.5),
}

_LONG_SUMS = {steps.long_reduction: 3, layers.deep_product: 1, layers.long_channel: 2}
_EITHER = STEPS | {layer: often / 4 for layer, often in LAYERS.items()}


def random_draft(seed):
    d = WideDraft(seed, dynamic=seed % 5 < 2)
    dtype = (
        F32
        if d.chance(0.65)
        else d.pick(F16, F16, F16, F16, F64, F64, BF16, I32, I64, d.pick(*INTEGERS, BOOL))
    )
    dtype = F16 if dtype == BF16 and d.opset < 13 else dtype  # No operator took it then.
    longest, modest = d.budget == max(BUDGETS), d.budget == min(BUDGETS)
    while not d.nodes:
        with contextlib.suppress(Unfit):
            d.tensors.append(d.operand(d.shape(d.pick(1, 2, 2, 3, 3, 4)), dtype, constant=False))
            if not modest or d.chance(0.6):
                grow(d, 1, _LONG_SUMS if longest else LAYERS)
            grow(d, 0 if longest else d.between(0, 4 if modest else 2), _EITHER)
    return d
