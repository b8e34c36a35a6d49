"""Choosing the plans of a library, which cannot plan again once it is built.

Each example gets a plan with its sizes baked in, for speed, and one that leaves them open. Then the sizes
just beyond each guard are tried in turn, and those that the model takes get plans too, as far as room allows.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from argand.cpu.artifact import compile_schedule
from argand.cpu.executable import CpuExecutable
from argand.cpu.tactics import schedule
from argand.deploy.build import checks
from argand.deploy.build.checks import Neighbour, Verdict
from argand.deploy.build.interface import Feeds, Interface, Port, Sizes
from argand.deploy.build.recording import Call
from argand.engine.engine import LARGE_GRAPH
from argand.llvm.targets import host_target
from argand.lower import lower
from argand.model import Graph
from argand.program import Decline, Value
from argand.program.backend import GuardFailed
from argand.program.builder import SMALL
from argand.program.graph import Program
from argand.program.random import Random
from argand.types import dims
from argand.types.arrays import Array
from argand.types.errors import Unsupported, itemised

_MOST_PLANS = 8
_MOST_ATTEMPTS = 32
"""Past either, only the examples get further plans."""


@dataclass(frozen=True, eq=False)
class Plan:
    sizes: Sizes
    """Those that it was made for, with any that depend on data."""
    fixed: Sizes
    """Those that are baked in. It takes any size from 1 up for the others, unless a check fails."""
    program: Program
    faults: list[str]
    """What keeps it from being a whole program."""

    def verdict(self, sizes: Sizes) -> Verdict:
        if any(sizes[each] != size for each, size in self.fixed.items()) or 0 in map(sizes.get, self.open):
            return Verdict.UNSERVED
        return checks.verdict(self.program, sizes)

    @property
    def open(self) -> set[str]:
        return {symbol.key for value in self.program.inputs for symbol in dims.symbols(*value.shape)}

    @property
    def guards_data(self) -> bool:
        """Whether it assumes anything of a size that depends on data."""
        guarded = dims.symbols(*(guard.dim for guard in checks.guards(self.program)))
        return not self.open.issuperset(symbol.key for symbol in guarded)

    @property
    def tied(self) -> Sizes:
        """The sizes for which it takes one value only."""
        pinned = checks.pins(self.program)
        return {
            symbol: size for symbol, size in self.sizes.items() if symbol in self.fixed or symbol in pinned
        }

    @property
    def is_random(self) -> bool:
        return any(isinstance(step.primitive, Random) for step in self.program.walk())

    @property
    def is_sound(self) -> bool:
        return not self.faults and self.verdict(self.sizes) == Verdict.SERVED


def choose_plans(graph: Graph, interface: Interface, calls: Sequence[Call], favoured: int) -> list[Plan]:
    """In the order in which a run tries them. The sizes of the first `favoured` calls are the user's own."""
    planner = _Planner(graph, interface, calls[0].feeds)
    if sum(1 for _ in graph.walk()) <= LARGE_GRAPH:
        for call in calls[:favoured]:
            planner.serve(call.feeds, exactly=True)
    exact, first = len(planner.plans), interface.sizes_in(calls[0].feeds)
    if not favoured:  # A made-up batch is 2, and a real one is most often 1.
        planner.attempt({symbol: 1 if size == 2 else size for symbol, size in first.items()})
    for call in calls:
        planner.serve(call.feeds, after=exact)
    planner.explore(first, after=exact)
    return planner.plans


def untried_sizes(plans: Sequence[Plan], tried: Sequence[Sizes]) -> Iterator[Sizes]:
    """For each plan that none of the `tried` sizes would reach, some that do, if they are easily found."""

    def chosen(sizes: Sizes) -> Plan | None:
        return next((plan for plan in plans if plan.verdict(sizes) != Verdict.UNSERVED), None)

    reached = set(map(chosen, tried))
    for plan in plans:
        if plan not in reached and not plan.guards_data:
            larger = {symbol: plan.sizes[symbol] + 1 for symbol in plan.open}
            reaching = (sizes for sizes in (plan.sizes, plan.sizes | larger) if chosen(sizes) is plan)
            yield from itertools.islice(reaching, 1)


