"""Letting elementwise values share a loop, as the real and imaginary parts of a complex one should.

What they have in common is then computed once, and need not be stored for them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

from argand.program.elementwise import Map
from argand.program.graph import Block, Step, Value
from argand.program.movement import Broadcast, View
from argand.program.steering import pays
from argand.types import dims

_MOST_SIBLINGS = 4

_NEAR = 24
"""How many of a value's ancestors are searched for one that it shares."""


class Siblings:
    """Is offered a block's stored values from last to first. A group is made where its last member is."""

    def __init__(self, block: Block, loners: Collection[Value]) -> None:
        self.groups: dict[Value, list[Value]] = {}
        """By their last members."""
        self._loners = loners
        self._places = {step: place for place, step in enumerate(block.steps)}
        self._descendants: dict[Step | Value, Value] = {}
        self._due: dict[Value, int] = defaultdict(lambda: len(block.steps))
        """When a value is first read by more than elementwise work."""
        for step, place in reversed(self._places.items()):
            if not isinstance(step.primitive, Map):
                due = self._due[step.outputs[0]] if isinstance(step.primitive, View) else place
                self._due.update({value: min(due, self._due[value]) for value in step.reads()})

    def kernel_of(self, value: Value, readers: Iterable[tuple[Value | Step | None, bool]]) -> Value:
        """The last member of the group that `value` joins or begins.

        `readers` are the kernels that read it, each with whether it does so through a view.
        """
        if value in self._loners:
            return value
        ancestors, readers = _ancestors(value), list(readers)
        relatives = (self._descendants[each] for each in ancestors if each in self._descendants)
        last = next((other for other in relatives if self._can_wait(value, readers, other)), value)
        last = last if last is not value and pays("share_loop") else value
        self.groups.setdefault(last, []).insert(0, value)
        self._descendants.update(dict.fromkeys(ancestors, last))
        return last

    def _can_wait(self, value: Value, readers: list[tuple[Value | Step | None, bool]], last: Value) -> bool:
        if len(self.groups[last]) >= _MOST_SIBLINGS or not dims.same_shape(value.shape, last.shape):
            return False
        place = self._place(last)
        return self._due[value] > place and all(
            not viewed if kernel is last else kernel is None or self._place(kernel) > place
            for kernel, viewed in readers
        )

    def _place(self, kernel: Value | Step) -> int:
        step = kernel if isinstance(kernel, Step) else kernel.step
        assert step
        return self._places[step]


def _ancestors(value: Value) -> list[Step | Value]:
    """A value's step, and the nearest steps and inputs that it comes from through elementwise work."""
    found: dict[Step | Value, None] = {}
    pending = [value]
    for each in pending:
        step = each.step
        if each.known is not None or (step and isinstance(step.primitive, Broadcast)) or len(found) >= _NEAR:
            continue
        if step and step not in found and isinstance(step.primitive, Map | View):
            pending += step.inputs
        found[step or each] = None
    return list(found)
