"""All of `torch.fft`, and the short-time transforms."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from argand.pytorch.nodes import Form, Size, defer
from argand.pytorch.promote import operand
from argand.pytorch.rules.indexing import pad, resized, rotated
from argand.pytorch.rules.parts import in_parts, own
from argand.pytorch.rules.table import aten, rule
from argand.pytorch.sizes import same

# For each family: whether its exponent is positive, and whether its result is half of a spectrum.
_FAMILIES = {
    "fft": (False, False),
    "ifft": (True, False),
    "rfft": (False, True),
    "ihfft": (True, True),
    "hfft": (False, False),
    "irfft": (True, False),
}


def _transform(
    family: str,
    out: Form | Tensor,
    x: Tensor,
    lengths: Sequence[Size] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
) -> Tensor:
    inverse, halved = _FAMILIES[family]
    if axes is None:
        axes = range(-len(lengths or x.shape), 0)
    if not axes:
        return x
    settings = {
        "axes": [axis % x.ndim - x.ndim for axis in axes],
        "inverse": inverse,
        "norm": norm or "backward",
    }
    defaults = [x.shape[axis] for axis in axes]
    if not out.dtype.is_complex:
        defaults[-1] = 2 * (defaults[-1] - 1)
    wanted = [-1 if same(length, default) else length for length, default in zip(lengths or (), defaults)]
    sized = [] if all(same(length, -1) for length in wanted) else [wanted]

    if not out.dtype.is_complex:
        z = x.to(out.dtype.to_complex())
        return own("HermitianFFT", z.real, z.imag, *sized, like=out, **settings)
    if x.is_complex():
        return in_parts("FFT", x.real, x.imag, *sized, like=out, **settings)
    return in_parts("RealFFT", x.to(out.dtype.to_real()), *sized, like=out, onesided=halved, **settings)


def _one_axis(
    family: str,
    out: Form | Tensor,
    x: Tensor,
    length: Size | None = None,
    axis: int = -1,
    norm: str | None = None,
) -> Tensor:
    return _transform(family, out, x, None if length is None else [length], [axis], norm)


def _two_axes(
    family: str, out: Tensor, x: Tensor, lengths: Any = None, axes: Any = (-2, -1), norm: str | None = None
) -> Tensor:
    return _transform(family, out, x, lengths, axes, norm)


for _family in _FAMILIES:
    for _suffix, _function in (("", _one_axis), ("2", _two_axes), ("n", _transform)):
        rule(getattr(aten, f"fft_{_family}{_suffix}"))(partial(_function, _family))


def _shift(inverse: bool, out: Tensor, x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    for axis in range(x.ndim) if axes is None else axes:
        x = rotated(x, axis, (x.shape[axis] + int(not inverse)) // 2)
    return x


rule(aten.fft_fftshift)(partial(_shift, False))
rule(aten.fft_ifftshift)(partial(_shift, True))


def fftfreq(
    n: Size, d: Any = 1.0, *, dtype: torch.dtype | None = None, device: Any = None, **_: Any
) -> Tensor:
    """`torch.fft.fftfreq`, for a length that may be dynamic."""
    bins = torch.arange(n, device=device)
    return torch.where(bins < (n + 1) // 2, bins, bins - n).to(dtype or torch.get_default_dtype()) / (n * d)


def rfftfreq(
    n: Size, d: Any = 1.0, *, dtype: torch.dtype | None = None, device: Any = None, **_: Any
) -> Tensor:
    return torch.arange(n // 2 + 1, dtype=dtype or torch.get_default_dtype(), device=device) / (n * d)


def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """`torch.stft` while capturing."""
    hop, width = hop_length or n_fft // 4, win_length or n_fft
    window = _full_window(window, width, n_fft, input)
    dtype = torch.promote_types(input.dtype, window.dtype)
    halved = not dtype.is_complex if onesided is None else onesided
    margin = n_fft // 2 if center else (n_fft - width) // 2 if align_to_window else 0
    padded = input.shape[-1] + 2 * margin
    count = 1 + ((input.shape[-1] - width) if align_to_window else (padded - n_fft)) // hop

    def write(outs: Sequence[Tensor], signal: Tensor, window: Tensor) -> Tensor:
        signal = pad(resized(signal, -1, padded), signal, [margin] * 2, pad_mode if center else "constant")
        frames = own(
            "Frames", signal, like=Form(signal.dtype, (*signal.shape[:-1], count, n_fft)), size=n_fft, hop=hop
        )
        return _one_axis(
            "rfft" if halved else "fft", outs[0], frames * window, norm="ortho" if normalized else None
        )

    bins = n_fft // 2 + 1 if halved else n_fft
    (spectra,) = defer(write, [input, window], [Form(dtype.to_complex(), (*input.shape[:-1], count, bins))])
    as_complex = dtype.is_complex if return_complex is None else return_complex
    return spectra.mT if as_complex else torch.view_as_real(spectra.mT)


def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: Size | None = None,
    return_complex: bool = False,
) -> Tensor:
    """`torch.istft` while capturing. PyTorch's own cannot be traced at a dynamic length."""
    hop, trim = hop_length or n_fft // 4, n_fft // 2 if center else 0
    window = _full_window(window, win_length or n_fft, n_fft, input)
    dtype = input.dtype if return_complex else input.dtype.to_real()
    natural = n_fft + hop * (input.shape[-1] - 1) - 2 * trim

    def write(outs: Sequence[Tensor], spectra: Tensor, window: Tensor) -> Tensor:
        framed = Form(dtype, (*spectra.shape[:-1], n_fft))
        frames = _one_axis(
            "ifft" if return_complex else "irfft", framed, spectra, n_fft, -1, "ortho" if normalized else None
        )
        samples = [] if length is None else [operand(outs[0].shape[-1], torch.int64)]
        if not window.is_complex():
            return own(
                "OverlapAdd", frames, window.to(dtype.to_real()), *samples, like=outs[0], hop=hop, trim=trim
            )
        # OverlapAdd takes a real window. With a flat one, what it divides by cancels here.
        signal, envelope = (
            own("OverlapAdd", x, torch.ones_like(window.real), *samples, like=outs[0], hop=hop, trim=trim)
            for x in (frames * window, (window * window).expand(frames.shape))
        )
        return signal / torch.where(envelope == 0, 1, envelope)

    output = Form(dtype, (*input.shape[:-2], natural if length is None else length))
    return defer(write, [input.mT, window], [output])[0]


def _full_window(window: Tensor | None, width: int, n_fft: int, signal: Tensor) -> Tensor:
    if window is None:
        window = torch.ones(width, dtype=signal.dtype.to_real(), device=signal.device)
    before = (n_fft - width) // 2
    return F.pad(window, (before, n_fft - width - before))
