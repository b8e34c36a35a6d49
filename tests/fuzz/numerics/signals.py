"""Data like that of real models: with silence, wide dynamic range, constant stretches and masks."""

import numpy as np


def _stretches(numbers, shape, levels):
    """Along one axis, most often the longest, a few stretches, each at one of `levels`."""
    if not shape:
        return numbers.choice(levels)
    axis = np.argmax(shape) if numbers.random() < 0.6 else numbers.integers(len(shape))
    cuts = np.sort(numbers.integers(0, shape[axis] + 1, numbers.integers(1, 6)))
    line = numbers.choice(levels, len(cuts) + 1)[np.searchsorted(cuts, np.arange(shape[axis]), "right")]
    return line.reshape([-1 if each == axis else 1 for each in range(len(shape))])


def noise(numbers, shape):
    return numbers.standard_normal(shape)


def positive(numbers, shape):
    return numbers.random(shape) + 1e-3


def mask(numbers, shape):
    return np.ones(shape) * _stretches(numbers, shape, [0, 1, 1]) * _stretches(numbers, shape, [0, 1, 1])


def constant(numbers, shape):
    return np.full(shape, numbers.choice([0.1, 0.1, 1, -0.7, 1 / 3, 1e-3, 77.7, 0]))


def plateaus(numbers, shape):
    return np.ones(shape) * _stretches(numbers, shape, [0, 0.1, 0.3, -2.7, 1e-4, 500.1])


def with_silence(numbers, shape):
    return noise(numbers, shape) * mask(numbers, shape)


def nonnegative(numbers, shape):
    return positive(numbers, shape) * mask(numbers, shape)


def loud_and_quiet(numbers, shape):
    return noise(numbers, shape) * _stretches(numbers, shape, [0, 1e-6, 1e-3, 1e-3, 1, 1e2, 1e4])


def every_size(numbers, shape):
    return noise(numbers, shape) * np.exp(numbers.uniform(-14, 7, shape))


def offset(numbers, shape):
    return noise(numbers, shape) + numbers.choice([3, 30, -100])


def clicks(numbers, shape):
    return noise(numbers, shape) * (numbers.random(shape) < 0.02) * 100


def whole(numbers, shape):
    return numbers.integers(-4, 5, shape) / numbers.choice([1, 1, 2])


MODERATE = (noise, noise, positive, with_silence, nonnegative, mask, whole)
ANY = (*MODERATE, constant, plateaus, loud_and_quiet, loud_and_quiet, every_size, offset, clicks)


def integers(numbers, shape, dtype):
    """Small ones, or any that the dtype has, so that sums and products wrap, or its extremes."""
    span = np.iinfo(dtype)
    match numbers.integers(5):
        case 0 | 1 if dtype.itemsize > 1:
            return numbers.integers(max(span.min, -9), 10, shape, dtype)
        case 2:
            edges = np.array([span.min, span.min + 1, 0, 1, span.max - 1, span.max], dtype)
            return numbers.choice(edges, shape)
        case 3 if dtype.itemsize == 1:
            return np.broadcast_to(_stretches(numbers, shape, [span.min, 0, span.max, span.max]), shape)
    return numbers.integers(span.min, span.max, shape, dtype, endpoint=True)
