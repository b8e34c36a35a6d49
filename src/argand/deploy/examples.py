"""Made-up inputs, for trying, verifying and timing a model without data."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from argand.model import Graph
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.errors import ArgandError, InvalidArgument
from argand.types.specs import DeclaredDim, MapSpec, OptionalSpec, SequenceSpec, Spec, TensorSpec, shape_of

Result = TypeVar("Result")

# Long enough for the windows and strides of audio and image models, short enough for text models' positions.
_LENGTH = 256
_WORDS = np.array(["alpha", "beta", "gamma", "delta"], object)
_MULTIPLE = re.compile(r"([1-9]\d*)\*(\w+)")

_TRIED_LENGTHS = (96, 224, 512, 4000, 16_000, 16, 3, 1)
_MOST_ELEMENTS = 1 << 22


def first_that_runs(
    graph: Graph, run: Callable[[dict[str, Any]], Result], batches: Iterable[int] = (1,)
) -> tuple[dict[str, Any], Result]:
    """Feeds that `run` accepts, and its result. Files rarely say which sizes suit, so several are tried."""
    specs = {name: graph.specs.get(name) for name in graph.required}
    tried: list[Any] = []
    failure = None
    for batch, length in itertools.product(batches, _TRIED_LENGTHS):
        maker = Maker(length, batch)
        shapes = {name: maker.shape(spec) for name, spec in specs.items()}
        sizes = shapes, length if None in shapes.values() else None
        is_large = any(math.prod(shape or ()) > _MOST_ELEMENTS for shape in shapes.values())
        if sizes in tried or (tried and is_large):
            continue
        tried.append(sizes)
        try:
            feeds = {name: maker.value(name, spec, shapes[name]) for name, spec in specs.items()}
            return feeds, run(feeds)
        except ArgandError as error:
            failure = failure or error
    raise InvalidArgument(f"the model ran on none of the inputs made up for it. At first: {failure}")


class Maker:
    """Makes values of declared types. A named dimension gets one size, which is kept in `sizes`."""

    def __init__(self, length: int = _LENGTH, batch: int = 1) -> None:
        self._length, self._batch = length, batch
        self.sizes: dict[str, int] = {}
        self._rng = np.random.default_rng(0)

    def value(self, name: str, spec: Spec | None, shape: tuple[int, ...] | None) -> Any:
        match spec:
            case OptionalSpec():
                return self.value(name, spec.element, shape)
            case SequenceSpec():
                return [self.value(name, spec.element, shape) for _ in range(2)]
            case MapSpec():
                keys = _WORDS if spec.key == dtypes.STRING else range(len(_WORDS))
                return {key: self.value(name, spec.value, shape or ()) for key in keys}
        spec = spec or TensorSpec()
        if shape is None:
            if spec.shape is None:
                raise InvalidArgument(f"input {name!r} declares no shape. Give one with --shape {name}=1x256")
            shape = self.shape(spec) or ()
        return self._array(shape, spec.dtype or dtypes.FLOAT32)

    def shape(self, spec: Spec | None) -> tuple[int, ...] | None:
        if (declared := shape_of(spec)) is None:
            return None
        return tuple(self._size(declared, axis) for axis in range(len(declared)))

    def _size(self, shape: tuple[DeclaredDim, ...], axis: int) -> int:
        """A free dimension is the batch if it looks like one, and otherwise the length."""
        size = shape[axis]
        if isinstance(size, int):
            return size
        is_first = axis == 0 and len(shape) > 1
        if size is None:
            is_inner = any(isinstance(later, int) for later in shape[axis:])
            return self._batch if is_first or is_inner else self._length
        if size.isdecimal():  # Some exporters write a number as a name.
            return self.sizes.setdefault(size, int(size))
        if size not in self.sizes and (multiple := _MULTIPLE.fullmatch(size)):
            factor = int(multiple[1])
            return factor * self.sizes.setdefault(multiple[2], math.ceil(self._length / factor))
        return self.sizes.setdefault(
            size, self._batch if is_first or "batch" in size.lower() else self._length
        )

    def _array(self, shape: tuple[int, ...], dtype: dtypes.DType) -> Array:
        """Floats lie from 0 to 1, and integers are 0 or 1: valid as roots, masks, counts and indices."""
        if dtype == dtypes.STRING:
            return np.asarray(self._rng.choice(_WORDS, shape), object)
        if dtypes.is_complex(dtype):
            return np.asarray(self._rng.random(shape) + 1j * self._rng.random(shape), dtype)
        if dtypes.is_float(dtype):
            return np.asarray(self._rng.random(shape, np.float32), dtype)
        return np.asarray(self._rng.integers(0 if math.prod(shape) > 1 else 1, 2, shape), dtype)
