"""CUDA graphs: a run's kernels, recorded once for one set of shapes, and launched again as one."""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeAlias

import torch
from torch import Tensor, cuda

from argand.gpu.run import raise_if_set
from argand.gpu.tensors import copied

Launch: TypeAlias = Callable[[Sequence[Tensor]], tuple[list[Tensor], Tensor | None]]
"""Starts a run's kernels without waiting for any, and gives its outputs and its flag of faults."""

_lock = threading.Lock()
"""A process can capture only one graph at a time, and a graph has one set of buffers."""

_lanes: dict[torch.device, tuple[cuda.Stream, cuda.Event]] = {}
"""For each device, the stream that captures, and an event that follows the latest use of any graph."""


@contextmanager
def _turn(device: torch.device) -> Iterator[cuda.Stream]:
    """Use a device's graphs alone, on the host and on the device: they share cuBLAS's workspace."""
    with _lock, cuda.device(device):
        if device not in _lanes:
            _lanes[device] = cuda.Stream(), cuda.Event()
        side, used = _lanes[device]
        cuda.current_stream().wait_event(used)
        try:
            yield side
        finally:
            used.record()


@contextmanager
def _capturing(graph: cuda.CUDAGraph) -> Iterator[None]:
    """Unlike `torch.cuda.graph`, it lets a failed capture leave its stream."""
    with ExitStack() as undo:
        if gc.isenabled():  # Collecting another session's graph would spoil this capture.
            gc.disable()
            undo.callback(gc.enable)
        graph.capture_begin(capture_error_mode="thread_local")
        undo.callback(graph.capture_end)
        yield


class Recording:
    def __init__(self, launch: Launch, examples: Sequence[Tensor], device: torch.device) -> None:
        self._device = device
        # Buffers made in a caller's inference mode could not be written outside it.
        with _turn(device) as side, torch.inference_mode(False):
            self._graph, self._inputs = cuda.CUDAGraph(), [copied(example) for example in examples]
            side.wait_stream(cuda.current_stream())
            with cuda.stream(side):
                try:
                    launch(self._inputs)  # The libraries make plans and workspaces, which a capture forbids.
                finally:
                    side.synchronize()
                with _capturing(self._graph):
                    self._outputs, self._flag = launch(self._inputs)
        self._plans = self._fft_plans().size

    def _fft_plans(self) -> torch.backends.cuda.cuFFTPlanCache:
        return torch.backends.cuda.cufft_plan_cache[self._device]

    @property
    def may_have_lost_plans(self) -> bool:
        """A graph points into cuFFT's plans, which PyTorch frees when its cache is full or cleared."""
        plans = self._fft_plans()
        return not self._plans <= plans.size < plans.max_size

    def replay(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        with _turn(self._device):
            for buffer, given in zip(self._inputs, inputs):
                buffer.copy_(given)
            self._graph.replay()
            outputs = [copied(output) for output in self._outputs]
            flag = None if self._flag is None else self._flag.clone()
        raise_if_set(flag)
        return outputs
