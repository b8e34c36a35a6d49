"""An array that each turn reads and writes only near one moving place, as in `y[i] = x[i] + a * y[i - 1]`.

A Loop that carried the array would copy all of it in each turn. It carries a window on the array instead:
columns enter from the array as it was before the loop, and are stacked once no later turn writes to them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import sympy
import torch
from torch import Tensor, fx

from argand.pytorch.internals import guard_or_false
from argand.pytorch.nodes import Size
from argand.pytorch.rules.indexing import cut, emit_concat
from argand.pytorch.rules.movement import end_to_end
from argand.pytorch.sizes import expression, fixed, same

aten = torch.ops.aten

_NARROW = 32
"""A window of more columns is worth its copying only if a turn uses half of them."""

VIEW_OF = {aten.select_scatter.default: aten.select.int, aten.slice_scatter.default: aten.slice.Tensor}
_SAME = (aten.alias.default, aten.detach.default, aten.clone.default)


class Access(NamedTuple):
    """A read or a write of `width` columns from `start + stride * index`."""

    node: fx.Node
    axis: int
    start: Size
    stride: int
    width: int


def access_of(node: fx.Node, index: Size) -> Access | None:
    """For a node that selects or slices, or writes back what was, at a place that moves steadily."""
    target, (x, axis, *place) = as_view(node)
    if (
        target not in VIEW_OF.values()
        or not place
        or not isinstance(first := _number(place[0]), torch.SymInt)
    ):
        return None
    stride = expression(first).coeff(expression(index))
    if (
        not stride.is_Integer
        or not stride
        or expression(index) in expression(first - int(stride) * index).free_symbols
    ):
        return None
    whole = x.meta["val"]
    width = (
        1
        if target is aten.select.int
        else fixed(_number(place[1]) - first)
        if place[1:] and place[1] is not None
        else None
    )
    if not width or width < 0 or place[2:] not in ([], [1]):
        return None
    is_inside = guard_or_false(first >= 0) and guard_or_false(first + width <= whole.shape[axis])
    return (
        Access(node, axis % whole.ndim, first - int(stride) * index, int(stride), width)
        if is_inside
        else None
    )


def as_view(node: fx.Node) -> tuple[Any, list[Any]]:
    """The view that a node takes or writes back, and its arguments, with at least an axis."""
    target, args = node.target, list(node.args)
    if target in VIEW_OF:
        target, args = VIEW_OF[target], [args[0], *args[2:]]
    return target, [*args, *[0, 0][len(args) :]]


def _number(argument: Any) -> Any:
    return argument.meta["val"] if isinstance(argument, fx.Node) else argument


@dataclass(frozen=True)
class Window:
    """Its columns are counted in the direction that it moves, and so are `first` and the array's."""

    axis: int
    is_backward: bool
    first: Size
    width: int
    stride: int
    written: range

    def oriented(self, x: Tensor) -> Tensor:
        return x.flip(self.axis) if self.is_backward else x

    def opening(self, array: Tensor) -> Tensor:
        """The columns that the first turn finds in the window. It adds a stride of new ones."""
        return cut(array, self.axis, self.first, self.width - self.stride)

    @property
    def entering(self) -> Size:
        return self.first + self.width - self.stride

    def moved(self, window: Tensor) -> tuple[Tensor, Tensor]:
        """After a turn, the columns that stay, and those that are final."""
        staying = window.narrow(self.axis, self.stride, self.width - self.stride)
        return staying, window.narrow(self.axis, self.written.start, self.stride)

    def closed(self, array: Tensor, staying: Tensor | None, finals: Tensor) -> Tensor:
        """The array after the last turn."""
        start, unfinished = self.first + self.written.start, len(self.written) - self.stride
        pieces = [cut(array, self.axis, 0, start), end_to_end(finals, self.axis)]
        if staying is not None:
            pieces.append(cut(staying, self.axis, self.written.start, unfinished))
        end = start + pieces[1].shape[self.axis] + unfinished
        pieces.append(cut(array, self.axis, end, array.shape[self.axis] - end))
        return self.oriented(emit_concat(array, pieces, self.axis))


class _View(NamedTuple):
    """How a value is had from the array: which axes it has, and what was picked on the others."""

    axes: tuple[int | None, ...]
    picks: tuple[Any, ...] = ()


