"""What a running frame is doing, and how its variables are set. Each release of Python differs in these."""

from __future__ import annotations

import ctypes
import dis
import sys
from collections.abc import Callable, Mapping
from functools import cache
from types import CodeType, FrameType
from typing import Any

_ADDS = ("LIST_APPEND", "SET_ADD", "MAP_ADD")


@cache
def _instructions(code: CodeType) -> list[dis.Instruction]:
    # Python 3.11 may make a call from the PRECALL before it.
    return [step for step in dis.get_instructions(code) if step.opname not in ("EXTENDED_ARG", "PRECALL")]


def _position(frame: FrameType) -> int:
    is_precall = dis.opname[frame.f_code.co_code[frame.f_lasti]] == "PRECALL"
    return sum(step.offset <= frame.f_lasti for step in _instructions(frame.f_code)) - 1 + is_precall


def instruction(frame: FrameType, ahead: int = 0) -> str:
    """The name of the instruction that a frame is carrying out, or of one after it."""
    steps = _instructions(frame.f_code)
    return steps[min(_position(frame) + ahead, len(steps) - 1)].opname


def is_jumping(frame: FrameType) -> bool:
    """Whether a frame is asking for the truth of a value, in order to branch on it."""
    return instruction(frame, int(instruction(frame) == "TO_BOOL")).startswith("POP_JUMP")


def is_comparing(frame: FrameType) -> bool:
    """Whether it is making a comparison to branch on. From Python 3.13, that also asks for the truth."""
    return instruction(frame) == "COMPARE_OP" and instruction(frame, 1).startswith("POP_JUMP")


def comprehension_step(frame: FrameType) -> str | None:
    """If the loop that a frame is at is a comprehension's, the instruction that adds its item."""
    head, *rest = _instructions(frame.f_code)[_position(frame) :]
    body = [step for step in rest if step.offset < head.argval]
    inner = [range(step.offset, step.argval) for step in body if step.opname == "FOR_ITER"]
    for step in (step for step in body if step.opname in _ADDS):
        # The argument is the container's depth on the stack, under the iterators of its own loops.
        if (step.arg or 0) > 1 + sum(step.offset in loop for loop in inner):
            return step.opname
    return None


def loop_variables(code: CodeType) -> list[str]:
    """The first variable of each `for`."""
    steps = _instructions(code)
    heads = (at for at, step in enumerate(steps) if step.opname == "FOR_ITER")
    names = [step.argval for at in heads for step in steps[at + 1 : at + 3] if "STORE" in step.opname]
    return [name[0] if isinstance(name, tuple) else name for name in names]


def assign(frame: FrameType, values: Mapping[str, Any]) -> None:
    """Set a running function's variables."""
    frame.f_locals.update(values)
    if sys.version_info < (3, 13):
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))


def assign_after(frame: FrameType, lines: range, values: Callable[[], Mapping[str, Any]]) -> None:
    """Set them once the function has left some lines, in the way that a debugger does."""
    earlier = sys.gettrace(), frame.f_trace

    def trace(frame: FrameType, event: str, _: Any) -> Any:
        if event == "line" and frame.f_lineno in lines:
            return trace
        if event == "line":
            assign(frame, values())
        sys.settrace(earlier[0])
        frame.f_trace = earlier[1]
        return earlier[1]

    sys.settrace(lambda *_: None)
    frame.f_trace = trace
