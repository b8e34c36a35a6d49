"""The one vocabulary of operators: functions that serve NumPy's arrays and a program's values alike.

Given arrays, a function computes its NumPy body, which is the oracle for generated code. Given a `Value`, as
in a function under `@Op.lower`, it adds steps to the model's program, to be fused and compiled. One that
takes no tensor, such as `arange`, makes a value while a program is built, and otherwise an array.

They follow NumPy's names and broadcasting. On values they never promote: operands have one dtype.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, ParamSpec, Protocol, TypeAlias, TypeVar, overload

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from argand import program
from argand.program import Decline, Turn, Value, axes_of, axis_of, broadcast_shapes, require
from argand.program.builder import is_building
from argand.program.elementwise import COMPARISONS, numpy_function
from argand.program.graph import Operand
from argand.program.movement import window_counts
from argand.program.reductions import Axes, Combiner
from argand.types import dtypes
from argand.types.arrays import Array, overlap_add
from argand.types.dims import Dim

__all__ = ["Decline", "Turn", "Value", "axes_of", "axis_of", "broadcast_shapes", "require"]

Widths: TypeAlias = Sequence[tuple[Dim, Dim]]
Number: TypeAlias = Dim | float | np.generic

_RUN = 384
"""The longest run of a product's terms that float32 sums to within 1e-5."""

_PATCH_ELEMENTS = 1 << 21
"""How many elements of a convolution's patches are spelt out at a time."""

_A = ParamSpec("_A")
_V = ParamSpec("_V")
_FromArrays = TypeVar("_FromArrays", covariant=True)
_FromValues = TypeVar("_FromValues", covariant=True)


class _Function(Protocol[_A, _FromArrays, _V, _FromValues]):
    @overload
    def __call__(self, *args: _A.args, **kwargs: _A.kwargs) -> _FromArrays: ...
    @overload
    def __call__(self, *args: _V.args, **kwargs: _V.kwargs) -> _FromValues: ...


def _either(on_arrays: Any, on_values: Any, takes_values: Callable[[Any], bool], name: str = "") -> Any:
    @functools.wraps(on_arrays)
    def function(*args: Any, **kwargs: Any) -> Any:
        if is_building() and takes_values([*args, *kwargs.values()]):
            return on_values(*args, **kwargs)
        return on_arrays(*args, **kwargs)

    __all__.append(name or on_arrays.__name__)
    return function


def _holds_value(x: Any) -> bool:
    return any(map(_holds_value, x)) if isinstance(x, list | tuple) else isinstance(x, Value)


def _beside(
    on_values: Callable[_V, _FromValues],
) -> Callable[[Callable[_A, _FromArrays]], _Function[_A, _FromArrays, _V, _FromValues]]:
    """Join a NumPy body to its twin in `program`. A tensor among the arguments chooses between them."""
    return lambda on_arrays: _either(on_arrays, on_values, _holds_value)


def _making(on_values: Callable[..., Any]) -> Callable[[Callable[_A, Any]], Callable[_A, Any]]:
    """The same, for a function that may be given no tensor."""
    return lambda on_arrays: _either(on_arrays, on_values, lambda _: True)


def _unary(name: str) -> _Function[[Array], Array, [Value], Value]:
    return _either(getattr(np, name), functools.partial(program.apply, name), _holds_value, name)


def _binary(name: str) -> _Function[[Array | Number, Array | Number], Array, [Operand, Operand], Value]:
    return _either(getattr(np, name), functools.partial(program.apply, name), _holds_value, name)


def _integers(sizes: Iterable[Dim]) -> tuple[int, ...]:
    """A formula's sizes are typed as symbolic. Those of arrays never are."""
    return tuple(sizes)  # type: ignore[arg-type]


# Making


@_making(program.constant)
def constant(contents: Any, dtype: Any = None) -> Array:
    return np.asarray(contents, dtype)


