"""Packed sequences. `data` holds the rows of each step in turn, and `batch_sizes` how many each step has."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from argand.pytorch.nodes import UNKNOWN, Form, Size, defer, emit


def pack(padded: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    padded = padded.transpose(0, 1) if batch_first else padded
    present = torch.arange(padded.shape[0])[:, None] < lengths
    counts = present.sum(1)
    batch_sizes = _kept(counts, counts > 0, UNKNOWN)
    batch_sizes.batch = padded.shape[1]  # type: ignore[attr-defined]
    return packed(padded, present, UNKNOWN), batch_sizes


def unpack(
    data: Tensor, batch_sizes: Tensor, batch_first: bool, fill: float, length: Size
) -> tuple[Tensor, Tensor]:
    batch = batch_of(batch_sizes)
    if length is not batch_sizes.shape[0]:
        (batch_sizes,) = defer(_lengthened, [batch_sizes], [Form(torch.int64, [length])])
    padded, present = unpacked(data, batch_sizes, batch, fill)
    return padded.transpose(0, 1) if batch_first else padded, present.sum(0)


def _lengthened(outs: Sequence[Tensor], x: Tensor) -> list[Tensor]:
    return [F.pad(x, (0, outs[0].shape[0] - x.shape[0]))]


def batch_of(batch_sizes: Tensor) -> Size:
    """The first of them, which is known without its value if they were packed here."""
    return batch_sizes.batch if hasattr(batch_sizes, "batch") else batch_sizes[0].item()


def packed(padded: Tensor, present: Tensor, total: Size) -> Tensor:
    return _kept(padded.flatten(0, 1), present.flatten(), total)


def unpacked(data: Tensor, batch_sizes: Tensor, batch: Size, fill: float = 0.0) -> tuple[Tensor, Tensor]:
    """`[time, batch, ...]`, and which of its rows are present."""
    members = torch.arange(batch)
    present = members < batch_sizes[:, None]
    places = torch.where(present, (batch_sizes.cumsum(0) - batch_sizes)[:, None] + members, 0)
    return data[places].masked_fill(~present.reshape(*present.shape, *[1] * (data.ndim - 1)), fill), present


def _kept(rows: Tensor, wanted: Tensor, count: Size) -> Tensor:
    def write(outs: Sequence[Tensor], rows: Tensor, wanted: Tensor) -> list[Tensor]:
        return [emit("Compress", rows, wanted, like=outs[0], axis=0)]

    return defer(write, [rows, wanted], [Form(rows.dtype, (count, *rows.shape[1:]))])[0]


@contextmanager
def packed_unchecked() -> Iterator[None]:
    """A recurrent layer would check its state against the first of `batch_sizes`, as a plain number."""

    def unless_packed(check: Any) -> Any:
        return lambda layer, x, state, batch_sizes: batch_sizes is not None or check(layer, x, state, None)

    with ExitStack() as patches:
        for kind in (nn.RNNBase, nn.LSTM):
            patches.enter_context(
                mock.patch.object(kind, "check_forward_args", unless_packed(kind.check_forward_args))
            )
        yield
