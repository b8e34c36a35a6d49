"""Deciding which values get memory, and which are computed inside the kernel that reads them.

Going backwards through a block, each value learns its uses: which kernel would compute it, and through
which views. Elementwise work with one use is inlined there, unless the views would make it repeat. A
heavy step whose one use is elementwise work of the same size takes that work as its epilogue.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from argand.program.builder import Sizing, footprint
from argand.program.elementwise import Map
from argand.program.fourier import FFT
from argand.program.graph import Block, Primitive, Step, Value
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
from argand.program.reductions import ArgSort, Reduce, Scan
from argand.schedule.expressions import POSITIONAL
from argand.schedule.layout import before_views
from argand.schedule.nests import new_index
from argand.schedule.siblings import Siblings
from argand.schedule.steps import Heavy
from argand.types import dims, dtypes

HEAVY = (MatMul, Heavy, Reduce, Softmax, Normalize, Scan, ArgSort)
"""Primitives with a kernel of their own that can take an epilogue."""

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
    """An assembly, or the number of one of the block's outputs."""
    region: Region | None
    views: tuple[Step, ...]


@dataclass
class Fusion:
    stored: set[Value] = field(default_factory=set)
    """The elementwise values that get a kernel."""
    epilogues: dict[Value, tuple[Step, tuple[Step, ...]]] = field(default_factory=dict)
    """For some of those, the heavy step that they finish, and the views that lead from it."""
    destinations: dict[Value, Destination] = field(default_factory=dict)
    groups: dict[Value, list[Value]] = field(default_factory=dict)
    """For some of the stored values, all that their kernel stores."""

    def made_with(self, value: Value) -> list[Value]:
        return self.groups.get(value, [value])


def fuse(block: Block, placed_outputs: Iterable[int]) -> Fusion:
    """Most heavy steps store only one value, so their epilogues are found before any loops are shared."""
    destinations = _destinations(block, placed_outputs)
    alone = _fuse(block, Fusion(destinations=dict(destinations)), None)
    finals = {value for value, (step, _) in alone.epilogues.items() if isinstance(step.primitive, HEAVY)}
    fusion = _fuse(block, Fusion(destinations=destinations), Siblings(block, finals))
    for value in fusion.groups.keys() & fusion.epilogues.keys():
        if isinstance(fusion.epilogues[value][0].primitive, HEAVY):
            del fusion.epilogues[value]
    _inline_plain_parts(fusion)
    return fusion


def _fuse(block: Block, fusion: Fusion, siblings: Siblings | None) -> Fusion:
    positional = _positional(block)
    uses: dict[Value, set[Use]] = defaultdict(set)
    depths: Counter[Value] = Counter()
    readers = Counter(value for step in block.steps for value in set(step.reads()))
    for value in block.outputs:
        uses[value].add(Use(None))
    for step in reversed(block.steps):
        primitive = step.primitive
        passed, depth = {Use(step)}, 0
        if isinstance(primitive, Reshape) and any(use.is_tangled for use in uses[step.outputs[0]]):
            fusion.stored.add(step.outputs[0])
            passed = {Use(step.outputs[0], (step,))}
        elif isinstance(primitive, View):
            passed = {replace(use, views=(step, *use.views)) for use in uses[step.outputs[0]]}
            depth = depths[step.outputs[0]] + 1
        elif isinstance(primitive, Map | Gather | Iota):
            (value,) = step.outputs
            passed, depth = uses[value], depths[value] + 1
            shared = len(passed) > (_MOST_COPIES if _is_cheap_to_repeat(step, readers) else 1)
            shared = shared or any(use.repeats for use in passed) or depth > _DEEPEST
            if (
                value in fusion.destinations
                or any(use.kernel is None for use in passed)
                or (shared and (value not in positional or depth > _DEEPEST))
            ):
                kernels = ((use.kernel, bool(use.views)) for use in passed)
                fusion.stored.add(last := siblings.kernel_of(value, kernels) if siblings else value)
                passed, depth = {Use(last)}, 0
        elif isinstance(primitive, FFT):
            use, *others = [use for value in step.outputs for use in uses[value]]
            if (
                isinstance(use.kernel, Value)
                and use.through(Reshape, Transpose)
                and all(map(use.is_like, others))
            ):
                fusion.epilogues.setdefault(use.kernel, (step, use.views))
        elif isinstance(primitive, HEAVY) and len(uses[step.outputs[0]]) == 1:
            (use,) = uses[step.outputs[0]]
            if isinstance(use.kernel, Value) and use.through(Reshape, Transpose):
                fusion.epilogues.setdefault(use.kernel, (step, use.views))
        for place, value in enumerate(step.reads()):
            uses[value] |= {Use(None)} if _needs_memory(step, place) else passed
            depths[value] = max(depths[value], depth)
    if siblings:
        fusion.groups = {last: group for last, group in siblings.groups.items() if len(group) > 1}
    return fusion


def _is_cheap_to_repeat(step: Step, readers: Counter[Value]) -> bool:
    """Whether a step is one instruction on one full tensor, which others read too and so is stored anyway."""
    if not isinstance(step.primitive, Map) or step.primitive.function not in ("add", "subtract", "multiply"):
        return False
    full = [
        x for x in step.inputs if x.known is None and not (x.step and isinstance(x.step.primitive, Broadcast))
    ]
    return len(full) == 1 and readers[full[0]] > 1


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


def _destinations(block: Block, placed_outputs: Iterable[int]) -> dict[Value, Destination]:
    reads = block.readers()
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
        if len(views) > 2 * _FEW_RESHAPES:
            return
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
    for number in placed_outputs:
        offer(block.outputs[number], number, None, block.outputs[number].shape)
    return found


def _inline_plain_parts(fusion: Fusion) -> None:
    """Leave to its assembly each part that is only elementwise work, so that parts can share one loop."""
    for value, destination in list(fusion.destinations.items()):
        plain = value in fusion.stored and value not in fusion.epilogues and value not in fusion.groups
        if destination.region and plain:
            fusion.stored.remove(value)
            del fusion.destinations[value]
