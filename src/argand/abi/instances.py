"""What a library made for one node, and calling it: from compiled code, or from Python among NumPy nodes."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from argand.abi import descriptions, records
from argand.abi.descriptions import LibraryNode
from argand.abi.forecasts import Rule, Sample, Samples, forecast
from argand.abi.loaded import address_of, check, interrupts_deferred, made, native, share_log_level, text_at
from argand.abi.records import Offer, Placed, Usage, words_at
from argand.cpu.calls import owed_frame
from argand.cpu.runtime.cores import available_cores
from argand.cpu.runtime.host import host as runtime
from argand.cpu.runtime.workspace import MOST_THREADS, Word
from argand.ops.framework.kernel import BrokenContract, Formal, Mismatch, spread
from argand.program.builder import Decline, Hosting, current
from argand.program.external import Callee, call_out
from argand.program.graph import Value
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.specs import Spec, TensorSpec, dtype_of, shape_of

if TYPE_CHECKING:
    from argand.abi.kernels import LibraryKernel


class Handle:
    """A record of the host's, which `close` frees once this is gone. What it needs is `kept` until then."""

    def __init__(self, address: int, close: str, *kept: object) -> None:
        self.address = address
        # At exit it is left alone, as another thread may still be computing with it.
        weakref.finalize(self, _close, native(close), address, kept).atexit = False


def _close(close: Any, address: int, kept: object) -> None:
    close(address)


class Instance:
    def __init__(self, kernel: LibraryKernel, info: LibraryNode) -> None:
        self.kernel, self.info = kernel, info
        self.description = info.described(with_constants=True)
        self._node = Placed(self.description)
        share_log_level()
        with interrupts_deferred():
            address = made(native("create", 3), kernel.op.address, self._node.address)
        self.handle = Handle(address, "destroy", self._node)
        threads = min(kernel.threads() or available_cores(), MOST_THREADS)
        self._workspace = runtime().workspace(Word.PORTS, 0, 0, threads)
        self._callees: dict[tuple[Any, ...], TypedInstance] = {}
        self._idle: dict[TypedInstance, list[Frame]] = {}

    def __call__(self, *inputs: Array | None) -> tuple[Any, ...]:
        callee = self._typed(inputs)
        idle = self._idle.setdefault(callee, [])
        try:
            frame: Any = owed_frame(callee) or idle.pop()
        except IndexError:
            frame = callee.open()
        arrays: list[Any] = [inputs[at] for at in callee.given]
        given = Placed([word for x in arrays for word in (descriptions.contents(x), x.ndim, *x.shape)])
        with interrupts_deferred():
            native("invoke", 4)(frame.address, self._workspace.ctypes.data, given.address, 0)
        try:
            if failure := frame.record.failure:
                raise BrokenContract(text_at(native("message")(failure)))
            frame.learn()
            return tuple(y and descriptions.array_of(y).copy() for y in frame.outputs())
        finally:
            idle.append(frame)

    def lower(self, *inputs: Value | None) -> tuple[Value | None, ...]:
        if records.Node.at(self._node.address).calls_built_in:
            raise Decline("its kernel calls one of Argand's own operators, through CreateOp")
        callee = self._typed(inputs)
        values: list[Any] = [inputs[at] for at in callee.given]
        shapes, gambles = [x.shape for x in values], current().trace.hosting is Hosting.SESSION
        inferred, results = self._inferred(inputs), []
        wanted = [at for at, is_wanted in enumerate(self.info.node.wanted) if is_wanted]
        for at in wanted:
            promises = [
                [_rule(size, specs, callee.given) for size in shape]
                for specs, outputs in (inferred, (self.info.inputs, self.info.node.declared))
                if (shape := shape_of(outputs[at])) is not None
            ]
            sizes = forecast(shapes, at, promises, callee.samples, self.kernel.samples, gambles)
            results.append((dtypes.from_onnx(callee.usage.offers[at].dtype), sizes))
        outputs = dict(zip(wanted, call_out(callee, values, results)))
        return tuple(map(outputs.get, range(len(self.info.outputs))))

    def _inferred(self, inputs: Sequence[Value | None]) -> tuple[list[Spec | None], Sequence[Spec | None]]:
        """The inputs with a name for each open size, and what the library's inference says of those."""
        specs: list[Spec | None] = [
            None
            if x is None
            else TensorSpec(x.dtype, tuple(n if isinstance(n, int) else str(n) for n in x.shape))
            for x in inputs[: len(self.info.inputs)]
        ]
        try:
            return specs, self.kernel.outputs_of(replace(self.info, inputs=specs))
        except (BrokenContract, Mismatch):
            return specs, [None] * len(self.info.outputs)

    def _typed(self, inputs: Sequence[Any]) -> TypedInstance:
        key = tuple([None if x is None else x.dtype for x in inputs[: len(self.info.inputs)]])
        return self._callees.get(key) or self._callees.setdefault(
            key, TypedInstance(self, inputs[: len(key)])
        )

    def offers(self, inputs: Sequence[Any]) -> Iterator[Offer | int]:
        """A kernel takes a required output for granted, so it gets one even if the node has no use for it."""
        specs, node = self.info.outputs, self.info.node
        if any(dtype_of(spec) is None for spec in specs):
            given = [None if x is None else TensorSpec(x.dtype, _known_sizes(x.shape)) for x in inputs]
            specs = self.kernel.outputs_of(replace(self.info, inputs=given))
        for at, port in enumerate(spread(self.kernel.outputs, len(specs), "outputs")):
            dtype = dtype_of(specs[at] if at < len(specs) else port.pattern.resolve({}))
            offer = Offer(
                dtype=dtypes.to_onnx(dtypes.FLOAT32 if dtype is None else dtype),
                is_roomy=not is_typed(port),
                is_wanted=node.wants(at),
                is_required=node.wants(at) and not port.optional,
            )
            yield offer if node.wants(at) or not port.optional else 0


