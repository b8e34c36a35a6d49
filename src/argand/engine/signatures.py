"""Which inputs a plan serves, and which sizes a new plan should leave open."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from argand.program.backend import Resident
from argand.types import dtypes
from argand.types.specs import Spec, shape_of

Form: TypeAlias = tuple[int, tuple[int | str, ...]] | None
"""A native or complex tensor's dtype, by its ONNX number, and its sizes, each fixed or named. Else `None`."""

Signature: TypeAlias = tuple[Form, ...]


def exact(inputs: Sequence[Any]) -> Signature:
    return tuple((dtypes.to_onnx(x.dtype), x.shape) if _is_numeric(x) else None for x in inputs)


def _is_numeric(x: Any) -> bool:
    return isinstance(x, np.ndarray | Resident) and dtypes.is_native_or_complex(x.dtype)


def breadth(signature: Signature) -> int:
    """How many sizes it leaves open. A narrower plan is a faster one."""
    return len({size for size in _sizes(signature) if isinstance(size, str)})


def akin(left: Signature, right: Signature) -> bool:
    """Whether the dtypes and ranks agree."""
    return all((a and (a[0], len(a[1]))) == (b and (b[0], len(b[1]))) for a, b in zip(left, right))


def _sizes(signature: Signature) -> list[Any]:
    return [size for form in signature if form for size in form[1]]


def serves(signature: Signature, given: Signature) -> bool:
    named: dict[str, int] = {}
    return akin(signature, given) and all(
        actual == (size if isinstance(size, int) else named.setdefault(size, actual))
        for size, actual in zip(_sizes(signature), _sizes(given))
    )


def general(given: Signature, specs: Iterable[Spec | None], trusting: bool = True) -> Signature:
    """`given`, with a name for each size that the model leaves open.

    A plan gains from knowing that two sizes are one. So they share a name where they do in the model, if
    it is `trusting`, and these inputs bear that out.
    """
    declared = [size for form, spec in zip(given, specs) if form for size in _declared(spec, len(form[1]))]
    pairs, first = list(zip(declared, _sizes(given))), dict(zip(declared, _sizes(given)))
    belied = {name for name, size in pairs if first[name] != size}
    return _named(
        given,
        (
            None if name == size else name if trusting and _is_name(name) and name not in belied else (place,)
            for place, (name, size) in enumerate(pairs)
        ),
    )


def _declared(spec: Spec | None, rank: int) -> Sequence[Any]:
    shape = shape_of(spec)
    return shape if shape is not None and len(shape) == rank else [None] * rank


def _is_name(size: Any) -> bool:
    return isinstance(size, str) and size not in ("", "?")


def narrowest(seen: Sequence[Signature]) -> Signature:
    """The one that serves all these, which are akin. Sizes that have always been equal share a name."""
    histories = zip(*map(_sizes, seen))
    return _named(seen[0], (history if len(set(history)) > 1 else None for history in histories))


def _named(given: Signature, groups: Iterable[Hashable]) -> Signature:
    """`given`, with one name for the sizes of each group. Those in none stay as they are."""
    names: dict[Hashable, str] = {}
    sizes = iter(
        size if group is None else names.setdefault(group, f"n{len(names)}")
        for size, group in zip(_sizes(given), groups)
    )
    return tuple(form and (form[0], tuple(next(sizes) for _ in form[1])) for form in given)


def open_sizes(signature: Signature, inputs: Sequence[Any]) -> dict[str, int]:
    """What each name stands for in inputs that fit."""
    pairs = (pair for form, x in zip(signature, inputs) if form for pair in zip(form[1], x.shape))
    return {size: actual for size, actual in pairs if isinstance(size, str)}
