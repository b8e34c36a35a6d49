"""Choosing all the plans beforehand, for a library, which cannot plan again once it is built.

Each example gets a plan with its sizes baked in, for speed, and one that leaves them open. Then the sizes
just beyond each guard are tried in turn, and those that the model takes get plans too, as far as room allows.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from argand.engine import checks, signatures
from argand.engine.checks import Neighbour, Sizes, Verdict
from argand.engine.compiled import Compiled, Interface, Plan, lowered
from argand.engine.cpu import CpuBackend, object_code
from argand.model import Graph
from argand.program import Decline, Value
from argand.program.backend import GuardFailed
from argand.program.builder import Hosting
from argand.program.graph import Program
from argand.program.random import Random
from argand.program.target import Target
from argand.types import dims, dtypes
from argand.types.arrays import Array
from argand.types.errors import Unsupported, itemised
from argand.types.specs import dtype_of, shape_of

Example: TypeAlias = Sequence[Array]
"""A value for each input."""

_LARGE_GRAPH = 1000
"""A graph of more nodes takes so long to compile that its examples get no plans of their own."""

_MOST_PLANS = 8
_MOST_ATTEMPTS = 32
"""Past either, only the examples get further plans."""


@dataclass(eq=False, kw_only=True)
class WholePlan(Plan):
    """One that must do without NumPy. It keeps its program, whose checks tell what it serves."""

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


def compile_ahead(
    graph: Graph,
    interface: Interface,
    examples: Sequence[Example],
    favoured: int,
    target: Target,
    rename: Callable[[int, str], str],
) -> Compiled[WholePlan]:
    """Its plans are in the order in which a run tries them. `rename` is given a plan's place and a function.

    The interface has a dtype and a shape for each tensor, with a name for each open size of an input. The
    sizes of the first `favoured` examples are the user's own.
    """
    planner = _Planner(graph, interface, examples[0])
    is_large = sum(1 for _ in graph.walk()) > _LARGE_GRAPH
    for example in () if is_large else examples[:favoured]:
        planner.serve(example, exactly=True)
    exact, first = len(planner.plans), planner.sizes_in(examples[0])
    if not favoured:  # A made-up batch is 2, and a real one is most often 1.
        planner.attempt({symbol: 1 if size == 2 else size for symbol, size in first.items()})
    for example in examples:
        planner.serve(example, after=exact)
    planner.explore(first, after=exact)
    for place, plan in enumerate(planner.plans):
        plan.artifact = _unless_declined(object_code, plan.program, target, partial(rename, place))
    return Compiled(interface, planner.plans)


def untried_sizes(plans: Sequence[WholePlan], tried: Sequence[Sizes]) -> Iterator[Sizes]:
    """For each plan that none of the `tried` sizes would reach, some that do, if they are easily found."""

    def chosen(sizes: Sizes) -> WholePlan | None:
        return next((plan for plan in plans if plan.verdict(sizes) != Verdict.UNSERVED), None)

    reached = set(map(chosen, tried))
    for plan in plans:
        if plan not in reached and not plan.guards_data:
            larger = {symbol: plan.sizes[symbol] + 1 for symbol in plan.open}
            reaching = (sizes for sizes in (plan.sizes, plan.sizes | larger) if chosen(sizes) is plan)
            yield from itertools.islice(reaching, 1)


class _Planner:
    def __init__(self, graph: Graph, interface: Interface, example: Example) -> None:
        self.graph, self.interface, self.example = graph, interface, example
        self.general: Any = [
            (dtypes.to_onnx(dtype_of(spec)), shape_of(spec) or ()) for spec in interface.inputs.values()
        ]
        self.plans: list[WholePlan] = []
        self.failures: list[WholePlan] = []

    def sizes_in(self, example: Example) -> Sizes:
        return signatures.open_sizes(self.general, example)

    def serve(self, feeds: Example, exactly: bool = False, after: int = 0) -> None:
        """See to it that one of the plans `after` the first few serves these feeds."""
        sizes = self.sizes_in(feeds)
        for _ in range(_MOST_ATTEMPTS):
            plan = next((each for each in self.plans[after:] if each.verdict(sizes) == Verdict.SERVED), None)
            if plan is None:
                plan = self._lowered(sizes, feeds, exactly)
                if plan.faults and not exactly and (exact := self._lowered(sizes, feeds, True)).is_sound:
                    plan = exact
                if plan.faults:
                    raise _refusal(plan.faults)
            if not (observed := _surprise(plan, feeds)):
                self.plans += [plan] * (not any(_alike(plan, each) for each in self.plans))
                return
            sizes = sizes | observed
        raise _refusal(["the sizes that depend on its data keep breaking what was assumed of them"])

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

    def _lowered(self, sizes: Sizes, feeds: Example, exactly: bool = False) -> WholePlan:
        """Sizes of 0 and 1 vanish and broadcast, so a plan that is made for them keeps them."""
        fixed = {symbol: sizes[symbol] for symbol in self.sizes_in(feeds) if exactly or sizes[symbol] < 2}
        signature = tuple((code, tuple(fixed.get(n, n) for n in shape)) for code, shape in self.general)
        has_open_sizes = bool(self.sizes_in(feeds))
        program, cut = lowered(
            self.graph, self.interface, signature, sizes, feeds, 1, has_open_sizes, Hosting.LIBRARY
        )
        faults = [f"{self.graph.nodes[place]}: {reason}" for place, reason in cut.interpreted]
        later = (self.graph.nodes[place] for place in cut.later)
        faults += [
            f"{node}: it has no native form"
            for node in later
            if node.call and not (node.call.operator.lowering or node.call.operator.is_external)
        ]
        if not faults:
            constants, outputs = self.graph.constants, self.interface.outputs
            values = {name: Value(x.dtype, x.shape, x) for name, x in constants.items() if name in outputs}
            values.update(zip(cut.inputs + cut.outputs, program.inputs + program.outputs))
            program.outputs = tuple(values[name] for name in outputs)
            program.donated = {list(outputs).index(cut.outputs[y]): x for y, x in program.donated.items()}
            faults = [
                f"output {name!r}: its type changes to {value}"
                for (name, spec), value in zip(outputs.items(), program.outputs)
                if (value.dtype, value.ndim) != (dtype_of(spec), len(shape_of(spec) or ()))
            ]
        return WholePlan(signature, cut, sizes=sizes, fixed=fixed, program=program, faults=faults)


def _surprise(plan: WholePlan, feeds: Example) -> Sizes:
    """If a guard on a size that depends on data fails for these feeds, the sizes that the run came to."""
    try:
        if plan.guards_data:
            _unless_declined(CpuBackend(threads=1).compile, plan.program).run(feeds)
    except GuardFailed as failure:
        return dict(failure.observed)
    return {}


def _unless_declined(step: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return step(*arguments)
    except Decline as reason:
        raise _refusal([str(reason)]) from None


def _alike(plan: WholePlan, other: WholePlan) -> bool:
    return (plan.sizes, plan.fixed) == (other.sizes, other.fixed)


def _bound_to_fail(sizes: Sizes, failure: WholePlan) -> bool:
    found = failure.verdict(sizes)
    return (
        sizes == failure.sizes
        or found == Verdict.INVALID
        or (found == Verdict.SERVED and bool(failure.faults))
    )


def _refusal(faults: Sequence[str]) -> Unsupported:
    return Unsupported(
        "a library cannot hold what needs Python, so nothing was written:"
        f"{itemised(faults)}\n"
        "A custom operator is compiled in if it has a native form: see @Op.lower."
    )
