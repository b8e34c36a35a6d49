"""Running a block's steps in order. Sizes and control flow are the host's work, and the rest the device's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from argand.gpu.library import KERNELS
from argand.gpu.run import Action, Run, Watch
from argand.gpu.tensors import working_dtype
from argand.program.backend import Work
from argand.program.builder import Check, Decline, compact
from argand.program.control import GrowingLoop, If, Loop
from argand.program.fourier import FFT
from argand.program.graph import Block, Primitive, Program, Step, Value
from argand.program.indexing import Measure, NonZero
from argand.program.movement import View
from argand.types import interrupt


@dataclass(frozen=True)
class _Spell(Primitive):
    """Puts a value whose elements are sizes on the device."""


class _BlockRoutine:
    """A block that is ready to run. Each tensor is let go after its last use."""

    def __init__(self, block: Block, watched: Watch) -> None:
        self._block = block
        steps = [new for step in block.steps for new in (*_spelt(step.inputs), step)] + _spelt(block.outputs)
        last = {value: at for at, step in enumerate(steps) for value in (*step.outputs, *step.reads())}
        finished: list[list[Value]] = [[] for _ in steps]
        for value in {value for step in steps for value in step.outputs} - set(block.outputs):
            finished[last[value]].append(value)
        self._steps = [(step, _action(step, watched), dead) for step, dead in zip(steps, finished)]

    def __call__(self, run: Run, inputs: Sequence[Tensor]) -> list[Tensor]:
        tensors = run.tensors
        tensors.update(zip(self._block.inputs, inputs))
        for step, action, finished in self._steps:
            results = action(run, *[tensors[value] for value in step.inputs])
            tensors.update(zip(step.outputs, [results] if isinstance(results, Tensor) else results))
            for value in finished:
                tensors.pop(value, None)
        run.steps += len(self._steps)
        return [tensors[value] for value in self._block.outputs]


class ProgramRoutine(_BlockRoutine):
    def __init__(self, program: Program, watched: Watch) -> None:
        super().__init__(program, watched)
        steps = list(program.walk())
        read = {*program.outputs, *(value for step in program.steps for value in step.reads())}
        self.constants = {x: x.constant for x in read if x.constant is not None}
        kernels = [step for step in steps if not isinstance(step.primitive, View | Check)]
        self.work = {step: Work(step.primitive.label, [step.origin]) for step in kernels}
        self.reads_data, self.calls_cufft = any(map(_reads_data, steps)), program.holds(FFT)


def _reads_data(step: Step) -> bool:
    primitive = step.primitive
    return isinstance(primitive, If | Measure | NonZero | GrowingLoop) or (
        isinstance(primitive, Loop) and primitive.conditional
    )


def _spelt(values: Sequence[Value]) -> list[Step]:
    return [Step(_Spell(), (), (x,), "") for x in values if x.known is not None and x.constant is None]


def _action(step: Step, watched: Watch) -> Action:
    kind = type(step.primitive)
    if kind not in _ON_HOST and kind not in KERNELS:
        raise Decline(f"a device has no kernel for {kind.__name__}")
    if kind in KERNELS:
        return watched(step, partial(KERNELS[kind], step.primitive, step))
    blocks = [_BlockRoutine(block, watched) for block in step.primitive.blocks()]
    return partial(_ON_HOST[kind], *blocks, step.primitive, step)


def _spell(_: _Spell, step: Step, run: Run) -> Tensor:
    (value,) = step.outputs
    assert value.known is not None
    # A fill passes its number as an argument. A copy from the host could not be part of a CUDA graph.
    sizes, dtype = compact(value.known), working_dtype(value.dtype)
    items = [torch.full((), size, dtype=torch.int64, device=run.device) for size in run.sizes(sizes.flat)]
    whole = torch.stack(items) if len(items) > 1 else items[0]
    return whole.to(dtype).view(sizes.shape).expand(value.known.shape)


def _check(check: Check, step: Step, run: Run) -> tuple[()]:
    run.check(check)
    return ()


def _measure(measure: Measure, step: Step, run: Run, sizes: Tensor) -> tuple[()]:
    run.settle()
    for symbol, size in zip(measure.symbols, sizes.tolist()):
        run.assign(symbol, size)
    return ()


def _nonzero(nonzero: NonZero, step: Step, run: Run, mask: Tensor) -> Tensor:
    run.settle()
    positions = mask.nonzero().squeeze(1)
    run.symbols[nonzero.symbols[0].key] = len(positions)
    return positions


def _if(
    if_true: _BlockRoutine, if_false: _BlockRoutine, choice: If, step: Step, run: Run, condition: Tensor
) -> list[Tensor]:
    run.settle()
    results = (if_true if condition.item() else if_false)(run, [])
    for value, result in zip(step.outputs, results):
        run.bind(value.shape, result.shape, among=choice.symbols)
    return results


def _loop(body: _BlockRoutine, loop: Loop, step: Step, run: Run, *initial: Tensor) -> list[Tensor]:
    assert loop.index.extent is not None

    def sized(tensors: Sequence[Tensor]) -> list[Tensor]:
        if isinstance(loop, GrowingLoop):
            for value, tensor in zip(loop.body.inputs, tensors):
                run.bind(value.shape, tensor.shape, among=loop.symbols)
        return list(tensors)

    carried = sized(initial)
    stacks = [
        torch.empty(run.sizes(value.shape), dtype=working_dtype(value.dtype), device=run.device)
        for value in step.outputs[len(carried) :]
    ]
    for turn in range(run.size(loop.index.extent)):
        interrupt.check()
        run.symbols[loop.index.key] = turn
        results = body(run, carried)
        carried = sized(results[: len(carried)])
        for stack, result in zip(stacks, results[len(carried) :]):
            stack[turn].copy_(result)
        if loop.conditional:
            run.settle()
            if not results[-1].item():
                break
    return carried + stacks


_ON_HOST: dict[type[Primitive], Action] = {
    _Spell: _spell,
    Check: _check,
    Measure: _measure,
    NonZero: _nonzero,
    If: _if,
    Loop: _loop,
    GrowingLoop: _loop,
}
