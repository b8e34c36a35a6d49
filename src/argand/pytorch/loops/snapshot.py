"""The Python state that a running loop can reach: what a turn changes in it, and how that is undone."""

from __future__ import annotations

import functools
import io
import sys
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from types import CellType, FrameType, FunctionType, MethodType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import torch

from argand.pytorch import bytecode, places
from argand.pytorch.loops.markers import Unrollable
from argand.pytorch.loops.sequences import Sequence

_LARGEST_ARRAY = 1 << 20
"""In bytes. A larger NumPy array is taken to be a table that nothing writes to."""


class Gone:
    """What a variable holds when its value is unknown: a leftover of the last turn, or nothing yet."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Unrollable("it hands on a value that is neither a number nor a tensor of one shape and dtype")

    __bool__ = __eq__ = __ne__ = __hash__ = __str__ = __format__ = __iter__ = _refuse
    __getitem__ = __call__ = __add__ = __radd__ = __mul__ = __rmul__ = __torch_function__ = _refuse


GONE = Gone()


class Locals:
    """The variables of a running function and the globals that it names, as a container."""

    def __init__(self, frame: FrameType) -> None:
        self.frame = frame

    def contents(self) -> dict[Any, Any]:
        table = self.frame.f_globals
        named = {(name,): table[name] for name in self.frame.f_code.co_names if name in table}
        # A comprehension's own iterator is `.0`.
        return named | {name: value for name, value in self.frame.f_locals.items() if name.isidentifier()}

    def __setitem__(self, name: str | tuple[str], value: Any) -> None:
        if isinstance(name, tuple):
            self.frame.f_globals[name[0]] = value
        else:
            bytecode.assign(self.frame, {name: value})


@dataclass(frozen=True)
class Slot:
    """A variable, an attribute, or an entry of a container."""

    container: Any = field(compare=False)
    key: Hashable
    identity: int

    def get(self) -> Any:
        return _contents(self.container).get(self.key, GONE)

    def set(self, value: Any) -> None:
        if isinstance(self.container, CellType):
            self.container.cell_contents = value
        elif isinstance(self.container, Locals | dict | list | deque):
            self.container[self.key] = value  # type: ignore[index]
        else:
            object.__setattr__(self.container, str(self.key), value)


class Snapshot:
    """A shallow copy of each container that is reached from some roots."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self._saved: dict[int, tuple[Any, dict[Any, Any]]] = {}
        self.has_iterator = False
        """An iterator's progress can be neither seen nor undone."""
        pending = list(roots)
        while pending:
            if id(item := pending.pop()) not in self._saved and _is_container(item):
                contents = _contents(item)
                self._saved[id(item)] = item, contents
                pending += [*contents.values(), *_behind(item)]
            self.has_iterator |= isinstance(item, Iterator) and not isinstance(item, io.IOBase | Sequence)

    def holds(self, item: Any) -> bool:
        return id(item) in self._saved

    def value(self, slot: Slot) -> Any:
        return self._saved[slot.identity][1].get(slot.key, GONE)

    def is_rearranged(self) -> bool:
        """Whether a container changed in a way that its slots cannot describe."""
        return any(
            isinstance(container, set | np.ndarray)
            or (
                isinstance(container, list | deque)
                and len(_contents(container)) != len(self._saved[slot.identity][1])
            )
            for slot in self.changed()
            for container in [slot.container]
        )

    def changed(self) -> Iterator[Slot]:
        """The slots whose values differ now, but for those that lists have gained at their ends."""
        for identity, (container, old) in self._saved.items():
            new = _contents(container)
            keys = old if isinstance(container, list) else old | new
            for key in keys:
                if old.get(key, GONE) is not new.get(key, GONE):
                    yield Slot(container, key, identity)

    def grown(self) -> Iterator[tuple[list[Any], int]]:
        """The lists that are longer now, each with the length that it had."""
        for container, old in self._saved.values():
            if isinstance(container, list) and list.__len__(container) > len(old):
                yield container, len(old)

    def restore(self) -> None:
        for container, length in self.grown():
            list.__delitem__(container, slice(length, None))
        for slot in list(self.changed()):
            container, old = self._saved[slot.identity]
            if isinstance(container, np.ndarray):
                container[...] = np.frombuffer(next(iter(old)), container.dtype).reshape(container.shape)
            elif isinstance(container, list):
                list.__setitem__(container, slice(None), old.values())
            elif isinstance(container, deque):
                container.clear()
                container.extend(old.values())
            elif isinstance(container, dict | set):
                container.clear()
                container.update(old)
            else:
                slot.set(old.get(slot.key, GONE))


def is_users(item: Any) -> bool:
    """Whether an object is of a class from the user's code or packages, and so may hold a model's state."""
    kind: Any = type(item)
    return _is_users_class(kind)


@functools.cache
def _is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    if kind.__module__.partition(".")[0] in ("builtins", "sympy", "numpy") or issubclass(
        kind, type | torch.Tensor
    ):
        return False
    file = getattr(module, "__file__", None)
    return kind is SimpleNamespace or (
        places.is_users(file) if file else kind.__module__ not in sys.builtin_module_names
    )


_PLAIN = (Locals, dict, list, tuple, set, deque, CellType, torch.nn.Module)


def _is_container(item: Any) -> bool:
    if issubclass(type(item), np.ndarray):
        return bool(item.nbytes <= _LARGEST_ARRAY and item.flags.writeable and not item.dtype.hasobject)
    if type(item) is FunctionType:
        return places.is_users(item.__code__.co_filename)
    return issubclass(type(item), (*_PLAIN, MethodType, functools.partial)) or is_users(item)


def _contents(item: Any) -> dict[Any, Any]:
    match item:
        case Locals():
            return item.contents()
        case dict():
            return dict(dict.items(item))
        case list():
            return dict(enumerate(list.__iter__(item)))
        case deque():
            return dict(enumerate(item))
        case set():
            return dict.fromkeys(item)
        case np.ndarray():
            return {item.tobytes(): None}
        case CellType():
            return {} if item == CellType() else {"cell_contents": item.cell_contents}
    slots = getattr(type(item), "__slots__", ())
    return {name: getattr(item, name, GONE) for name in slots if name.isidentifier() and "__" not in name}


def _behind(item: Any) -> list[Any]:
    """What an object leads to, besides its contents."""
    match item:
        case Locals():
            return []
        case tuple():
            return list(tuple.__iter__(item))
        case FunctionType():
            return [*(item.__closure__ or ()), item.__defaults__]
        case MethodType():
            return [item.__self__, item.__func__]
        case functools.partial():
            return [item.func, item.args, item.keywords]
    return [vars(item)] if hasattr(item, "__dict__") else []
