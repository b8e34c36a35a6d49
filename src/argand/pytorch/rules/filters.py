"""Recursive filters, as Argand's `Filter`."""

from __future__ import annotations

from torch import Tensor

from argand.pytorch.nodes import OWN_DOMAIN, Form, defer, emit


def recursive_filter(x: Tensor, a: Tensor, state: Tensor | None) -> Tensor:
    """`x` of `[..., time]` through the poles `a` of `[..., taps]`."""
    states = [] if state is None else [state.unsqueeze(-2)]
    return emit("Filter", x, a.new_ones(1, 1), a.unsqueeze(-2), *states, like=x, domain=OWN_DOMAIN)


def torchaudio_loop(x: Tensor, flipped: Tensor, padded: Tensor) -> Tensor:
    """The compiled loop of torchaudio's `lfilter`. It fills `padded`, which is zeros, after a lead-in."""
    (y,) = defer(lambda _, x, a: recursive_filter(x, a, None), [x, flipped.flip(1)], [Form(x.dtype, x.shape)])
    padded[..., flipped.shape[1] - 1 :] = y
    return padded
