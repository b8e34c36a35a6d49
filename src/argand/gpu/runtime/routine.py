"""Carrying out a schedule. The host checks sizes, finds each buffer its memory, and steers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor

from argand.gpu import ir
from argand.gpu.kernels import Entry, Source
from argand.gpu.run import Run, Watch
from argand.gpu.runtime.cuda import CudaKernels
from argand.gpu.runtime.emulator import EmulatedKernels
from argand.gpu.tensors import copied, working_dtype
from argand.program.backend import Work
from argand.program.graph import Array
from argand.schedule.ir import (
    Action,
    Assign,
    Branch,
    Buffer,
    Expr,
    Launch,
    Load,
    Position,
    Repeat,
    Schedule,
    Verify,
    extent_of,
    parts,
    walk,
)
from argand.types import dims, interrupt

_Deed = Callable[[Run], Any]

_MOST_ELEMENTS = 1 << 59
"""PyTorch refuses so many as too large for memory, and more as no number."""


class Kernels(Protocol):
    def launch(self, entry: Entry, blocks: int, tensors: Sequence[Tensor], sizes: Sequence[int]) -> None:
        """Start a kernel on the flag and its buffers, and on the values of its symbols."""


class IdleKernels:
    """For PyTorch's `meta` device, whose tensors have no contents."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def launch(self, entry: Entry, blocks: int, tensors: Sequence[Tensor], sizes: Sequence[int]) -> None:
        pass


def _loaded(source: Source, device: torch.device) -> Kernels:
    if device.type == "cuda":
        return CudaKernels(source, device)
    return EmulatedKernels(source) if device.type == "cpu" else IdleKernels(source)


