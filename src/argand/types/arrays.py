"""NumPy's arrays, which hold every tensor on the host."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]


def as_pairs(array: Array) -> Array:
    """An array as a standard file holds it: a complex one becomes floats with a last axis of 2."""
    return np.stack([array.real, array.imag], axis=-1) if np.iscomplexobj(array) else array


def overlap_add(patches: Array, strides: Sequence[int], dilations: Sequence[int]) -> Array:
    """The sum of `[batch, channels, *taps, *positions]`, each at `tap * dilation + position * stride`."""
    rank = len(strides)
    if math.prod(patches.shape[2 : 2 + rank]) > math.prod(patches.shape[2 + rank :]):
        # Taps and positions play the same part, so walk through whichever are fewer.
        return overlap_add(np.moveaxis(patches, range(-rank, 0), range(2, 2 + rank)), dilations, strides)
    taps = patches.shape[2 : 2 + rank]
    spans = [stride * (count - 1) + 1 for stride, count in zip(strides, patches.shape[2 + rank :])]
    lengths = [span + dilation * (count - 1) for span, dilation, count in zip(spans, dilations, taps)]
    total: Any = np.zeros((*patches.shape[:2], *lengths), patches.dtype)
    for tap in np.ndindex(*taps):
        starts = [at * dilation for at, dilation in zip(tap, dilations)]
        place = [slice(start, start + span, stride) for start, span, stride in zip(starts, spans, strides)]
        total[(..., *place)] += patches[(slice(None), slice(None), *tap)]
    return total
