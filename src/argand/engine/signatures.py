"""Which inputs a plan serves, and which sizes a new plan should leave open."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from argand.program.backend import Resident
from argand.types import dtypes
from argand.types.specs import Spec, shape_of

Form: TypeAlias = tuple[int, tuple[int | str, ...]] | None
"""A native or complex tensor's dtype, by its ONNX number, and its sizes, each fixed or named. Else `None`."""

Signature: TypeAlias = tuple[Form, ...]

LEAST_OPEN = 2
"""Sizes of 0 and 1 broadcast and vanish, so they get plans of their own, and the others need no guards."""


def exact(inputs: Sequence[Any]) -> Signature:
    return tuple((dtypes.to_onnx(x.dtype), x.shape) if _is_numeric(x) else None for x in inputs)


def _is_numeric(x: Any) -> bool:
    return isinstance(x, np.ndarray | Resident) and dtypes.is_native_or_complex(x.dtype)


def is_fixed(signature: Signature) -> bool:
    return all(isinstance(size, int) for form in signature if form for size in form[1])


def _akin(left: Signature, right: Signature) -> bool:
    """Whether the dtypes and ranks agree."""
    return all((a and (a[0], len(a[1]))) == (b and (b[0], len(b[1]))) for a, b in zip(left, right))


def _sizes(signature: Signature) -> list[Any]:
    return [size for form in signature if form for size in form[1]]


def serves(signature: Signature, given: Signature) -> bool:
    named: dict[str, int] = {}
    return _akin(signature, given) and all(
        size == actual if isinstance(size, int) else named.setdefault(size, actual) == actual >= LEAST_OPEN
        for size, actual in zip(_sizes(signature), _sizes(given))
    )


def generalised(given: Signature, earlier: Sequence[Signature], specs: Sequence[Spec | None]) -> Signature:
    """`given`, with a name for each size that has varied, or with no history, that the model leaves open.

    Equal sizes share a name, since they most often are one length, and a plan gains from knowing it.
    """
    sizes = _sizes(given)
    if history := [_sizes(signature) for signature in earlier if _akin(signature, given)]:
        varies = [any(old[place] != size for old in history) for place, size in enumerate(sizes)]
    else:
        varies = [flag for form, spec in zip(given, specs) if form for flag in _left_open(spec, len(form[1]))]
    names: dict[int, str] = {}
    general = iter(
        names.setdefault(size, f"n{len(names)}") if varying and size >= LEAST_OPEN else size
        for size, varying in zip(sizes, varies)
    )
    return tuple(form and (form[0], tuple(next(general) for _ in form[1])) for form in given)


def _left_open(spec: Spec | None, rank: int) -> list[bool]:
    if (shape := shape_of(spec)) is None or len(shape) != rank:
        return [False] * rank
    return [not isinstance(size, int) for size in shape]


def open_sizes(signature: Signature, inputs: Sequence[Any]) -> dict[str, int]:
    """What each name stands for in inputs that fit."""
    pairs = (pair for form, x in zip(signature, inputs) if form for pair in zip(form[1], x.shape))
    return {size: actual for size, actual in pairs if isinstance(size, str)}