class _Planner:
    def __init__(self, graph: Graph, interface: Interface, example: Feeds) -> None:
        self.graph, self.interface, self.example = graph, interface, example
        self.plans: list[Plan] = []
        self.failures: list[Plan] = []

    def serve(self, feeds: Feeds, exactly: bool = False, after: int = 0) -> None:
        """See to it that one of the plans `after` the first few serves these feeds."""
        sizes = self.interface.sizes_in(feeds)
        for _ in range(_MOST_ATTEMPTS):
            plan = next((each for each in self.plans[after:] if each.verdict(sizes) == Verdict.SERVED), None)
            if plan is None:
                plan = self._lowered(sizes, feeds, exactly)
                if plan.faults and not exactly and (exact := self._lowered(sizes, feeds, True)).is_sound:
                    plan = exact
                if plan.faults:
                    raise refusal(plan.faults)
            if not (observed := self._surprise(plan, feeds)):
                self.plans += [plan] * (not any(_alike(plan, each) for each in self.plans))
                return
            sizes = sizes | observed
        raise refusal(["the sizes that depend on its data keep breaking what was assumed of them"])

    def explore(self, start: Sizes, after: int) -> None:
        small = [symbol for symbol, size in start.items() if size < 2]
        waiting = deque(Neighbour(start | dict.fromkeys(each, 2)) for each in [small, *zip(small)])
        for plan in self.plans[after:]:
            waiting += checks.neighbours(plan.program, plan.sizes)
        while waiting and len(self.plans) < _MOST_PLANS and len(self.failures) < _MOST_ATTEMPTS:
            sizes, is_demanded = waiting.popleft()
            is_known = any(plan.verdict(sizes) != Verdict.UNSERVED for plan in self.plans[after:])
            if not is_known and not any(_bound_to_fail(sizes, failure) for failure in self.failures):
                waiting += self.attempt(sizes, is_demanded)

    def attempt(self, sizes: Sizes, is_demanded: bool = False) -> list[Neighbour]:
        """Plan for sizes that no example has, and give those to try next."""
        plan = self._lowered(sizes, self.example)
        # Where each size would need a plan of its own, one that nothing asks for is not worth its room.
        is_arbitrary = not is_demanded and any(
            sizes.get(symbol, 0) > 1 for symbol in checks.pins(plan.program)
        )
        (self.plans if plan.is_sound and not is_arbitrary else self.failures).append(plan)
        following = checks.neighbours(plan.program, sizes, bool(plan.faults))
        return [each for each in following if each.is_demanded or not is_arbitrary]

    def _lowered(self, sizes: Sizes, feeds: Feeds, exactly: bool = False) -> Plan:
        """Sizes of 0 and 1 vanish and broadcast, so a plan that is made for them keeps them."""
        fixed = {symbol: sizes[symbol] for symbol in self.interface.labels if exactly or sizes[symbol] < 2}
        known = {symbol: dims.Symbol(symbol, size, low=1).dim for symbol, size in sizes.items()} | fixed
        inputs = {
            port.name: Value(
                port.stored_dtype,
                tuple(known[size] if isinstance(size, str) else size for size in port.shape) + port.pair_axis,
            )
            for port in self.interface.inputs
        }
        samples = {
            name: array
            for name, array in feeds.items()
            if array.dtype.kind in "iu"
            and array.size <= SMALL
            and array.shape == tuple(map(dims.hint, inputs[name].shape))
        }
        program, cut = lower(self.graph, inputs, samples, sizes)
        faults = [f"{self.graph.nodes[place]}: {reason}" for place, reason in cut.interpreted]
        later = (self.graph.nodes[place] for place in cut.later)
        faults += [
            f"{node}: it has no native form"
            for node in later
            if node.call and not node.call.operator.lowering
        ]
        if not faults:
            values = {name: Value(x.dtype, x.shape, x) for name, x in self._constant_outputs().items()}
            values |= inputs | dict(zip(cut.outputs, program.outputs))
            program.outputs = tuple(values[port.name] for port in self.interface.outputs)
            faults = [
                f"output {port.name!r}: its type changes to {value}"
                for port, value in zip(self.interface.outputs, program.outputs)
                if (value.dtype, value.ndim) != (port.stored_dtype, len(port.shape + port.pair_axis))
            ]
        return Plan(sizes, fixed, program, faults)

    def _constant_outputs(self) -> Mapping[str, Array]:
        return {
            name: self.graph.constants[name] for name in self.graph.outputs if name in self.graph.constants
        }

    def _surprise(self, plan: Plan, feeds: Feeds) -> Sizes:
        """If a guard on a size that depends on data fails for these feeds, the sizes that the run came to."""
        if not plan.guards_data:
            return {}
        try:
            artifact = compile_schedule(schedule(plan.program, host_target()), host_target())
            CpuExecutable(artifact, 1).run(
                [_stored(port, feeds[port.name]) for port in self.interface.inputs]
            )
        except GuardFailed as failure:
            return dict(failure.observed)
        except Decline as reason:
            raise refusal([str(reason)]) from None
        return {}


def _stored(port: Port, array: Array) -> Array:
    return array if array.dtype == port.stored_dtype else array.copy()[..., None].view(port.stored_dtype)


def _alike(plan: Plan, other: Plan) -> bool:
    return (plan.sizes, plan.fixed) == (other.sizes, other.fixed)


def _bound_to_fail(sizes: Sizes, failure: Plan) -> bool:
    found = failure.verdict(sizes)
    return (
        sizes == failure.sizes
        or found == Verdict.INVALID
        or (found == Verdict.SERVED and bool(failure.faults))
    )


def refusal(faults: Sequence[str]) -> Unsupported:
    return Unsupported(
        "a library cannot hold what needs Python or an operator library, so nothing was written:"
        f"{itemised(faults)}\n"
        "A custom operator is compiled in if it has a native form: see @Op.lower."
    )
