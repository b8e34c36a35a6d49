"""A program on a device."""

from __future__ import annotations

import time
import warnings
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from torch import Tensor

from argand.gpu.blocks import Action, Routine, reads_data
from argand.gpu.device import Device
from argand.gpu.graphs import Recording
from argand.gpu.run import Run
from argand.gpu.tensors import TORCH, DeviceArray, copied, on_device, working
from argand.program.backend import Work
from argand.program.builder import Check
from argand.program.fourier import FFT
from argand.program.graph import Program, Step, Value
from argand.program.movement import View
from argand.types.errors import ArgandError

RUNS_BEFORE_RECORDING = 2
MOST_RECORDINGS = 4
"""Each keeps the memory of a whole run."""

_MOST_RECORDED_STEPS = 20_000
"""More come from a long loop, whose graph would be huge."""

_REMEMBERED_SHAPES = 256


class DeviceProgram:
    """It takes arrays from the host or from any device, and gives arrays on its own."""

    def __init__(self, program: Program, device: Device, timed: bool) -> None:
        self._program, self._device = program, device
        self._routine = Routine(program, self._timed if timed else lambda _, action: action)
        steps = list(program.walk())
        self._seconds = {step: 0.0 for step in steps if not isinstance(step.primitive, View | Check)}
        self._transforms = any(isinstance(step.primitive, FFT) for step in steps)
        self._records = device.graphs and len(self._seconds) > 1 and not any(map(reads_data, steps))
        self._runs: Counter[Any] = Counter()
        self._recordings: dict[Any, Recording] = {}

    @cached_property
    def _constants(self) -> dict[Value, Tensor]:
        read = {*self._program.outputs, *(value for step in self._program.steps for value in step.reads())}
        return {x: working(self._device.weight(x.constant).tensor) for x in read if x.constant is not None}

    @cached_property
    def _weights(self) -> set[int]:
        return {tensor.untyped_storage().data_ptr() for tensor in self._constants.values()}

    def work(self) -> list[Work]:
        kernels = [
            Work(f"{step.primitive.label} on {self._device}", [step.origin], seconds)
            for step, seconds in self._seconds.items()
        ]
        return kernels + [Work("these kernels replay as one CUDA graph", [])] * bool(self._recordings)

    def _timed(self, step: Step, action: Action) -> Action:
        def timed(*arguments: Any) -> Any:
            start = time.perf_counter()
            results = action(*arguments)
            self._device.synchronize()
            if step in self._seconds:
                self._seconds[step] += time.perf_counter() - start
            return results

        return timed

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        outputs = self._device.do(self._run, inputs, make_room=self._recordings.clear)
        return [DeviceArray(y.view(TORCH[value.dtype])) for y, value in zip(outputs, self._program.outputs)]

    def _run(self, given: Sequence[Any]) -> list[Tensor]:
        inputs = [working(on_device(x, self._device.torch)) for x in given]
        shapes = tuple([x.shape for x in given])
        if recording := self._recordings.get(shapes):
            if not (self._transforms and recording.may_have_lost_plans):
                return recording.replay(inputs)
            self._records = False
            self._recordings.clear()
        run = Run(self._device.torch, self._constants)
        with self._device.computing():
            outputs = self._own(self._launch(run, inputs), inputs)
            run.settle()
            if self._records and run.steps <= _MOST_RECORDED_STEPS and all(x.numel() for x in inputs):
                self._consider_recording(shapes, inputs)
        return outputs

    def _launch(self, run: Run, inputs: Sequence[Tensor]) -> list[Tensor]:
        for value, tensor in zip(self._program.inputs, inputs):
            run.bind(value.shape, tensor.shape)
        return self._routine(run, inputs)

    def _own(self, results: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
        """The results in C order, sharing no memory with inputs, weights or each other."""
        taken = {x.untyped_storage().data_ptr() for x in inputs}
        outputs = []
        for result in results:
            memory = result.untyped_storage().data_ptr()
            outputs.append(
                copied(result) if memory in taken or memory in self._weights else result.contiguous()
            )
            taken.add(memory)
        return outputs

    def _consider_recording(self, shapes: Any, inputs: Sequence[Tensor]) -> None:
        if len(self._runs) >= _REMEMBERED_SHAPES:
            self._runs.clear()
        self._runs[shapes] += 1
        if self._runs[shapes] < RUNS_BEFORE_RECORDING or len(self._recordings) >= MOST_RECORDINGS:
            return

        def launch(buffers: Sequence[Tensor]) -> tuple[list[Tensor], Tensor | None]:
            run = Run(self._device.torch, self._constants)
            return self._launch(run, buffers), run.flag()

        try:
            self._recordings[shapes] = Recording(launch, inputs, self._device.torch)
        except ArgandError:
            raise
        except RuntimeError as error:
            self._records = False
            warnings.warn(
                f"no CUDA graph could be captured, so kernels start one by one: {error}", stacklevel=1
            )
