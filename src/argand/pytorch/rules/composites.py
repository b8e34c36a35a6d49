"""Stand-ins for functions that PyTorch composes in C++, in a way that fixes a dynamic size."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from argand.pytorch.nodes import Form, Size, defer, emit
from argand.pytorch.sizes import fixed


def _is_dynamic(*sizes: Size) -> bool:
    return None in map(fixed, sizes)


def _adaptive_mean(input: Tensor, output_size: Any) -> Tensor:
    (count,) = output_size if isinstance(output_size, Sequence) else [output_size]
    if not _is_dynamic(count):
        return NotImplemented
    return F.adaptive_avg_pool2d(input.unsqueeze(-2), (1, count)).squeeze(-2)


def _affine_grid(theta: Tensor, size: Sequence[Size], align_corners: bool | None = None) -> Tensor:
    def positions(count: Size) -> Tensor:
        steps = 2 * torch.arange(count, dtype=theta.dtype, device=theta.device) - (count - 1)
        return steps / (torch.sym_max(count - 1, 1) if align_corners else count)

    rank = len(size) - 2
    *columns, shift = theta.reshape(-1, *[1] * rank, rank, rank + 1).unbind(-1)
    lines = (positions(count).reshape(-1, *[1] * (1 + axis)) for axis, count in enumerate(size[:1:-1]))
    return sum((line * column for line, column in zip(lines, columns)), shift)


def _one_hot(tensor: Tensor, num_classes: Size = -1) -> Tensor:
    if fixed(num_classes) == -1:
        num_classes = tensor.max().item() + 1
    elif not _is_dynamic(num_classes):
        return NotImplemented
    return (tensor.unsqueeze(-1) == torch.arange(num_classes, device=tensor.device)).long()


def _take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    if dim is None:
        return input.take(indices.flatten())
    rows, places = input.movedim(dim, -1), indices.movedim(dim, -1)
    batch = torch.broadcast_shapes(rows.shape[:-1], places.shape[:-1])
    return rows.expand(*batch, -1).gather(-1, places.expand(*batch, -1)).movedim(-1, dim)


def _tensor_split(input: Tensor, sections: Any = None, dim: int = 0, **others: Any) -> Any:
    """The first pieces are one longer, however many of them that takes."""
    if others or not isinstance(sections, int) or not _is_dynamic(length := input.shape[dim]):
        return NotImplemented
    edges = [at * (length // sections) + torch.sym_min(at, length % sections) for at in range(sections)]
    sizes = [(length + sections - 1 - at) // sections for at in range(sections)]
    return tuple(input.narrow(dim, edge, size) for edge, size in zip(edges, sizes))


def _kron(input: Tensor, other: Tensor) -> Tensor:
    rank = max(input.ndim, other.ndim)
    a, b = ([1] * (rank - x.ndim) + list(x.shape) for x in (input, other))
    outer = input.reshape([n for size in a for n in (size, 1)])
    inner = other.reshape([n for size in b for n in (1, size)])
    return (outer * inner).reshape([first * second for first, second in zip(a, b)])


def _vander(x: Tensor, N: Size | None = None, increasing: bool = False) -> Tensor:
    columns = torch.arange(x.shape[-1] if N is None else N, device=x.device)
    powers = torch.where(columns == 0, 1, x.unsqueeze(-1)).cumprod(-1)
    return powers if increasing else powers.flip(-1)


def _multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """PyTorch chooses the order from the sizes."""
    dynamic = _is_dynamic(*(size for x in tensors for size in x.shape))
    return reduce(torch.matmul, tensors) if dynamic else NotImplemented


def _fill_diagonal(input: Tensor, fill_value: Any, wrap: bool = False) -> Tensor:
    if wrap or input.ndim != 2:
        return NotImplemented
    rows, columns = (torch.arange(size, device=input.device) for size in input.shape)
    return input.masked_fill_(rows[:, None] == columns, fill_value)


def _triangle_indices(
    upper: bool, row: Size, col: Size, offset: Size = 0, *, dtype: torch.dtype = torch.int64, **_: Any
) -> Tensor:
    if not _is_dynamic(row, col, offset):
        return (torch.triu_indices if upper else torch.tril_indices)(row, col, offset, dtype=dtype)

    def below(diagonal: Size) -> Size:
        """How many entries lie below a diagonal: a triangle, less the corners that stick out."""
        sides = (torch.sym_max(row + diagonal - 1 - cut, 0) for cut in (0, row, col, row + col))
        return sum(sign * (side * (side + 1) // 2) for sign, side in zip((1, -1, -1, 1), sides))

    def write(outs: Sequence[Tensor]) -> Tensor:
        steps = torch.arange(col) - torch.arange(row)[:, None]
        return emit("NonZero", steps >= offset if upper else steps <= offset, like=outs[0])

    count = row * col - below(offset) if upper else below(offset + 1)
    return defer(write, [], [Form(torch.int64, (2, count))])[0].to(dtype)


def _combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    if r == 2:
        size = input.shape[0]
        return input[_triangle_indices(True, size, size, int(not with_replacement)).T]
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return input[torch.tensor(list(choose(range(input.shape[0]), r)))]


def _gradient(input: Tensor, *, spacing: Any = 1.0, dim: Any = None, edge_order: int = 1) -> Any:
    axes = list(range(input.ndim)) if dim is None else [dim] if isinstance(dim, int) else dim
    steps = spacing if isinstance(spacing, Sequence) else [1.0 if spacing is None else spacing] * len(axes)
    if any(isinstance(step, Tensor) and step.ndim for step in steps):
        return NotImplemented

    def along(axis: int, step: Any) -> Tensor:
        x = input.movedim(axis, -1)
        first, last = x[..., 1] - x[..., 0], x[..., -1] - x[..., -2]
        if edge_order == 2:
            first = 1.5 * first - 0.5 * (x[..., 2] - x[..., 1])
            last = 1.5 * last - 0.5 * (x[..., -2] - x[..., -3])
        slopes = torch.cat([first.unsqueeze(-1), (x[..., 2:] - x[..., :-2]) / 2, last.unsqueeze(-1)], -1)
        return (slopes / step).movedim(-1, axis)

    return tuple(map(along, axes, steps))


def _histogram(
    input: Tensor, bins: Any = 100, *, range: Any = None, weight: Tensor | None = None, density: bool = False
) -> Any:
    """PyTorch's own cannot be traced at all."""
    x = input.flatten()
    if not isinstance(edges := bins, Tensor):
        low, high = x.aminmax() if range is None else (x.new_full((), end) for end in range)
        low, high = low - (low == high) / 2, high + (low == high) / 2
        edges = torch.lerp(low, high, torch.arange(bins + 1, dtype=x.dtype, device=x.device) / bins)
    places = (torch.searchsorted(edges, x, right=True) - 1).clamp(0, edges.shape[0] - 2)
    terms = torch.ones_like(x) if weight is None else weight.flatten()
    counts = torch.zeros_like(edges[1:]).scatter_add(0, places, terms * ((x >= edges[0]) & (x <= edges[-1])))
    counts = counts / counts.sum() / edges.diff() if density else counts
    return torch.return_types.histogram((counts, edges))


def _histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    return _histogram(input, bins).hist if min == max else NotImplemented


STAND_INS: dict[Any, Callable[..., Any]] = {
    F.adaptive_avg_pool1d: _adaptive_mean,
    F.affine_grid: _affine_grid,
    F.one_hot: _one_hot,
    torch.combinations: _combinations,
    torch.gradient: _gradient,
    torch.linalg.multi_dot: _multi_dot,
    torch.tril_indices: partial(_triangle_indices, False),
    torch.triu_indices: partial(_triangle_indices, True),
    torch.vander: _vander,
    Tensor.fill_diagonal_: _fill_diagonal,
    **dict.fromkeys((torch.histc, Tensor.histc), _histc),
    **dict.fromkeys((torch.histogram, Tensor.histogram), _histogram),
    **dict.fromkeys((torch.kron, Tensor.kron), _kron),
    **dict.fromkeys((torch.take_along_dim, Tensor.take_along_dim), _take_along_dim),
    **dict.fromkeys((torch.tensor_split, Tensor.tensor_split), _tensor_split),
}
