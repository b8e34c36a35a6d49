"""A program on a device."""

from __future__ import annotations

import time
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from torch import Tensor, UntypedStorage

from argand.gpu.device import Device
from argand.gpu.graphs import Recording
from argand.gpu.run import Action, Routine, Run, Watch
from argand.gpu.tensors import TORCH, DeviceArray, copied, on_device, working
from argand.program.backend import Work
from argand.program.graph import Program
from argand.types.errors import ArgandError

RUNS_BEFORE_RECORDING = 2
MOST_RECORDINGS = 4
"""Each keeps the memory of a whole run."""

_MOST_RECORDED_STEPS = 20_000
"""More come from a long loop, whose graph would be huge."""

_REMEMBERED_SHAPES = 256


class DeviceProgram:
    """It takes arrays from the host or from any device, and gives arrays on its own."""

    def __init__(
        self, program: Program, routine: Callable[[Watch], Routine], device: Device, timed: bool
    ) -> None:
        self._inputs, self._dtypes = program.inputs, [TORCH[y.dtype] for y in program.outputs]
        self._device, self._routine = device, routine(self._timed if timed else lambda _, action: action)
        self._seconds = dict.fromkeys(self._routine.work, 0.0)
        self._records = device.graphs and len(self._seconds) > 1 and not self._routine.reads_data
        self._runs: Counter[Any] = Counter()
        self._recordings: dict[Any, Recording] = {}

    @cached_property
    def _constants(self) -> dict[Any, Tensor]:
        return {key: working(self._device.weight(x).tensor) for key, x in self._routine.constants.items()}

    @cached_property
    def _weights(self) -> set[UntypedStorage]:
        return {tensor.untyped_storage() for tensor in self._constants.values()}

    def work(self) -> list[Work]:
        kernels = [
            Work(f"{work.what} on {self._device}", work.nodes, self._seconds[key])
            for key, work in self._routine.work.items()
        ]
        return kernels + [Work("these kernels replay as one CUDA graph", [])] * bool(self._recordings)

    def _timed(self, key: Any, action: Action) -> Action:
        def timed(*arguments: Any) -> Any:
            start = time.perf_counter()
            results = action(*arguments)
            self._device.synchronize()
            if key in self._seconds:
                self._seconds[key] += time.perf_counter() - start
            return results

        return timed

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        outputs = self._device.do(self._run, inputs, make_room=self._recordings.clear)
        return [DeviceArray(y.view(dtype)) for y, dtype in zip(outputs, self._dtypes)]

    def _run(self, given: Sequence[Any]) -> list[Tensor]:
        inputs = [working(on_device(x, self._device.torch)) for x in given]
        shapes = tuple([x.shape for x in given])
        if recording := self._recordings.get(shapes):
            if self._routine.calls_cufft and recording.may_have_lost_plans:
                self._records = False
                self._recordings.clear()
            elif (replayed := recording.replay(inputs)) is not None:
                return replayed
            self._recordings.pop(shapes, None)
        run = Run(self._device.torch, self._device.tf32, self._constants)
        with self._device.computing():
            outputs = self._own(self._launch(run, inputs), inputs)
            run.settle()
            if self._records and run.steps <= _MOST_RECORDED_STEPS and all(x.numel() for x in inputs):
                self._consider_recording(shapes, inputs)
        return outputs

    def _launch(self, run: Run, inputs: Sequence[Tensor]) -> list[Tensor]:
        for value, tensor in zip(self._inputs, inputs):
            run.bind(value.shape, tensor.shape)
        return self._routine(run, inputs)

    def _own(self, results: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
        """The results in C order, sharing no memory with inputs, weights or each other."""
        taken = {x.untyped_storage() for x in inputs}
        outputs = []
        for result in results:
            memory = result.untyped_storage()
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
            run = Run(self._device.torch, self._device.tf32, self._constants)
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
