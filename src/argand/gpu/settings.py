"""PyTorch's settings that a run depends on, and its way of running out of memory."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

_EXHAUSTED = ("out of memory", "can't allocate memory", "_ALLOC_FAILED", "size calculation overflowed")


class _Precision:
    """Whether float32 products may use TF32. PyTorch has one setting for the whole process.

    So runs that agree overlap, one that differs waits for them, and the last puts back what it found.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._holders, self._held = 0, ""
        self._found: list[tuple[Any, str]] = []

    @contextmanager
    def __call__(self, tf32: bool) -> Iterator[None]:
        wanted = "tf32" if tf32 else "ieee"
        with self._changed:
            self._changed.wait_for(lambda: not self._holders or self._held == wanted)
            if not self._holders:
                self._found, self._held = [(each, each.fp32_precision) for each in _libraries()], wanted
                for library, _ in self._found:
                    library.fp32_precision = wanted
            self._holders += 1
        try:
            yield
        finally:
            with self._changed:
                self._holders -= 1
                if not self._holders:
                    for library, setting in self._found:
                        library.fp32_precision = setting
                    self._changed.notify_all()


def _libraries() -> list[Any]:
    cudnn: Any = torch.backends.cudnn
    return [torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn]


precision = _Precision()


def is_out_of_memory(error: RuntimeError) -> bool:
    """PyTorch's CUDA allocator has an exception of its own. The libraries and the CPU have only words."""
    return isinstance(error, torch.OutOfMemoryError) or any(words in str(error) for words in _EXHAUSTED)
