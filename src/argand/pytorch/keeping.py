"""Leaving a module as it was, whatever a call does to it.

A captured call is the worse one: it fills the module's caches with tensors that have no values.
"""

from __future__ import annotations

import inspect
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from types import CodeType, FrameType
from typing import Any
from unittest import mock

import torch
from torch import SymInt, Tensor, nn

from argand.pytorch import places, statements
from argand.pytorch.internals import FakeTensor, tree_leaves
from argand.pytorch.sizes import SYMBOLIC, expression
from argand.pytorch.values import really


class Keeper:
    def __init__(self) -> None:
        self._saved: dict[int, tuple[Any, Any]] = {}
        self._copies: dict[int, Tensor] = {}
        self._lent: list[tuple[Any, str, Tensor]] = []
        """A scripted module's tensors are held by nothing else, and one that went would leave its id free."""
        self._keys: dict[int, SymInt] = {}
        self._caches: set[Any] = set()
        self._functions: dict[CodeType, tuple[dict[str, Any], dict[str, Any]]] = {}

    def keep(self, value: Any, depth: int = 1) -> None:
        """Save a module or a container and all in it. Other objects are followed only to `depth`."""
        if id(value) in self._saved:
            return
        if isinstance(value, nn.Module):
            if id(vars(value)) not in self._saved:
                self.keep(vars(value))
                self._lend_copies(vars(value))
                self._lend_copies(value._buffers)
        elif isinstance(value, dict | list | set | deque | tuple):
            self._saved[id(value)] = value, dict(value) if isinstance(value, dict) else list(value)
            for item in value.values() if isinstance(value, dict) else value:
                self.keep(item, depth)
        elif inspect.ismethod(value):
            self.keep(value.__self__, depth)
        elif depth and _is_plain_object(value):
            self.keep(vars(value), depth - 1)

    def _lend_copies(self, table: dict[str, Any]) -> None:
        for name, value in table.items():
            if type(value) is Tensor:
                self._lent.append((table, name, value))
                table[name] = self._copies.setdefault(id(value), really(value.clone))

    def watch(self, frame: FrameType) -> None:
        """Note a running function, which may keep a cache among its globals."""
        if (code := frame.f_code) not in self._functions:
            namespace = frame.f_globals
            self._functions[code] = namespace, {name: namespace.get(name) for name in code.co_names}

    def hash_of(self, size: SymInt, frame: FrameType) -> int:
        """A symbolic size may be the key of a memo, which it misses at first, but of no other table."""
        is_users = places.users_frame([frame]) is not None
        caches = statements.cached_functions(frame) if is_users else []
        if not (caches or statements.looks_up_a_memo(frame) if is_users else id(size) in self._keys):
            raise TypeError("a dynamic size cannot be looked up in a set or a dict")
        self._caches.update(caches)
        self._keys[id(size)] = size
        return hash((id(self), expression(size)))

    def restore(self) -> None:
        for table, name, value in reversed(self._lent):
            table[name] = value
        for container, contents in self._saved.values():
            if not isinstance(container, tuple) and not _holds(container, contents):
                container.clear()
                (container.update if isinstance(container, dict | set) else container.extend)(contents)
        for code, (namespace, before) in self._functions.items():
            first, *rest = code.co_qualname.split(".")
            function = reduce(lambda owner, name: getattr(owner, name, None), rest, namespace.get(first))
            if hasattr(function, "cache_clear"):
                self._caches.add(function)
            for name, old in before.items():
                if type(now := namespace.get(name)) is dict:
                    for key in [key for key, entry in now.items() if _is_valueless([key, entry])]:
                        del now[key]
                elif now is not old and _is_valueless(now):
                    namespace[name] = old
        for function in self._caches:
            function.cache_clear()


@contextmanager
def kept(module: Any) -> Iterator[Keeper]:
    """Put a module in evaluation mode, with copies of its buffers, and afterwards undo all that was done.

    The modules that a function calls are kept too, though in the mode that they have.
    """
    keeper = Keeper()
    hook = nn.modules.module.register_module_forward_pre_hook(lambda part, _: _keep_called(keeper, part))
    with hook, mock.patch.object(SymInt, "__hash__", lambda size: keeper.hash_of(size, sys._getframe(1))):
        try:
            keeper.keep(module)
            if isinstance(module, nn.Module):
                module.eval()
            yield keeper
        finally:
            keeper.restore()


def _keep_called(keeper: Keeper, part: nn.Module) -> None:
    # No frame of the user's calls the modules in which PyTorch wraps the one that it captures.
    if not torch.compiler.is_dynamo_compiling() and places.users_frame():
        keeper.keep(part)


def _is_plain_object(value: Any) -> bool:
    is_code = inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)
    return hasattr(value, "__dict__") and not is_code and not isinstance(value, Tensor)


def _holds(container: Any, contents: Any) -> bool:
    now, before = ([*x, *x.values()] if isinstance(x, dict) else list(x) for x in (container, contents))
    return len(now) == len(before) and all(new is old for new, old in zip(now, before))


def _is_valueless(value: Any) -> bool:
    return any(isinstance(leaf, (FakeTensor, *SYMBOLIC)) for leaf in tree_leaves(value))
