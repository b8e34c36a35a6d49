"""Fourier transforms."""

from __future__ import annotations

import torch
from torch import Tensor

from argand.gpu.library.movement import interleaved
from argand.gpu.library.table import kernel
from argand.gpu.run import Run
from argand.program.fourier import FFT
from argand.program.graph import Step


@kernel(FFT)
def _fft(primitive: FFT, step: Step, run: Run, *parts: Tensor) -> tuple[Tensor, ...]:
    if not parts[0].numel():
        return tuple(parts[0].new_empty(run.sizes(output.shape)) for output in step.outputs)
    axis, length = primitive.axis, run.size(primitive.length)
    if primitive.kind == "hermitian":
        return (torch.fft.irfft(_symmetric(*parts, axis=axis, length=length), length, axis, norm="forward"),)
    if primitive.kind == "real":
        spectrum = torch.fft.rfft(parts[0], dim=axis)
    elif primitive.kind == "forward":
        spectrum = torch.fft.fft(_complex(*parts), dim=axis)
    else:
        spectrum = torch.fft.ifft(_complex(*parts), dim=axis, norm="forward")
    return torch.view_as_real(spectrum).unbind(-1)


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
