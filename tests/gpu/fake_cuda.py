"""A stand-in for the parts of `torch.cuda` that graphs use, on the CPU.

As on a card, a capture notes each kernel with the memory that it uses, leaves no valid results, and refuses
whatever needs the host. A replay runs those kernels on that memory, and no Python of Argand's. A graph that
goes frees the cuBLAS workspace of the stream that captured it, whichever other graphs use that.
"""

from contextlib import contextmanager, nullcontext
from functools import partial, partialmethod
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from argand.gpu import device, graphs
from argand.gpu.runtime.emulator import EmulatedKernels

_NEED_THE_HOST = ("_local_scalar_dense", "nonzero", "lift_fresh", "equal")


class FakeCuda:
    def __init__(self, patch):
        self.captures = self.replays = 0
        self.refuses = False
        self.workspaces, self.capturing = {}, None
        self.plans = SimpleNamespace(size=1, max_size=4096)
        self.default = self.current = _Stream()
        self.Stream, self.Event, self.device = _Stream, _Event, nullcontext
        self.CUDAGraph = partial(_Graph, self)
        patch.setattr(graphs, "cuda", self)
        patch.setattr(graphs, "_lanes", {})
        patch.setattr(graphs.Recording, "_fft_plans", lambda _: self.plans)
        patch.setattr(device, "WITH_GRAPHS", "cpu")
        patch.setattr(EmulatedKernels, "launch", partialmethod(_launch, self, EmulatedKernels.launch))

    def current_stream(self):
        return self.current

    @contextmanager
    def stream(self, stream):
        before, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = before


def _launch(kernels, cuda, launch, *arguments):
    if cuda.capturing:
        cuda.capturing.note(partial(launch, kernels, *arguments))
    else:
        launch(kernels, *arguments)


class _Event:
    def record(self):
        pass


class _Stream:
    def wait_stream(self, stream):
        pass

    def wait_event(self, event):
        pass

    def synchronize(self):
        pass


class _Graph(TorchDispatchMode):
    def __init__(self, cuda):
        super().__init__()
        self._cuda, self._kernels = cuda, []

    def capture_begin(self, capture_error_mode):
        assert self._cuda.current is not self._cuda.default, "the default stream cannot capture"
        self._stream = self._cuda.current
        self._workspace = self._cuda.workspaces.setdefault(self._stream, object())
        self._cuda.capturing = self.__enter__()

    def note(self, kernel):
        self._kernels.append((kernel, (), {}, {}))

    def reset(self):
        self._cuda.workspaces.pop(vars(self).pop("_stream", None), None)

    __del__ = reset

    def capture_end(self):
        self.__exit__(None, None, None)
        self._cuda.captures, self._cuda.capturing = self._cuda.captures + 1, None
        for _, _, _, made in self._kernels:
            for tensor in made.values():
                tensor.untyped_storage().fill_(0x7F)

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if self._cuda.refuses or function.overloadpacket.__name__ in _NEED_THE_HOST:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        result = function(*args, **(kwargs or {}))
        given = {x.untyped_storage().data_ptr() for x in tree_leaves(args) if torch.is_tensor(x)}
        made = {
            at: y
            for at, y in enumerate(tree_leaves(result))
            if torch.is_tensor(y) and y.untyped_storage().data_ptr() not in given
        }
        self._kernels.append((function, args, kwargs or {}, made))
        return result

    def replay(self):
        assert self._cuda.workspaces.get(self._stream) is self._workspace, "its workspace has been freed"
        self._cuda.replays += 1
        for function, args, kwargs, made in self._kernels:
            results = tree_leaves(function(*args, **kwargs))
            for at, tensor in made.items():
                tensor.copy_(results[at])
