"""An `OrtCustomOp` as a kernel."""

from __future__ import annotations

import contextlib
import ctypes
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from argand.abi import table
from argand.abi.nodes import Attribute, KernelInfo, OperatorName, ShapeInferContext
from argand.abi.runs import KernelContext, Output
from argand.abi.stubs import call, interrupts_deferred, text_at
from argand.abi.tensors import Tensor
from argand.ops.annotations import NodeInfo
from argand.ops.framework.kernel import BrokenContract, Choice, Formal, Kernel, Mismatch, OtherTypes, spread
from argand.ops.framework.patterns import Bindings, Element, TensorPattern
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.specs import Spec, TensorSpec, dtype_of

# The fields of OrtCustomOp after its version, in order, under the version that added them.
_FIELDS = {
    1: "CreateKernel GetName GetExecutionProviderType GetInputType GetInputTypeCount GetOutputType "
    "GetOutputTypeCount KernelCompute KernelDestroy",
    8: "GetInputCharacteristic GetOutputCharacteristic",
    13: "GetInputMemoryType",
    14: "GetVariadicInputMinArity GetVariadicInputHomogeneity GetVariadicOutputMinArity "
    "GetVariadicOutputHomogeneity",
    16: "CreateKernelV2 KernelComputeV2",
    17: "InferOutputShapeFn GetStartVersion GetEndVersion",
}
_OPTIONAL, _VARIADIC = 1, 2
_ANY_VERSION = (1 << 31) - 1


class CustomOp:
    """A library's `OrtCustomOp`. Only the fields that its version has are read."""

    def __init__(self, address: int) -> None:
        self.address, self.version = address, ctypes.c_uint32.from_address(address).value
        names = [name for since, group in _FIELDS.items() if since <= self.version for name in group.split()]
        self.functions = dict(zip(names, table.items_at(address + 8, len(names), ctypes.c_size_t)))
        self.name = text_at(self.ask("GetName"))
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


class LibraryKernel(Kernel):
    """It takes any attributes, since only the library knows which it reads."""

    def __init__(
        self,
        op: CustomOp,
        domain: str,
        place: str,
        threads: Callable[[], int],
        entries: Mapping[bytes, bytes],
    ) -> None:
        super().__init__(_Instance, place, op.ports("Input"), op.ports("Output"), returns_tuple=True)
        self.op, self.threads, self.entries = op, threads, entries
        self.operator = OperatorName(domain, op.name, max(op.since, 1))

    def __str__(self) -> str:
        return Kernel.__str__(Kernel(_Instance, "", self.inputs, self.outputs, len(self.outputs) > 1))

    def convert(self, given: Mapping[str, Any], bindings: Bindings) -> dict[str, Any]:
        return {name: Attribute(name, value, self.op.version) for name, value in given.items()}

    def match(
        self, inputs: Mapping[int, Spec | None], attributes: Mapping[str, Any], node: NodeInfo, strict: bool
    ) -> Choice:
        if node.version > self.op.until:
            raise OtherTypes(f"it ends at version {self.op.until}, and the model imports {node.version}")
        choice = super().match(inputs, attributes, node, strict)
        specs = [inputs.get(position) for position in range(max(inputs, default=-1) + 1)]
        info = KernelInfo(self.operator, node, choice.attributes, specs, choice.outputs, self.entries)
        # A library's inference indexes shapes without a look at their rank, so it waits for a known one.
        ranked = all(isinstance(spec, TensorSpec) and spec.shape is not None for spec in inputs.values())
        typed = all(dtype_of(spec) is not None for spec in inputs.values())
        if typed and (ranked or not self.op.has("InferOutputShapeFn")):
            info.outputs = self.outputs_of(info)
        return Choice(self, {"info": info}, tuple(info.outputs))

    def prepare(self, attributes: Mapping[str, Any]) -> Callable[..., Any]:
        return _Instance(self, attributes["info"])

    def outputs_of(self, info: KernelInfo) -> list[Spec | None]:
        """A dtype comes from the kernel, the model, the inference or the untyped inputs, in that order."""
        context = ShapeInferContext(info.operator, info.node, info.attributes, info.inputs, info.outputs)
        with interrupts_deferred():
            table.check(self.op.ask("InferOutputShapeFn", context.lent()))
        ports = spread(self.inputs, len(info.inputs), "inputs")
        shared = {dtype_of(spec) for port, spec in zip(ports, info.inputs) if spec and not _is_typed(port)}
        outputs: list[Spec | None] = []
        for position, promised in enumerate(info.outputs):
            inferred = context.inferred.get(position, TensorSpec())
            options = [dtype_of(promised), inferred.dtype, *(shared if len(shared) == 1 else ())]
            dtype = next((option for option in options if option is not None), None)
            if dtype is None and info.node.wanted[position]:
                raise Mismatch(
                    f"nothing tells the type of {info.node.output_label(position)}. "
                    "Declare it in the model's value_info, or give the operator an InferOutputShape"
                )
            outputs.append(TensorSpec(dtype, inferred.shape))
        return outputs


