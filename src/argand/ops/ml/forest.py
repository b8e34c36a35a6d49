"""Decision trees as tables, walked for every row and every tree at once."""

from typing import Literal, TypeAlias

import numpy as np

from argand import native as xp
from argand.native import Turn
from argand.ops.formula import Data
from argand.types.arrays import Array

Aggregate: TypeAlias = Literal["AVERAGE", "SUM", "MIN", "MAX"]

MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")

# Whether each mode's test holds for a feature that is below its threshold, at it, above it, or NaN.
_HOLDS = np.array([[1, 1, 0, 0], [1, 0, 0, 0], [0, 1, 1, 0], [0, 0, 1, 0], [0, 1, 0, 0], [1, 0, 1, 1]], bool)

_COMBINERS: dict[str, tuple[np.ufunc, float]] = {"MIN": (np.minimum, np.inf), "MAX": (np.maximum, -np.inf)}

_BLOCK = 1 << 18
"""How many votes NumPy handles at a time, which bounds the memory that a large batch takes."""


class Forest:
    """All nodes are numbered together. A leaf is a node whose branches both lead back to itself."""

    def __init__(
        self,
        roots: Array,
        features: Array,
        thresholds: Array,
        modes: Array,
        missing_is_true: Array,
        branches: tuple[Array, Array],
        votes: tuple[Array, Array, Array],
        targets: int,
        aggregate: Aggregate,
    ) -> None:
        """`branches` are for true and for false. `votes` are the leaf, target and weight of each vote."""
        leaves, voted, weights = votes
        for name, numbers, limit in (
            ("root", roots, len(features)),
            ("branch", np.concatenate(branches), len(features)),
            ("feature", features, np.inf),
            ("target", voted, targets),
        ):
            if ((numbers < 0) | (numbers >= limit)).any():
                raise ValueError(f"a {name} of the trees is out of range")
        self.roots, self.features, self.thresholds, self.aggregate = roots, features, thresholds, aggregate
        holds = _HOLDS[modes]
        holds[:, 3] |= missing_is_true
        self.successors = np.where(holds, branches[0][:, None], branches[1][:, None])
        self.depth, trees, reached = _explore(roots, self.successors)
        combine, neutral = _COMBINERS.get(aggregate, (np.add, 0))
        self.weights = np.full((len(features), targets), neutral, thresholds.dtype)
        combine.at(self.weights, (leaves, voted), weights)
        self.spread: Array | None = None
        """If each tree votes for one target only, as in boosting: `[trees, targets]`, with a 1 for it."""
        if combine is np.add and targets > 1:
            pairs, columns = np.nonzero(self.weights[reached])
            spread = np.zeros((len(roots), targets), thresholds.dtype)
            spread[trees[pairs], columns] = 1
            if (spread.sum(1) <= 1).all():
                self.spread, self.weights = spread, self.weights.sum(1, keepdims=True)

    def scores(self, x: Data) -> Data:
        """`[rows, targets]`, for rows of features in the thresholds' dtype."""
        needed = int(self.features.max(initial=0)) + 1
        xp.require(x.shape[1] >= needed, f"the trees read {needed} features")
        if not isinstance(x, np.ndarray):
            return self._combined(self._leaves(x))
        step = max(_BLOCK // max(len(self.roots) * self.weights.shape[1], 1), 1)
        blocks = (x[start : start + step] for start in range(0, max(len(x), 1), step))
        return np.concatenate([self._combined(self._leaves(block)) for block in blocks])

    def _leaves(self, x: Data) -> Data:
        """The leaf that each row reaches in each tree."""
        features, thresholds, successors = map(xp.constant, (self.features, self.thresholds, self.successors))
        row = xp.arange(x.shape[0])[:, None]

        def descend(level: Data, nodes: Data) -> Turn:
            value, threshold = (
                xp.gather(x, [row, xp.gather(features, [nodes])]),
                xp.gather(thresholds, [nodes]),
            )
            side = xp.cast(value >= threshold, np.int64) + xp.cast(value > threshold, np.int64)
            return Turn([xp.gather(successors, [nodes, xp.where(xp.isnan(value), 3, side)])])

        roots = xp.broadcast_to(xp.constant(self.roots), [x.shape[0], len(self.roots)])
        return xp.loop(self.depth, [roots], descend)[0]

    def _combined(self, leaves: Data) -> Data:
        votes = xp.take(xp.constant(self.weights), leaves, 0)
        if self.aggregate in _COMBINERS:
            neutral = _COMBINERS[self.aggregate][1]
            extreme = xp.reduce("minimum" if self.aggregate == "MIN" else "maximum", votes, 1)
            return xp.where(xp.equal(extreme, neutral), 0, extreme)
        total = (
            xp.reduce("add", votes, 1) if self.spread is None else votes[..., 0] @ xp.constant(self.spread)
        )
        return total / len(self.roots) if self.aggregate == "AVERAGE" else total


def _explore(roots: Array, successors: Array) -> tuple[int, Array, Array]:
    """The longest path from a root, and each pair of a tree and a node that it can reach."""
    count = len(successors)
    levels = [np.arange(len(roots)) * count + roots]
    for depth in range(count + 1):
        trees, nodes = np.divmod(levels[-1][:, None], count)
        children = successors[nodes[:, 0]]
        if (children == nodes).all():
            return depth, *np.divmod(np.concatenate(levels), count)
        onward = ~(children == nodes).all(1)
        levels.append(np.unique((trees * count + children)[onward]))
    raise ValueError("the branches of a tree form a cycle")
