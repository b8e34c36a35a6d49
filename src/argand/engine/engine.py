"""Choosing, for the inputs at hand, a plan that serves them, and making one if there is none."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from argand.engine import signatures
from argand.engine.compiled import Compiled, Interface, Plan, Shelf, lowered
from argand.engine.cpu import CpuBackend
from argand.engine.segment import Onward, Segment, Step
from argand.engine.signatures import Signature
from argand.engine.subject import Subject
from argand.lower.cut import Cut
from argand.model.declared import DeclaredShapes
from argand.model.graph import Graph
from argand.program.allocation import collecting_rarely, return_freed_memory
from argand.program.backend import Backend, Executable, Fault, GuardFailed, Work
from argand.program.steering import pays, working_on
from argand.types import interrupt, progress
from argand.types.files import Stamp
from argand.types.locks import compiling
from argand.types.tensors import owned

if TYPE_CHECKING:
    from argand.interpret import Interpreter

MOST_PLANS = 32
"""Once a graph has this many plans, inputs that none of them serves run on NumPy."""

_FIXED_PLANS = 2
"""How many shapes get a plan of their own, with every size baked in, before sizes are left open."""

LARGE_GRAPH = 1000
"""A graph of more nodes takes so long to compile that its first plan already leaves sizes open."""

_LONG_COMPILATION = 2.0
"""Seconds."""

_REMEMBERED_SHAPES = 256

_Observed: TypeAlias = Mapping[str, int | None]


class CompilerWarning(RuntimeWarning):
    """A graph that may well be sound runs on NumPy, and not by design."""


def _warn(message: str) -> None:
    warnings.warn(message, CompilerWarning, stacklevel=2)


def is_large(graph: Graph) -> bool:
    return sum(1 for _ in graph.walk()) > LARGE_GRAPH


class Engine:
    """Runs a bound graph, and adds to `compiled` as inputs need. For `identity` and `mapped`, see `Shelf`."""

    def __init__(
        self, graph: Graph | Subject, backend: Backend, identity: str = "", mapped: Sequence[Stamp] = ()
    ) -> None:
        self._subject, self._backend = Subject.of(graph), backend
        graph = self._subject.outline
        self._shelf = Shelf(backend.cache if isinstance(backend, CpuBackend) else None, identity, mapped)
        self.compiled: Compiled[Plan] = Compiled(Interface.of(graph), [])
        self._declared = DeclaredShapes(graph)
        self._ready: dict[Plan, Segment] = {}
        self._recent: dict[Any, Step] = {}
        self.latest: Segment | None = None
        self._inner: dict[str, Engine] = {}
        self._interpreter: Interpreter | None = None
        self.compilations = 0

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """The caller's own outputs, given the graph's inputs and then its captures. Thread-safe."""
        result = self.step(inputs)
        while isinstance(result, Onward):
            result = result.engine.step(result.inputs)
        if self._subject.is_spare:
            self._subject.release()
        return result

    def step(self, inputs: Sequence[Any]) -> list[Any] | Onward:
        """Run as far as the first cut."""
        try:
            shapes = tuple([(x.dtype, x.shape) for x in inputs])
        except AttributeError:
            shapes = signatures.exact(inputs)  # type: ignore[assignment]
        try:
            if run := self._recent.get(shapes):
                try:
                    return run(inputs)
                except GuardFailed:
                    pass
            return self._search(inputs, shapes)
        except Fault:
            pass
        outputs = self._interpret(inputs)  # It raises the error that names the node.
        _warn("compiled code refused inputs that are valid, so they ran on NumPy; please report this")
        return outputs

    def work(self) -> list[Work]:
        """The kernels and NumPy nodes of the plan that was chosen last."""
        work, segment = [], self.latest
        while segment:
            work += segment.work()
            segment = segment.rest.latest if segment.rest else None
        return work

    def explain(self) -> str:
        return "\n".join(map(str, self.work()))

    def prepare(self, inputs: Sequence[Any]) -> None:
        """Plan for inputs like these, as far as can be done without running."""
        self.latest = next(self._segments(inputs, {}), self.latest)

    def _search(self, inputs: Sequence[Any], shapes: Any) -> list[Any] | Onward:
        observed: dict[str, int | None] = {}
        for segment in self._segments(inputs, observed):
            self.latest = segment
            try:
                outputs = segment.run(inputs)
            except GuardFailed as failure:
                observed |= {k: n if observed.get(k, n) == n else None for k, n in failure.observed.items()}
                continue
            if len(self._recent) >= _REMEMBERED_SHAPES:
                self._recent.clear()
            self._recent[shapes] = segment.run
            if not isinstance(outputs, Onward):
                self._declared.check(outputs)
            if segment.cut.accident:
                _warn(f"{segment.cut.accident}, so it runs on NumPy; please report this")
            return outputs
        reason = f"none of the graph's {MOST_PLANS} plans fits"
        _warn(f"{reason}, so these inputs run on NumPy. Pad them to a few shapes")
        self.latest = self._segment(self._all_interpreted(reason), None)
        return self._interpret(inputs)

    def _interpret(self, inputs: Sequence[Any]) -> list[Any]:
        from argand.interpret import Interpreter

        self._interpreter = self._interpreter or Interpreter(self._subject.graph())
        return owned(self._interpreter.run(inputs))

    def _segments(self, inputs: Sequence[Any], observed: _Observed) -> Iterator[Segment]:
        """The plans to try, in order: those that exist, then new ones, made with what `observed` gains."""
        given = signatures.exact(inputs)
        tried: set[Plan] = set()
        while True:
            plan = self._fitting(given, tried)
            if plan not in self._ready:  # A plan that is ready waits for no other thread's compilation.
                with compiling:
                    started = time.perf_counter()
                    plan = self._readied(given, tried, inputs, observed)
                    if time.perf_counter() - started > _LONG_COMPILATION:
                        return_freed_memory()
            if not plan:
                return
            tried.add(plan)
            yield self._ready[plan]

    def _fitting(self, given: Signature, tried: set[Plan]) -> Plan | None:
        fitting = [p for p in self.compiled.plans if p not in tried and signatures.serves(p.signature, given)]
        return max(fitting, key=lambda plan: signatures.is_fixed(plan.signature), default=None)

    def _readied(
        self, given: Signature, tried: set[Plan], inputs: Sequence[Any], observed: _Observed
    ) -> Plan | None:
        plans = self.compiled.plans
        if not plans:  # Not so many that earlier processes leave this one no room.
            plans += self._shelf.plans(MOST_PLANS // 2)
        if plan := self._fitting(given, tried):
            if plan not in self._ready and not self._recall(plan):
                self._build(plan, inputs, observed)
        elif len(plans) < MOST_PLANS:
            self._build(plan := Plan(self._signature_for(given, tried)), inputs, observed)
            plans.append(plan)
        return plan

    def _signature_for(self, given: Signature, tried: set[Plan]) -> Signature:
        earlier = [plan.signature for plan in self.compiled.plans]
        if tried:  # A guard failed, so the sizes that were open should stay so.
            return max((plan.signature for plan in tried), key=signatures.is_fixed)
        working_on(self._subject.outline.name)
        if not pays("open_sizes", len(earlier) >= _FIXED_PLANS or is_large(self._subject.graph())):
            return given
        return signatures.generalised(given, earlier, list(self.compiled.interface.inputs.values()))

    def _recall(self, plan: Plan) -> bool:
        if not plan.cut.compiled:
            self._ready[plan] = self._segment(plan.cut, None)
        elif artifact := self._shelf.read(plan):
            assert isinstance(self._backend, CpuBackend)
            plan.artifact, self._ready[plan] = artifact, self._segment(plan.cut, self._backend.load(artifact))
        return plan in self._ready

    def _build(self, plan: Plan, inputs: Sequence[Any], observed: _Observed) -> None:
        from argand.program.builder import Decline

        sizes = {**observed, **signatures.open_sizes(plan.signature, inputs)}
        graph, executable = self._subject.graph(), None
        self.compilations += 1
        try:
            with progress.showing("argand is compiling"), collecting_rarely():
                program, plan.cut = lowered(graph, self.compiled.interface, plan.signature, sizes, inputs)
                executable = self._backend.compile(program) if plan.cut.compiled else None
        except Decline as reason:
            plan.cut = self._all_interpreted(str(reason))
        except Exception as error:
            interrupt.pass_on(error)
            failure = f"the compiler failed ({type(error).__name__}: {error})"
            _warn(f"{failure}, so the graph runs on NumPy; please report this")
            plan.cut = self._all_interpreted(failure)
        else:
            plan.artifact = getattr(executable, "artifact", None)
            self._shelf.keep(plan)
        self._ready[plan] = self._segment(plan.cut, executable)

    def _all_interpreted(self, reason: str) -> Cut:
        return Cut(interpreted=[(place, reason) for place in range(len(self._subject.graph().nodes))])

    def _segment(self, cut: Cut, executable: Executable | None) -> Segment:
        return Segment(self._subject, cut, executable, self._inner_engine)

    def _inner_engine(self, graph: Subject, place: str) -> Engine:
        """The engine of a subgraph or a remainder, which all the plans that need it share."""
        if place not in self._inner:
            _, identity, mapped = self._shelf
            self._inner[place] = type(self)(graph, self._backend, identity and f"{identity}/{place}", mapped)
        return self._inner[place]
