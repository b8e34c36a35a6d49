"""Keeping the arrays of a user's kernel apart from everyone else's."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from argand.ops.annotations import Subgraph
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.specs import dtype_of


def sealed(array: Array) -> Array:
    copy = array.copy()
    copy.setflags(False)  # type: ignore[call-arg]  # By keyword, it costs more than the copy.
    return copy


def unchanging(value: Any) -> Any:
    """An input that a kernel can neither change nor see changed.

    A feed is the caller's to reuse, and most other arrays may be views of one. Only an array whose memory
    is read-only to its very owner, such as a weight or another such kernel's result, goes uncopied.
    """
    if not isinstance(value, np.ndarray):
        return detached(value)
    if value.flags.writeable:
        return sealed(value)
    owner = value.base
    while isinstance(owner, np.ndarray) and not owner.flags.writeable:
        owner = owner.base
    return value if owner is None or type(owner) is bytes else sealed(value)


def isolated(subgraphs: Mapping[str, Subgraph]) -> dict[str, Subgraph]:
    """Subgraphs that share no arrays with the kernel that calls them."""
    return {name: replace(graph, run=partial(_run_apart, graph)) for name, graph in subgraphs.items()}


def _run_apart(graph: Subgraph, *inputs: Any) -> list[Any]:
    given = [
        np.array(value, dtype_of(spec)) if isinstance(value, int | float) else detached(value)
        for value, spec in zip(inputs, itertools.chain(graph.inputs, itertools.repeat(None)))
    ]
    return [detached(value) for value in graph(*given)]


def detached(value: Any) -> Any:
    """A read-only copy, which shares nothing with what a kernel may keep."""
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
        dtype = dtypes.as_dtype(array.dtype)
        return sealed(array.astype(dtype if dtype.isnative else dtype.newbyteorder(), copy=False))
    if isinstance(value, list):
        return [detached(item) for item in value]
    if isinstance(value, dict):
        return {key: detached(item) for key, item in value.items()}
    return value
