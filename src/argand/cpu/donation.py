"""Running a program whose outputs take over some of its inputs. `schedule.donation` tells the two ways."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from argand.cpu.executable import CpuExecutable
from argand.cpu.runtime.workspace import Status
from argand.types.arrays import Array
from argand.types.errors import Fail

_MOST_SLACK = 8
"""A ring that one long step has made so many times longer than is needed is given up."""


class _Memory(NamedTuple):
    stored: Array
    """In C order. A ring's time axis is first, and has two halves."""
    shown: Held
    """The same, with its axes in the model's order."""
    axis: int | None
    """A ring's time axis."""


class Held(np.ndarray):
    """A result that the next run may write to. Any other array, and any view of this one, is copied first."""

    memory: _Memory | None = None
    start = 0
    """Where it begins in its ring."""
    journal: tuple[Array, Array] | None = None
    """Once a run has been given it: the number of elements written and their places, and what they were."""

    def restore(self) -> None:
        """Take back what a run has written."""
        if self.memory and self.journal:
            places, before = self.journal
            count = places[0]
            self.memory.stored.reshape(-1)[places[1 : 1 + count][::-1]] = before[:count][::-1]
            self.journal = None


class DonatingExecutable(CpuExecutable):
    """A run that fails leaves its inputs as they were. After one that does not, `Held.restore` does that."""

    @functools.cached_property
    def _kept_words(self) -> list[int]:
        """Where a run leaves the length of each ring's output."""
        return [
            self._manifest.shape_word(output) + (axis or 0) for _, output, axis, _ in self._manifest.donations
        ]

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        donations = self._manifest.donations
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self._new_workspace()
        try:
            given, wanted = self._fixed or self._sizes_for(inputs, workspace)
            outputs = [self._empty(shape, dtype) for shape, dtype in wanted]
            ports, taken = list(inputs), []
            for place, _, axis, extra in donations:
                if axis is None:
                    state = _journalled(ports[place], outputs[extra], outputs[extra + 1])
                else:
                    state = _in_ring(ports[place], axis, len(outputs[extra]))
                ports[place] = state.memory.stored[state.start :]  # type: ignore[union-attr]
                taken.append(state)
            if status := self._call(workspace, given, *ports, *outputs):
                if status == Status.NOT_CONTIGUOUS:
                    status = self._call_on_copies(workspace, given, ports, outputs)
                for state in taken if status else ():
                    state.restore()
                self._check(status, workspace)
            for state, (_, output, axis, extra), word in zip(taken, donations, self._kept_words):
                if axis is None:
                    outputs[output] = _held(state.memory, ...)
                else:
                    outputs[output] = _moved_on(state, len(outputs[extra]), workspace.item(word))
            for place in self._internal:
                if type(outputs[place]) is not Held:
                    outputs[place] = self._copy_out(place, workspace)
            return outputs[: donations[0][3]]
        except MemoryError as error:
            raise Fail(f"there is not enough memory for the outputs: {error}") from None
        finally:
            self._idle.append(workspace)


def _held(memory: Any, part: Any, start: int = 0) -> Held:
    state = memory.shown[part]
    state.memory, state.start = memory, start
    return state


def _journalled(state: Any, places: Array, before: Array) -> Held:
    if type(state) is not Held or not state.memory or state.memory.axis is not None:
        stored = np.array(state, order="C")
        state = _held(_Memory(stored, stored.view(Held), None), ...)
    places[0] = 0
    state.journal = places, before
    return state


def _in_ring(state: Any, axis: int, length: int) -> Held:
    """The state, at the start of `length` places that lie together."""
    memory = state.memory if type(state) is Held else None
    if memory and memory.axis == axis and length <= len(memory.stored) // 2 <= _MOST_SLACK * length:
        return state
    history = np.moveaxis(state, axis, 0)
    stored = np.empty((2 * (length + length // 4), *history.shape[1:]), state.dtype)
    stored[: len(history)] = history
    return _window(_Memory(stored, np.moveaxis(stored, 0, axis).view(Held), axis), 0, len(history))


def _moved_on(state: Any, length: int, kept: int) -> Held:
    """The last `kept` of the `length` places that a run has left at a state's start.

    What lies in the second half of a ring is kept in the first too, before the old state's start. So a
    history is never split, and goes back to the first half at no cost.
    """
    stored, _, axis = state.memory
    half, end = len(stored) // 2, state.start + length
    first_new = max(state.start + state.shape[axis], end - kept, half)
    if first_new < end:
        stored[first_new - half : end - half] = stored[first_new:end]
    return _window(state.memory, end - kept - half * (end - kept >= half), kept)


def _window(memory: Any, start: int, length: int) -> Held:
    return _held(memory, (slice(None),) * memory.axis + (slice(start, start + length),), start)
