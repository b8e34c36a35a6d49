"""Fourier transforms."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from argand.gpu.library.movement import interleaved
from argand.gpu.library.table import kernel
from argand.gpu.run import Run
from argand.program.fourier import FFT
from argand.program.graph import Primitive, Step


@dataclass(frozen=True)
class LibraryFFT(Primitive):
    """`FFT` as cuFFT has it: along the last axis, with complex values as pairs on one more."""

    kind: str

    @property
    def label(self) -> str:
        return "FFT"


@kernel(LibraryFFT)
def _on_pairs(primitive: LibraryFFT, step: Step, run: Run, x: Tensor) -> Tensor:
    shape = run.sizes(step.outputs[0].shape)
    if not x.numel():
        return x.new_empty(shape)
    z = x if primitive.kind == "real" else _complex(*x.unbind(-1))
    if primitive.kind == "hermitian":
        return torch.fft.irfft(z, shape[-1], norm="forward")
    return torch.view_as_real(_spectrum(primitive.kind, z, -1))


@kernel(FFT)
def _fft(primitive: FFT, step: Step, run: Run, *parts: Tensor) -> tuple[Tensor, ...]:
    if not parts[0].numel():
        return tuple(parts[0].new_empty(run.sizes(output.shape)) for output in step.outputs)
    axis, length = primitive.axis, run.size(primitive.length)
    if primitive.kind == "hermitian":
        return (torch.fft.irfft(_symmetric(*parts, axis=axis, length=length), length, axis, norm="forward"),)
    signal = parts[0] if primitive.kind == "real" else _complex(*parts)
    return torch.view_as_real(_spectrum(primitive.kind, signal, axis)).unbind(-1)


def _spectrum(kind: str, signal: Tensor, axis: int) -> Tensor:
    if kind == "inverse":
        return torch.fft.ifft(signal, dim=axis, norm="forward")
    return (torch.fft.rfft if kind == "real" else torch.fft.fft)(signal, dim=axis)


def _complex(real: Tensor, imag: Tensor) -> Tensor:
    pairs = interleaved(real, imag)
    if pairs is None or any(step % 2 for step in (real.storage_offset(), *real.stride())):
        return torch.complex(real, imag)
    return torch.view_as_complex(pairs)


def _symmetric(real: Tensor, imag: Tensor, *, axis: int, length: int) -> Tensor:
    """The spectrum, less the imaginary parts that a real signal cannot have. cuFFT does not ignore them."""
    spectrum = torch.complex(real, imag)
    edges = slice(0, 1) if length % 2 else slice(0, None, length // 2)
    spectrum.imag[(*[slice(None)] * axis, edges)].zero_()
    return spectrum