class ScheduleRoutine:
    """A schedule that is ready to run. Each buffer is let go after its last use."""

    def __init__(self, schedule: Schedule, device: torch.device, watched: Watch) -> None:
        self._schedule, self._watched = schedule, watched
        actions = list(walk(schedule.actions))
        launches = [action for action in actions if isinstance(action, Launch)]
        self.source = Source([each.kernel for each in launches if isinstance(each.kernel, ir.Grid)])
        self._kernels = _loaded(self.source, device)
        self._no_flag = torch.empty(0, dtype=torch.bool, device=device)
        self._poisons = device.type == "cpu"
        self._uses = Counter(buffer for action in actions for buffer in _buffers(action))
        self.constants: dict[Any, Array] = {x: x.contents for x in self._uses if x.contents is not None}
        self._uses.update([*self.constants, *(port.buffer for port in schedule.inputs + schedule.outputs)])
        self._body = self._prepared(schedule.actions)[0]
        self.work: dict[Any, Work] = {
            x: Work(_label(x.kernel), list(filter(None, x.origins))) for x in launches
        }
        self.calls_cufft = any(isinstance(x.kernel, ir.Call) and x.kernel.name == "FFT" for x in launches)
        self.reads_data = any(isinstance(x, Assign | Branch) or getattr(x, "proceed", None) for x in actions)

    def __call__(self, run: Run, inputs: Sequence[Tensor]) -> list[Tensor]:
        run.tensors.update({port.buffer: x.contiguous() for port, x in zip(self._schedule.inputs, inputs)})
        self._body(run)
        ports = self._schedule.outputs
        return [self._memory(run, port.buffer).view(run.sizes(port.shape)) for port in ports]

    def _prepared(self, actions: Sequence[Action]) -> tuple[_Deed, Counter[Buffer]]:
        """What carries out the actions, and how often they use each buffer that outlives them."""
        deeds: list[tuple[_Deed, list[Buffer]]] = []
        alive: Counter[Buffer] = Counter()
        for action in actions:
            inner = [self._prepared(block) for block in _blocks(action)]
            uses = sum((uses for _, uses in inner), Counter(_buffers(action)))
            alive.update(uses)
            finished = [buffer for buffer in uses if alive[buffer] == self._uses[buffer]]
            deeds.append((self._deed(action, *(deed for deed, _ in inner)), finished))
            for buffer in finished:
                del alive[buffer]

        def perform(run: Run) -> None:
            for deed, finished in deeds:
                deed(run)
                for buffer in finished:
                    run.tensors.pop(buffer, None)
            run.steps += len(deeds)

        return perform, alive

    def _deed(self, action: Action, *blocks: _Deed) -> _Deed:
        match action:
            case Launch(ir.Grid() as grid):
                return self._watched(action, partial(self._launch, self.source.entries[grid], grid.blocks))
            case Launch(ir.Call() as call):
                return self._watched(action, partial(self._call, call))
            case Verify(check):
                return lambda run: run.check(check)
            case Assign(symbol, value):
                return lambda run: run.assign(symbol, self._read(run, value))
            case Branch(condition):
                return lambda run: blocks[not self._read(run, condition)](run)
        assert isinstance(action, Repeat)
        return partial(self._repeat, action, blocks[0])

    def _launch(self, entry: Entry, blocks: dims.Dim, run: Run) -> None:
        tensors = [self._memory(run, buffer) for buffer in entry.buffers]
        if count := run.size(blocks):
            flag = run.kernels_flag() if entry.may_fail else self._no_flag
            self._kernels.launch(entry, count, [flag, *tensors], [run.symbols[x.key] for x in entry.symbols])

    def _call(self, call: ir.Call, run: Run) -> None:
        operands = [self._view(run, operand) for operand in call.operands]
        results = call.function(run, *operands)
        for buffer, y in zip(call.results, [results] if isinstance(results, Tensor) else results):
            # A kernel may later write over an operand, as a loop does over what it carries.
            is_view = any(y.untyped_storage() is x.untyped_storage() for x in operands)
            run.tensors[buffer] = copied(y) if is_view else y.contiguous()

    def _repeat(self, repeat: Repeat, body: _Deed, run: Run) -> None:
        for turn in range(run.size(extent_of(repeat.index))):
            interrupt.check()
            run.symbols[repeat.index.key] = turn
            body(run)
            if repeat.proceed and not self._read(run, repeat.proceed):
                break

    def _memory(self, run: Run, buffer: Buffer) -> Tensor:
        """It keeps its contents while its size stands, which a loop may change."""
        tensor, size = run.tensors.get(buffer), min(run.size(buffer.size), _MOST_ELEMENTS)
        if tensor is None or tensor.numel() != size:
            tensor = run.tensors[buffer] = torch.empty(
                size, dtype=working_dtype(buffer.dtype), device=run.device
            )
            if self._poisons and size:
                tensor.view(torch.uint8).numpy().fill(0xFF)
        return tensor

    def _view(self, run: Run, operand: ir.Strided) -> Tensor:
        memory, shape = self._memory(run, operand.buffer), run.sizes(operand.shape)
        if 0 in shape:
            return memory.new_empty(shape)
        return memory.as_strided(
            shape, run.sizes(operand.strides), memory.storage_offset() + run.size(operand.offset)
        )

    def _read(self, run: Run, element: Expr) -> Any:
        if isinstance(element, Position):
            return run.size(element.dim)
        assert isinstance(element, Load)
        run.settle()
        return self._view(run, ir.Strided(element.buffer, (), (), element.offset)).item()


def _blocks(action: Action) -> list[list[Action]]:
    if isinstance(action, Branch):
        return [action.if_true, action.if_false]
    return [action.body] if isinstance(action, Repeat) else []


def _buffers(action: Action) -> list[Buffer]:
    """Those that it uses itself, apart from the actions inside it."""
    own = (
        action.condition
        if isinstance(action, Branch)
        else action.proceed
        if isinstance(action, Repeat)
        else action
    )
    return [part for part in parts(own) if isinstance(part, Buffer)]


def _label(kernel: Any) -> str:
    if isinstance(kernel, ir.Call):
        return kernel.name
    kinds = Counter(type(stage).__name__.lower() for stage in kernel.stages)
    return f"generated({', '.join(kind + f' x{count}' * (count > 1) for kind, count in kinds.items())})"
