"""Letting threads take whole turns of a loop.

A turn is a function of a workspace, a frame and a thread's number. Each thread gives it a copy of the words
that a turn changes, in which it is the only thread, so the kernels inside need know nothing of this.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from argand.cpu.runtime.native import WORDS
from argand.cpu.runtime.workspace import Status, Word
from argand.llvm.language import Module, Pointer, Var, call, local_array, loop, when
from argand.llvm.language.writer import writer
from argand.schedule.ir import Buffer
from argand.types.dtypes import INT64

TURN = WORDS, WORDS, INT64


class _Frame(enum.IntEnum):
    WORKSPACE = 0
    FUNCTION = 1
    SLOTS = 2
    THREAD = 3
    """That which has reached the loop. It is not 0 only inside another shared loop."""
    INDEX = 4
    """The word of the loop's index."""
    SCRATCH = 5
    """The first thread's slot of scratch memory."""
    APART = 6
    """The slots from one thread's to the next one's."""
    BUFFERS = 7


@dataclass(frozen=True)
class Turn:
    frame: Pointer
    thread: Var

    @property
    def slots(self) -> Pointer:
        return (self.frame + _Frame.SLOTS).load_pointer(INT64)

    def buffers(self, outer: Sequence[Buffer]) -> dict[Buffer, Pointer]:
        return {x: (self.frame + at).load_pointer(x.dtype) for at, x in enumerate(outer, _Frame.BUFFERS)}


def frame_for(
    workspace: Pointer,
    function: str,
    slots: Pointer,
    thread: Var | int,
    layout: Sequence[int],
    buffers: Sequence[Pointer],
) -> Pointer:
    """`layout` has the words from `INDEX` to `APART`."""
    places = workspace, Module.address_of(function), slots
    words = [*(x.address for x in places), thread, *layout, *(x.address for x in buffers)]
    frame = local_array(INT64, len(words))
    for place, word in enumerate(words):
        frame[place] = word
    return frame


def goes_round(turns: Var, workspace: Pointer) -> Var:
    """Whether threads would be idle for at most an eighth of the time."""
    threads = workspace[Word.THREADS]
    return (threads > 1) & (turns > 0) & (8 * turns >= 7 * ((turns + threads - 1) // threads * threads))


def share_turns(module: Module, workspace: Pointer, frame: Pointer, turns: Var, words: int) -> None:
    """A turn may change the first so many `words` of the workspace."""
    if "turns" not in module:
        _define_turns(module, words)
        writer().declare("turns", "void", ["ptr", "i64", "i64", "i64"])
    call("argand_parallel", workspace, Module.address_of("turns"), frame, turns)


def _define_turns(module: Module, words: int) -> None:
    with module.function("turns", [WORDS, INT64, INT64, INT64]) as (frame, begin, end, helper):
        shared, own = (frame + _Frame.WORKSPACE).load_pointer(INT64), local_array(INT64, words)
        turn = Turn(frame, frame[_Frame.THREAD] + helper)
        scratch = turn.slots + 2 * (turn.thread * frame[_Frame.APART] + frame[_Frame.SCRATCH])
        _copy(shared, own, words)
        _copy(scratch, own + Word.SCRATCH, 2)
        own[Word.THREADS], own[Word.POLL] = 1, 0
        with loop(begin, end) as index, when(own[Word.STATUS].equals(Status.DONE)):
            own[frame[_Frame.INDEX]] = index
            call((frame + _Frame.FUNCTION).load_pointer(), own, frame, turn.thread)
        _copy(own + Word.SCRATCH, scratch, 2)
        status = own[Word.STATUS]
        with when(status.differs(Status.DONE)), when((shared + Word.STATUS).swap_if(Status.DONE, status)):
            shared[Word.CHECK] = own[Word.CHECK]
            _copy(
                own + Word.PORTS, shared + Word.PORTS, words - Word.PORTS
            )  # A failed guard tells of symbols.


def _copy(source: Pointer, result: Pointer, count: int) -> None:
    with loop(count) as word:
        result[word] = source[word]
