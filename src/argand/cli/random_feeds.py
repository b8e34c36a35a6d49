"""Made-up inputs, for trying and timing a model without data."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from argand.cli.feeds import Inputs
from argand.cli.options import assignments, parse_shape
from argand.types import dtypes
from argand.types.errors import ArgandError, InvalidArgument
from argand.types.specs import DeclaredDim, MapSpec, OptionalSpec, SequenceSpec, Spec, TensorSpec

# Long enough for the windows and strides of audio and image models, short enough for text models' positions.
_LENGTH = 256
_WORDS = np.array(["alpha", "beta", "gamma", "delta"], object)


def random_feeds(inputs: Inputs, known: dict[str, Any], shapes: list[str] | None) -> dict[str, Any]:
    """A value for each missing input. Named dimensions agree with the `known` feeds, and with `--shape`."""
    asked = {name: parse_shape(text) for name, text in assignments("--shape", shapes).items()}
    declared = {name: spec.shape or () for name, spec in inputs.specs.items() if isinstance(spec, TensorSpec)}
    dimensions = {size for shape in declared.values() for size in shape if isinstance(size, str)}
    maker = _Maker()
    for name, shape in asked.items():
        if name in dimensions and name not in inputs.missing and len(shape) == 1:
            maker.sizes[name] = shape[0]
        elif name not in inputs.missing:
            choices = ", ".join(map(repr, [*inputs.missing, *sorted(dimensions)]))
            raise InvalidArgument(
                f"--shape takes a random input's shape or a dimension's size, of: {choices}"
            )
    for name, shape in {**asked, **{name: getattr(known[name], "shape", ()) for name in known}}.items():
        maker.sizes |= {dim: size for dim, size in zip(declared.get(name, ()), shape) if isinstance(dim, str)}
    return {name: maker.value(name, inputs.specs[name], asked.get(name)) for name in inputs.missing}


@contextmanager
def suspecting(made: dict[str, Any]) -> Iterator[None]:
    """A model may refuse made-up inputs for reasons that its file does not declare. Say what they were."""
    try:
        yield
    except ArgandError as error:
        if made:
            shown = ", ".join(f"{name!r} {list(getattr(made[name], 'shape', ()))}" for name in made)
            error.add_note(f"These inputs were random: {shown}. Set sizes with --shape, or give NAME=VALUE.")
        raise


class _Maker:
    def __init__(self) -> None:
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
            shape = tuple(self._size(spec.shape, axis) for axis in range(len(spec.shape)))
        return self._array(shape, spec.dtype or dtypes.FLOAT32)

    def _size(self, shape: tuple[DeclaredDim, ...], axis: int) -> int:
        """A free dimension is 1 if it looks like a batch, and otherwise a length."""
        size = shape[axis]
        if isinstance(size, int):
            return size
        is_first = axis == 0 and len(shape) > 1
        if size is None:
            return 1 if is_first or any(isinstance(later, int) for later in shape[axis:]) else _LENGTH
        return self.sizes.setdefault(size, 1 if is_first or "batch" in size.lower() else _LENGTH)

    def _array(self, shape: tuple[int, ...], dtype: dtypes.DType) -> np.ndarray[Any, Any]:
        """Floats lie from 0 to 1, and integers are 0 or 1: valid as roots, masks, counts and indices."""
        if dtype == dtypes.STRING:
            return np.asarray(self._rng.choice(_WORDS, shape), object)
        if dtypes.is_complex(dtype):
            return np.asarray(self._rng.random(shape) + 1j * self._rng.random(shape), dtype)
        if dtypes.is_float(dtype):
            return np.asarray(self._rng.random(shape, np.float32), dtype)
        return np.asarray(self._rng.integers(0 if math.prod(shape) > 1 else 1, 2, shape), dtype)
