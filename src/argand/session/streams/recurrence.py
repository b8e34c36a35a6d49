"""How a model's state goes round: what all the streams of a session share."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from argand.cpu.donation import Held
from argand.model.donation import donatable
from argand.model.signature import Constant, Group, Signature, Tree, leaves
from argand.model.state import checked_pairs, find_pairs, opening_shape
from argand.session.core.calling import Caller
from argand.session.core.feeds import Feeds
from argand.session.core.ports import Misfit, Port
from argand.session.core.routes import Route, Router
from argand.types import dtypes, tensors
from argand.types.errors import InvalidArgument
from argand.types.specs import MapSpec, OptionalSpec, SequenceSpec, TensorSpec


class Recurrence:
    """A step's values are a list, in the order of the route's inputs. State that has not begun is `None`."""

    def __init__(self, router: Router, state: Mapping[str, str] | None) -> None:
        self.router = router
        graph, signature = router.graph, router.signature
        stateful = (node for node in graph.walk() if node.call and node.call.stateful)
        self.stateful: dict[object, str] = {
            node.call: f"{at}:{node.operator_name}" for at, node in enumerate(stateful)
        }
        """The key under which each custom operator's `State` is kept."""
        recorded = {pair.input: pair for pair in signature.state}
        if state is not None:
            pairs = {pair.input: pair.output for pair in signature.buffers} | checked_pairs(graph, state)
        elif recorded:
            pairs = {name: pair.output for name, pair in recorded.items()}
        else:
            pairs = find_pairs(graph, optional=bool(self.stateful))
        self.pairs = pairs = checked_pairs(graph, pairs)
        self.route = router.donating(donatable(graph, pairs))
        self._initial = {name: pair.initial for name, pair in recorded.items() if pair.initial is not None}

        ports, outputs = self.route.ports, self.route.outputs
        self.places = {port.name: at for at, port in enumerate(ports)}
        self.blank: list[Any] = [None] * len(ports)
        self.data = [(at, port) for at, port in enumerate(ports) if port.name not in pairs]
        self.carried = [
            (at, port, outputs.index(pairs[port.name])) for at, port in enumerate(ports) if port.name in pairs
        ]
        self.shown = [at for at, name in enumerate(outputs) if name not in pairs.values()]
        self.complex = {leaf.name for leaf in leaves(signature.arguments) if leaf.complex}
        self.complex |= {name for name, pair in recorded.items() if pair.complex}
        self.data_feeds = Feeds((port for _, port in self.data), (), signature)
        self.state_feeds = Feeds((port for _, port, _ in self.carried), (), signature)
        self.caller = Caller(without_state(signature, pairs), ports, outputs)

    def place(self, feeds: Any, values: list[Any]) -> None:
        """Put a flat feed in its places among a step's values."""
        if type(feeds) is dict and len(feeds) == len(self.data):
            for at, port in self.data:
                if not port.takes(value := feeds.get(port.name)):
                    break
                values[at] = value
            else:
                return
        if isinstance(feeds, Mapping) and (state := [name for name in feeds if name in self.pairs]):
            raise InvalidArgument(
                f"input {state[0]!r} is state, which the stream feeds. Set it through .state"
            )
        flat = self.data_feeds.complete(feeds)
        for at, port in self.data:
            values[at] = port.admitted(flat.get(port.name))

    def selection(self, names: Iterable[str]) -> tuple[Route, list[int]]:
        """The route of a step that gives these outputs or inner tensors, and their places in its results."""
        outputs, picks = self.router.selection(names)
        asked = outputs if picks is None else [outputs[at] for at in picks]
        route = self.route
        if outputs is not route.outputs:
            inner = (name for name in outputs if name not in route.outputs)
            route = self.router.route((*route.outputs, *inner))
        return route, [route.outputs.index(name) for name in asked]

    def begin(self, values: list[Any]) -> None:
        """Give its first value to each state that has none, in the shape that the other inputs imply."""
        fed = {port.name: tuple(x.shape) for port, x in zip(self.route.ports, values) if tensors.is_tensor(x)}
        for at, port, _ in self.carried:
            if values[at] is None:
                values[at] = port.admitted(self._first(port.name, fed))

    def following(self, results: Sequence[Any]) -> list[Any]:
        """The values of the next step, as far as this one's results give them."""
        values = self.blank.copy()
        for at, port, source in self.carried:
            value = results[source]
            fits = port.takes(value) or (type(value) is Held and port.takes(np.asarray(value)))
            values[at] = value if fits else self._admitted(port, value)
        return values

    def recovered(self, name: str, value: Any) -> Any:
        """A state with each NaN and infinity at its first value again; the same object, if it has none."""
        array = tensors.to_host(value)
        if not isinstance(array, np.ndarray) or not (dtypes.is_float(array.dtype) or array.dtype.kind == "c"):
            return value
        first = self._initial.get(name)
        first = first if first is not None and first.shape == array.shape else np.zeros((), array.dtype)
        sound = np.isfinite(array) | (array == first)
        return value if sound.all() else np.where(sound, array, first)

    def _admitted(self, port: Port, value: Any) -> Any:
        try:
            return port.admitted(value)
        except Misfit as error:
            raise InvalidArgument(
                f"output {self.pairs[port.name]!r} cannot be the next state: {error}"
            ) from None

    def _first(self, name: str, fed: Mapping[str, tuple[int, ...]]) -> Any:
        if name in self._initial:
            return self._initial[name]
        graph = self.router.graph
        match graph.specs.get(name):
            case OptionalSpec():
                return None
            case SequenceSpec():
                return []
            case MapSpec():
                return {}
            case TensorSpec(dtype) if dtype is not None:
                if (shape := opening_shape(graph, name, self.pairs[name], fed)) is not None:
                    return tensors.zeros(shape, dtype)
        raise InvalidArgument(
            f"the model does not say what shape state {name!r} ({graph.specs.get(name) or 'any type'}) "
            f"starts with. Set it first, as in stream.state = {{{name!r}: np.zeros(...)}}"
        )


def without_state(signature: Signature, pairs: Mapping[str, str]) -> Signature:
    def kept(arguments: Mapping[str, Tree]) -> dict[str, Tree]:
        return {name: rest for name, tree in arguments.items() if (rest := _without(tree, pairs))}

    result = _without(signature.result, set(pairs.values())) or Constant()
    remaining = list(leaves(result))
    if len(remaining) == 1:
        result = remaining[0]
    elif isinstance(result, Group) and result.kind == "tuple" and len(result.entries) == 1:
        result = result.entries[0]
    return Signature(kept(signature.positional), kept(signature.keyword), result)


def _without(tree: Tree, names: Collection[str]) -> Tree | None:
    """A tree less these leaves; `None` if they were all its leaves."""
    held = [leaf.name in names for leaf in leaves(tree)]
    if held and all(held):
        return None
    if not isinstance(tree, Group):
        return tree
    entries = {key: rest for key, entry in tree.entries.items() if (rest := _without(entry, names))}
    return replace(
        tree, entries=dict(enumerate(entries.values())) if tree.kind in ("list", "tuple") else entries
    )