def _is_typed(port: Formal) -> bool:
    return dtype_of(port.pattern.resolve({})) is not None


class _Instance:
    """What a library made for one node."""

    def __init__(self, kernel: LibraryKernel, info: KernelInfo) -> None:
        self._kernel, self._info, op = kernel, info, kernel.op
        self._offers: dict[tuple[Any, ...], list[Output | None]] = {}
        with interrupts_deferred():
            if op.has("CreateKernelV2") and not op.has("CreateKernel"):
                made = ctypes.c_size_t()
                table.check(op.ask("CreateKernelV2", table.api(), info.lent(), ctypes.addressof(made)))
                self._state = made.value
            else:
                self._state = op.ask("CreateKernel", table.api(), info.lent())
        # At exit it is left alone, as another thread may still be computing with it.
        weakref.finalize(self, _destroy, op, self._state, info).atexit = False

    def __call__(self, *inputs: Array | None) -> tuple[Any, ...]:
        tensors = [None if array is None else self._tensor(at, array) for at, array in enumerate(inputs)]
        while tensors and tensors[-1] is None:
            tensors.pop()
        count, op = len(self._info.outputs), self._kernel.op
        context = KernelContext(tensors, count, self._offered(tensors), self._kernel.threads)
        with interrupts_deferred():
            if op.has("KernelComputeV2"):
                table.check(call(op.functions["KernelComputeV2"], self._state, context.lent()))
            else:
                call(op.functions["KernelCompute"], self._state, context.lent())
        return tuple(context.results[at].result() if at in context.results else None for at in range(count))

    def _tensor(self, position: int, array: Array) -> Tensor:
        weight = self._info.node.constants.get(position)
        same = weight is not None and (weight.ctypes.data, weight.shape) == (array.ctypes.data, array.shape)
        return self._info.constant(position) if same else Tensor.holding(array)

    def _offered(self, tensors: Sequence[Tensor | None]) -> list[Output | None]:
        key = tuple([tensor and tensor.array.dtype for tensor in tensors])
        if key not in self._offers:
            specs = self._info.outputs
            if any(dtype_of(spec) is None for spec in specs):
                inputs = [TensorSpec(x.array.dtype, x.array.shape) if x else None for x in tensors]
                specs = self._kernel.outputs_of(replace(self._info, inputs=inputs))
            ports = spread(self._kernel.outputs, len(specs), "outputs")
            self._offers[key] = [self._offer(at, port, specs) for at, port in enumerate(ports)]
        return self._offers[key]

    def _offer(self, position: int, port: Formal, specs: Sequence[Spec | None]) -> Output | None:
        """A kernel takes a required output for granted, so it gets one even if the node has no use for it."""
        if port.optional and not self._info.node.wants(position):
            return None
        dtype = dtype_of(specs[position] if position < len(specs) else port.pattern.resolve({}))
        return Output(dtypes.FLOAT32 if dtype is None else dtype, _is_typed(port))


def _destroy(op: CustomOp, state: int, info: KernelInfo) -> None:
    """`info` is here to outlive the kernel, which may hold on to it."""
    with contextlib.suppress(BrokenContract):
        if op.has("KernelDestroy"):
            call(op.functions["KernelDestroy"], state)