@_making(program.full)
def full(shape: Iterable[Dim], fill: Any, dtype: Any) -> Array:
    return np.full(tuple(shape), fill, dtype)


@_making(program.arange)
def arange(count: Dim) -> Array:
    return np.arange(int(count))


@_making(program.positions)
def positions(shape: Sequence[Dim], axis: int) -> Array:
    return arange(shape[axis]).reshape([size if at == axis else 1 for at, size in enumerate(shape)])


@_making(program.uniform)
def uniform(shape: Iterable[Dim]) -> Array:
    return np.random.default_rng().random(_integers(shape), np.float32)


@_making(program.normal)
def normal(shape: Iterable[Dim]) -> Array:
    return np.random.default_rng().standard_normal(_integers(shape), np.float32)


# Elementwise

exp, expm1, log, log1p, sqrt = map(_unary, ("exp", "expm1", "log", "log1p", "sqrt"))
sin, cos, tan, arcsin, arccos, arctan = map(_unary, ("sin", "cos", "tan", "arcsin", "arccos", "arctan"))
sinh, cosh, tanh = map(_unary, ("sinh", "cosh", "tanh"))
arcsinh, arccosh, arctanh = map(_unary, ("arcsinh", "arccosh", "arctanh"))
absolute, floor, ceil, rint = map(_unary, ("absolute", "floor", "ceil", "rint"))
minimum, maximum, equal, hypot, arctan2 = map(_binary, ("minimum", "maximum", "equal", "hypot", "arctan2"))
copysign, fmod, left_shift, right_shift = map(_binary, ("copysign", "fmod", "left_shift", "right_shift"))


@_beside(program.apply)
def apply(function: str, *operands: Array) -> Array:
    dtype = operands[0].dtype
    if function in ("divide", "mod", "fmod") and dtypes.is_integer(dtype) and np.broadcast(*operands).size:
        require(bool(operands[1].all()), "an integer is divided by zero")
    result = numpy_function(function)(*[x.astype(dtypes.widened(x.dtype), copy=False) for x in operands])
    return np.asarray(result).astype(dtypes.BOOL if function in COMPARISONS else dtype, copy=False)


@_beside(program.cast)
def cast(x: Array, dtype: Any) -> Array:
    return np.asarray(x).astype(dtype, copy=False)


@_beside(program.widen)
def widen(x: Array) -> Array:
    return np.asarray(x).astype(dtypes.widened(x.dtype), copy=False)


@_beside(program.where)
def where(condition: Array, chosen: Any, other: Any) -> Array:
    return np.where(condition, chosen, other)


@_beside(program.clip)
def clip(x: Array, low: Any, high: Any) -> Array:
    return np.clip(x, low, high)


@_beside(program.power)
def power(base: Array, exponent: Array | float) -> Array:
    return np.power(base, exponent)


@_beside(program.isnan)
def isnan(x: Array) -> Array:
    return np.isnan(x)


@_beside(program.erf)
def erf(x: Array) -> Array:
    return numpy_function("erf")(x)


@_beside(program.sigmoid)
def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x)) if dtypes.is_complex(x.dtype) else apply("sigmoid", x)


# Moving


@_beside(program.reshape)
def reshape(x: Array, shape: Iterable[Dim]) -> Array:
    return np.reshape(x, tuple(shape))


@_beside(program.transpose)
def transpose(x: Array, order: Iterable[int]) -> Array:
    return np.transpose(x, tuple(order))


@_beside(program.moveaxis)
def moveaxis(x: Array, source: int, destination: int) -> Array:
    return np.moveaxis(x, source, destination)


@_beside(program.expand_dims)
def expand_dims(x: Array, axes: int | Sequence[int]) -> Array:
    return np.expand_dims(x, axes)


@_beside(program.squeeze)
def squeeze(x: Array, axes: int | Sequence[int]) -> Array:
    return np.squeeze(x, axes if isinstance(axes, int) else tuple(axes))


