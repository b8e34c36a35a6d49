"""A compiled program's calls of C++ operators.

A kernel may keep state, so a run calls it once, even if the run begins again on another plan or on NumPy. The
attempt that is given up leaves its frames *owed*, and the next takes the outcomes from those.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from argand.cpu.artifact import Manifest
from argand.cpu.runtime.workspace import CallWord, Status
from argand.types.arrays import Array

if TYPE_CHECKING:
    from argand.program.external import Callee, Frame

T = TypeVar("T")

_owed: ContextVar[dict[Callee, Frame] | None] = ContextVar("owed", default=None)


def as_one_run(compute: Callable[[Sequence[Any]], T], inputs: Sequence[Any]) -> T:
    """Outside of this, nothing is owed."""
    token = _owed.set({})
    try:
        return compute(inputs)
    finally:
        _owed.reset(token)


def owed_frame(callee: Callee) -> Frame | None:
    owed = _owed.get()
    return owed.pop(callee, None) if owed else None


class Calling:
    """The way into a program, which first sees to it that the workspace has a frame for each call."""

    def __init__(self, enter: Callable[..., int], manifest: Manifest, callees: Mapping[int, Callee]) -> None:
        self._enter, self._callees = enter, [callees[serial] for serial, _ in manifest.calls]
        self._words = [word for _, word in manifest.calls]
        self._frames: dict[int, dict[int, Frame]] = {}

    def __call__(self, workspace: Array, *arrays: Array) -> int:
        if id(workspace) not in self._frames:
            frames = {
                call: self._seated(workspace, call, each.open()) for call, each in enumerate(self._callees)
            }
            self._frames[id(workspace)] = frames
        if not _owed.get():
            if status := self._enter(workspace, *arrays):
                self._give_up(workspace, status)
            return status
        status = Status.DONE
        try:
            for call, callee in enumerate(self._callees):
                if frame := owed_frame(callee):
                    self._frames[id(workspace)][call] = self._seated(workspace, call, frame)
            return (status := self._enter(workspace, *arrays))
        finally:
            self._give_up(workspace, status)

    def _seated(self, workspace: Array, call: int, frame: Frame) -> Frame:
        word = self._words[call]
        workspace[word + CallWord.FUNCTION], workspace[word + CallWord.FRAME] = frame.function, frame.address
        return frame

    def _give_up(self, workspace: Array, status: int) -> None:
        """Owe the frames that a failed attempt has called, and any that were owed and not reached."""
        frames, owed = self._frames[id(workspace)], _owed.get()
        has_failed = status not in (Status.DONE, Status.NOT_CONTIGUOUS)
        for call, (callee, word) in enumerate(zip(self._callees, self._words)):
            frame = frames[call]
            if was_called := has_failed and workspace[word + CallWord.COUNT] > 0:
                frame.learn()
            if owed is not None and (was_called or frame.replays):
                frames[call] = self._seated(workspace, call, callee.open())
                frame.replays, owed[callee] = True, frame
