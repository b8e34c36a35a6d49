"""Lists of a symbolic length: those that a loop appends to, and the pieces of a tensor."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch
from torch import Tensor

from argand.pytorch.loops.forms import Outline, Varying, outline_of, tensors_of, value_of
from argand.pytorch.loops.markers import Unrollable
from argand.pytorch.loops.sequences import Lazy, Sequence, is_long, span
from argand.pytorch.nodes import Form, Size
from argand.pytorch.rules.movement import chained
from argand.pytorch.sizes import fixed, same


@dataclass(eq=False)
class Stretch:
    """An entry of a list that stands for many items."""

    length: Size

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> NoReturn:
        """PyTorch lets a list hold whatever has this. A stand-in sees the call first."""
        raise Unrollable("what it collects is used as neither a stack nor a concatenation")


@dataclass(eq=False)
class Stacked(Stretch):
    """Items that are the rows of tensors."""

    outline: Outline
    tensors: list[Tensor]

    def item(self, index: Size) -> Any:
        return value_of(self.outline, (x.select(0, index) for x in self.tensors))

    def cut(self, key: slice) -> Stacked:
        start, step, count = span(key, self.length)
        if step < 0:
            start = self.length - 1 - start
        rows = slice(start, start + abs(step) * (count - 1) + 1, abs(step))
        return Stacked(count, self.outline, [(x.flip(0) if step < 0 else x)[rows] for x in self.tensors])


@dataclass(eq=False)
class Earlier(Stretch):
    """Within a turn, what the turns before it appended. Only the last few can be read, being carried."""

    before: list[Any]
    """The entries from before the loop."""
    last: dict[int, Any] = field(default_factory=dict)
    """By how far each is from the end."""
    reach: int = 0

    def from_end(self, distance: int) -> Any:
        if distance not in self.last:
            if distance > len(self.before) or any(isinstance(x, Stretch) for x in self.before[-distance:]):
                raise Unrollable("it reads further back in a list than the list reached before the loop")
            self.reach = max(self.reach, distance)
        return self.last.get(distance, self.before[-distance])


class Collected(Sequence, list[Any]):
    """A list whose entries are items and stretches."""

    __slots__ = ()

    @property
    def length(self) -> Size:
        return sum(x.length if isinstance(x, Stretch) else 1 for x in entries(self))

    def item(self, index: Size) -> Any:
        start, parts = 0, entries(self)
        for part in parts:
            if not isinstance(part, Stretch) and same(index, start):
                return part
            start += part.length if isinstance(part, Stretch) else 1
            if isinstance(part, Earlier) and (distance := fixed(start - index) or 0) > 0:
                return part.from_end(distance)
        return merged(parts).item(index)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            return super().__getitem__(key)
        parts, start = entries(self), key.start or 0
        if key.stop is None and key.step is None and isinstance(start, int):
            if start >= 0 and not any(isinstance(part, Stretch) for part in parts[:start]):
                return Collected(parts[start:])
            if start < 0 and any(isinstance(part, Earlier) for part in parts):
                return [self[at] for at in range(start, 0) if self.length + at >= 0]
        return Collected([merged(parts).cut(key)])

    def __add__(self, other: Any) -> Collected:
        return Collected([*entries(self), *entries(other)])

    def __radd__(self, other: Any) -> Collected:
        return Collected([*entries(other), *entries(self)])

    def __iadd__(self, other: Any) -> Collected:
        self.extend(other)
        return self

    def extend(self, other: Iterable[Any]) -> None:
        list.extend(self, entries(other))

    def copy(self) -> Collected:
        return Collected(entries(self))

    def reverse(self) -> None:
        replace_entries(self, entries(self[::-1]))

    def insert(self, index: Any, item: Any) -> None:
        replace_entries(self, [item, *entries(self)] if index == 0 else self._refuse())

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Unrollable("a list that it appends to is then changed or searched")

    pop = remove = sort = index = count = __contains__ = __eq__ = __ne__ = _refuse
    __setitem__ = __delitem__ = __mul__ = __rmul__ = __imul__ = _refuse


def entries(items: Iterable[Any]) -> list[Any]:
    return list(list.__iter__(items) if isinstance(items, list) else items)


def replace_entries(items: list[Any], new: list[Any]) -> None:
    """Make a list a `Collected` if it now has a stretch, and a plain one if not.

    Others may hold the list, as does a comprehension in the making, so it changes its class where it lies.
    Python allows that only between classes that it defined itself, but the two have one layout.
    """
    list.__setitem__(items, slice(None), new)
    kind = Collected if any(isinstance(entry, Stretch) for entry in new) else list
    if type(items) not in (list, Collected):
        raise Unrollable(f"it appends to a {type(items).__name__}, which is not a plain list")
    if type(items) is not kind:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(kind))  # An instance owns a reference to its class.
        place = id(items) + object.__basicsize__ - ctypes.sizeof(ctypes.c_void_p)
        ctypes.c_void_p.from_address(place).value = id(kind)


def merged(parts: list[Any]) -> Stacked:
    """The entries of a list as one stretch."""
    if any(isinstance(part, Earlier) for part in parts):
        raise Unrollable("it reads all of a list that it is still appending to")
    stretches = [part for part in parts if isinstance(part, Stacked)]
    outline = stretches[0].outline if stretches else outline_of(parts[0])
    if any((x.outline if isinstance(x, Stacked) else outline_of(x)) != outline for x in parts):
        raise Unrollable("the items of a list that it appends to differ in shape or dtype")
    blocks = [
        x.tensors if isinstance(x, Stacked) else [y[None] for y in tensors_of(outline, x)] for x in parts
    ]
    tensors = blocks[0] if len(blocks) == 1 else [torch.cat(column) for column in zip(*blocks)]
    return Stacked(Collected(parts).length, outline, tensors)


@dataclass(eq=False)
class Lengthened:
    """Within a turn, a tensor that each turn makes longer by `torch.cat`, and what this one has added."""

    axis: int
    rank: int
    pieces: tuple[Tensor, ...] = ()

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> NoReturn:
        raise Unrollable("it reads a tensor that grows with each turn")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self.__torch_function__()

    __getitem__ = __torch_function__


def _rows(part: Stretch) -> Tensor:
    rows = merged([part])
    if not isinstance(rows.outline, Varying):
        raise TypeError("expected a list of tensors")
    return rows.tensors[0]


def _stack(parts: list[Any], dim: int = 0, *, axis: int | None = None) -> Tensor:
    dim = dim if axis is None else axis
    blocks = [_rows(x).movedim(0, dim) if isinstance(x, Stretch) else x.unsqueeze(dim) for x in parts]
    return torch.cat(blocks, dim)


def _cat(parts: list[Any], dim: int = 0, *, axis: int | None = None) -> Any:
    dim = dim if axis is None else axis
    if isinstance(grown := parts[0], Lengthened) and dim % grown.rank == grown.axis:
        return Lengthened(grown.axis, grown.rank, (*grown.pieces, _cat(parts[1:], dim)))
    return torch.cat([chained(_rows(x), dim) if isinstance(x, Stretch) else x for x in parts], dim)


def _rank(part: Any) -> int:
    return _rows(part).ndim - 1 if isinstance(part, Stretch) else part.ndim


def _hstack(parts: list[Any]) -> Tensor:
    return _cat(parts, min(rank - 1, 1)) if (rank := _rank(parts[0])) else _stack(parts)


def _vstack(parts: list[Any]) -> Tensor:
    return _cat(parts) if _rank(parts[0]) > 1 else _stack(parts).reshape(Collected(parts).length, -1)


def _tensor(parts: list[Any], dtype: torch.dtype | None = None, **_: Any) -> Tensor:
    stretch = next(part for part in parts if isinstance(part, Stretch))
    rows, is_number = _rows(stretch), getattr(stretch, "outline") != outline_of(_rows(stretch)[0])  # noqa: B009
    dtype = dtype or (torch.get_default_dtype() if is_number and rows.is_floating_point() else rows.dtype)
    return _stack([x if isinstance(x, Stretch) else torch.as_tensor(x) for x in parts]).to(dtype)


def _unbind(input: Tensor, dim: int = 0) -> Any:
    x = input
    if not x.ndim or not is_long(x.shape[dim]):
        return NotImplemented
    rows = x.movedim(dim, 0) if dim % x.ndim else x
    return Collected([Stacked(x.shape[dim], Varying(Form(x.dtype, tuple(rows.shape[1:]))), [rows])])


def _split(x: Tensor, size: Any, dim: int = 0) -> Any:
    if not isinstance(size, int) or size < 1 or not is_long(count := (x.shape[dim] + size - 1) // size):
        return NotImplemented
    if size == 1:
        return _unbind(x.unsqueeze(dim % x.ndim + 1), dim % x.ndim)
    if fixed(count) is not None:  # What is not looped over must still be a list.
        is_even = same(count * size, x.shape[dim])
        return _unbind(x.unflatten(dim, (count, size)), dim % x.ndim) if is_even else NotImplemented
    return Lazy(
        count, lambda index: x[(*[slice(None)] * (dim % x.ndim), slice(index * size, (index + 1) * size))]
    )


def _chunk(input: Tensor, chunks: Size, dim: int = 0) -> Any:
    return _split(input, 1, dim) if same(chunks, input.shape[dim]) else NotImplemented


def _joining(join: Callable[..., Any]) -> Callable[..., Any]:
    def stand_in(items: Any = None, *args: Any, **kwargs: Any) -> Any:
        parts = entries(items) if isinstance(items, list | tuple) else []
        is_ours = any(isinstance(part, Stretch | Lengthened) for part in parts)
        return join(parts, *args, **kwargs) if is_ours else NotImplemented

    return stand_in


STAND_INS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((torch.cat, torch.concat, torch.concatenate), _joining(_cat)),
    **dict.fromkeys((torch.tensor, torch.as_tensor), _joining(_tensor)),
    torch.stack: _joining(_stack),
    torch.hstack: _joining(_hstack),
    torch.vstack: _joining(_vstack),
    **dict.fromkeys((torch.unbind, Tensor.unbind), _unbind),
    **dict.fromkeys((torch.split, Tensor.split), _split),
    **dict.fromkeys((torch.chunk, Tensor.chunk), _chunk),
}
"""For the functions that join a list, or make one. `NotImplemented` leaves the call to PyTorch."""


def total(items: Any, start: Any = 0) -> Any:
    """Stands in for `sum`."""
    if not isinstance(items, Collected):
        return sum(items, start)
    return sum((_rows(x).sum(0) if isinstance(x, Stretch) else x for x in entries(items)), start)
