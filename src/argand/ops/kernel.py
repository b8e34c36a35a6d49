"""A kernel: a NumPy function, and the schema that its signature spells."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from argand.ops.annotations import NodeInfo
from argand.ops.attributes import Converter, converter_of
from argand.ops.patterns import Bindings, Pattern, pattern_of, without_none
from argand.types.specs import Spec, dtype_of

REQUIRED = inspect.Parameter.empty


class Mismatch(Exception):
    """Why a kernel does not suit a node."""


@dataclass(frozen=True)
class Port:
    """An input or an output. A variadic one stands for any number, at the end."""

    name: str
    pattern: Pattern
    optional: bool = False
    variadic: bool = False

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


class Kernel:
    """Positional parameters are inputs, keyword-only ones are attributes, and the result is the outputs."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.place = f"{Path(function.__code__.co_filename).name}:{function.__code__.co_firstlineno}"
        self.inputs: list[Port] = []
        self.attributes: dict[str, Attribute] = {}
        self.node_parameter: str | None = None
        hints = typing.get_type_hints(function)
        for name, parameter in [*inspect.signature(function).parameters.items(), ("return", None)]:
            try:
                if name not in hints:
                    raise TypeError("it has no annotation")
                if parameter is None:
                    self.returns_tuple = typing.get_origin(hints[name]) is tuple
                    self.outputs = _output_ports(hints[name])
                else:
                    self._add_parameter(parameter, hints[name])
            except TypeError as error:
                part = "the result" if parameter is None else f"parameter '{name}'"
                raise TypeError(f"{function.__name__} ({self.place}), {part}: {error}") from None

    def _add_parameter(self, parameter: inspect.Parameter, hint: Any) -> None:
        hint, nullable = without_none(hint)
        if parameter.kind is parameter.VAR_KEYWORD:
            raise TypeError("name each attribute, rather than take them all")
        if parameter.kind is not parameter.KEYWORD_ONLY:
            variadic = parameter.kind is parameter.VAR_POSITIONAL
            self.inputs.append(Port(parameter.name, pattern_of(hint), nullable, variadic))
        elif hint is NodeInfo:
            self.node_parameter = parameter.name
        else:
            self.attributes[parameter.name] = Attribute(converter_of(hint), parameter.default)

    def __str__(self) -> str:
        outputs = ", ".join(map(str, self.outputs))
        return f"({', '.join(map(str, self.inputs))}) -> {f'({outputs})' if self.returns_tuple else outputs}"

    def match(
        self, inputs: Mapping[int, Spec | None], attributes: Mapping[str, Any], node: NodeInfo
    ) -> Choice:
        """Fit the kernel to a node, given the types of the inputs that the node has, by position."""
        bindings: Bindings = {}
        count = max(inputs, default=-1) + 1
        for position, port in enumerate(_spread(self.inputs, count, "inputs")):
            if position not in inputs:
                if not port.optional:
                    raise Mismatch(f"input '{port.name}' is missing")
            elif not port.pattern.match(inputs[position], bindings):
                implied = port.pattern.resolve(bindings)
                wanted = port.pattern if dtype_of(implied) is None else implied
                raise Mismatch(f"input '{port.name}' is {inputs[position]}, and should be {wanted}")
        converted = self._convert(attributes, bindings)
        if self.node_parameter:
            converted[self.node_parameter] = node
        ports = _spread(self.outputs, len(node.wanted), "outputs")[: len(node.wanted)]
        for port, declared in zip(ports, node.declared):
            port.pattern.match(declared, bindings)  # Settles a variable that only outputs use.
        return Choice(self, converted, tuple(port.pattern.resolve(bindings) for port in ports))

    def _convert(self, given: Mapping[str, Any], bindings: Bindings) -> dict[str, Any]:
        if unknown := given.keys() - self.attributes.keys():
            known = ", ".join(self.attributes) or "none"
            raise Mismatch(f"there is no attribute '{min(unknown)}' (it has: {known})")
        converted = {}
        for name, attribute in self.attributes.items():
            value = given.get(name, attribute.default)
            if value is REQUIRED:
                raise Mismatch(f"attribute '{name}' is missing")
            try:
                converted[name] = None if value is None else attribute.convert(value, bindings)
            except ValueError as error:
                raise Mismatch(f"attribute '{name}' is {value!r:.60}, and should be {error}") from None
        return converted

    def arguments(self, inputs: Sequence[Any]) -> list[Any]:
        """A node's inputs, with `None` for each optional one that it leaves off the end."""
        fixed = sum(not port.variadic for port in self.inputs)
        return [*inputs, *[None] * (fixed - len(inputs))]


def _output_ports(hint: Any) -> list[Port]:
    members = typing.get_args(hint) if typing.get_origin(hint) is tuple else (hint,)
    variadic = members[-1:] == (...,)
    pairs = [without_none(member) for member in members if member is not ...]
    return [
        Port(str(at), pattern_of(member), nullable, variadic) for at, (member, nullable) in enumerate(pairs)
    ]


def _spread(ports: list[Port], count: int, what: str) -> list[Port]:
    """A port for each of `count` positions, and for the fixed ones beyond them."""
    if ports and ports[-1].variadic:
        return ports[:-1] + ports[-1:] * (count - len(ports) + 1)
    if count > len(ports):
        raise Mismatch(f"the node has {count} {what}, and the most is {len(ports)}")
    return ports