@_beside(program.broadcast_to)
def broadcast_to(x: Array, shape: Iterable[Dim]) -> Array:
    return np.broadcast_to(x, _integers(shape))


@_beside(program.concatenate)
def concatenate(xs: Sequence[Array], axis: int) -> Array:
    return np.concatenate(xs, axis)


@_beside(program.stack)
def stack(xs: Sequence[Array], axis: int) -> Array:
    return np.stack(xs, axis)


@_beside(program.flip)
def flip(x: Array, axis: int) -> Array:
    return np.flip(x, axis)


@_beside(program.narrow)
def narrow(x: Array, axis: int, start: Dim, count: Dim, step: int = 1) -> Array:
    axis = axis_of(axis, x.ndim)
    low, high = sorted((start, start + step * (count - 1)))
    require(count == 0 or (count > 0 and low >= 0 and high < x.shape[axis]), "a slice leaves its axis")
    before = (slice(None),) * axis
    return x[(*before, slice(start, None, step))][(*before, slice(count))]


@_beside(program.pad)
def pad(x: Array, widths: Widths, fill: Any = 0) -> Array:
    pairs = [(0, 0)] * (x.ndim - len(widths)) + list(map(_integers, widths))
    shape = [size + before + after for size, (before, after) in zip(x.shape, pairs)]
    for axis, (before, after) in enumerate(pairs):
        x = narrow(x, axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
    if list(x.shape) == shape:
        return x
    padded = np.full(shape, fill, x.dtype)
    padded[tuple(slice(max(a, 0), max(a, 0) + size) for size, (a, _) in zip(x.shape, pairs))] = x
    return padded


@_beside(program.windows)
def windows(
    x: Array, sizes: Sequence[Dim], strides: Sequence[Dim], dilations: Sequence[int] | None = None
) -> Array:
    dilations = dilations or [1] * len(sizes)
    window_counts(x.shape[x.ndim - len(sizes) :], sizes, strides, dilations)
    spans = _integers(dilation * (size - 1) + 1 for size, dilation in zip(sizes, dilations))
    every: Any = sliding_window_view(x, spans, tuple(range(-len(sizes), 0)))
    return every[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]


# Places that come from data


@_beside(program.take)
def take(x: Array, indices: Array, axis: int) -> Array:
    return np.take(x, indices, axis)


@_beside(program.gather)
def gather(x: Array, indices: Sequence[Array]) -> Array:
    return x[tuple(indices)]


@_beside(program.scatter)
def scatter(x: Array, indices: Sequence[Array], updates: Array, function: Combiner | None = None) -> Array:
    y, places = x.copy(), tuple(np.broadcast_to(index, updates.shape) for index in indices)
    if function:
        getattr(np, function).at(y, places, updates)
    else:
        y[places] = updates[()]
    return y


@_beside(program.flatnonzero)
def flatnonzero(x: Array) -> Array:
    return np.flatnonzero(x)


# Along axes


@_beside(program.reduce)
def reduce(function: Combiner, x: Array, axes: Axes = None, keepdims: bool = False) -> Array:
    is_extreme = function in ("minimum", "maximum")
    start = {"initial": dtypes.extremes(x.dtype)[function == "minimum"]} if is_extreme else {}
    wide = widen(x)
    dtype = _summed_in(wide) if function == "add" else wide.dtype
    total = getattr(np, function).reduce(wide, axes_of(axes, x.ndim), dtype, keepdims=keepdims, **start)
    return cast(total, x.dtype)


def _summed_in(x: Array) -> dtypes.DType:
    """NumPy sums a strided axis one element after another, and float32 would drift."""
    return np.result_type(x, np.float64) if x.dtype.kind in "fc" else x.dtype


@_beside(program.mean)
def mean(x: Array, axes: Axes = None, keepdims: bool = False) -> Array:
    places = axes_of(axes, x.ndim)
    total = widen(x).sum(places, np.result_type(widen(x), np.float64), keepdims=keepdims)
    return cast(total / math.prod(x.shape[axis] for axis in places), x.dtype)


@_beside(program.argreduce)
def argreduce(function: Literal["minimum", "maximum"], x: Array, axis: int, keepdims: bool = False) -> Array:
    return cast((np.argmax if function == "maximum" else np.argmin)(x, axis, keepdims=keepdims), np.int64)


@_beside(program.scan)
def scan(function: Combiner, x: Array, axis: int) -> Array:
    wide = widen(x)
    dtype = _summed_in(wide) if function == "add" else wide.dtype
    return cast(getattr(np, function).accumulate(wide, axis, dtype), x.dtype)


@_beside(program.argsort)
def argsort(x: Array, axis: int, descending: bool = False, count: Dim | None = None) -> Array:
    length = x.shape[axis]
    require(count is None or 0 <= count <= length, f"{count} elements are asked of an axis of {length}")
    # Sorting backwards and reading backwards keeps equal elements in their order.
    order = np.argsort(widen(np.flip(x, axis) if descending else x), axis, kind="stable")
    order = length - 1 - np.flip(order, axis) if descending else order
    return order if count is None else narrow(order, axis, 0, count)


# Layers


@_beside(program.softmax)
def softmax(x: Array, axis: int, zero_if_masked: bool = False) -> Array:
    peak = reduce("maximum", widen(x), axis, keepdims=True)
    weights = np.exp(widen(x) - peak)
    weights /= reduce("add", weights, axis, keepdims=True)
    return cast(np.where(peak == -np.inf, 0, weights) if zero_if_masked else weights, x.dtype)


@_beside(program.normalize)
def normalize(x: Array, axes: Axes, epsilon: float, centered: bool = True) -> Array:
    y = widen(x) - mean(widen(x), axes, keepdims=True) if centered else widen(x)
    return cast(y / np.sqrt(mean(y * y, axes, keepdims=True) + epsilon), x.dtype)


@_beside(program.attention)
def attention(
    q: Array, k: Array, v: Array, scale: float, bias: Array | None = None, zero_if_masked: bool = False
) -> Array:
    scores = matmul(q, np.moveaxis(k, -1, -2)) * scale
    if bias is not None:
        scores = scores + np.broadcast_to(bias, scores.shape)
    return matmul(softmax(scores, -1, zero_if_masked), v)


@_beside(program.matmul)
def matmul(a: Array, b: Array) -> Array:
    """A deep product is taken in runs, which are added up in float64."""
    if a.dtype not in (np.float32, np.complex64) or min(a.ndim, b.ndim) == 0 or a.shape[-1] <= _RUN:
        return np.matmul(a, b)
    require(a.shape[-1] == b.shape[max(b.ndim - 2, 0)], "the operands do not multiply")
    runs = (slice(start, start + _RUN) for start in range(0, a.shape[-1], _RUN))
    parts = (a[..., run] @ (b[..., run, :] if b.ndim > 1 else b[run]) for run in runs)
    return cast(np.asarray(sum(part.astype(_summed_in(a)) for part in parts)), a.dtype)


@_beside(program.integer_matmul)
def integer_matmul(a: Array, b: Array, a_zero: Array, b_zero: Array) -> Array:
    # BLAS has no integer product, and float64 holds any sum of 8-bit products exactly.
    product = (a.astype(np.float64) - a_zero) @ (b.astype(np.float64) - b_zero)
    return cast(cast(product, np.int64), np.int32)


@_beside(program.conv)
def conv(
    x: Array, weights: Array, strides: Sequence[int], dilations: Sequence[int], pads: Widths, groups: int = 1
) -> Array:
    """A matrix product of the weights and the patches, for a band of rows at a time."""
    rank, batch, filters = x.ndim - 2, x.shape[0], weights.shape[0]
    depth = math.prod(weights.shape[1:])
    patches = windows(pad(x, pads), weights.shape[2:], strides, dilations)
    patches = np.moveaxis(patches, range(-rank, 0), range(2, 2 + rank))
    rows, *rest = patches.shape[-rank:]
    matrix = weights.reshape(groups, filters // groups, depth)
    y = np.empty((batch, filters, rows, *rest), x.dtype)
    band = max(_PATCH_ELEMENTS * rows // max(patches.size, 1), 1)
    for start in range(0, rows, band):
        part = y[:, :, start : start + band]
        columns = patches[(slice(None),) * (2 + rank) + (slice(start, start + band),)]
        columns = np.ascontiguousarray(columns).reshape(batch, groups, depth, math.prod(part.shape[2:]))
        part[...] = matmul(matrix, columns).reshape(part.shape)
    return y


@_beside(program.conv_transpose)
def conv_transpose(
    x: Array,
    weights: Array,
    bias: Array,
    strides: Sequence[int],
    dilations: Sequence[int],
    crops: Widths,
    groups: int = 1,
) -> Array:
    """A matrix product that gives a patch for each position, and the sum of the patches."""
    (batch, channels, *space), (_, filters, *taps) = x.shape, weights.shape
    matrix = weights.reshape(groups, channels // groups, filters * math.prod(taps)).swapaxes(1, 2)
    patches = matrix @ x.reshape(batch, groups, channels // groups, math.prod(space))
    y = overlap_add(patches.reshape(batch, groups * filters, *taps, *space), strides, dilations)
    return pad(y, [(-before, -after) for before, after in crops]) + bias.reshape(-1, *[1] * len(space))


# Fourier transforms, unscaled, with real and imaginary parts apart


def _parts(z: Array, like: Array) -> tuple[Array, Array]:
    return cast(z.real, like.dtype), cast(z.imag, like.dtype)


@_beside(program.fft)
def fft(real: Array, imag: Array, axis: int, inverse: bool = False) -> tuple[Array, ...]:
    z = real + 1j * imag
    return _parts(np.fft.ifft(z, axis=axis, norm="forward") if inverse else np.fft.fft(z, axis=axis), real)


@_beside(program.rfft)
def rfft(x: Array, axis: int) -> tuple[Array, ...]:
    return _parts(np.fft.rfft(x, axis=axis), x)


@_beside(program.irfft)
def irfft(real: Array, imag: Array, axis: int, length: Dim) -> Array:
    require(real.shape[axis] == length // 2 + 1, "the bins do not suit the length")
    return cast(np.fft.irfft(real + 1j * imag, int(length), axis, norm="forward"), real.dtype)


# Control flow


@_beside(program.branch)
def branch(
    condition: Array, if_true: Callable[[], Sequence[Array]], if_false: Callable[[], Sequence[Array]]
) -> tuple[Array, ...]:
    return tuple(if_true() if condition.item() else if_false())


@_making(program.loop)
def loop(count: Dim, initial: Sequence[Any], body: Callable[..., Turn]) -> Sequence[Any]:
    """On arrays, it leaves the stacks out if there are no turns."""
    carried, turns = initial, []
    for index in range(int(count)):
        carried, stacked, proceed = body(index, *carried)
        if stacked:
            turns.append(stacked)
        if proceed is not None and not proceed:
            break
    return (*carried, *map(np.stack, zip(*turns)))


# Reading and checking inputs


@_beside(program.sizes)
def sizes(x: Array) -> tuple[Any, ...]:
    return tuple(x.ravel().tolist())


@_beside(program.integers)
def integers(x: Array) -> tuple[int, ...]:
    return tuple(x.ravel().tolist())


@_beside(program.contents)
def contents(x: Array) -> Array:
    return x


@_beside(program.conform)
def conform(x: Array, shape: Iterable[Dim], message: str) -> Array:
    require(x.shape == tuple(shape), message)
    return x