def windowed(variable: fx.Node, place: int, index: Size) -> Window | None:
    """If a variable of a body can be a window, make the body take and give that. `place` is its output's."""
    array = variable.meta["val"]
    for axis in range(array.ndim):
        if found := _accesses(variable, place, axis, index):
            views, accesses = found
            if window := _window(accesses, axis, array.shape[axis]):
                lowest = (
                    array.shape[axis] - window.first - window.width if window.is_backward else window.first
                )
                for access in accesses:
                    at, start = 2 + (access.node.target in VIEW_OF), fixed(access.start - lowest)
                    access.node.update_arg(at, start)
                    if as_view(access.node)[0] is aten.slice.Tensor:
                        access.node.update_arg(at + 1, start + access.width)  # type: ignore[operator]
                for node in views:
                    del node.meta["val"]  # The translator works out their new shapes.
                return window
    return None


def _window(accesses: list[Access], axis: int, size: Size) -> Window | None:
    if len({access.stride for access in accesses}) != 1:
        return None
    is_backward, stride = accesses[0].stride < 0, abs(accesses[0].stride)
    starts = [size - each.start - each.width if is_backward else each.start for each in accesses]
    offsets: list[Any] = [fixed(start - starts[0]) for start in starts]
    if None in offsets:
        return None
    low = min(offsets)
    spans = [range(at - low, at - low + each.width) for at, each in zip(offsets, accesses)]
    writes = [span for span, each in zip(spans, accesses) if each.node.target in VIEW_OF]
    width = max(span.stop for span in spans)
    if not writes or width > max(_NARROW, 2 * sum(map(len, spans))):
        return None
    written = range(min(span.start for span in writes), max(span.stop for span in writes))
    return (
        Window(axis, is_backward, starts[0] + low, width, stride, written) if len(written) >= stride else None
    )


def _accesses(
    variable: fx.Node, place: int, axis: int, index: Size
) -> tuple[list[fx.Node], list[Access]] | None:
    """The values that span the array's axis, and their accesses, if the body does nothing else with them."""
    whole = _View(tuple(range(variable.meta["val"].ndim)))
    views, accesses = {variable: whole}, []
    *nodes, output = variable.graph.nodes
    for node in nodes:
        if views.keys().isdisjoint(node.all_input_nodes):
            continue
        source, *others = node.all_input_nodes
        if (view := views.get(source)) is None or source is not node.args[0]:
            return None
        part = views.get(node.args[1]) if node.target in VIEW_OF else None
        access = access_of(node, index)
        if access and view.axes[access.axis] == axis and views.keys().isdisjoint(others):
            accesses.append(access)
            if node.target in VIEW_OF:
                views[node] = view
        elif (seen := _viewed(view, node, axis)) is None or (node.target in VIEW_OF and part != seen):
            return None
        else:
            views[node] = view if node.target in VIEW_OF else seen
    results = [views.get(result) for result in output.args[0]]
    is_alone = results[place] == whole and results.count(None) == len(results) - 1
    return (list(views), accesses) if is_alone and accesses else None


def _viewed(view: _View, node: fx.Node, axis: int) -> _View | None:
    """What a node makes of a view, if that still spans the axis."""
    target, (_, first, *rest) = as_view(node)
    axes = list(view.axes)
    if target is aten.permute.default:
        axes = [axes[at] for at in first]
    elif target in (aten.transpose.int, aten.t.default):
        second = rest[0] if rest else -1
        axes[first], axes[second] = axes[second], axes[first]
    elif target is aten.unsqueeze.default:
        axes.insert(first % (len(axes) + 1), None)
    elif target in (aten.squeeze.dim, aten.select.int) and axes[first] is None:
        del axes[first]
    elif target is aten.slice.Tensor and _is_everything(*rest):
        pass
    elif target in VIEW_OF.values() and axes[first] not in (axis, None):
        pick = (axes.pop(first) if target is aten.select.int else axes[first], *(_key(x) for x in rest))
        return _View(tuple(axes), (*view.picks, pick))
    elif target not in _SAME:
        return None
    return _View(tuple(axes), view.picks)


def _is_everything(start: Any = None, end: Any = None, step: Any = 1) -> bool:
    return (
        (start is None or same(_number(start), 0))
        and same(_number(step), 1)
        and (end is None or same(_number(end), 2**63 - 1))
    )


def _key(argument: Any) -> sympy.Basic | None:
    return None if argument is None else expression(_number(argument))
