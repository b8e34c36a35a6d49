"""Deciding which values get memory, and which are computed inside the kernel that reads them.

Going backwards through a block, each value learns its uses: which kernel would compute it, and through
which views. Elementwise work with one use is inlined there, unless the views would make it repeat. A
heavy step whose one use is elementwise work of the same size takes that work as its epilogue.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import dataclass, field, replace

from argand.program.builder import Sizing, footprint, sized_at
from argand.program.elementwise import Map
from argand.program.graph import Block, Primitive, Step, Value
from argand.program.indexing import Gather
from argand.program.movement import (
    Assemble,
    Broadcast,
    Iota,
    Region,
    Reshape,
    Transpose,
    View,
    Windows,
)
from argand.program.steering import pays, working_on
from argand.schedule.bands import Bands
from argand.schedule.expressions import POSITIONAL
from argand.schedule.layout import before_views
from argand.schedule.nests import new_index
from argand.schedule.siblings import Siblings
from argand.schedule.tactics import Tactics
from argand.types import dims, dtypes

_DEEPEST = 48
"""The longest chain that is inlined, which bounds the time that LLVM spends on one kernel."""

_MOST_COPIES = 2
"""In how many kernels cheap work may be done, rather than be stored."""

_FEW_RESHAPES = 4
_LONGEST_INDEX = 200
"""By `dims.size`."""

_MOST_PARTS = 64
"""Proving that parts do not overlap takes time that grows with the square of their number."""


@dataclass(frozen=True)
class Use:
    kernel: Value | Step | None
    """The stored value or the step that reads it; `None` for a reader that needs it in memory."""
    views: tuple[Step, ...] = ()
    """The views between the value and that kernel, nearest to the value first."""

    def through(self, *kinds: type) -> bool:
        return all(isinstance(view.primitive, kinds) for view in self.views)

    def is_like(self, other: Use) -> bool:
        """Whether one kernel reads two values of one shape at the same index."""
        return self.kernel is other.kernel and self._route == other._route

    @property
    def _route(self) -> list[tuple[Primitive, dims.Shape]]:
        return [(view.primitive, view.outputs[0].shape) for view in self.views]

    @property
    def is_tangled(self) -> bool:
        """Whether the index is too long to take further. Each reshape that does not cancel multiplies it."""
        if sum(isinstance(view.primitive, Reshape) for view in self.views) < _FEW_RESHAPES:
            return False
        index = before_views(self.views, new_index(self.views[-1].outputs[0].shape))
        return len(self.views) > _DEEPEST or sum(map(dims.size, index)) > _LONGEST_INDEX

    @property
    def repeats(self) -> bool:
        return any(isinstance(view.primitive, Broadcast | Windows) for view in self.views)


@dataclass(frozen=True)
class Destination:
    """A region of another value, in which a value can be made so that it need not be copied there."""

    whole: Value | int
    """An assembly, the result of a loop over bands, or the number of one of the block's outputs."""
    region: Region | None = None
    views: tuple[Step, ...] = ()


@dataclass
class Fusion:
    stored: set[Value] = field(default_factory=set)
    """The elementwise values that get a kernel."""
    epilogues: dict[Value, tuple[Step, tuple[Step, ...]]] = field(default_factory=dict)
    """For some of those, the heavy step that they finish, and the views that lead from it."""
    destinations: MutableMapping[Value, Destination] = field(default_factory=dict)
    groups: dict[Value, list[Value]] = field(default_factory=dict)
    """For some of the stored values, all that their kernel stores."""

    def made_with(self, value: Value) -> list[Value]:
        return self.groups.get(value, [value])


def fuse(block: Block, placed_outputs: Mapping[int, Destination], tactics: Tactics) -> Fusion:
    """Most heavy steps store only one value, so a trial finds their epilogues before any loops are shared."""

    def finals(fusion: Fusion) -> set[Value]:
        found = fusion.epilogues.items()
        return {value for value, (step, _) in found if isinstance(step.primitive, tactics.with_epilogue)}

    destinations = _destinations(block, placed_outputs)
    siblings = Siblings(block, finals(_Fuser(block, destinations, tactics, None).run()))
    fusion = _Fuser(block, destinations, tactics, siblings).run()
    fusion.groups = {last: group for last, group in siblings.groups.items() if len(group) > 1}
    for value in fusion.groups.keys() & finals(fusion):
        del fusion.epilogues[value]
    _inline_plain_parts(fusion)
    return fusion


