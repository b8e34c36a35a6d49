"""Operators on the boxes that object detectors propose."""

import numpy as np

from argand import native as xp
from argand.native import Value, require
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.ops.standard.helpers import require_all
from argand.program.detection import suppress
from argand.types import dims

_BAD_OVERLAP = "'iou_threshold' must lie between 0 and 1"


@standard.op(since=10)
def NonMaxSuppression(
    boxes: Tensor[Float],
    scores: Tensor[Float],
    max_output_boxes_per_class: Tensor[np.int64] | None = None,
    iou_threshold: Tensor[Float] | None = None,
    score_threshold: Tensor[Float] | None = None,
    *,
    center_point_box: bool = False,
) -> Tensor[np.int64]:
    most, overlap = _first(max_output_boxes_per_class, 0), _first(iou_threshold, 0)
    require(0 <= overlap <= 1, _BAD_OVERLAP)
    (low, high), scores = _corners(boxes, scores, center_point_box), xp.widen(scores)
    eligible = (
        np.full(scores.shape, True) if score_threshold is None else scores > _first(score_threshold, -np.inf)
    )

    rows = [np.empty((0, 3), np.int64)]
    for image, label in np.argwhere(eligible.any(axis=2)):
        candidates = np.flatnonzero(eligible[image, label])
        ranked = candidates[np.argsort(-scores[image, label, candidates], kind="stable")]
        kept = ranked[_survivors(low[image, ranked].T.copy(), high[image, ranked].T.copy(), overlap, most)]
        rows.append(np.stack(np.broadcast_arrays(image, label, kept), axis=1))
    return np.concatenate(rows)


@NonMaxSuppression.lower
def _non_max_suppression(
    boxes: Value, scores: Value, *settings: Value | None, center_point_box: bool = False
) -> Value:
    given = [None if x is None or x.size == 0 else xp.reshape(x, [-1])[0] for x in settings]
    most, overlap, least = given + [None] * (3 - len(given))
    corners: Data = xp.concatenate(_corners(boxes, scores, center_point_box), 2)
    scores = xp.widen(scores)
    overlap = xp.constant(0, corners.dtype) if overlap is None else xp.widen(overlap)
    require_all((overlap >= 0) & (overlap <= 1), _BAD_OVERLAP)
    count = 0 if most is None else dims.minimum(dims.maximum(xp.sizes(most)[0], 0), scores.shape[2])
    if dims.same(count * scores.size, 0):
        return xp.full([0, 3], 0, np.int64)
    eligible = xp.full(scores.shape, True, bool) if least is None else scores > xp.widen(least)
    scores = xp.where(xp.isnan(scores), -np.inf, scores)
    taken = xp.reshape(suppress(corners, scores, eligible, overlap, count), [-1])
    places = xp.flatnonzero(taken >= 0)
    lines, classes = places // dims.maximum(count, 1), dims.maximum(scores.shape[1], 1)
    return xp.stack([lines // classes, lines % classes, xp.take(taken, places, 0)], 1)


def _corners(boxes: Data, scores: Data, centred: bool) -> tuple[Data, Data]:
    """The low and the high corner of each box."""
    message = "the boxes must be [batch, boxes, 4], and the scores [batch, classes, boxes]"
    require(scores.ndim == 3, message)
    boxes = xp.widen(xp.conform(boxes, (scores.shape[0], scores.shape[2], 4), message))
    first, second = boxes[..., :2], boxes[..., 2:]
    if centred:
        return first - second / 2, first + second / 2
    return xp.minimum(first, second), xp.maximum(first, second)


def _first(given: Tensor | None, default: float) -> float:
    return default if given is None or given.size == 0 else given.item(0)


def _survivors(low: Tensor, high: Tensor, overlap: float, most: float) -> list[int]:
    """The boxes that no earlier survivor overlaps too much. Corners are `[2, boxes]`, best box first."""
    areas = (high - low).prod(axis=0)
    alive = np.arange(len(areas))
    kept: list[int] = []
    while alive.size and len(kept) < most:
        best, alive = alive[:1], alive[1:]
        kept.append(best[0])
        sides = np.minimum(high[:, alive], high[:, best]) - np.maximum(low[:, alive], low[:, best])
        shared = np.maximum(sides, 0).prod(axis=0)
        alive = alive[~(shared / (areas[best] + areas[alive] - shared) > overlap)]
    return kept


@standard.op
def MaxRoiPool(
    x: Tensor[Float], rois: Tensor[Float], *, pooled_shape: list[int], spatial_scale: float = 1.0
) -> Tensor[Float]:
    require(x.ndim == 4 and rois.shape[1:] == (5,), "the input needs four axes, and a region five numbers")
    require(len(pooled_shape) == 2 and min(pooled_shape) >= 1, "'pooled_shape' must be two positive sizes")
    rois = xp.widen(rois)
    require(bool(np.isfinite(rois).all()), "a region is not finite")
    require_all((rois[:, 0] >= 0) & (rois[:, 0] < len(x)), "a batch index is out of range")
    scaled = rois[:, 1:] * spatial_scale
    edges = np.trunc(scaled + np.copysign(0.5, scaled))
    y = np.empty((len(rois), x.shape[1], *pooled_shape), x.dtype)
    for pooled, image, (left, top, right, bottom) in zip(y, rois[:, 0].astype(int), edges):
        rows, full_rows = _binned(x[image], 1, top, bottom, pooled_shape[0])
        cells, full_columns = _binned(rows, 2, left, right, pooled_shape[1])
        pooled[...] = np.where(full_rows[:, None] & full_columns, cells, 0)
    return y


def _binned(x: Tensor, axis: int, first: float, last: float, bins: int) -> tuple[Tensor, Tensor]:
    """The maximum of each bin from `first` to `last` along an axis, and which bins hold anything."""
    edges = np.arange(bins + 1, dtype=np.float32) * (np.float32(max(last - first + 1, 1)) / bins)
    starts = np.clip(np.floor(edges[:-1]) + first, 0, x.shape[axis]).astype(int)
    ends = np.clip(np.ceil(edges[1:]) + first, 0, x.shape[axis]).astype(int)
    # A short bin repeats its last element, to be as long as the longest.
    places = np.minimum(starts[:, None] + np.arange(max((ends - starts).max(), 1)), ends[:, None] - 1)
    return np.take(x, places, axis).max(axis + 1), ends > starts
