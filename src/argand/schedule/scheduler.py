"""Walking a program in order, and giving each step that is not inlined its kernel."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace

from argand.program.builder import Check, Decline, Sizing, sized_at
from argand.program.control import GrowingLoop, If, Loop
from argand.program.elementwise import Map
from argand.program.graph import Block, Program, Step, Value
from argand.program.indexing import Gather, Measure
from argand.program.movement import Iota, View
from argand.program.steering import working_on
from argand.schedule.bands import Bands, hoisted
from argand.schedule.donation import extra_outputs, take_over
from argand.schedule.expressions import Expressions
from argand.schedule.fusion import Destination, Fusion, fuse
from argand.schedule.ir import (
    Argument,
    Assign,
    Branch,
    Expr,
    Load,
    Position,
    Repeat,
    Schedule,
    Store,
    Verify,
    parts,
)
from argand.schedule.layout import Placement, dense, following, in_region
from argand.schedule.nests import new_index
from argand.schedule.site import Site
from argand.schedule.storage import Storage, fresh
from argand.schedule.tactics import Tactics
from argand.types import dims


class Scheduler:
    def __init__(self, tactics: Tactics) -> None:
        self.storage, self._tactics = Storage(tactics), tactics

    def program(self, program: Program) -> Schedule:
        storage = self.storage
        storage.placed.update({value: fresh(value) for value in program.inputs})
        needs = dict(take_over(program, storage))
        donors = {donation.output: program.inputs[donation.input] for donation in needs}
        results = {place: fresh(value) for place, value in enumerate(program.outputs) if place not in donors}
        self._block(program, results)
        given = dims.symbols(*(size for value in program.inputs for size in value.shape))
        inputs = [Argument(storage.placed[value].buffer, value.shape) for value in program.inputs]
        outputs = [
            Argument(storage.placed[donors[place]].buffer, value.shape, external=False)
            if place in donors
            else Argument(results[place].buffer, value.shape, dims.symbols(*value.shape) <= given)
            for place, value in enumerate(program.outputs)
        ]
        schedule = Schedule(inputs, outputs, storage.actions)
        for donation, need in needs.items():
            schedule.donations.append(replace(donation, extra=len(outputs)))
            outputs += extra_outputs(need)
        return schedule

    def _block(self, block: Block, outputs: Mapping[int, Placement]) -> None:
        """Schedule the steps, and leave some of the block's outputs, by number, in the places given."""
        self.storage.outputs = outputs
        self._steps(block, fuse(block, {number: Destination(number) for number in outputs}, self._tactics))
        for number, placement in outputs.items():
            self.storage.copy(block.outputs[number], placement)

    def _steps(self, block: Block, fusion: Fusion) -> None:
        self.storage.fusion = fusion
        absorbed = {step for step, _ in fusion.epilogues.values()}
        for step in _checks_first(block):
            working_on(step.origin)
            match step.primitive:
                case Check() as check:
                    self.storage.actions.append(Verify(check, step.origin))
                case Measure(symbols):
                    for place, symbol in enumerate(symbols):
                        self.storage.actions.append(Assign(symbol, self._element(step.inputs[0], place)))
                case If() as primitive:
                    self._branch(step, primitive)
                case Bands() as primitive:
                    self._bands(step, primitive)
                case Loop() as primitive:
                    self._loop(step, primitive)
                case Map() | Gather() | Iota() | View():
                    if (value := step.outputs[0]) in fusion.epilogues:
                        self._heavy(*fusion.epilogues[value], final=value)
                    elif value in fusion.stored:
                        self._elementwise(fusion.made_with(value))
                case _ if step not in absorbed:
                    self._heavy(step, (), final=step.outputs[0])

    def _heavy(self, step: Step, views: tuple[Step, ...], final: Value) -> None:
        working_on(step.origin)
        if dims.same(final.size, 0) and not isinstance(step.primitive, Sizing):
            made = (*self.storage.fusion.made_with(final), *step.outputs)
            self.storage.placed.update({value: fresh(value) for value in made})
        elif type(step.primitive) not in self._tactics.plans:
            raise Decline(f"there is no kernel for {step.primitive.label}")
        else:
            self._tactics.plans[type(step.primitive)](Site(self.storage, step, final, views))

    def _elementwise(self, values: Sequence[Value]) -> None:
        shape, storage = values[0].shape, self.storage
        index, expressions = new_index(shape), Expressions(storage)
        elements = [expressions.at(value, index) for value in values]
        layout = following(elements, index, shape)
        homes = [storage.home(value, layout) for value in values]
        stores = [Store(home.buffer, home.layout(index), element) for home, element in zip(homes, elements)]
        storage.loops(index, stores, expressions.origins)
        storage.placed.update(zip(values, homes))

    def _element(self, value: Value, *index: int) -> Expr:
        """An element for the driver to read. It does no more than load."""
        return Expressions(self.storage).load(value, index, lambda load: True)

    def _branch(self, step: Step, primitive: If) -> None:
        storage = self.storage
        condition = self._element(step.inputs[0])
        results = [fresh(value) for value in step.outputs]
        arms = []
        for block in primitive.branches:
            with storage.nested() as actions:
                self._block(block, {})
                for result, value in zip(step.outputs, block.outputs):
                    for size, actual in zip(result.shape, value.shape):
                        for symbol in dims.symbols(size).intersection(primitive.symbols):
                            actions.append(Assign(symbol, Position(actual)))
                for place, value in zip(results, block.outputs):
                    storage.copy(value, Placement(place.buffer, dense(value.shape)))
            arms.append(actions)
        storage.actions.append(Branch(condition, *arms))
        storage.placed.update(zip(step.outputs, results))

    def _bands(self, step: Step, primitive: Bands) -> None:
        """Each band is made in its place, as the part of an assembly is."""
        storage, (whole,), (part,), region = (
            self.storage,
            step.outputs,
            primitive.body.outputs,
            primitive.region,
        )
        fusion = fuse(primitive.body, {0: Destination(whole, region)}, self._tactics)
        if whole in storage.fusion.destinations:
            fusion.destinations = ChainMap(fusion.destinations, storage.fusion.destinations)
        with storage.nested() as actions:
            self._steps(primitive.body, fusion)
            probe = new_index(part.shape)
            home = storage.home(whole, following(Expressions(storage).at(part, probe), probe, whole.shape))
            storage.copy(part, Placement(home.buffer, lambda index: home.layout(in_region(region, index))))
        before, inside = hoisted(actions, primitive.index)
        storage.actions += [*before, Repeat(primitive.index, inside, None, is_shared=True)]
        storage.placed[whole] = home

    def _loop(self, step: Step, primitive: Loop) -> None:
        storage, body, carried = self.storage, primitive.body, len(step.inputs)
        states = [fresh(value) for value in body.inputs]
        self._hand_over(step.inputs, states, primitive)
        stacks = [fresh(value) for value in step.outputs[carried:]]
        with storage.nested() as actions:
            storage.placed.update(zip(body.inputs, states))
            self._block(body, {n: stack.row(primitive.index.dim) for n, stack in enumerate(stacks, carried)})
            proceed = None
            if primitive.conditional:
                proceed = Load(storage.materialise(body.outputs[-1]).buffer, 0, body.outputs[-1].dtype)
            if not isinstance(primitive, GrowingLoop):  # That copies them all in any case.
                self._set_aside(body.outputs[:carried], states)
            self._hand_over(body.outputs[:carried], states, primitive)
        storage.actions.append(Repeat(primitive.index, actions, proceed))
        storage.placed.update(zip(step.outputs, states + stacks))

    def _set_aside(self, values: Sequence[Value], states: Sequence[Placement]) -> None:
        """Copy each of a turn's results that is a view of a state, before any state changes."""
        buffers = {state.buffer for state in states}
        for value, state in zip(values, states):
            index = new_index(value.shape)
            store = Store(state.buffer, state.layout(index), Expressions(self.storage).at(value, index))
            if not store.changes_nothing and not buffers.isdisjoint(parts(store.value)):
                self.storage.placed[value] = self.storage.materialise(value)

    def _hand_over(self, values: Sequence[Value], states: Sequence[Placement], loop: Loop) -> None:
        """Make these values the states of a loop."""
        if isinstance(loop, GrowingLoop):
            values = self._resized(values, loop)
        for value, state in zip(values, states):
            self.storage.copy(value, state)

    def _resized(self, values: Sequence[Value], loop: GrowingLoop) -> list[Value]:
        """Copies of the values, after which the loop's symbols are their sizes.

        A buffer keeps its contents only while its size stands, so the copies are sized by the spare symbols.
        """
        storage, spare = self.storage, {old: new.dim for old, new in zip(loop.symbols, loop.following)}
        copies = [
            Value(x.dtype, tuple(dims.substitute(size, spare) for size in x.shape)) for x in loop.body.inputs
        ]
        for copy, value in zip(copies, values):
            for size, actual in zip(copy.shape, value.shape):
                for symbol in dims.symbols(size).intersection(loop.following):
                    storage.actions.append(Assign(symbol, Position(actual)))
            storage.placed[copy] = fresh(copy)
            storage.copy(value, storage.placed[copy])
        storage.actions += [Assign(old, Position(new)) for old, new in spare.items()]
        return copies


def _checks_first(block: Block) -> list[Step]:
    """The steps, with each check as early as its symbols allow, so that no kernel runs on unchecked sizes."""
    steps, sized = block.steps, sized_at(block)
    places = {step: float(place) for place, step in enumerate(steps)}
    for step in steps:
        if isinstance(step.primitive, Check):
            condition = step.primitive.condition
            symbols = () if condition is None else dims.symbols(condition.dim)
            places[step] = max((sized.get(symbol, -1) for symbol in symbols), default=-1) + 0.5
    return sorted(steps, key=places.__getitem__)