class _Fuser:
    """Each case is given a step, and says how that step's inputs are used. A trial has no siblings."""

    def __init__(
        self,
        block: Block,
        destinations: dict[Value, Destination],
        tactics: Tactics,
        siblings: Siblings | None,
    ) -> None:
        self._block, self._tactics, self._siblings = block, tactics, siblings
        self._fusion, self._positional = Fusion(destinations=destinations), _positional(block)
        self._readers = Counter(value for step in block.steps for value in set(step.reads()))
        self._uses: dict[Value, set[Use]] = defaultdict(set, {value: {Use(None)} for value in block.outputs})
        self._depths: Counter[Value] = Counter()
        """How many inlined steps lie between a value and its furthest kernel."""

    def run(self) -> Fusion:
        for step in reversed(self._block.steps):
            if isinstance(step.primitive, View):
                uses, depth = self._view(step, *step.outputs)
            elif isinstance(step.primitive, Map | Gather | Iota):
                uses, depth = self._elementwise(step, *step.outputs)
            else:
                uses, depth = self._heavy(step)
            for place, value in enumerate(step.reads()):
                self._uses[value] |= {Use(None)} if self._needs_memory(step, place) else uses
                self._depths[value] = max(self._depths[value], depth)
        return self._fusion

    def _view(self, step: Step, value: Value) -> tuple[set[Use], int]:
        """A view passes its uses on, but a reshape is copied where the index would grow too long."""
        uses = self._uses[value]
        if isinstance(step.primitive, Reshape):
            tangled = any(use.is_tangled for use in uses)
            if not self._pays(step, "reshape_as_view", not tangled):
                self._fusion.stored.add(value)
                return {Use(value, (step,))}, 0
        return {replace(use, views=(step, *use.views)) for use in uses}, self._depths[value] + 1

    def _elementwise(self, step: Step, value: Value) -> tuple[set[Use], int]:
        """It is inlined in the kernels that read it, or else stored, perhaps in a sibling's loop."""
        uses, depth = self._uses[value], self._depths[value] + 1
        needs_memory = value in self._fusion.destinations or any(use.kernel is None for use in uses)
        most = _MOST_COPIES if _is_cheap_to_repeat(step, self._readers) else 1
        free = value in self._positional or isinstance(step.primitive, self._tactics.repeatable)
        count = _unlike(uses) if self._tactics.merges_like_uses else len(uses)
        cheap = free or (count <= most and not any(use.repeats for use in uses))
        if not needs_memory and depth <= _DEEPEST and self._pays(step, "inline", cheap):
            return uses, depth
        working_on(step.origin)
        kernels = ((use.kernel, bool(use.views)) for use in uses)
        self._fusion.stored.add(last := self._siblings.kernel_of(value, kernels) if self._siblings else value)
        return {Use(last)}, 0

    def _heavy(self, step: Step) -> tuple[set[Use], int]:
        """It has a kernel of its own, which takes over that of its only reader as an epilogue."""
        uses = [use for value in step.outputs for use in self._uses[value]]
        able = self._tactics.with_epilogues + (self._tactics.with_epilogue if len(uses) == 1 else ())
        if isinstance(step.primitive, able) and all(map(uses[0].is_like, uses[1:])):
            reader, views = uses[0].kernel, uses[0].views
            free = reader not in self._fusion.epilogues and uses[0].through(Reshape, Transpose)
            if isinstance(reader, Value) and free and self._pays(step, "epilogue", True):
                self._fusion.epilogues[reader] = step, views
        return {Use(step)}, 0

    def _pays(self, step: Step, name: str, expected: bool) -> bool:
        working_on(step.origin)
        return pays(name, expected) if self._siblings else expected

    def _needs_memory(self, step: Step, place: int) -> bool:
        """Whether a step reads this input at places of its own choosing, not once each and in order."""
        if isinstance(step.primitive, Gather):
            return place == 0
        return isinstance(step.primitive, self._tactics.from_memory) or bool(step.primitive.blocks())


def _unlike(uses: Iterable[Use]) -> int:
    listed = list(uses)
    return sum(not any(map(use.is_like, listed[:place])) for place, use in enumerate(listed))


def _is_cheap_to_repeat(step: Step, readers: Counter[Value]) -> bool:
    """Whether a step is one instruction on one full tensor, which others read too and so is stored anyway."""
    if not isinstance(step.primitive, Map) or step.primitive.function not in ("add", "subtract", "multiply"):
        return False
    full = [
        x for x in step.inputs if x.known is None and not (x.step and isinstance(x.step.primitive, Broadcast))
    ]
    return len(full) == 1 and readers[full[0]] > 1


def _positional(block: Block) -> set[Value]:
    """The values that are made from positions and sizes alone."""
    found: set[Value] = set()

    def counts(value: Value) -> bool:
        return value in found or (value.known is not None and footprint(value.known) == 1)

    for step in block.steps:
        match step.primitive:
            case Map(function) if function not in POSITIONAL:
                continue
            case Iota() | View() | Map() if step.outputs[0].dtype == dtypes.INT64 and all(
                map(counts, step.inputs)
            ):
                found.add(step.outputs[0])
    return found


def _destinations(block: Block, placed_outputs: Mapping[int, Destination]) -> dict[Value, Destination]:
    reads = block.readers()
    places = {step: place for place, step in enumerate(block.steps)}
    last_sized = sized_at(block)
    found = {}

    def offer(part: Value, whole: Value | int, region: Region | None, sizes: dims.Shape) -> None:
        views: list[Step] = []
        while reads[part] == 1 and part.step and isinstance(part.step.primitive, Reshape | Transpose):
            views.insert(0, part.step)
            part = part.step.inputs[0]
        step = part.step
        if len(views) > 2 * _FEW_RESHAPES:
            return
        if reads[part] != 1 or step not in places or isinstance(step.primitive, View | Sizing):
            return
        sized = all(last_sized.get(symbol, -1) < places[step] for symbol in dims.symbols(*sizes))
        is_placeable = isinstance(step.primitive, Bands) or not step.primitive.blocks()
        working_on(step.origin)
        if sized and is_placeable and pays("in_place"):
            found[part] = Destination(whole, region, tuple(views))

    for step in block.steps:
        if isinstance(step.primitive, Assemble):
            regions, (whole,) = step.primitive.regions, step.outputs
            for place, (region, part) in enumerate(zip(regions, step.inputs)):
                if part.step and len(regions) <= _MOST_PARTS and step.primitive.is_alone(place):
                    offer(part, whole, region, whole.shape + region.starts)
    for number, wanted in placed_outputs.items():
        offer(block.outputs[number], wanted.whole, wanted.region, block.outputs[number].shape)
    return found


def _inline_plain_parts(fusion: Fusion) -> None:
    """Leave to its assembly each part that is only elementwise work, so that parts can share one loop."""
    for value, destination in list(fusion.destinations.items()):
        plain = value in fusion.stored and value not in fusion.epilogues and value not in fusion.groups
        if destination.region and plain:
            fusion.stored.remove(value)
            del fusion.destinations[value]
