"""CUDA graphs: a run's kernels, recorded once for one set of shapes, and launched again as one."""

from __future__ import annotations

import gc
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor, cuda

from argand.gpu.run import raise_if_set
from argand.gpu.tensors import copied

Launch: TypeAlias = Callable[[Sequence[Tensor]], tuple[list[Tensor], Tensor | None]]
"""Starts a run's kernels without waiting for any, and gives its outputs and its flag of faults."""

_lock = threading.Lock()
"""A process can capture only one graph at a time, and a graph has one set of buffers."""


class _Captured(NamedTuple):
    graph: cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: list[Tensor]
    flag: Tensor | None


class _Lane:
    """A device's graphs, the stream that captures them, and an event that follows the latest use of any.

    They share that stream's cuBLAS workspace, which PyTorch frees with the first of them to go. So they all
    go together, and those that are still wanted are captured again.
    """

    def __init__(self) -> None:
        self.side, self.used = cuda.Stream(), cuda.Event()
        self.graphs: dict[object, _Captured] = {}
        self._unwanted: list[object] = []

    def abandon(self, key: object) -> None:
        """The collector calls this on any thread, perhaps during a turn, which then tidies when it ends."""
        self._unwanted.append(key)
        if _lock.acquire(blocking=False):
            try:
                self.tidy()
            finally:
                _lock.release()

    def tidy(self) -> None:
        while self._unwanted:
            if self._unwanted.pop() in self.graphs:
                self.graphs.clear()


_lanes: dict[torch.device, _Lane] = {}


@contextmanager
def _turn(device: torch.device) -> Iterator[_Lane]:
    """Use a device's graphs alone, on the host and on the device: they share cuBLAS's workspace."""
    with _lock, cuda.device(device):
        if device not in _lanes:
            _lanes[device] = _Lane()
        lane = _lanes[device]
        cuda.current_stream().wait_event(lane.used)
        try:
            yield lane
        finally:
            lane.used.record()
            lane.tidy()


@contextmanager
def _capturing(graph: cuda.CUDAGraph) -> Iterator[None]:
    """Unlike `torch.cuda.graph`, it lets a failed capture leave its stream."""
    with ExitStack() as undo:
        if gc.isenabled():  # Collecting another library's graph would spoil this capture.
            gc.disable()
            undo.callback(gc.enable)
        graph.capture_begin(capture_error_mode="thread_local")
        undo.callback(graph.capture_end)
        yield


class Recording:
    def __init__(self, launch: Launch, examples: Sequence[Tensor], device: torch.device) -> None:
        self._device, self._key = device, object()
        # Buffers made in a caller's inference mode could not be written outside it.
        with _turn(device) as lane, torch.inference_mode(False):
            inputs = [copied(example) for example in examples]
            lane.side.wait_stream(cuda.current_stream())
            with cuda.stream(lane.side):
                try:
                    launch(inputs)  # The libraries make plans and workspaces, which a capture forbids.
                finally:
                    lane.side.synchronize()
                graph = cuda.CUDAGraph()
                try:
                    with _capturing(graph):
                        lane.graphs[self._key] = _Captured(graph, inputs, *launch(inputs))
                except BaseException:
                    graph.reset()  # Now, as there may be new graphs by the time that the traceback goes.
                    lane.graphs.clear()
                    raise
                del graph
        weakref.finalize(self, lane.abandon, self._key).atexit = False
        self._plans = self._fft_plans().size

    def _fft_plans(self) -> torch.backends.cuda.cuFFTPlanCache:
        return torch.backends.cuda.cufft_plan_cache[self._device]

    @property
    def may_have_lost_plans(self) -> bool:
        """A graph points into cuFFT's plans, which PyTorch frees when its cache is full or cleared."""
        plans = self._fft_plans()
        return not self._plans <= plans.size < plans.max_size

    def replay(self, inputs: Sequence[Tensor]) -> list[Tensor] | None:
        """The outputs, or `None` if the graph has gone with another."""
        with _turn(self._device) as lane:
            if not (replayed := self._replayed(lane, inputs)):
                return None
        raise_if_set(replayed[1])
        return replayed[0]

    def _replayed(self, lane: _Lane, inputs: Sequence[Tensor]) -> tuple[list[Tensor], Tensor | None] | None:
        """A function of its own, so that no local name holds the graph when the turn ends."""
        if not (captured := lane.graphs.get(self._key)):
            return None
        for buffer, given in zip(captured.inputs, inputs):
            buffer.copy_(given)
        captured.graph.replay()
        return [copied(y) for y in captured.outputs], None if captured.flag is None else captured.flag.clone()
