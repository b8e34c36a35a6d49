"""Deciding which values get memory, and which are computed inside the kernel that reads them.

Going backwards through a block, each value learns its uses: which kernel would compute it, and through
which views. Elementwise work with one use is inlined there, unless the views would make it repeat. A
heavy step whose one use is elementwise work of the same size takes that work as its epilogue.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from argand.plan.expressions import POSITIONAL
from argand.plan.winograd import Interpolate
from argand.program.builder import Sizing, footprint
from argand.program.elementwise import Map
from argand.program.graph import Block, Step, Value
from argand.program.indexing import Gather
from argand.program.layers import Normalize, Softmax
from argand.program.movement import (
    Assemble,
    Broadcast,
    Iota,
    Region,
    Reshape,
    Transpose,
    View,
    Windows,
    apart,
)
from argand.program.products import MatMul
from argand.program.reductions import ArgReduce, ArgSort, Reduce, Scan
from argand.types import dims, dtypes

HEAVY = (MatMul, Interpolate, Reduce, Softmax, Normalize, Scan, ArgReduce, ArgSort)
"""Primitives with a kernel of their own that can take an epilogue."""

_DEEPEST = 48
"""The longest chain that is inlined, which bounds the time that LLVM spends on one kernel."""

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

    @property
    def repeats(self) -> bool:
        return any(isinstance(view.primitive, Broadcast | Windows) for view in self.views)


@dataclass(frozen=True)
class Destination:
    """A region of another value, in which a value can be made so that it need not be copied there."""

    whole: Value | int
    """An assembly, or the number of one of the program's outputs."""
    region: Region | None
    views: tuple[Step, ...]


@dataclass
class Fusion:
    stored: set[Value] = field(default_factory=set)
    """The elementwise values that get a kernel."""
    epilogues: dict[Value, tuple[Step, tuple[Step, ...]]] = field(default_factory=dict)
    """For some of those, the heavy step that they finish, and the views that lead from it."""
    destinations: dict[Value, Destination] = field(default_factory=dict)


def fuse(block: Block, outermost: bool) -> Fusion:
    fusion = Fusion(destinations=_destinations(block, outermost))
    positional = _positional(block)
    uses: dict[Value, set[Use]] = defaultdict(set)
    depths: Counter[Value] = Counter()
    for value in block.outputs:
        uses[value].add(Use(None))
    for step in reversed(block.steps):
        primitive = step.primitive
        passed, depth = {Use(step)}, 0
        if isinstance(primitive, View):
            passed = {replace(use, views=(step, *use.views)) for use in uses[step.outputs[0]]}
            depth = depths[step.outputs[0]] + 1
        elif isinstance(primitive, Map | Gather | Iota):
            (value,) = step.outputs
            passed, depth = uses[value], depths[value] + 1
            shared = len(passed) > 1 or any(use.repeats for use in passed) or depth > _DEEPEST
            if (
                value in fusion.destinations
                or any(use.kernel is None for use in passed)
                or (shared and (value not in positional or depth > _DEEPEST))
            ):
                fusion.stored.add(value)
                passed, depth = {Use(value)}, 0
        elif isinstance(primitive, HEAVY) and len(uses[step.outputs[0]]) == 1:
            (use,) = uses[step.outputs[0]]
            if isinstance(use.kernel, Value) and use.through(Reshape, Transpose):
                fusion.epilogues.setdefault(use.kernel, (step, use.views))
        for place, value in enumerate(step.reads()):
            uses[value] |= {Use(None)} if _needs_memory(step, place) else passed
            depths[value] = max(depths[value], depth)
    _inline_plain_parts(fusion)
    return fusion


def _needs_memory(step: Step, place: int) -> bool:
    """Whether a step reads this input at places of its own choosing, rather than once each and in order."""
    if isinstance(step.primitive, Gather):
        return place == 0
    return isinstance(step.primitive, MatMul) or bool(step.primitive.blocks())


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


def _destinations(block: Block, outermost: bool) -> dict[Value, Destination]:
    reads = Counter([*block.outputs, *(value for step in block.steps for value in step.reads())])
    places = {step: place for place, step in enumerate(block.steps)}
    last_sized = {
        symbol: place
        for step, place in places.items()
        if isinstance(step.primitive, Sizing)
        for symbol in step.primitive.symbols
    }
    found = {}

    def offer(part: Value, whole: Value | int, region: Region | None, sizes: dims.Shape) -> None:
        views: list[Step] = []
        while reads[part] == 1 and part.step and isinstance(part.step.primitive, Reshape | Transpose):
            views.insert(0, part.step)
            part = part.step.inputs[0]
        step = part.step
        if reads[part] != 1 or step not in places or isinstance(step.primitive, View | Sizing):
            return
        if not step.primitive.blocks() and all(
            last_sized.get(s, -1) < places[step] for s in dims.symbols(*sizes)
        ):
            found[part] = Destination(whole, region, tuple(views))

    for step in block.steps:
        if isinstance(step.primitive, Assemble):
            regions, (whole,) = step.primitive.regions, step.outputs
            for place, (region, part) in enumerate(zip(regions, step.inputs)):
                others = regions[:place] + regions[place + 1 :]
                if (
                    part.step
                    and len(regions) <= _MOST_PARTS
                    and all(apart(region, other) for other in others)
                ):
                    offer(part, whole, region, whole.shape + region.starts)
    for number, value in enumerate(block.outputs if outermost else ()):
        offer(value, number, None, value.shape)
    return found


def _inline_plain_parts(fusion: Fusion) -> None:
    """Leave to its assembly each part that is only elementwise work, so that parts can share one loop."""
    for value, destination in list(fusion.destinations.items()):
        if destination.region and value in fusion.stored and value not in fusion.epilogues:
            fusion.stored.remove(value)
            del fusion.destinations[value]
