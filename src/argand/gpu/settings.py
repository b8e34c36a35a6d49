"""PyTorch's settings that a run depends on, and its way of running out of memory."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

_EXHAUSTED = ("out of memory", "can't allocate memory", "_ALLOC_FAILED", "size calculation overflowed")


class _Precision:
    """Whether one library may use TF32. PyTorch has one setting for the whole process.

    So runs that agree overlap, one that differs waits for them, and the last puts back what it found.
    """

    _changed = threading.Condition()

    def __init__(self) -> None:
        self._holders, self._held = 0, False
        self._found: list[tuple[Any, str]] = []

    @contextmanager
    def __call__(self, library: Any, tf32: bool) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._holders or self._held == tf32)
            self._holders, self._held = self._holders + 1, tf32
            self._found += _override(library, tf32)
        try:
            yield
        finally:
            with self._changed:
                self._holders -= 1
                if not self._holders:
                    _restore(self._found)
                    self._changed.notify_all()


def _override(library: Any, tf32: bool) -> list[tuple[Any, str]]:
    """Change the one setting that governs a library, if need be, and give it with what it was.

    A setting reads as what it inherits, and writing that back would end its inheriting. So they are tried
    from the top: one that has not followed its parent has a value of its own.
    """
    wanted, found = "tf32" if tf32 else "ieee", []
    settings: list[Any] = [torch.backends, torch.backends.cudnn, library]
    for setting in settings:
        if (library.fp32_precision == "tf32") != tf32 and setting.fp32_precision != wanted:
            found.append((setting, setting.fp32_precision))
            setting.fp32_precision = wanted
    _restore(found[:-1])
    return found[-1:]


def _restore(found: list[tuple[Any, str]]) -> None:
    while found:
        setting, value = found.pop()
        setting.fp32_precision = value


_PRECISION = _Precision()


def products(tf32: bool) -> Any:
    """A context for cuBLAS's products. PyTorch's default is not to round, so mostly it changes nothing."""
    return _PRECISION(torch.backends.cuda.matmul, tf32)


def recurrences(tf32: bool) -> Any:
    """One for cuDNN's recurrent layers, inside `products`. Convolutions take an argument instead."""
    cudnn: Any = torch.backends.cudnn
    return _PRECISION(cudnn.rnn, tf32)


def is_out_of_memory(error: RuntimeError) -> bool:
    """PyTorch's CUDA allocator has an exception of its own. The libraries and the CPU have only words."""
    return isinstance(error, torch.OutOfMemoryError) or any(words in str(error) for words in _EXHAUSTED)
