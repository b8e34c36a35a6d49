"""The engine for a device with its own memory. Arrays stay there until NumPy or the caller needs them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from argand.engine.engine import Engine
from argand.engine.segment import Onward, Planned, Segment
from argand.engine.subject import Subject
from argand.interpret import Interpreter, NodeRunner, owned
from argand.lower import Cut
from argand.model import Node
from argand.ops.framework.device import DeviceCall
from argand.program.backend import Executable, Resident, Work, on_host
from argand.program.builder import Decline

if TYPE_CHECKING:
    from argand.gpu import Device, TorchBackend


class DeviceEngine(Engine):
    """It takes arrays, and PyTorch's tensors wherever they lie. What the device makes stays a tensor."""

    _backend: TorchBackend
    _lone_shapes = 2  # It has no worker, and gains much from fixed sizes.
    _opens_steady_sizes = False  # An open width would cost it cuDNN's layers, and an open length its own FFT.
    _left_on_device: Sequence[str] = ()

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        outputs = self.run_resident(list(map(self._backend.device.adopt, inputs)))
        names = self._subject.outline.outputs
        self._left_on_device = [name for name, y in zip(names, outputs) if isinstance(y, Resident)]
        return [getattr(y, "tensor", y) for y in outputs]

    def run_resident(self, inputs: Sequence[Any]) -> list[Any]:
        """As `run`, with a `Resident` for each tensor."""
        return super().run(inputs)

    def prepare(self, inputs: Sequence[Any]) -> None:
        super().prepare(list(map(self._backend.device.adopt, inputs)))

    def work(self) -> list[Work]:
        leaving = _transfer(self._left_on_device, f"from {self._backend.device}, if the caller wants arrays")
        return [*super().work(), *leaving]

    def _interpret(self, inputs: Sequence[Any]) -> list[Any]:
        return super()._interpret(list(map(on_host, inputs)))

    def _segment(self, cut: Cut, executable: Executable | None) -> Segment:
        return _DeviceSegment(self._subject, cut, executable, self._inner_part, self._backend.device)

    def _inner_part(self, graph: Subject, place: str) -> _Part:
        return _Part(cast(DeviceEngine, self._inner_engine(graph, place)))


class _Part:
    """The engine of a remainder or a subgraph. A subgraph is run by a NumPy kernel, and so gives arrays."""

    def __init__(self, engine: DeviceEngine) -> None:
        self._engine, self.step, self.work = engine, engine.step, engine.work

    @property
    def latest(self) -> Segment | None:
        return self._engine.latest

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        return list(map(on_host, self._engine.run_resident(inputs)))


class _Visit(NamedTuple):
    """Where a node ran last, and what had to be copied there."""

    on_device: bool
    copied: Sequence[str]


class _DeviceSegment(Segment):
    def __init__(
        self,
        subject: Subject,
        cut: Cut,
        executable: Executable | None,
        engine: Callable[[Subject, str], Planned],
        device: Device,
    ) -> None:
        super().__init__(subject, cut, executable, engine)
        self._graph = graph = subject.graph()
        self._device, self.run = device, self._run
        self._kernels = [_device_runner(runner.node, device) for runner in self._nodes]
        self._weight = cache(lambda name: device.weight(graph.constants[name]))
        self._uploaded: Sequence[str] = ()
        self._visits = [_Visit(kernel is not None, ()) for kernel in self._kernels]

    def _run(self, inputs: Sequence[Any]) -> list[Any] | Onward:
        values = {**self._constants, **dict(zip(self._names, inputs))}
        if self._executable:
            self._uploaded = [name for name in self.cut.inputs if not self._device.holds(values[name])]
            values.update(zip(self.cut.outputs, self._executable.run([values[n] for n in self.cut.inputs])))
        downloads: dict[str, Any] = {}
        self._visits = [
            (kernel and self._run_on_device(kernel, values)) or _run_on_host(runner, values, downloads)
            for runner, kernel in zip(self._nodes, self._kernels)
        ]
        if self.rest:
            return Onward(self.rest, [values[name] for name in self._kept])
        outputs = (values[name] for name in self._graph.outputs)
        return [y if fresh else self._owned(y) for y, fresh in zip(outputs, self._fresh)]

    def _owned(self, value: Any) -> Any:
        return self._device.do(value.copy) if isinstance(value, Resident) else owned(value)

    def _run_on_device(self, runner: NodeRunner, values: dict[str, Any]) -> _Visit | None:
        local = {name: values[name] for name in runner.node.inputs if name}
        if not all(map(self._device.can_hold, local.values())):
            return None
        fed = [name for name in local if name in self._names or name not in self._graph.constants]
        uploads = [name for name in fed if not self._device.holds(local[name])]
        local = {n: self._device.upload(x) if n in fed else self._weight(n) for n, x in local.items()}
        try:
            runner.run(local)
        except Decline:
            return None
        values.update({name: local[name] for name in runner.node.outputs})
        return _Visit(True, uploads)

    def work(self) -> list[Work]:
        work = _transfer(self._uploaded, f"to {self._device}")
        work += self._executable.work() if self._executable else []
        for runner, (_, reason), (on_device, copied) in zip(self._nodes, self.cut.interpreted, self._visits):
            work += _transfer(copied, f"{'to' if on_device else 'from'} {self._device}")
            kernel = Work(f"device kernel on {self._device}", [str(runner.node)])
            work.append(kernel if on_device else Work.on_numpy(runner.node, reason))
        for engine in self._inner:
            work += engine.work()
        return work


def _device_runner(node: Node, device: Device) -> NodeRunner | None:
    assert node.call
    if not node.call.operator.device_kernel or node.subgraphs:
        return None
    call = DeviceCall(node.call, partial(device.call, trusted=node.call.built_in))
    return NodeRunner(replace(node, call=call), Interpreter)


def _run_on_host(runner: NodeRunner, values: dict[str, Any], downloads: dict[str, Any]) -> _Visit:
    """What it has to download, later nodes find in `downloads`."""
    reads = dict.fromkeys(filter(None, runner.node.reads))
    new = [name for name in reads if isinstance(values[name], Resident) and name not in downloads]
    downloads.update({name: values[name].to_host() for name in new})
    local = {name: downloads.get(name, values[name]) for name in reads}
    with np.errstate(all="ignore"):
        runner.run(local)
    values.update({name: local[name] for name in runner.node.outputs})
    return _Visit(False, new)


def _transfer(names: Sequence[str], way: str) -> list[Work]:
    return [Work(f"copy {', '.join(map(repr, names))} {way}")] if names else []
