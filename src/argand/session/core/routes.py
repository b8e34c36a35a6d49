"""The ways through a model: one engine for its declared outputs, and others as calls ask for them.

A call needs another engine if it asks for inner tensors, or feeds an input that has a default. Until then a
default is a weight like any other, and is folded and packed.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

import numpy as np

from argand.cpu.calls import as_one_run
from argand.engine import CpuBackend, Engine
from argand.engine.rehearsal import rehearse
from argand.engine.subject import Subject
from argand.model.declared import DeclaredShapes
from argand.model.graph import Graph, Model
from argand.program.backend import Backend, Work
from argand.session.core.ports import Port, is_scalar
from argand.types import interrupt, tensors
from argand.types.errors import InvalidArgument, InvalidGraph, Unsupported
from argand.types.specs import MapSpec, OptionalSpec, SequenceSpec, Spec, TensorSpec, dtype_of

if TYPE_CHECKING:  # A plain call on a warm start needs neither.
    from argand.model.signature import Signature
    from argand.session.core.feeds import Feeds

Selection: TypeAlias = tuple[tuple[str, ...], Sequence[int] | None]
"""The outputs to compute, and where each name that was asked for is among them; `None` if all, in order."""

Compute: TypeAlias = Callable[[Sequence[Any]], list[Any]]
Stop: TypeAlias = interrupt.Flag | None
"""A flag that another thread may set, to end a run."""

_KEPT_ROUTES = 8
_KEPT_SELECTIONS = 256

T = TypeVar("T")


class Timer(Protocol):
    """What runs a graph in the router's stead, so as to time it."""

    def of_engine(self, engine: Engine) -> Compute: ...

    def of_interpreter(self, graph: Graph) -> Compute: ...


class Origin(Protocol):
    """What can give a model again and again. It pickles."""

    @property
    def is_heavy(self) -> bool: ...

    @property
    def is_at_hand(self) -> bool: ...

    def bound(self) -> Model: ...


@dataclass(frozen=True, slots=True)
class Route:
    ports: tuple[Port, ...]
    outputs: tuple[str, ...]
    compute: Compute
    """The outputs, given a value that each port has admitted. They may lie on a device."""
    work: Callable[[], list[Work]]
    """Empty until it has run."""
    engine: Engine | None = None

    def run(self, values: Sequence[Any], stop: Stop) -> list[Any]:
        if stop is None:
            return self.compute(values)
        with interrupt.watching(stop):
            results = self.compute(values)
            interrupt.check()
        return results


