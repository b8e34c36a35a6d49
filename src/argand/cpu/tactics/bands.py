"""Taking a chain of steps a band at a time, so that what they hand on stays in a core's cache.

This is what fuses a depthwise layer with the pointwise ones around it, Winograd's transforms with their
products, and padding with the layer that reads it. Threads take whole bands.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from argand.cpu.machine import Machine
from argand.cpu.tactics.siblings import Reduces
from argand.cpu.tactics.spans import Span, needs, rows_of_a_tile, spanned
from argand.cpu.tactics.winograd import Evaluate, Interpolate
from argand.program.builder import footprint
from argand.program.elementwise import Map
from argand.program.fourier import FFT
from argand.program.graph import Block, Program, Step, Value
from argand.program.layers import Normalize, Softmax
from argand.program.movement import Assemble, Reshape, Transpose, View
from argand.program.products import MatMul
from argand.program.rebuild import rebuild
from argand.program.reductions import Reduce
from argand.program.steering import pays, prefer, working_on
from argand.schedule.bands import Bands, in_bands
from argand.types import dims
from argand.types.dims import Dim, Symbol

_ENDS = MatMul, Reduce, Interpolate, Softmax, Normalize
_HEAVY = *_ENDS, Evaluate, FFT, Reduces
_MOST_HEAVY, _MOST_STEPS = 5, 64
"""In one chain. Making a band recurses through its steps."""

_Readers = Mapping[Value, Sequence[Step | None]]


def take_in_bands(program: Program, machine: Machine) -> Program:
    """A band of one image of a batch may still be large, so there is a second round."""
    values = (
        x for step in program.walk() if isinstance(step.primitive, (*_HEAVY, Assemble)) for x in step.outputs
    )
    if not pays("bands", any(_bytes(x, x.size) > machine.cache_bytes for x in values)):
        return program
    banded = _banded(
        program, [program, *(x for step in program.walk() for x in step.primitive.blocks())], machine
    )
    loops = [step.primitive for step in banded.walk() if isinstance(step.primitive, Bands)]
    by_item = [x for x in loops if dims.same(x.region.shape[0], 1) and not dims.same(x.region.starts[0], 0)]
    return _banded(banded, [x.body for x in by_item], machine)


def _banded(program: Program, blocks: Sequence[Block], machine: Machine) -> Program:
    found = {chain.last.step: (chain, size) for block in blocks for chain, size in _chosen(block, machine)}
    renamed: dict[Value, Value] = {}

    def rule(step: Step, inputs: Sequence[Value]) -> Value | None:
        if step not in found:
            return None
        chain, size = found[step]

        def band(start: Dim, length: Dim) -> Value:
            span = Span(chain.axis, start, length)
            return spanned(chain.last, span, chain.spans.keys(), lambda x: renamed.get(x, x))

        return in_bands(chain.last.shape, chain.axis, size, band)

    return rebuild(program, rule, renamed) if found else program


def _chosen(block: Block, machine: Machine) -> Iterator[tuple[_Chain, int]]:
    """Chains that share no step, each with the size of its bands."""
    readers: dict[Value, list[Step | None]] = defaultdict(list, {value: [None] for value in block.outputs})
    for step in block.steps:
        for value in dict.fromkeys(step.reads()):
            readers[value].append(step)
    places = {step: place for place, step in enumerate(block.steps)}
    for step in reversed(block.steps):
        if step not in places or not isinstance(step.primitive, _ENDS):
            continue
        last = _finished(step.outputs[0], readers, places)
        axes = [axis for axis, size in enumerate(last.shape) if dims.hint(size) > 1]
        chains = [each for axis in axes for each in _Chain(last, axis, step).grown(readers, places)]
        if not chains:
            continue
        working_on(step.origin)
        best = [max((chain.gain(size, machine), size) for size in chain.sizes(machine)) for chain in chains]
        number = prefer("band_chain", range(len(chains)), best.index(max(best, key=itemgetter(0))))
        chain, (gain, size) = chains[number], best[number]
        if units := prefer("band_size", (0, 1, 2), size // chain.unit if gain > 0 else 0):
            yield chain, units * chain.unit
            for each in chain.spans:
                del places[each]


def _finished(value: Value, readers: _Readers, free: Mapping[Step, int]) -> Value:
    """The result of the elementwise work that would be the epilogue of a heavy step."""
    last = value
    while len(readers[value]) == 1 and (step := readers[value][0]) in free:
        assert step
        if not isinstance(step.primitive, Map | Reshape | Transpose):
            break
        value = step.outputs[0]
        last = value if isinstance(step.primitive, Map) else last
    return last


def _bytes(value: Value, size: Dim) -> int:
    return dims.hint(size) * value.dtype.itemsize


@dataclass
class _Chain:
    """Steps that nothing else reads, with the span of each that a band of `last` needs."""

    last: Value
    axis: int
    end: Step
    spans: dict[Step, Span] = field(default_factory=dict)
    start: Symbol = field(default_factory=lambda: Symbol("start"))
    length: Symbol = field(default_factory=lambda: Symbol("length", low=1))

    @property
    def unit(self) -> int:
        """What the size of a band must be a multiple of."""
        return dims.hint(rows_of_a_tile(self.end))

    def grown(self, readers: _Readers, free: Mapping[Step, int]) -> Iterator[_Chain]:
        """The chain as it gains one heavy step after another, going backwards, if it hands anything on."""
        wanted: dict[Step, list[Span | None]] = defaultdict(list)

        def want(value: Value, span: Span | None) -> None:
            while value.step and isinstance(value.step.primitive, View):
                (span,) = (span and needs(value.step, span)) or [None]
                value = value.step.inputs[0]
            if value.step and value.step in free:
                wanted[value.step].append(span)

        def is_private(value: Value) -> bool:
            return all(
                step in self.spans
                or (step and isinstance(step.primitive, View) and is_private(*step.outputs))
                for step in readers[value]
            )

        want(self.last, Span(self.axis, self.start.dim * self.unit, self.length.dim))
        heavy = 0
        while wanted and len(self.spans) < _MOST_STEPS:
            span, *others = wanted.pop(step := max(wanted, key=free.__getitem__))
            is_alone = span and all(other and span.is_like(other) for other in others)
            is_own = is_alone and (step is self.last.step or all(map(is_private, step.outputs)))
            if not span or not is_own or not (spans := needs(step, span)) or _cuts_weights(step, spans):
                continue
            if isinstance(step.primitive, _HEAVY):
                yield from self._trimmed(readers)
                if (heavy := heavy + 1) > _MOST_HEAVY:
                    return
            self.spans[step] = span
            for value, own in zip(step.inputs, spans):
                want(value, own)
        yield from self._trimmed(readers)

    def _trimmed(self, readers: _Readers) -> Iterator[_Chain]:
        """Without the light steps that the kernel before the chain does for nothing."""
        kept: dict[Step, Span] = {}

        def is_free(value: Value) -> bool:
            if not (step := value.step) or step in kept or len(readers[value]) > 1:
                return False
            is_light = isinstance(step.primitive, Map | Reshape | Transpose | Assemble)
            return isinstance(step.primitive, _HEAVY) or (is_light and any(map(is_free, step.inputs)))

        def follows(value: Value) -> bool:
            step = value.step
            return step in kept or bool(step and isinstance(step.primitive, View) and follows(step.inputs[0]))

        for step, span in reversed(self.spans.items()):
            is_needed = isinstance(step.primitive, _HEAVY) or any(map(follows, step.inputs))
            if is_needed or not any(map(is_free, step.inputs)):
                kept[step] = span
        chain = _Chain(self.last, self.axis, self.end, kept, self.start, self.length)
        if self.end in kept and chain.handed_on():
            yield chain

    def handed_on(self) -> list[Step]:
        """The steps whose results take memory, but for the last."""
        stored = [step for step in self.spans if isinstance(step.primitive, (*_HEAVY, Assemble))]
        later = [step for step in stored[1:] if not isinstance(step.primitive, Assemble)]
        return [step for step in stored[:1] + later if step is not self.end]

    def sizes(self, machine: Machine) -> set[int]:
        """Those whose working memory is about a core's cache, and that divide the axis if near."""
        whole, unit = self.last.shape[self.axis], self.unit
        count, held = -(-dims.hint(whole) // unit), self._held(dims.hint(whole))
        aims = {
            max(count * machine.cache_bytes * eighths // 8 // max(held, 1), 1) for eighths in (2, 4, 8, 16)
        }
        factor = whole if isinstance(whole, int) else math.gcd(*whole.terms.values())
        even = (
            next((n for n in range(aim, aim * 2 // 3, -1) if not factor % (n * unit)), aim)
            for aim in {min(aim, -(-count // 2)) for aim in aims}
        )
        return {n * unit for n in even}

    def _length(self, step: Step, size: int) -> int:
        """That of a step's span, for a band of this size in the middle."""
        middle = max(dims.hint(self.last.shape[self.axis]) - size, 0) // 2 // self.unit
        return dims.hint(dims.substitute(self.spans[step].length, {self.start: middle, self.length: size}))

    def _share(self, step: Step, size: int) -> float:
        return self._length(step, size) / max(dims.hint(step.outputs[0].shape[self.spans[step].axis]), 1)

    def _held(self, size: int) -> int:
        """The bytes of the two largest results that a band hands on."""
        sizes = [sum(_bytes(y, y.size) for y in x.outputs) * self._share(x, size) for x in self.handed_on()]
        return int(sum(sorted(sizes)[-2:]))

    def gain(self, size: int, machine: Machine) -> float:
        """The cycles that bands of this size save, with a price on the memory that they spare."""
        whole = dims.hint(self.last.shape[self.axis])
        turns, products = -(-whole // size), [x for x in self.spans if isinstance(x.primitive, MatMul)]
        weights = sum(
            _bytes(b, b.size if b.known is None else footprint(b.known))
            for _, b in (x.inputs for x in products if self.spans[x].axis == x.outputs[0].ndim - 2)
        )
        moved = sum(_bytes(y, y.size) for step in self.handed_on() for y in step.outputs)
        held = self._held(size)
        if size == 1 and self.axis == 0 and self.last.ndim > 2:
            held = min(held, machine.cache_bytes // 2)  # The second round will see to that.
        before = moved * machine.fetching(self._held(whole))
        after = (moved + (turns - 1) * weights / 2) * machine.fetching(held + weights)
        spared = max(self._held(whole) - max(held, machine.modest_bytes), 0) * machine.working_byte
        return before - after + spared - sum(self._waste(step, size, turns, machine) for step in self.spans)

    def _waste(self, step: Step, size: int, turns: int, machine: Machine) -> float:
        """The cycles that go to overlaps between bands, to starting kernels, and to short runs of memory."""
        if not isinstance(step.primitive, (*_HEAVY, Assemble)):
            return 0
        y, span, length = step.outputs[0], self.spans[step], max(self._length(step, size), 1)
        whole = dims.hint(y.shape[span.axis])
        run = length * max(dims.hint(dims.product(y.shape[span.axis + 1 :])), 1)
        vectors = dims.hint(
            step.inputs[0].size if isinstance(step.primitive, Reduce) else y.size
        ) / machine.lanes(y.dtype)
        idle = machine.band_edge / run
        if isinstance(step.primitive, MatMul):
            vectors *= dims.hint(step.inputs[0].shape[-1]) / machine.issue
            idle = max(idle, 2 / length * (span.axis == y.ndim - 2))
        again = max(length * dims.hint(self.last.shape[self.axis]) / size / max(whole, 1) - 1, 0)
        return vectors * (again + idle) + turns * machine.starting_kernel


def _cuts_weights(step: Step, spans: Sequence[Span | None]) -> bool:
    """A constant is packed once, and a span of one would be packed by every band."""
    return isinstance(step.primitive, MatMul) and spans[1] is not None and step.inputs[1].constant is not None
