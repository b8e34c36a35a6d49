"""Writing a rolled loop: as a Filter if it is one, and otherwise as a Loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, fx

from argand.pytorch.loops.filters import as_filter
from argand.pytorch.loops.loop import Feed, Loop
from argand.pytorch.loops.markers import End
from argand.pytorch.loops.windows import windowed
from argand.pytorch.loops.writes import join_writes
from argand.pytorch.nodes import OPSET, Form, translator
from argand.pytorch.rules.control import stacking
from argand.pytorch.rules.indexing import resized
from argand.pytorch.rules.movement import item
from argand.pytorch.sizes import fixed


class Rolled:
    """The deferred rule of a loop. Its inputs are the count, the first state and what the body captures."""

    def __init__(self, walk: Callable[..., Any], body: fx.Graph, marker: End, is_read: list[bool]) -> None:
        self._walk, self._body, self._is_read = walk, body, is_read
        self._index, self._count = marker.index, marker.count
        variables = body.find_nodes(op="placeholder")[1 : 1 + len(is_read)]
        found = {at: windowed(variable, at, self._index) for at, variable in enumerate(variables)}
        self._windows = {at: window for at, window in found.items() if window}
        join_writes(body)

    def __call__(self, outs: Sequence[Tensor], count: Tensor, *inputs: Any) -> list[Tensor | None]:
        carried = len(self._is_read)
        arrays = {at: window.oriented(inputs[at]) for at, window in self._windows.items()}
        starts = [
            self._windows[at].opening(arrays[at]) if at in arrays else inputs[at] for at in range(carried)
        ]
        # A window that is no wider than its stride carries nothing, and one that is not read stacks nothing.
        moving = [at for at in range(carried) if at not in arrays or self._keeps(at)]
        closing = [at for at in arrays if self._is_read[at]]

        def turn(
            run: Callable[..., Any], entering: Sequence[Tensor], state: Sequence[Tensor]
        ) -> list[Tensor]:
            given = dict(zip(moving, state))
            for (at, window), new in zip(self._windows.items(), entering):
                pieces = [given[at], new] if at in given else [new]
                given[at] = window.oriented(torch.cat(pieces, window.axis))
            results = run(*(given[at] for at in range(carried)))
            moved = {at: window.moved(window.oriented(results[at])) for at, window in self._windows.items()}
            state = [moved[at][0] if at in moved else results[at] for at in moving]
            return [*state, *results[carried:], *(moved[at][1] for at in closing)]

        feeds = [Feed(arrays[at], w.axis, w.entering, w.stride, w.stride) for at, w in self._windows.items()]
        stacks: list[Form | Tensor] = [*outs[carried:], *(self._finals(at, arrays[at]) for at in closing)]
        loop = Loop(
            self._body, self._index, self._count, turn, feeds, [starts[at] for at in moving], inputs[carried:]
        )
        results = as_filter(loop, stacks) or self._as_loop(loop, count, stacks)
        last, stacked = dict(zip(moving, results)), results[len(moving) :]
        for at, finals in zip(closing, stacked[len(outs) - carried :]):
            last[at] = self._windows[at].closed(arrays[at], last.get(at), finals)
        return [
            *(last[at] if self._is_read[at] else None for at in range(carried)),
            *stacked[: len(outs) - carried],
        ]

    def _keeps(self, at: int) -> bool:
        return self._windows[at].width > self._windows[at].stride

    def _finals(self, at: int, array: Tensor) -> Form:
        window = self._windows[at]
        return Form(array.dtype, (self._count, *resized(array, window.axis, window.stride).shape))

    def _as_loop(self, loop: Loop, count: Tensor, stacks: Sequence[Form | Tensor]) -> list[Tensor]:
        def step(index: Tensor, *state: Tensor) -> list[Tensor]:
            def run(*variables: Tensor) -> Any:
                return self._walk(SimpleNamespace(graph=self._body), index, *variables, *loop.captured)

            item(self._index, index)
            return loop.turn(run, [feed.at(self._index) for feed in loop.feeds], state)

        results = stacking(count, step, loop.starts, stacks)
        return [*results[: len(loop.starts)], *map(self._restated, results[len(loop.starts) :])]

    def _restated(self, stack: Tensor) -> Tensor:
        """With no turns, a runtime knows only the fixed sizes of a stack."""
        if fixed(self._count) or None not in map(fixed, stack.shape[1:]):
            return stack
        return translator().emit(
            "Reshape", [stack, stack.shape], [stack], {"allowzero": 1}, "", OPSET, opaque=True
        )[0]
