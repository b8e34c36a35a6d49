"""Making a module's calls of `int`, `len`, `math.sqrt` and their like go to functions that take symbols.

Python insists that `int(size)` is a plain number, so no object can keep it symbolic. The calling code is
changed instead, for as long as the module is captured: in its bytecode, each such call looks up another name.
That needs no source, and leaves `int` itself alone, as `isinstance(x, int)` and `dtype=int` need.
"""

from __future__ import annotations

import builtins
import dis
import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import CodeType, FrameType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from argand.pytorch.symbolic import PLAIN_FUNCTIONS

_NAMES = {name.rpartition(".")[2] for name in PLAIN_FUNCTIONS}

_STAND_INS: dict[str, Any] = {f"<{name}>": function for name, function in PLAIN_FUNCTIONS.items()} | {
    f"<owner of {name}>": SimpleNamespace(**{name.rpartition(".")[2]: function})
    for name, function in PLAIN_FUNCTIONS.items()
}
"""Under names that no source can spell. An owner serves in place of `math` in `math.sqrt(n)`."""


class Redirection:
    """The files whose functions are changed. A file is added once it has been seen to need that."""

    def __init__(self) -> None:
        self._files: set[tuple[str, int]] = set()
        """Each with the `id` of its globals."""
        self._codes: dict[FunctionType, tuple[CodeType, CodeType]] = {}

    def extend(self, frame: FrameType) -> bool:
        """Take in a frame's file, if that changes what the frame does."""
        file = frame.f_code.co_filename, id(frame.f_globals)
        if file in self._files or redirected(frame.f_code, frame.f_globals) is frame.f_code:
            return False
        self._files.add(file)
        for function in gc.get_referrers(frame.f_globals):
            if type(function) is FunctionType and function.__code__.co_filename == file[0]:
                self._codes[function] = function.__code__, redirected(function.__code__, function.__globals__)
        return True

    @contextmanager
    def applied(self) -> Iterator[None]:
        vars(builtins).update(_STAND_INS)  # They stay, for a closure that outlives the capture.
        codes = dict(self._codes)
        try:
            for function, (_, changed) in codes.items():
                function.__code__ = changed
            yield
        finally:
            for function, (original, _) in codes.items():
                function.__code__ = original


def redirected(code: CodeType, namespace: Mapping[str, Any]) -> CodeType:
    """The code with its calls redirected, or the same object if it has none to redirect."""
    constants = tuple(redirected(x, namespace) if isinstance(x, CodeType) else x for x in code.co_consts)
    names, units = list(code.co_names), bytearray(code.co_code)
    steps = [] if _NAMES.isdisjoint(names) else list(dis.get_instructions(code))
    for at, step in enumerate(steps):
        if step.opname == "LOAD_GLOBAL" and (name := _stand_in(steps[at : at + 3], namespace)):
            names += [name] * (name not in names)
            # The argument is twice the name's index, and one more for a call. It has a byte's room.
            if max(argument := 2 * names.index(name) + (step.arg or 0) % 2, step.arg or 0) < 256:
                units[step.offset + 1] = argument
    if units == code.co_code and all(new is old for new, old in zip(constants, code.co_consts)):
        return code
    return code.replace(co_code=bytes(units), co_names=tuple(names), co_consts=constants)


def _stand_in(steps: list[dis.Instruction], namespace: Mapping[str, Any]) -> str | None:
    """The name to look up in place of a global, which the first of these instructions loads."""
    load, *following = steps
    is_called = bool((load.arg or 0) % 2)
    found = namespace.get(load.argval, builtins)
    if following[0].opname in ("LOAD_ATTR", "LOAD_METHOD"):
        # Each release of Python marks the call of an attribute in another way.
        is_called |= following[0].opname == "LOAD_METHOD" or "NULL" in following[0].argrepr
        is_called |= following[-1].opname == "PUSH_NULL"
        owner = found.__name__ if isinstance(found, ModuleType) else ""
        name = f"<owner of {owner}.{following[0].argval}>"
    elif found is builtins:
        name = f"<{load.argval}>"
    else:
        is_builtin = isinstance(found, type(len))
        name = f"<{found.__module__}.{found.__name__}>" if is_builtin else ""
    return name if is_called and name in _STAND_INS else None
