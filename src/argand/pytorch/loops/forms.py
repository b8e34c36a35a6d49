"""What a variable of a loop holds, in whatever turn: tensors and numbers, in some nest of containers."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import sympy
import torch
from torch import SymFloat, SymInt, Tensor

from argand.pytorch.loops.markers import Unrollable
from argand.pytorch.loops.snapshot import GONE, is_users
from argand.pytorch.nodes import Form, Size
from argand.pytorch.sizes import SYMBOLIC, expression, fixed, same, same_shape


@dataclass(frozen=True, eq=False)
class Steady:
    """The same object in every turn."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Steady) and _alike(self.value, other.value)


@dataclass(frozen=True)
class Counter:
    """An integer that grows by a fixed step."""

    step: int


@dataclass(frozen=True, eq=False)
class Varying:
    """A tensor, or a number that the file holds as one."""

    form: Form
    is_number: bool = False

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Varying) and self.is_number == other.is_number and _fits(self.form, other.form)
        )


@dataclass(frozen=True, eq=False)
class Nest:
    example: Any
    parts: Mapping[Any, Outline]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Nest) and (type(self.example), self.parts) == (
            type(other.example),
            other.parts,
        )


Outline: TypeAlias = Steady | Counter | Varying | Nest


@dataclass(frozen=True)
class Outliner:
    """Outlines the values of one trial."""

    existed: Callable[[Any], bool]
    """Whether an object is older than the turn."""
    symbols: frozenset[sympy.Symbol]
    """Those that are older than the turn."""

    def varies(self, *numbers: Size) -> bool:
        return any(not expression(number).free_symbols <= self.symbols for number in numbers)

    def outline(self, new: Any, given: Any = GONE, first: Any = GONE, was: Outline | None = None) -> Outline:
        """For a variable that a turn takes from `given` to `new`, and that is `first` before the loop."""
        if _alike(new, first) and _alike(given, first):
            return Steady(new)
        if isinstance(new, Tensor):
            return self._tensor(new, first, was)
        if _is_number(new):
            return self._number(new, given, first, was)
        if (parts := None if self.existed(new) else parts_of(new)) is not None:
            return self._nest(new, parts, given, first, was)
        if first is GONE and (self.existed(new) or _is_plain(new)):
            return Steady(new)
        raise Unrollable(f"a variable that holds a {type(new).__name__} changes from turn to turn")

    def _tensor(self, new: Tensor, first: Any, was: Outline | None) -> Outline:
        outline = Varying(Form(new.dtype, tuple(new.shape)))
        starts_so = first is GONE or _is_number(first) or (isinstance(first, Tensor) and _fits(first, new))
        if (
            self.varies(*new.shape)
            or not starts_so
            or (isinstance(was, Varying) and not was.is_number and was != outline)
        ):
            raise Unrollable("a tensor changes its shape or dtype from turn to turn")
        return outline

    def _number(self, new: Any, given: Any, first: Any, was: Outline | None) -> Outline:
        if first is GONE and not self.varies(new):
            return Steady(new)
        if first is not GONE and not _is_number(first):
            raise Unrollable(f"a {type(first).__name__} is replaced by a number")
        is_whole = all(isinstance(x, int | SymInt) for x in (new, given, first) if x is not GONE)
        step = fixed(new - given) if is_whole and first is not GONE else None
        if step is not None and (was is None or isinstance(was, Steady) or was == Counter(step)):
            return Counter(step)
        return Varying(Form(torch.int64 if is_whole else torch.float64, ()), is_number=True)

    def _nest(self, new: Any, parts: dict[Any, Any], given: Any, first: Any, was: Outline | None) -> Outline:
        olds = [dict.fromkeys(parts, GONE) if old is GONE else parts_of(old) or {} for old in (given, first)]
        if any(old.keys() != parts.keys() for old in olds):
            raise Unrollable(f"a {type(new).__name__} changes its length or its keys from turn to turn")
        earlier = was.parts if isinstance(was, Nest) else {}
        return Nest(
            new,
            {key: self.outline(x, olds[0][key], olds[1][key], earlier.get(key)) for key, x in parts.items()},
        )


def tensors_of(outline: Outline, value: Any) -> Iterator[Tensor]:
    """What the file holds for a value. One that is not yet there is zero."""
    match outline:
        case Varying() if isinstance(value, Tensor):
            yield value
        case Varying(form):
            yield torch.scalar_tensor(0 if value is GONE else value, dtype=form.dtype).expand(form.shape)
        case Nest():
            parts = parts_of(value) or {}
            for key, part in outline.parts.items():
                yield from tensors_of(part, parts.get(key, GONE))


def value_of(outline: Outline, tensors: Iterator[Tensor], first: Any = GONE, turns: Size = 0) -> Any:
    """The inverse, after so many turns."""
    match outline:
        case Steady(value):
            return value
        case Counter(step):
            return first + step * turns
        case Varying():
            return next(tensors).item() if outline.is_number else next(tensors)
    firsts = parts_of(first) or {}
    parts = {
        key: value_of(part, tensors, firsts.get(key, GONE), turns) for key, part in outline.parts.items()
    }
    return _rebuilt(outline.example, parts)


def leaves(outline: Outline) -> Iterator[Outline]:
    if isinstance(outline, Nest):
        for part in outline.parts.values():
            yield from leaves(part)
    else:
        yield outline


def parts_of(value: Any) -> dict[Any, Any] | None:
    if type(value) is list or isinstance(value, tuple):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return dict(value)
    is_record = is_users(value) and hasattr(value, "__dict__") and not isinstance(value, torch.nn.Module)
    return dict(vars(value)) if is_record else None


def _rebuilt(example: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(example, list | tuple):
        return getattr(example, "_make", type(example))(list(parts.values()))
    made = copy.copy(example)
    for key, part in parts.items():
        (made if isinstance(made, dict) else vars(made))[key] = part
    return made


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | SymInt | SymFloat) and not isinstance(value, bool)


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, bool | str | torch.dtype | torch.device)


def _alike(one: Any, other: Any) -> bool:
    if one is other or type(one) is not type(other):
        return one is other
    return (
        same(one, other)
        if isinstance(one, SYMBOLIC)
        else (_is_number(one) or _is_plain(one)) and one == other
    )


def _fits(one: Form | Tensor, other: Form | Tensor) -> bool:
    return one.dtype == other.dtype and same_shape(one.shape, other.shape)


def outline_of(item: Any) -> Outline:
    """The outline of an item of a list, in which every tensor and number varies."""
    if isinstance(item, Tensor):
        return Varying(Form(item.dtype, tuple(item.shape)))
    if _is_number(item):
        return Varying(
            Form(torch.int64 if isinstance(item, int | SymInt) else torch.float64, ()), is_number=True
        )
    if (parts := parts_of(item)) is not None:
        return Nest(item, {key: outline_of(part) for key, part in parts.items()})
    return Steady(item)
