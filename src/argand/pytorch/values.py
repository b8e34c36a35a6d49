"""The values that a module's tensors have on the example, and what each depends on.

A module is captured on tensors that have no values. Its calls to PyTorch are noted meanwhile, and are made on
real tensors only once a value is asked for. Most modules never ask.
"""

from __future__ import annotations

import enum
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import sympy
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from argand.pytorch.internals import is_fake, tree_leaves
from argand.pytorch.sizes import SYMBOLIC, expression, own_symbol

Result = TypeVar("Result")

_TEMPLATES = {"to": 1, "type_as": 1, "expand_as": 1, "view_as": 1, "reshape_as": 1}
"""For each of these functions, the argument of which it reads only the dtype, the device or the shape."""


class Origin(enum.IntEnum):
    """What a value depends on. A result has the greatest origin of its operands."""

    CONSTANTS = 0
    SIZES = 1
    DATA = 2
    """The values of the input or of state, or chance."""


class Value(NamedTuple):
    origin: Origin
    example: Any = None
    """`None` if it cannot be worked out, as the result of a user's operator cannot."""


_UNKNOWN = Value(Origin.DATA)


class Values:
    def __init__(self) -> None:
        self._calls: deque[tuple[Any, ...]] = deque()
        self._sources: Any = WeakIdKeyDictionary()
        self._tensors: Any = WeakIdKeyDictionary()
        self._numbers: dict[sympy.Basic, Value] = {}
        self._written: WeakKeyDictionary[Any, Origin] = WeakKeyDictionary()
        """For the memory of each real tensor that was written to, the origin of what was written."""
        self.evaluated = False
        """Whether the module was given the value of a constant."""

    def start(self, traced: Tensor, real: Tensor, origin: Origin) -> None:
        """Note what an input, a weight or a buffer holds before the call."""
        self._sources[traced] = Value(origin, real)
        for size, example in zip(traced.shape, real.shape):
            if isinstance(size, torch.SymInt):
                self._numbers[own_symbol(size)] = Value(Origin.SIZES, example)

    def note(self, function: Callable[..., Any], args: Any, kwargs: Mapping[str, Any], result: Any) -> None:
        is_write = result is None and args and isinstance(args[0], Tensor)
        if is_write or any(map(_is_traced, tree_leaves(result))):
            # The module may change its lists after the call.
            self._calls.append((function, *mapped(lambda leaf: leaf, (args, kwargs, result))))

    def of(self, tensor: Tensor) -> Value:
        """What a tensor holds at this point of the call."""
        return really(lambda: self._caught_up()._tensor(tensor))

    def of_symbol(self, symbol: sympy.Basic) -> Value:
        if symbol not in self._numbers and self._calls:
            really(self._caught_up)
        return self._numbers.get(symbol, _UNKNOWN)

    def result(self, function: Callable[..., Any], args: Any, kwargs: Mapping[str, Any]) -> Value:
        """What a call gives on the example."""
        return really(lambda: self._caught_up()._made(function, args, kwargs))

    def _caught_up(self) -> Values:
        while self._calls:
            function, args, kwargs, result = self._calls.popleft()
            self._learn(result, self._made(function, args, kwargs))
        return self

    def _learn(self, result: Any, made: Value) -> None:
        for traced, real in zip(tree_leaves(result), tree_leaves(made.example)):
            if real is None or not _is_traced(traced):
                continue
            if isinstance(traced, Tensor):
                self._tensors[traced] = Value(made.origin, real)
            sizes = zip(traced.shape, real.shape) if isinstance(traced, Tensor) else [(traced, real)]
            for size, example in sizes:
                if isinstance(size, SYMBOLIC):
                    if (term := own_symbol(size)).is_Relational:  # A truth is `Eq(symbol, 1)`.
                        term, example = term.lhs, int(example)
                    self._numbers.setdefault(term, Value(made.origin, example))

    def _made(self, function: Callable[..., Any], args: Any, kwargs: Mapping[str, Any]) -> Value:
        name = getattr(function, "__name__", "")
        template = 0 if name.endswith("_like") or name.startswith("new_") else _TEMPLATES.get(name)
        operands: list[Value] = []

        def real(leaf: Any, is_template: bool = False) -> Any:
            if not _is_traced(leaf):
                return leaf
            value = self._tensor(leaf) if isinstance(leaf, Tensor) else self._number(leaf)
            if is_template and isinstance(leaf, Tensor):
                sizes = () if name in ("to", "type_as") or name.startswith("new_") else leaf.shape
                origins = (self._number(size).origin for size in sizes if isinstance(size, SYMBOLIC))
                value = Value(max(origins, default=Origin.CONSTANTS), value.example)
            operands.append(value)
            return value.example

        given = [
            real(x, True) if at == template and _is_traced(x) else mapped(real, x)
            for at, x in enumerate(args)
        ]
        named = mapped(real, kwargs)
        tensors = [value.example for value in operands if isinstance(value.example, Tensor)]
        versions, chance = [x._version for x in tensors], torch.get_rng_state()
        try:
            if any(value.example is None for value in operands):
                raise LookupError
            result = function(*given, **named)
        except Exception:  # It has no kernel, or the values that it needs are not known.
            if tensors and (name == "__setitem__" or name.endswith("_") != name.endswith("__")):
                self._written[tensors[0].untyped_storage()] = Origin.DATA
            return _UNKNOWN
        origin = max((value.origin for value in operands), default=Origin.CONSTANTS)
        if named.get("generator") or not torch.equal(chance, torch.get_rng_state()):
            origin = Origin.DATA
        for x, version in zip(tensors, versions):
            if x._version != version:
                self._written[x.untyped_storage()] = origin
        return Value(origin, result)

    def _tensor(self, traced: Tensor) -> Value:
        if traced not in self._tensors:
            source = self._sources.get(
                traced, _UNKNOWN if is_fake(traced) else Value(Origin.CONSTANTS, traced)
            )
            if source.example is None:
                return source
            self._tensors[traced] = Value(source.origin, source.example.detach().clone())
        origin, real = self._tensors[traced]
        return Value(max(origin, self._written.get(real.untyped_storage(), origin)), real)

    def _number(self, number: Any) -> Value:
        term = expression(number)
        parts = {symbol: self._numbers.get(symbol, _UNKNOWN) for symbol in term.free_symbols}
        if any(part.example is None for part in parts.values()):
            return _UNKNOWN
        example = term.xreplace({symbol: sympy.sympify(part.example) for symbol, part in parts.items()})
        origin = max((part.origin for part in parts.values()), default=Origin.CONSTANTS)
        return Value(origin, number.node.pytype(example))


def really(compute: Callable[[], Result]) -> Result:
    """Step out of the capture, to compute with real tensors.

    PyTorch may be deep in an operator. Its many modes belong to a thread, so another thread has none.
    """

    def plainly() -> Result:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            return compute()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(plainly).result()


def _is_traced(value: Any) -> bool:
    return isinstance(value, (Tensor, *SYMBOLIC))


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Like `tree_map`, which does not look into a slice."""
    if isinstance(value, slice):
        return slice(*map(function, (value.start, value.stop, value.step)))
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(mapped(function, item) for item in value)
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    return function(value)
