"""A loop's turn as a linear function, if its operators allow that it is one.

Its state, its inputs and its rows are cut into *lanes*: tensors of one shape, with an element a channel.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx

from argand.pytorch.internals import optimization_hint, tree_map_only
from argand.pytorch.loops.extract import mentions
from argand.pytorch.loops.loop import Feed, Loop
from argand.pytorch.loops.windows import access_of
from argand.pytorch.nodes import Form, Size
from argand.pytorch.rules.indexing import resized
from argand.pytorch.sizes import SYMBOLIC, fixed, same, same_shape

_SMOOTH = """
    add sub rsub neg mul div sum mean matmul mm bmm mv dot einsum linear cat stack copy clone alias detach
    contiguous select slice narrow select_scatter slice_scatter permute transpose t squeeze unsqueeze view
    _unsafe_view reshape flatten expand flip roll
"""
"""Operators with no corners. A function of them that is linear on random numbers is linear on all."""

_MOST_GAINS = 1 << 22


@dataclass(frozen=True)
class Lanes:
    """A tensor of this shape as lanes, which lie along an axis. With no axis it is one lane."""

    shape: Sequence[Size]
    axis: int | None

    def __len__(self) -> int:
        return 1 if self.axis is None else int(self.shape[self.axis])

    def joined(self, lanes: Iterator[Tensor], lead: Sequence[Size] = (), size: Any = lambda n: n) -> Tensor:
        """The tensor, from lanes that may have further leading axes."""
        each = [*lead, *(1 if at == self.axis else size(length) for at, length in enumerate(self.shape))]
        pieces = [next(lanes).reshape(each) for _ in range(len(self))]
        return pieces[0] if self.axis is None else torch.cat(pieces, len(lead) + self.axis)

    def cut(self, x: Tensor, channels: Sequence[Size]) -> list[Tensor]:
        return [piece.reshape(channels) for piece in ([x] if self.axis is None else x.unbind(self.axis))]


@dataclass(frozen=True)
class System:
    """From the lanes of the state and the feeds, to those of the next state and the rows."""

    loop: Loop
    reads: dict[fx.Node, Feed]
    """The body's own reads of arrays. They follow the loop's feeds."""
    channels: Sequence[Size]
    state: list[Lanes]
    fed: list[Lanes]
    rows: list[Lanes]

    @property
    def feeds(self) -> list[Feed]:
        return [*self.loop.feeds, *self.reads.values()]

    @property
    def inputs(self) -> int:
        return sum(map(len, self.state + self.fed))

    def response(self, lane: int) -> list[Tensor]:
        """What a 1 in one lane gives, and nothing in the others."""
        dtype = self.loop.starts[0].dtype
        lanes = [torch.full(self.channels, float(at == lane), dtype=dtype) for at in range(self.inputs)]
        return self._apply(lanes, self.loop.captured, lambda size: size)

    def gains(self) -> Tensor | None:
        """`[output lanes, input lanes, channels]` for random weights, if it is linear and no channels mix.

        It computes with real tensors.
        """
        weights = [
            _noise(x.shape) if isinstance(x, Tensor) and node.users.keys() - self.reads.keys() else x
            for node, x in _captured(self.loop).items()
        ]
        lanes = _noise([self.inputs, *self.channels])
        if lanes.numel() * self.inputs > _MOST_GAINS:
            return None
        units = torch.eye(self.inputs).double().reshape(self.inputs, self.inputs, *[1] * len(self.channels))
        probes = [lanes, 0 * lanes, *(unit.expand_as(lanes) for unit in units)]
        found, idle, *columns = (torch.stack(self._apply(x.unbind(), weights, _in_example)) for x in probes)
        gains = torch.stack(columns, 1)
        is_linear = torch.allclose(found, (gains * lanes).sum(1), rtol=1e-12, atol=1e-12) and not idle.any()
        return gains if is_linear else None

    def _apply(
        self, lanes: Sequence[Tensor], captured: Sequence[Any], size: Callable[[Any], Any]
    ) -> list[Tensor]:
        remaining, loop = iter(lanes), self.loop
        state, fed = (
            [part.joined(remaining, (), size) for part in parts] for parts in (self.state, self.fed)
        )

        def run(*variables: Tensor) -> Any:
            values = dict(zip(loop.body.find_nodes(op="placeholder"), [None, *variables, *captured]))
            for (node, feed), x in zip(self.reads.items(), fed[len(loop.feeds) :]):
                values[node] = x.squeeze(feed.axis) if node.target is torch.ops.aten.select.int else x
            for node in loop.body.nodes:
                if node not in values:
                    args, kwargs = tree_map_only(
                        SYMBOLIC, size, fx.map_arg((node.args, node.kwargs), values.get)
                    )
                    values[node] = args[0] if node.op == "output" else node.target(*args, **kwargs)
            return values[node]

        results, channels = loop.turn(run, fed[: len(loop.feeds)], state), [*map(size, self.channels)]
        return [lane for part, x in zip(self.state + self.rows, results) for lane in part.cut(x, channels)]


def system_of(loop: Loop, stacks: Sequence[Form | Tensor]) -> System | None:
    captured, reads = _captured(loop), {}
    for node in loop.body.nodes:
        if node.op != "call_function":
            continue
        if (
            node.all_input_nodes == [node.args[0]]
            and node.args[0] in captured
            and (read := access_of(node, loop.index))
        ):
            reads[node] = Feed(captured[node.args[0]], *read[1:])
        elif mentions(node, loop.index) or node.target.__name__.partition(".")[0] not in _SMOOTH.split():
            return None
    feeds = [*loop.feeds, *reads.values()]
    kinds = {x.dtype for x in (*loop.starts, *(feed.array for feed in feeds), *stacks)}
    if not loop.starts or not feeds or kinds not in ({torch.float32}, {torch.float64}):
        return None
    channels = _channels(feeds[0].array.shape, feeds[0].axis)

    def lanes(shape: Sequence[Size], *axes: int | None) -> Lanes | None:
        for axis in axes or (None, feeds[0].axis, *range(len(shape))):
            is_few = axis is None or (axis < len(shape) and fixed(shape[axis]))
            if is_few and same_shape(_channels(shape, axis), channels):
                return Lanes(shape, axis)
        return None

    groups: list[Any] = [
        [lanes(x.shape) for x in loop.starts],
        [lanes(resized(feed.array, feed.axis, feed.width).shape, feed.axis) for feed in feeds],
        [lanes(stack.shape[1:]) for stack in stacks],
    ]
    return None if any(None in group for group in groups) else System(loop, reads, channels, *groups)


def _captured(loop: Loop) -> dict[fx.Node, Any]:
    placeholders = loop.body.find_nodes(op="placeholder")
    return dict(zip(placeholders[len(placeholders) - len(loop.captured) :], loop.captured))


def _channels(shape: Sequence[Size], axis: int | None) -> list[Size]:
    return [size for at, size in enumerate(shape) if at != axis and not same(size, 1)]


def _in_example(number: Any) -> Any:
    return optimization_hint(number, 3) if isinstance(number, int | torch.SymInt) else 0.75


def _noise(shape: Sequence[Size]) -> Tensor:
    return torch.rand([*map(_in_example, shape)], dtype=torch.float64) + 0.5
