"""A kernel: what computes an operator for some types, and how it is fitted to a node."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from argand.ops.annotations import NodeInfo
from argand.ops.framework.attributes import Converter, as_keywords
from argand.ops.framework.patterns import Bindings, Pattern, TensorPattern
from argand.types.specs import Spec, TensorSpec, dtype_of

REQUIRED = inspect.Parameter.empty


class Mismatch(Exception):
    """Why a kernel does not suit a node."""


class OtherTypes(Mismatch):
    """The node has the kernel's form, but other types or attribute values. Another kernel may be meant."""


class BrokenContract(Exception):
    """A kernel or a rule did something that its operator's definition rules out."""


@dataclass(frozen=True)
class Formal:
    """ONNX's formal parameter: an input or an output. A variadic one is last, and is `least` or more."""

    name: str
    pattern: Pattern
    optional: bool = False
    variadic: bool = False
    least: int = 0

    def __str__(self) -> str:
        return f"{self.pattern}{'...' if self.variadic else '?' if self.optional else ''}"


@dataclass(frozen=True)
class Attribute:
    convert: Converter
    default: Any


@dataclass(frozen=True)
class Choice:
    """A kernel that suits a node, with the node's attributes as the kernel takes them."""

    kernel: Kernel
    attributes: dict[str, Any]
    outputs: tuple[Spec | None, ...]
    """The types that the signature promises, for each output that the node lists."""


