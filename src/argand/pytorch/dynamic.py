"""The user's `dynamic_shapes`: which axes may vary, what they are called, and whether they stayed free."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch import Tensor
from torch.export import Dim
from torch.export.dynamic_shapes import AdditionalInputs, ShapesCollection

from argand.model.signature import Group, Leaf, Tree, entries_of, join, subtrees
from argand.pytorch.sizes import expression
from argand.pytorch.structure import Arguments
from argand.types.errors import InvalidArgument


@dataclass(frozen=True)
class Axis:
    """An axis of an input whose size may vary. It is `scale * root + offset`, if it has a root."""

    path: str
    index: int
    root: str | None = None
    scale: int = 1
    offset: int = 0
    least: int | None = None
    most: int | None = None
    required: bool = True
    """Whether it is an error for the module to fix it."""

    def __str__(self) -> str:
        return f"axis {self.index} of {self.path!r}"

    def size(self, tensors: Mapping[str, Tensor]) -> Any:
        return tensors[self.path].shape[self.index]

    def allows(self, size: int) -> bool:
        return (self.least or 0) <= size <= (self.most or size)


def dynamic_axes(shapes: Any, arguments: Arguments) -> list[Axis]:
    """Read any `dynamic_shapes` that `torch.export` takes. Keys may also be paths, and dims strings."""
    if isinstance(shapes, ShapesCollection):
        shapes = {path: shapes._shapes.get(id(tensor)) for path, tensor in arguments.tensors.items()}
    elif isinstance(shapes, AdditionalInputs):
        shapes = _varying(shapes._examples, arguments)
    trees = dict(subtrees(arguments.tree))
    axes: list[Axis] = []

    def read(given: Any, path: str) -> None:
        tree = trees.get(path)
        if tree is None:
            known = ", ".join(map(repr, arguments.tensors))
            raise InvalidArgument(
                f"dynamic_shapes names {path!r}, which is no argument. The tensors are {known}"
            )
        if given is not None:
            if isinstance(tree, Leaf) and path not in arguments.tensors:
                raise InvalidArgument(f"dynamic_shapes names {path!r}, whose example is not a torch.Tensor")
            for key, entry in _entries(given, tree, path).items():
                if isinstance(tree, Group):
                    read(entry, join(path, key))
                elif axis := _axis(entry, path, key, arguments.tensors[path]):
                    axes.append(axis)

    read(shapes, "")
    _check_examples(axes, arguments.tensors)
    return axes


def _varying(examples: Sequence[Any], arguments: Arguments) -> dict[str, Any]:
    calls = [Arguments(arguments.function, args, kwargs or {}).tensors for args, kwargs in examples]
    return {
        path: [
            Dim.DYNAMIC if len(set(sizes)) > 1 else None
            for sizes in zip(x.shape, *(c[path].shape for c in calls))
        ]
        for path, x in arguments.tensors.items()
    }


def _entries(given: Any, tree: Tree, path: str) -> Mapping[Any, Any]:
    label = f"dynamic_shapes for {path!r}" if path else "dynamic_shapes"
    if not isinstance(tree, Group | Leaf):
        raise InvalidArgument(f"{label}: only a tensor's axes can vary. Pass the number as a tensor")
    if not (container := entries_of(given)):
        raise InvalidArgument(
            f"{label} is {given!r}, and should be a dict or a tuple, such as {{0: 'batch'}}"
        )
    kind, entries = container
    if isinstance(tree, Group) and kind in ("list", "tuple"):
        if len(entries) != len(tree.entries):
            raise InvalidArgument(f"{label} has {len(entries)} entries, and the example {len(tree.entries)}")
        return dict(zip(tree.entries, entries.values()))
    return entries


def _axis(dim: Any, path: str, index: Any, example: Tensor) -> Axis | None:
    if not isinstance(index, int) or not -example.ndim <= index < example.ndim:
        raise InvalidArgument(
            f"dynamic_shapes names axis {index!r} of {path!r}, which has {example.ndim} axes"
        )
    index %= example.ndim
    if dim is None or dim == Dim.STATIC or dim == example.shape[index]:
        return None
    if isinstance(dim, str):
        return Axis(path, index, dim)
    if isinstance(dim, Dim):
        line = getattr(dim, "fn", int)
        root, most = getattr(dim, "root", dim).__name__, dim.max if isinstance(dim.max, int) else None
        return Axis(path, index, root, line(1) - line(0), line(0), dim.min, most)
    if isinstance(dim, type(Dim.AUTO)):
        return Axis(path, index, least=dim.min, most=dim.max, required=dim.type != Dim.AUTO.type)
    raise InvalidArgument(
        f"dynamic_shapes gives {dim!r} for axis {index} of {path!r}, whose size is {example.shape[index]}. "
        "Give a name, a torch.export.Dim, or None"
    )


def _check_examples(axes: Sequence[Axis], tensors: Mapping[str, Tensor]) -> None:
    roots: dict[str, tuple[Axis, int]] = {}
    for axis in axes:
        size = axis.size(tensors)
        value, remainder = divmod(size - axis.offset, axis.scale)
        if remainder or not axis.allows(size):
            raise InvalidArgument(f"{axis} is {size} in the example, which its Dim does not allow")
        first, expected = roots.setdefault(axis.root, (axis, value)) if axis.root else (axis, value)
        if value != expected:
            raise InvalidArgument(
                f"{first} and {axis} both follow {axis.root!r}, "
                f"but are {first.size(tensors)} and {size} in the example"
            )


def families(axes: Sequence[Axis]) -> list[list[Axis]]:
    """The axes that follow one name, and so change together."""
    found: dict[Any, list[Axis]] = {}
    for axis in axes:
        found.setdefault(axis.root or axis, []).append(axis)
    return list(found.values())


def sizes(axes: Sequence[Axis], tensors: Mapping[str, Tensor]) -> dict[Axis, Any]:
    return {axis: axis.size(tensors) for axis in axes}


def resized(
    axes: Sequence[Axis], tensors: Mapping[str, Tensor], change: Callable[[int], int]
) -> dict[str, Tensor] | None:
    """The tensors, with each dynamic axis changed as far as its Dim allows, or None if none changes."""
    changed: dict[Axis, int] = {}
    for family in families(axes):
        least = min(family, key=lambda axis: axis.size(tensors))
        steps = (change(least.size(tensors)) - least.size(tensors)) // least.scale
        wanted = {axis: axis.size(tensors) + steps * axis.scale for axis in family}
        if steps and all(axis.allows(size) for axis, size in wanted.items()):
            changed |= wanted
    return with_sizes(tensors, changed) if changed else None


def with_sizes(tensors: Mapping[str, Tensor], wanted: Mapping[Axis, int]) -> dict[str, Tensor]:
    """The tensors, cut or repeated."""
    changed = dict(tensors)
    for axis, size in wanted.items():
        changed[axis.path] = _repeated(changed[axis.path], axis.index, size)
    return changed


def _repeated(x: Tensor, axis: int, size: int) -> Tensor:
    if not x.shape[axis]:
        return x.new_zeros(*x.shape[:axis], size, *x.shape[axis + 1 :])
    return x.index_select(axis, torch.arange(size, device=x.device) % x.shape[axis])


def hints(axes: Sequence[Axis], paths: Sequence[str]) -> list[dict[int, Any]]:
    """For `torch.export`. Its named dims refuse any module that needs a least length, so none is named."""
    return [
        {axis.index: Dim.AUTO(min=axis.least, max=axis.most) for axis in axes if axis.path == path}
        for path in paths
    ]


def names(axes: Sequence[Axis], tensors: Mapping[str, Tensor]) -> dict[str, str]:
    """For the text of each dynamic axis's expression, what the file calls it."""
    found: dict[str, str] = {}
    for axis in sorted(axes, key=lambda axis: axis.root is None):
        name = axis.root or f"{axis.path}_{axis.index}"
        if axis.scale != 1 or axis.offset:
            name = str(axis.scale * sympy.Symbol(name) + axis.offset)
        found.setdefault(str(expression(axis.size(tensors))), name)
    return found
