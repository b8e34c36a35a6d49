"""An `OrtCustomOp` as a kernel."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from argand.abi import descriptions
from argand.abi.descriptions import LibraryNode, OperatorName
from argand.abi.forecasts import Samples
from argand.abi.instances import Instance, is_typed
from argand.abi.loaded import call, check, interrupts_deferred, native, text_at
from argand.abi.records import Node, Placed, Port, Shape, words_at
from argand.abi.slots import CUSTOM_OP
from argand.ops.annotations import NodeInfo
from argand.ops.framework.kernel import Choice, Formal, Kernel, Mismatch, OtherTypes, spread
from argand.ops.framework.patterns import Bindings, Element, TensorPattern
from argand.types import dtypes
from argand.types.specs import Spec, TensorSpec, dtype_of

_OPTIONAL, _VARIADIC = 1, 2
_ANY_VERSION = (1 << 31) - 1


class Origin(NamedTuple):
    """How another process finds an operator again: it is the next after `rank` others of its name."""

    library: Path
    domain: bytes
    name: bytes
    rank: int


class CustomOp:
    """A library's `OrtCustomOp`. Only the fields that its version has are read."""

    def __init__(self, address: int, origin: Origin) -> None:
        self.address, self.origin = address, origin
        self.version = ctypes.c_uint32.from_address(address).value
        places = {name: field.place for name, field in CUSTOM_OP.items() if field.since <= self.version}
        self.functions = {name: words_at(address, place + 1)[place] for name, place in places.items()}
        self.name = origin.name.decode(errors="replace")
        self.provider = text_at(self.ask("GetExecutionProviderType")) or "CPUExecutionProvider"
        self.since = self.number("GetStartVersion", default=1)
        self.until = self.number("GetEndVersion", default=_ANY_VERSION)

    def has(self, name: str) -> bool:
        return bool(self.functions.get(name))

    def ask(self, name: str, *arguments: int, default: int = 0) -> int:
        return call(self.functions[name], self.address, *arguments) if self.has(name) else default

    def number(self, name: str, *arguments: int, default: int = 0) -> int:
        """The same, for a function that returns a C int."""
        return ctypes.c_int(self.ask(name, *arguments, default=default)).value

    def ports(self, side: str) -> list[Formal]:
        """For "Input" or "Output"."""
        ports = []
        count = self.ask(f"Get{side}TypeCount")
        for index in range(count):
            code, kind = self.number(f"Get{side}Type", index), self.number(f"Get{side}Characteristic", index)
            element = Element(frozenset({dtypes.from_onnx(code)})) if code else Element()
            port = Formal(str(index), TensorPattern(element), optional=kind == _OPTIONAL)
            if kind == _VARIADIC:
                if index < count - 1:
                    raise ValueError(f"only the last {side.lower()} can be variadic")
                port = self._variadic(side, port, element)
            ports.append(port)
        return ports

    def _variadic(self, side: str, port: Formal, element: Element) -> Formal:
        if self.number(f"GetVariadic{side}Homogeneity"):
            element = replace(element, variable=TypeVar(side))
        least = self.number(f"GetVariadic{side}MinArity")
        return replace(port, pattern=TensorPattern(element), variadic=True, least=least)

    def inferred(self, info: LibraryNode) -> dict[int, TensorSpec]:
        """What its own inference says, by output."""
        if not self.has("InferOutputShapeFn"):
            return {}
        placed = Placed(info.described(with_constants=False))
        node = Node.at(placed.address)
        inputs = list(map(Port.at, words_at(node.inputs, node.input_count)))
        outputs = list(map(Port.at, words_at(node.outputs, node.output_count)))
        try:
            with interrupts_deferred():
                check(
                    native("ask", 5)(self.functions["InferOutputShapeFn"], self.address, node.address, 0, 0)
                )
            said = {at: Shape.at(port.inferred) for at, port in enumerate(outputs) if port.inferred}
            return {at: descriptions.spec_of(shape) for at, shape in said.items()}
        finally:
            for port in inputs + outputs:
                native("free")(port.inferred)


class LibraryKernel(Kernel):
    """It takes any attributes, since only the library knows which it reads."""

    def __init__(
        self, op: CustomOp, place: str, threads: Callable[[], int], entries: Mapping[bytes, bytes]
    ) -> None:
        super().__init__(Instance, place, op.ports("Input"), op.ports("Output"), returns_tuple=True)
        self.op, self.threads, self.entries, self.samples = op, threads, entries, Samples()
        self.operator = OperatorName(op.origin.domain.decode(), op.name, max(op.since, 1), op.version)

    def __str__(self) -> str:
        return Kernel.__str__(Kernel(Instance, "", self.inputs, self.outputs, len(self.outputs) > 1))

    def convert(self, given: Mapping[str, Any], bindings: Bindings) -> dict[str, Any]:
        return dict(given)

    def match(
        self, inputs: Mapping[int, Spec | None], attributes: Mapping[str, Any], node: NodeInfo, strict: bool
    ) -> Choice:
        if node.version > self.op.until:
            raise OtherTypes(f"it ends at version {self.op.until}, and the model imports {node.version}")
        choice = super().match(inputs, attributes, node, strict)
        specs = [inputs.get(position) for position in range(max(inputs, default=-1) + 1)]
        info = LibraryNode(self.operator, node, choice.attributes, specs, choice.outputs, self.entries)
        # A library's inference indexes shapes without a look at their rank, so it waits for a known one.
        ranked = all(isinstance(spec, TensorSpec) and spec.shape is not None for spec in inputs.values())
        typed = all(dtype_of(spec) is not None for spec in inputs.values())
        if typed and (ranked or not self.op.has("InferOutputShapeFn")):
            info = replace(info, outputs=self.outputs_of(info))
        return Choice(self, {"info": info}, tuple(info.outputs))

    def prepare(self, attributes: Mapping[str, Any]) -> Callable[..., Any]:
        return Instance(self, attributes["info"])

    def outputs_of(self, info: LibraryNode) -> list[Spec | None]:
        """A dtype comes from the kernel, the model, the inference or the untyped inputs, in that order."""
        said = self.op.inferred(info)
        ports = spread(self.inputs, len(info.inputs), "inputs")
        shared = {dtype_of(spec) for port, spec in zip(ports, info.inputs) if spec and not is_typed(port)}
        outputs: list[Spec | None] = []
        for position, promised in enumerate(info.outputs):
            inferred = said.get(position, TensorSpec())
            options = [dtype_of(promised), inferred.dtype, *(shared if len(shared) == 1 else ())]
            dtype = next((option for option in options if option is not None), None)
            if dtype is None and info.node.wanted[position]:
                raise Mismatch(
                    f"nothing tells the type of {info.node.output_label(position)}. "
                    "Declare it in the model's value_info, or give the operator an InferOutputShape"
                )
            outputs.append(TensorSpec(dtype, inferred.shape))
        return outputs
