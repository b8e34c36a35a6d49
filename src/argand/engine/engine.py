"""Choosing, for the inputs at hand, a plan that serves them, and making one if there is none."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from argand.cpu.cache import shared
from argand.engine import signatures
from argand.engine.compiled import RECALLED_PLANS, Compiled, Interface, Plan, Shelf
from argand.engine.cpu import CpuBackend
from argand.engine.rehearsal import rehearsal
from argand.engine.segment import Onward, Segment, Step
from argand.engine.signatures import Signature
from argand.engine.subject import Subject
from argand.engine.traffic import Failures, Order, Traffic, can_order, fulfilled
from argand.lower.cut import Cut
from argand.model.declared import DeclaredShapes
from argand.model.graph import Graph
from argand.program.allocation import collecting_rarely, return_freed_memory
from argand.program.backend import Backend, Executable, Fault, GuardFailed, Work
from argand.program.steering import pays, steered, working_on
from argand.types import interrupt, progress
from argand.types.files import Stamp
from argand.types.locks import compiling
from argand.types.tensors import owned

if TYPE_CHECKING:
    from argand.interpret import Interpreter

MOST_PLANS = 32
"""Once requests have waited for this many plans of a graph, inputs that none of them serves run on NumPy."""

_LONE_SHAPES = 2
"""Where the general plan is not made at once, so many shapes first get a plan each."""

_HEAVY_PLAN = 1 << 26
"""Bytes of weights. Packing so many leaves copies that are worth a collection before the run."""

_REMEMBERED_SHAPES = 256


class CompilerWarning(RuntimeWarning):
    """A graph that may well be sound runs on NumPy, and not by design."""


def _warn(message: str) -> None:
    warnings.warn(message, CompilerWarning, stacklevel=2)


class Engine:
    """Runs a bound graph, and adds to `compiled` as inputs need. For `identity` and `mapped`, see `Shelf`.

    Its first plan is the general one, and faster ones come from a worker. Where none can, the first request
    makes both the general plan and one for its own shapes.
    """

    _lone_shapes = 0
    """How many shapes get a plan each before the general plan is made."""

    _opens_steady_sizes = True
    """Whether that plan also leaves open the sizes that have never varied."""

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
        self.traffic = Traffic(self._hasten) if can_order(self._subject, backend) else None
        if isinstance(backend, CpuBackend) and backend.timed:
            self._lone_shapes = _LONE_SHAPES  # A profile is of the code that frequent shapes get.
        self.compilations = 0
        """Those made in this process."""
        self._waits = 0
        self._has_answered = False
        self._ranks: dict[Plan, int] = {}
        """Where bits must not change, a plan that is made after an answer comes after all the others."""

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
            if (run := self._recent.get(shapes)) and not rehearsal.get():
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
        if plan := next(self._plans(signatures.exact(inputs), inputs, {}), None):
            self.latest = self._ready[plan]

    def shelve(self) -> bool:
        """Put plans that were made under a steering in the cache, ahead of others. Whether it took all."""
        plans = [plan for plan in self.compiled.plans if plan.artifact]
        for plan in plans:
            plan.artifact = plan.artifact and shared(plan.artifact, stored=True)
            self._shelf.keep(plan, is_preferred=True)
        inner = [engine.shelve() for engine in self._inner.values()]
        return all(plan.stored for plan in plans) and all(inner)

    # Choosing

    def _search(self, inputs: Sequence[Any], shapes: Any) -> list[Any] | Onward:
        given, recent = signatures.exact(inputs), self._recent
        failures: Failures = {}
        for plan in self._plans(given, inputs, failures):
            self.latest = segment = self._ready[plan]
            run = segment.run
            if self.traffic and plan.cut.compiled and plan.signature != given:
                run = self.traffic.watching(run, plan.signature, given, failures)
            try:
                outputs = run(inputs)
            except GuardFailed as failure:
                seen = failures.setdefault(plan.signature, {})
                seen |= {key: n if seen.get(key, n) == n else None for key, n in failure.observed.items()}
                continue
            if len(recent) >= _REMEMBERED_SHAPES:
                recent.clear()
            if not rehearsal.get():
                self._has_answered = True
                # Two plans may serve the same inputs and round differently, so their order must hold.
                if not (failures and self._backend.direct):
                    recent[shapes] = run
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

    def _plans(self, given: Signature, inputs: Sequence[Any], failures: Failures) -> Iterator[Plan]:
        """The plans to try, in order: those that exist, then new ones, made with what `failures` gains."""
        tried: list[Plan] = []
        wished = self._wished(given)
        while True:
            plan = self._fitting(given, tried, wished)
            if plan not in self._ready:  # A plan that is ready waits for no other thread's compilation.
                with compiling:
                    plan = self._readied(given, tried, wished, inputs, failures)
            if not plan:
                return
            tried.append(plan)
            yield plan

    def _wished(self, given: Signature) -> Signature | None:
        """The signature that a rehearsal wants a plan for, unless that could change the bits of an answer."""
        if not (current := rehearsal.get()) or (self._backend.direct and self._has_answered):
            return None
        return current.wish(self, given, [plan.signature for plan in self.compiled.plans])

    def _fitting(self, given: Signature, tried: Sequence[Plan], wished: Signature | None) -> Plan | None:
        """The narrowest, and of those the oldest."""
        untried = (plan for plan in self.compiled.plans if plan not in tried)
        fitting = [
            x for x in untried if (x.signature == wished if wished else signatures.serves(x.signature, given))
        ]
        return min(
            fitting, key=lambda x: (self._ranks.get(x, 0), signatures.breadth(x.signature)), default=None
        )

    # Making

    def _readied(
        self,
        given: Signature,
        tried: Sequence[Plan],
        wished: Signature | None,
        inputs: Sequence[Any],
        failures: Failures,
    ) -> Plan | None:
        plans = self.compiled.plans
        if not plans:
            plans += self._shelf.plans(RECALLED_PLANS)
        while plan := self._fitting(given, tried, wished):
            if plan in self._ready or self._recall(plan):
                return plan
            plans.remove(plan)
        if (len(tried) if wished else self._waits) >= MOST_PLANS:
            return None
        # After a failed guard, the sizes that were open should stay so.
        wanted = [[wished]] if wished else [[tried[-1].signature]] if tried else self._first_signatures(given)
        for choices in wanted:
            if not plan or plan.signature != given:
                plan = self._built([Order.of(each, inputs, failures.get(each, {})) for each in choices])
                self._ranks[plan] = len(self._ready) if self._backend.direct and self._has_answered else 0
                plans.append(plan)
        if sum(block.nbytes for block in self.compiled.weights) > _HEAVY_PLAN:
            return_freed_memory()
        self._waits, self._recent = self._waits + (not wished), {}
        return plan

    def _first_signatures(self, given: Signature) -> list[list[Signature]]:
        """For inputs that fit no plan: the choices for each plan to make, of which the last is to run."""
        earlier = [plan.signature for plan in self.compiled.plans if signatures.akin(plan.signature, given)]
        trusting = not any(map(signatures.breadth, earlier))
        general = signatures.general(given, self.compiled.interface.inputs.values(), trusting)
        if general == given:
            return [[given]]
        working_on(self._subject.outline.name)
        if not pays("open_sizes", len(earlier) >= self._lone_shapes):
            return [[given]]
        if steered():
            return [[general]]
        modest = given if len(earlier) < _LONE_SHAPES else signatures.narrowest([given, *earlier])
        if not self._opens_steady_sizes:
            return [[modest]]
        return [[general, modest]] + [[given]] * (not earlier and not self.traffic)

    def _recall(self, plan: Plan) -> bool:
        if not plan.cut.compiled:
            self._ready[plan] = self._segment(plan.cut, None)
        elif artifact := plan.artifact or self._shelf.read(plan):
            assert isinstance(self._backend, CpuBackend)
            plan.artifact, executable = artifact, self._backend.load(artifact)
            # A new segment with NumPy nodes would read the model again.
            twin = next((each for each in self._ready.values() if each.cut == plan.cut), None)
            self._ready[plan] = (
                twin.with_executable(executable) if twin else self._segment(plan.cut, executable)
            )
        return plan in self._ready

    def _built(self, choices: Sequence[Order]) -> Plan:
        from argand.engine.drafts import best_draft
        from argand.program.builder import Decline, Hosting

        hosting = Hosting.SESSION if isinstance(self._backend, CpuBackend) else None
        graph, plan, executable = self._subject.graph(), Plan(choices[0].signature), None
        self.compilations += 1
        try:
            with progress.showing("argand is compiling"), collecting_rarely():
                program, plan = best_draft(graph, self.compiled.interface, choices, hosting)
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
        return plan

    def _hasten(self, order: Order) -> None:
        """Have a worker make a plan, and swap it in. No request waits for this thread."""
        assert isinstance(self._backend, CpuBackend)
        try:
            plan = fulfilled(order, self._subject, self._backend, self._shelf, self.compiled.plans)
            with compiling:
                if self._recall(plan):
                    self.compiled.plans.append(plan)
                    self._recent = {}
        except Exception as error:
            self.traffic = None
            _warn(
                f"no faster plan could be made in the background ({error}). "
                "Call session.prepare(feeds) for the shapes that matter"
            )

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