@dataclass(eq=False)
class Kernel:
    function: Callable[..., Any]
    """A function of the inputs and attributes, or a class whose instances are such functions."""
    place: str
    inputs: list[Formal] = field(default_factory=list)
    outputs: list[Formal] = field(default_factory=list)
    returns_tuple: bool = False
    record: type | None = None
    """The `NamedTuple` that it returns, if it does."""
    attributes: dict[str, Attribute] = field(default_factory=dict)
    other_attributes: Converter | None = None
    """For `**attributes`, which takes all that have no parameter of their own."""
    node_parameter: str | None = None
    state_parameter: str | None = None
    set_up_parameters: frozenset[str] | None = None
    """For a class, the keywords that go to its constructor."""
    sets_up_others: bool = False
    """Whether the other attributes go there too."""

    def __str__(self) -> str:
        outputs = ", ".join(map(str, self.outputs))
        return f"({', '.join(map(str, self.inputs))}) -> {f'({outputs})' if self.returns_tuple else outputs}"

    def match(
        self, inputs: Mapping[int, Spec | None], attributes: Mapping[str, Any], node: NodeInfo, strict: bool
    ) -> Choice:
        """Fit the kernel to a node, given the types of the inputs that the node has, by position.

        If `strict`, the output types that the model declares are binding. If not, they may be stale.
        """
        bindings: Bindings = {}
        for position, port in enumerate(spread(self.inputs, max(inputs, default=-1) + 1, "inputs")):
            if position not in inputs:
                if not port.optional:
                    raise Mismatch(f"input '{port.name}' is missing")
            elif not port.pattern.match(inputs[position], bindings):
                wanted = _described(port, bindings)
                raise OtherTypes(f"input '{port.name}' is {inputs[position]}, and should be {wanted}")
        converted = self.convert(attributes, bindings)
        if self.node_parameter:
            converted[self.node_parameter] = node
        return Choice(self, converted, self._promised(node, bindings, strict))

    def convert(self, given: Mapping[str, Any], bindings: Bindings) -> dict[str, Any]:
        """Values are tried before names, so that a node meant for another kernel is passed on to it."""
        converters = {name: attribute.convert for name, attribute in self.attributes.items()}
        if given.keys() - converters.keys():
            given = as_keywords(given)
            if self.other_attributes:
                others = [name for name in given if name not in (self.node_parameter, self.state_parameter)]
                converters = dict.fromkeys(others, self.other_attributes) | converters
        converted = {}
        for name, convert in converters.items():
            if (value := given[name] if name in given else self.attributes[name].default) is REQUIRED:
                continue
            try:
                converted[name] = None if value is None else convert(value, bindings)
            except ValueError as error:
                raise OtherTypes(f"attribute '{name}' is {value!r:.60}, and should be {error}") from None
        if unknown := given.keys() - converters.keys():
            known = ", ".join(self.attributes) or "none"
            raise Mismatch(f"there is no attribute '{min(unknown)}' (it has: {known})")
        if missing := [name for name in converters if name not in converted]:
            raise Mismatch(f"attribute '{missing[0]}' is missing")
        return converted

    def _promised(self, node: NodeInfo, bindings: Bindings, strict: bool) -> tuple[Spec | None, ...]:
        ports = spread(self.outputs, len(node.wanted), "outputs")[: len(node.wanted)]
        for position, (port, declared) in enumerate(zip(ports, node.declared)):
            # Matching also settles a variable that only outputs use.
            if not port.pattern.match(declared, bindings) and strict:
                given = _described(port, bindings)
                raise OtherTypes(
                    f"{node.output_label(position)} is declared {declared}, and it gives {given}"
                )
        promised = [port.pattern.resolve(bindings) for port in ports]
        for position, declared in enumerate(node.declared if strict else ()):
            if (dtype := dtype_of(declared)) is not None:
                promised[position] = TensorSpec(dtype)
        return tuple(promised)

    def is_narrower(self, other: Kernel) -> bool:
        """Whether its inputs take only dtypes that the other's take too, and not all of those."""
        own, others = _accepted(self.inputs), _accepted(other.inputs)
        return len(own) == len(others) and own != others and all(map(frozenset.issubset, own, others))

    def prepare(self, attributes: Mapping[str, Any]) -> Callable[..., Any]:
        """A function of the inputs alone, for one node. This is where a class is set up."""
        function, keywords = self.function, dict(attributes)
        if self.set_up_parameters is not None:
            named = {*self.attributes, self.node_parameter}
            early = [
                name
                for name in keywords
                if (name in self.set_up_parameters if name in named else self.sets_up_others)
            ]
            function = function(**{name: keywords.pop(name) for name in early})
        return partial(function, **keywords)

    def packed(self, outputs: Sequence[Any]) -> Any:
        """The outputs in the form that the function returns them in."""
        if not self.returns_tuple:
            return outputs[0]
        return self.record(*outputs) if self.record else tuple(outputs)

    @cached_property
    def fixed_inputs(self) -> int:
        return sum(not port.variadic for port in self.inputs)

    def arguments(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """A node's inputs, with `None` for each optional one that it leaves off the end."""
        missing = self.fixed_inputs - len(inputs)
        if missing < 0 and self.fixed_inputs == len(self.inputs):
            return inputs[:missing]  # A node may end its list with empty names.
        return [*inputs, *[None] * missing] if missing > 0 else inputs


def spread(ports: list[Formal], count: int, what: str) -> list[Formal]:
    """A port for each of `count` positions, and for the fixed ones beyond them."""
    if ports and ports[-1].variadic:
        fixed, least = len(ports) - 1, ports[-1].least
        if least and count < fixed + least:
            raise Mismatch(f"the node has {count} {what}, and the least is {fixed + least}")
        return ports[:-1] + ports[-1:] * (count - fixed)
    if count > len(ports):
        raise Mismatch(f"the node has {count} {what}, and the most is {len(ports)}")
    return ports


def _described(port: Formal, bindings: Bindings) -> object:
    if dtype_of(implied := port.pattern.resolve(bindings)) is not None:
        return implied
    if isinstance(port.pattern, TensorPattern):
        return port.pattern.element.spelt_out()
    return port.pattern


def _accepted(ports: list[Formal]) -> list[frozenset[Any]]:
    return [port.pattern.element.allowed for port in ports if isinstance(port.pattern, TensorPattern)]