class Router:
    """A bound model, ready to run: on a back end, or with none, on its NumPy kernels.

    With `takes_tensors`, callers may give PyTorch's tensors where they lie, and may get such tensors back.
    With an `origin`, which serves only the CPU, the model is an outline, and the whole is read at need.
    """

    def __init__(
        self,
        model: Model,
        backend: Backend | None = None,
        takes_tensors: bool = False,
        timer: Timer | None = None,
        origin: Origin | None = None,
    ) -> None:
        self.graph = graph = model.graph
        self.fingerprint = model.fingerprint
        self._backend, self._takes_tensors, self._timer = backend, takes_tensors, timer
        self.model, self._origin = model, origin
        # A user's operator may change while the file stays the same, so its code is found by its program.
        self._is_fixed = not any(node.call and not node.call.built_in for node in graph.walk())
        if isinstance(backend, CpuBackend):
            backend.knows_programs = not self._is_fixed
        has_maps = any(_holds_map(graph.specs.get(name)) for name in graph.inputs)
        self.hosted: Callable[[Any], Any] | None = _hosted if has_maps or takes_tensors else None
        """What makes results ready for a caller, unless they are so already."""
        self._opening: Subject | None = None
        """The main route's graph, which is read as the model opens."""
        self._routes: dict[Any, Route] = {}
        self._donating: dict[Any, Route] = {}
        self._selections: dict[Any, Selection] = {}
        self.main = self._built(graph.outputs, frozenset())

    @functools.cached_property
    def signature(self) -> Signature:
        """Read when first needed, so that `run` serves a file whose graph was edited after its export."""
        from argand.model.signature import flat_signature, signature_of

        return signature_of(self.model) or flat_signature(self.graph)

    @functools.cached_property
    def feeds(self) -> Feeds:
        from argand.session.core.feeds import Feeds

        ports = [self._port(self.graph, name) for name in self.graph.inputs]
        try:
            return Feeds(ports, self.graph.constants, self.signature)
        except (InvalidGraph, Unsupported):
            return Feeds(ports, self.graph.constants)

    def run(
        self, names: Iterable[str] | None, feeds: Any, stop: Stop = None, alone: bool = False
    ) -> list[Any]:
        """With `alone`, nothing is computed but what is named."""
        route, values, picks = self._resolve(names, feeds, alone)
        results = route.compute(values) if stop is None else route.run(values, stop)
        return results if picks is None else [results[at] for at in picks]

    def prepare(self, feeds: Sequence[Any]) -> None:
        """Make the best plans for all these feeds, for `run` and for the streams that have been opened."""
        runs = []
        for route, values, _ in [self._resolve(None, each, alone=False) for each in feeds]:
            routes = route, *(self._donating.copy().values() if route is self.main else ())
            runs += [functools.partial(each.compute, values) for each in routes]
        rehearse(runs)

    def returned(self, results: list[Any], arguments: Iterable[Any]) -> list[Any]:
        """The results of a model's own call: PyTorch's tensors if it was given any, and otherwise arrays."""
        given = next(filter(tensors.is_torch, arguments), None)
        if given is None:
            return _hosted(results)
        return [y if tensors.is_torch(y) else tensors.beside(given, _hosted(y)) for y in results]

    def _resolve(
        self, names: Iterable[str] | None, feeds: Any, alone: bool
    ) -> tuple[Route, list[Any], Sequence[int] | None]:
        """The route for a call, the values of its inputs, and which of its results were asked for."""
        route, picks = self.main, None
        if names is not None:
            outputs, picks = self.selection(names, alone)
            if outputs is not route.outputs:
                route = self.route(outputs)
        if type(feeds) is dict and len(feeds) == len(route.ports):
            values = []
            for port in route.ports:
                if not port.takes(value := feeds.get(port.name)):
                    break
                values.append(value)
            else:
                return route, values, picks
        flat = self.feeds.complete(feeds)
        if opened := frozenset(name for name, value in flat.items() if self._opens(name, value)):
            route = self.route(route.outputs, opened)
        return route, [port.admitted(flat.get(port.name)) for port in route.ports], picks

    def selection(self, names: Iterable[str], alone: bool = False) -> Selection:
        if isinstance(names, str):
            raise InvalidArgument(f"output names are a list, such as [{names!r}], or None for all")
        try:
            selection = self._selections.get(key := (tuple(names), alone))
        except TypeError:
            raise InvalidArgument(
                f"output names are a list of strings, or None for all; not {names!r}"
            ) from None
        return selection or _kept(self._selections, key, self._selected(*key), _KEPT_SELECTIONS)

    def route(self, outputs: tuple[str, ...], opened: frozenset[str] = frozenset()) -> Route:
        key = outputs, opened
        return self._routes.get(key) or _kept(self._routes, key, self._built(*key), _KEPT_ROUTES)

    def donating(self, donated: Mapping[str, str]) -> Route:
        """As `main`, but these inputs are written to if they are its own results. See `cpu.donation`."""
        if not (donated and isinstance(self._backend, CpuBackend) and self._backend.takes_donations):
            return self.main
        key, plain = tuple(donated.items()), (self.graph.outputs, frozenset[str]())
        return self._donating.get(key) or _kept(
            self._donating, key, self._built(*plain, donated), _KEPT_ROUTES
        )

    def _selected(self, names: tuple[str, ...], alone: bool) -> Selection:
        outputs = self.graph.outputs
        for name in names:
            if name not in self.graph.defined:
                from argand.session.core.feeds import did_you_mean, listed

                raise InvalidArgument(
                    f"the model has no output or inner tensor {name!r}."
                    f"{did_you_mean(name, self.graph.defined)} "
                    f"The outputs are {listed(map(repr, outputs))}"
                )
        if names and (alone or not set(names) <= set(outputs)):
            outputs = tuple(sorted(set(names)))
        return outputs, None if names in ((), outputs) else [outputs.index(name) for name in names]

    def work(self) -> list[Work]:
        """That of the latest plan, or before there is one, of a plan for made-up inputs."""
        for route in (self.main, *self._routes.values(), *self._donating.values()):
            if work := route.work():
                return work
        from argand.session.core.preview import preview

        return preview(self.main.ports, lambda: self._engine(self.graph.outputs, frozenset()))

    @property
    def lists_plans(self) -> bool:
        """Whether the disk cache knows its plans by the model, rather than each by its program."""
        return bool(self.fingerprint) and self._is_fixed

    def has_cached_all(self) -> bool:
        """Whether the disk cache took every plan that was made."""
        cache = self._backend.cache if isinstance(self._backend, CpuBackend) else None
        return bool(cache and cache.has_kept_all)

    def _opens(self, name: str, value: Any) -> bool:
        """Whether a feed overrides a default, or gives a scalar input axes, which ORT allows."""
        if name in self.graph.constants:
            return True
        has_axes = isinstance(value, list) or (tensors.is_tensor(value) and value.ndim > 0)
        return has_axes and is_scalar(self.graph.specs.get(name))

    def _built(
        self, outputs: tuple[str, ...], opened: frozenset[str], donated: Mapping[str, str] = {}
    ) -> Route:
        graph, engine = _variant(self.graph, outputs, opened), None
        if self._backend:
            engine = self._engine(outputs, opened, self._identity(outputs, opened, donated), donated)
            compute, work = self._timer.of_engine(engine) if self._timer else engine.run, engine.work
            if not self._is_fixed:
                compute = functools.partial(as_one_run, compute)
        else:
            compute, work = self._interpreter(graph)
        return Route(tuple(self._port(graph, name) for name in graph.inputs), outputs, compute, work, engine)

    def _engine(
        self,
        outputs: tuple[str, ...],
        opened: frozenset[str],
        identity: str = "",
        donated: Mapping[str, str] = {},
    ) -> Engine:
        assert self._backend
        graph = _variant(self.graph, outputs, opened)
        if origin := self._origin:
            subject = Subject(
                graph, functools.partial(_read, origin, outputs, opened, donated), origin.is_heavy
            )
            if self._opening:
                self._opening.release()  # The main route may never run.
            self._opening = self._opening or subject
            if origin.is_at_hand:
                subject.graph()
            return Engine(subject, self._backend, identity, self.model.mapped)
        from argand.engine.device import DeviceEngine
        from argand.rewrite import optimise

        kind = DeviceEngine if self._takes_tensors else Engine
        graph = replace(optimise(graph, not self._backend.rounds_halves), donated=donated)
        return kind(graph, self._backend, identity, self.model.mapped)

    def _interpreter(self, graph: Graph) -> tuple[Compute, Callable[[], list[Work]]]:
        from argand.interpret import Interpreter
        from argand.rewrite import keep_wide, prune

        graph = keep_wide(graph if graph.outputs is self.graph.outputs else prune(graph))
        run = self._timer.of_interpreter(graph) if self._timer else Interpreter(graph).run
        work = [Work(f"All {len(graph.nodes)} nodes run on their NumPy kernels, as ORT_DISABLE_ALL asks.")]
        declared = DeclaredShapes(graph)

        def compute(values: Sequence[Any]) -> list[Any]:
            declared.check(results := run(values))
            return tensors.owned(results)

        return compute, work.copy

    def _identity(self, outputs: tuple[str, ...], opened: frozenset[str], donated: Mapping[str, str]) -> str:
        """What the disk cache lists a route's plans under."""
        if not self.lists_plans:
            return ""
        return hashlib.sha256(
            ascii((self.fingerprint, outputs, sorted(opened), donated)).encode()
        ).hexdigest()

    def _port(self, graph: Graph, name: str) -> Port:
        return Port(name, graph.specs.get(name), self._takes_tensors and bool(self._backend))


