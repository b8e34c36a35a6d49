"""A write by several indices, as in `y[channel, i] = v`, as one operator.

Without mutation, that takes out a row, writes to it and puts it back, which copies it in every turn.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx

from argand.pytorch.loops.windows import VIEW_OF, as_view
from argand.pytorch.nodes import DEFERRED, emit, ticket


def join_writes(body: fx.Graph) -> None:
    for node in reversed(body.nodes):
        views, new = list[fx.Node](), node
        while new.target in VIEW_OF and "val" in new.meta and (not views or _is_view(new.args[0], views[-1])):
            views.append(new)
            new = new.args[1]
        if len(views) > 1 and node.users:
            picks = [as_view(view) for view in views]
            rule = partial(_put, [target for target, _ in picks])
            node.target, node.args = (
                DEFERRED,
                ([node.args[0], new, *(args[1:] for _, args in picks)], ticket(rule)),
            )


def _is_view(node: Any, write: fx.Node) -> bool:
    """Whether a node is the part that a write puts back."""
    (target, args), (its_target, its_args) = as_view(node), as_view(write)
    return node.target is target is its_target and list(map(repr, args)) == list(map(repr, its_args))


def _put(targets: Sequence[Any], out: Tensor, x: Tensor, new: Tensor, *picks: Any) -> Tensor:
    places, left = [torch.arange(size) for size in x.shape], list(range(x.ndim))
    for target, (axis, *bounds) in zip(targets, picks):
        places[left[axis]] = target(places[left[axis]], 0, *bounds)
        if target is torch.ops.aten.select.int:
            del left[axis]
    for at, axis in enumerate(left):
        places[axis] = places[axis].reshape(places[axis].shape[0], *[1] * (len(left) - at - 1))
    indices = torch.stack([place.expand(new.shape) for place in places], -1)
    return emit("ScatterND", x, indices, new.to(x.dtype), like=out)