def is_typed(port: Formal) -> bool:
    return dtype_of(port.pattern.resolve({})) is not None


def _known_sizes(shape: Sequence[Any]) -> tuple[int | None, ...]:
    return tuple(size if isinstance(size, int) else None for size in shape)


def _rule(size: Any, inputs: Sequence[Spec | None], given: Sequence[int]) -> Rule | None:
    """A size that is declared or inferred. A name means something only if an input has it too."""
    if not isinstance(size, str):
        return size
    places = ((place, shape_of(inputs[at]) or ()) for place, at in enumerate(given))
    return next(((place, shape.index(size)) for place, shape in places if size in shape), None)


class TypedInstance(Callee):
    """An instance for inputs of certain dtypes. Those `given` to a call are the ones that are no weights."""

    def __init__(self, instance: Instance, inputs: Sequence[Any]) -> None:
        self.kernel, self.node, self.handle = instance.kernel, instance.description, instance.handle
        operator = instance.info.operator
        self.label = (
            f"{instance.info.node.label} ({f'{operator.domain}::' * bool(operator.domain)}{operator.name})"
        )
        self.given = [
            at for at, x in enumerate(inputs) if x is not None and at not in instance.info.node.constants
        ]
        codes = [0 if x is None else dtypes.to_onnx(dtypes.as_dtype(x.dtype)) for x in inputs]
        offers = list(instance.offers(inputs))
        self.usage = Usage(input_count=len(codes), dtypes=codes, offer_count=len(offers), offers=offers)
        self.samples, self._placed = Samples(), Placed(self.usage)

    def open(self) -> Frame:
        out = ctypes.c_int64()
        status = native("open", 3)(self.handle.address, self._placed.address, ctypes.addressof(out))
        frame = Frame(self, Handle(out.value, "close", self.handle, self._placed))
        check(status)
        return frame


class Frame:
    """A `program.external.Frame`."""

    def __init__(self, callee: TypedInstance, handle: Handle) -> None:
        self._callee, self._handle, self.record = callee, handle, records.Frame.at(handle.address)
        self.address, self.function = handle.address, address_of(native("invoke", 4))

    @property
    def replays(self) -> bool:
        return bool(self.record.replays)

    @replays.setter
    def replays(self, replays: bool) -> None:
        self.record.replays = replays

    def outputs(self) -> list[records.Tensor | None]:
        addresses = words_at(self.record.outputs, self._callee.node.output_count)
        tensors = (address and records.Tensor.at(address) for address in addresses)
        return [tensor if tensor and tensor.tag else None for tensor in tensors]

    def learn(self) -> None:
        if self.record.failure:
            return
        callee = self._callee
        addresses = words_at(self.record.inputs, callee.usage.input_count)
        inputs = tuple(descriptions.sizes_of(records.Tensor.at(addresses[at])) for at in callee.given)
        sample = Sample(inputs, tuple(descriptions.sizes_of(y) if y else None for y in self.outputs()))
        if sample not in callee.samples:
            callee.samples.add(sample)
            callee.kernel.samples.add(sample)
