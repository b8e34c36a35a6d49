"""Calls of the model on its NumPy kernels: the sizes to plan for, and what the library must give."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from argand.deploy.build.interface import MAX_RANK, Api, Feeds, LibraryPort
from argand.deploy.examples import Maker, first_that_runs
from argand.engine.checks import Sizes
from argand.model import Graph
from argand.model.signature import leaves
from argand.session.core.calling import complex_admitter
from argand.session.core.routes import Router
from argand.session.streams.recurrence import Recurrence
from argand.types.arrays import Array
from argand.types.compare import difference
from argand.types.errors import ArgandError, InvalidArgument
from argand.types.specs import Spec, TensorSpec, shape_of

_STEPS = 3
_MOST_RESIZED = 1 << 16
"""Elements of an input, unless its example is nearly as large."""


@dataclass(frozen=True)
class Recorded:
    """One call."""

    feeds: Feeds
    results: Sequence[Array]
    is_step: bool = False
    """Steps follow one another, from the first state."""
    is_random: bool = False
    """Whether another run gives other results."""


def record_example(router: Router, given: Mapping[str, Any]) -> Recorded:
    """One run. `given` has values or shapes of inputs, and sizes of dimensions; the rest is made up."""
    graph = router.graph
    known = _known_feeds(router, given)
    sizes = {name: size for name, size in given.items() if name not in known}
    for name, array in known.items():
        sizes = {
            key: n for key, n in zip(_declared(graph, name), array.shape) if isinstance(key, str)
        } | sizes
    missing = {name: _sized(graph.specs.get(name), sizes) for name in graph.required if name not in known}
    if not missing:
        return Recorded(known, router.run(None, known))
    rest = replace(graph, inputs=tuple(missing), specs=missing)
    made, results = first_that_runs(rest, lambda made: router.run(None, known | made))
    return Recorded(known | made, results)


def _sized(spec: Spec | None, sizes: Mapping[Any, int]) -> Spec:
    if isinstance(spec, TensorSpec) and spec.shape:
        return replace(spec, shape=tuple(size and sizes.get(size, size) for size in spec.shape))
    return spec or TensorSpec()


def _known_feeds(router: Router, given: Mapping[str, Any]) -> dict[str, Array]:
    graph, ports = router.graph, {port.name: port for port in router.main.ports}
    dimensions = {size for name in ports for size in _declared(graph, name) if isinstance(size, str)}
    paired = {leaf.name for leaf in leaves(router.signature.arguments) if leaf.complex}
    feeds, maker = {}, Maker()
    for name, value in given.items():
        if name not in ports:
            if name in dimensions and isinstance(value, int) and value >= 0:
                continue
            raise InvalidArgument(
                f"an example has the value or the shape of an input, of {list(ports)}, or the size of a "
                f"dimension, of {sorted(dimensions)}; not {name!r}"
            )
        if isinstance(value, tuple):
            if not all(isinstance(size, int) and size >= 0 for size in value):
                raise InvalidArgument(
                    f"{value} is not a shape. Give the value of {name!r} as a list or an array"
                )
            lacks_pair_axis = name in paired and len(value) < len(_declared(graph, name))
            value = maker.value(name, graph.specs.get(name), value + (2,) * lacks_pair_axis)
        is_whole = name in paired and np.iscomplexobj(value)
        feeds[name] = (complex_admitter(ports[name]) if is_whole else ports[name].admitted)(value)
    return feeds


def _declared(graph: Graph, name: str) -> tuple[Any, ...]:
    return shape_of(graph.specs.get(name)) or ()


def record_steps(router: Router, api: Api, example: Recorded) -> list[Recorded]:
    """A few steps on the example's data: as many as the model takes, since the data may have to change."""
    pairs = {api.inputs[pair.input].name: api.outputs[pair.output].name for pair in api.state}
    data = {port.name: example.feeds[port.name] for port in api.data}
    recurrence, steps = Recurrence(router, pairs), []
    values = recurrence.blank.copy()
    with contextlib.suppress(ArgandError):
        for _ in range(_STEPS):
            recurrence.place(data, values)
            recurrence.begin(values)
            results = router.main.compute(values)
            feeds, values = dict(zip(router.graph.required, values)), recurrence.following(results)
            steps.append(Recorded(feeds, results, is_step=True))
    return steps


def record_resized(router: Router, api: Api, example: Recorded, sizes: Sizes) -> list[Recorded]:
    """The example's data, cut or repeated to other sizes; or nothing, if the model will not have that."""
    feeds = {}
    for port in api.inputs:
        array = example.feeds[port.name]
        shape = [sizes[size] if isinstance(size, str) else size for size in port.shape]
        if math.prod(shape) > max(_MOST_RESIZED, 4 * array.size):
            return []
        feeds[port.name] = np.resize(array, (*shape, *array.shape[len(shape) :]))
    try:
        return [Recorded(feeds, router.run(None, feeds))]
    except ArgandError:
        return []


def marked_if_random(router: Router, call: Recorded) -> Recorded:
    """A model that draws random numbers may yet be told to ignore them."""
    again = router.run(None, call.feeds)
    return replace(call, is_random=difference(again, call.results) > 0)


def dump(calls: Sequence[Recorded], api: Api, output_names: Sequence[str]) -> bytes:
    """The file that the examples read. `example/recording.h` describes it."""
    parts = [np.int64(len(calls)).tobytes()]
    for call in calls:
        results = dict(zip(output_names, call.results))
        parts.append(np.array([call.is_step, call.is_random], np.int64).tobytes())
        parts += [_tensor(port, call.feeds[port.name]) for port in api.inputs]
        parts += [_tensor(port, results[port.name]) for port in api.outputs]
    return b"".join(parts)


def _tensor(port: LibraryPort, array: Array) -> bytes:
    shape = port.shape_of(array)
    head = np.array([*shape, *[0] * (MAX_RANK - len(shape)), array.nbytes], np.int64)
    return head.tobytes() + array.tobytes() + bytes(-array.nbytes % 8)
