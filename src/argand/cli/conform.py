"""Giving a value from a file the type that an input declares, as long as its meaning stays the same."""

from __future__ import annotations

from typing import Any

import numpy as np

from argand.cli import terminal
from argand.cli.files.audio import Layout, Recording
from argand.types import dtypes
from argand.types.arrays import Array, as_pairs
from argand.types.specs import MapSpec, OptionalSpec, SequenceSpec, Spec, TensorSpec


def conform(value: Any, spec: Spec | None) -> Any:
    """Raises ValueError with the cause. A wrong shape is left for the session to report."""
    match spec:
        case OptionalSpec():
            return None if value is None else conform(value, spec.element)
        case SequenceSpec():
            if not isinstance(value, list | np.ndarray):
                raise ValueError("a sequence needs a list")
            return [conform(item, spec.element) for item in value]
        case MapSpec():
            if not isinstance(value, dict):
                raise ValueError("a map needs a JSON object or an .npz file")
            as_key = int if spec.key and dtypes.is_integer(spec.key) else str
            return {as_key(key): conform(item, spec.value) for key, item in value.items()}
    spec = spec or TensorSpec()
    if isinstance(value, Recording):
        return audio_layout(value, spec).arrange(value.whole())
    return with_rank(with_dtype(_as_array(value), spec), spec)


def audio_layout(recording: Recording, spec: TensorSpec, time: int | None = None) -> Layout:
    layout = Layout.of(spec, recording.channels, time)
    if layout.channels is None and recording.channels > 1:
        terminal.notice(
            "note", f"the {recording.channels} channels of {recording.path.name!r} are mixed to one"
        )
    return layout


def _as_array(value: Any) -> Array:
    if isinstance(value, np.ndarray):
        return value
    # As objects first, for NumPy would otherwise turn [1, "2"] into text and accept [1, None].
    items = np.array(value, object)
    kinds = set(map(type, items.flat))
    if kinds == {str}:
        return items
    if kinds <= {bool, int, float}:
        array = np.array(value)
        return array.astype(np.float64) if array.dtype == object else array
    if list in kinds:
        raise ValueError("its rows differ in length")
    odd = next(item for item in items.flat if type(item) not in (bool, int, float))
    raise ValueError(f"it holds {'null' if odd is None else repr(odd)[:60]} in place of a number")


def with_dtype(array: Array, spec: TensorSpec) -> Array:
    """A native-endian copy in C order. Floats may be rounded, but nothing may overflow or be cut off."""
    if array.dtype.kind in "Mm" or (array.dtype.kind == "V" and array.dtype not in dtypes.ALL):
        raise ValueError(f"its dtype, {array.dtype}, is neither numbers nor text")
    have = dtypes.as_dtype(array.dtype.newbyteorder("=") if not array.dtype.isnative else array.dtype)
    want = spec.dtype or have
    if array.size and (have == dtypes.STRING) != (want == dtypes.STRING):
        raise ValueError("it holds text" if have == dtypes.STRING else "it holds numbers, not text")
    if array.dtype.kind == "S":
        array = np.char.decode(array)
    if dtypes.is_complex(have) and not dtypes.is_complex(want):
        if not spec.shape or spec.shape[-1] != 2:
            raise ValueError("it holds complex numbers")
        array = as_pairs(array)
    with np.errstate(all="ignore"):
        cast = np.array(array, want, order="C")
    if want not in (have, dtypes.STRING):
        inexact = dtypes.is_float(want) or dtypes.is_complex(want)
        spoilt = np.isfinite(array) & ~np.isfinite(cast) if inexact else cast != array
        if spoilt.any():
            raise ValueError(f"it holds {array[spoilt].flat[0]}, which {dtypes.name(want)} cannot")
    return cast


def with_rank(array: Array, spec: TensorSpec) -> Array:
    """One example without its batch axis gains that, and `[7]` serves as a scalar."""
    if spec.shape == () and array.size == 1:
        return array.reshape(())
    missing = (spec.shape or ())[: max(0, len(spec.shape or ()) - array.ndim)]
    if any(isinstance(size, int) and size != 1 for size in missing):
        return array
    return array.reshape((1,) * len(missing) + array.shape)