def _variant(whole: Graph, outputs: tuple[str, ...], opened: frozenset[str]) -> Graph:
    scalars = {
        name: TensorSpec(dtype_of(whole.specs[name])) for name in opened if is_scalar(whole.specs.get(name))
    }
    return replace(
        whole,
        inputs=tuple(name for name in whole.inputs if name in opened or name not in whole.constants),
        outputs=outputs,
        constants={name: array for name, array in whole.constants.items() if name not in opened},
        specs={**whole.specs, **scalars},
    )


def _read(
    origin: Origin, outputs: tuple[str, ...], opened: frozenset[str], donated: Mapping[str, str]
) -> Graph:
    from argand.rewrite import optimise

    return replace(optimise(_variant(origin.bound().graph, outputs, opened)), donated=donated)


def _kept(cache: dict[Any, T], key: Any, value: T, most: int) -> T:
    """`lru_cache` on a method would make a cycle, and then deleting a session would not free its weights."""
    if len(cache) >= most:
        cache.pop(list(cache)[0], None)  # noqa: RUF015  (Another thread may be adding, so no iterator.)
    return cache.setdefault(key, value)


def _holds_map(spec: Spec | None) -> bool:
    return (
        _holds_map(spec.element)
        if isinstance(spec, SequenceSpec | OptionalSpec)
        else isinstance(spec, MapSpec)
    )


def _hosted(result: Any) -> Any:
    """A result on the host. As in ORT, the scalars of a map are Python's own."""
    if isinstance(result, list):
        return [_hosted(item) for item in result]
    if isinstance(result, Mapping):
        items = ((key, _hosted(item)) for key, item in result.items())
        return {
            key: item.item() if isinstance(item, np.ndarray) and not item.ndim else item
            for key, item in items
        }
    return tensors.to_host(result)
