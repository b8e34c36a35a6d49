"""Tree ensembles: reading each operator's way of listing its trees."""

import typing
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from argand import native as xp
from argand.ops.annotations import Float, NodeInfo, Tensor
from argand.ops.domains import ml
from argand.ops.framework.prepared import prepared
from argand.ops.ml.forest import MODES, Aggregate, Forest
from argand.ops.ml.scores import (
    Feature,
    Label,
    Transform,
    class_labels,
    labelled,
    rows,
    transformed,
    two_classes,
)
from argand.types import dtypes
from argand.types.arrays import Array

_MEMBER = len(MODES)


def _columns(prefix: str, *lists: Any) -> list[Array]:
    if len(set(map(len, lists))) > 1:
        raise ValueError(f"the attributes that begin with '{prefix}' differ in length")
    return [np.array(items, np.int64 if not len(items) else None) for items in lists]


def _either(listed: Sequence[float], tensor: Array | None) -> Any:
    return listed if tensor is None else tensor.ravel()


def _working(x: Any) -> Any:
    return rows(x, np.float64 if x.dtype == dtypes.FLOAT64 else np.float32)


def _numbered_forest(
    nodes: Sequence[Any],
    missing: Sequence[int],
    votes: Sequence[Any],
    targets: int,
    how: Aggregate,
    dtype: Any,
) -> Forest:
    """Trees whose nodes are known by a pair of ids. Each tree lists its root first."""
    trees, ids, features, thresholds, modes, if_true, if_false, missing_is_true = _columns(
        "nodes_", *nodes, missing or [0] * len(nodes[0])
    )
    places = {key: at for at, key in enumerate(zip(trees.tolist(), ids.tolist()))}
    if len(places) < len(ids) or not np.isin(modes, [*MODES, "LEAF"]).all():
        raise ValueError(f"each node needs an id of its own, and one of the modes LEAF, {', '.join(MODES)}")

    def find(trees: Array, ids: Array) -> Array:
        return np.array([places.get(key, -1) for key in zip(trees.tolist(), ids.tolist())], np.int64)

    leaf = modes == "LEAF"
    vote_trees, vote_ids, voted, weights = _columns("class_' or 'target_", *votes)
    voters = find(vote_trees, vote_ids)
    if (voters < 0).any():
        raise ValueError("a weight belongs to a node that does not exist")
    return Forest(
        np.sort(np.unique(trees, return_index=True)[1]),
        np.where(leaf, 0, features),
        thresholds.astype(dtype),
        (modes[:, None] == np.array(MODES)).argmax(1),
        missing_is_true != 0,
        (find(trees, np.where(leaf, ids, if_true)), find(trees, np.where(leaf, ids, if_false))),
        (voters, voted, weights),
        targets,
        how,
    )


@ml.formula
def TreeEnsembleRegressor(
    x: Tensor[Feature],
    *,
    node: NodeInfo,
    aggregate_function: Aggregate = "SUM",
    base_values: Sequence[float] = (),
    base_values_as_tensor: Tensor | None = None,
    n_targets: int = 1,
    nodes_falsenodeids: Sequence[int],
    nodes_featureids: Sequence[int],
    nodes_hitrates: Any = None,
    nodes_hitrates_as_tensor: Any = None,
    nodes_missing_value_tracks_true: Sequence[int] = (),
    nodes_modes: Sequence[str],
    nodes_nodeids: Sequence[int],
    nodes_treeids: Sequence[int],
    nodes_truenodeids: Sequence[int],
    nodes_values: Sequence[float] = (),
    nodes_values_as_tensor: Tensor | None = None,
    post_transform: Transform = "NONE",
    target_ids: Sequence[int],
    target_nodeids: Sequence[int],
    target_treeids: Sequence[int],
    target_weights: Sequence[float] = (),
    target_weights_as_tensor: Tensor | None = None,
) -> Tensor[np.float32]:
    features = _working(x)
    tests: tuple[Any, ...] = nodes_featureids, _either(nodes_values, nodes_values_as_tensor), nodes_modes
    nodes = nodes_treeids, nodes_nodeids, *tests, nodes_truenodeids, nodes_falsenodeids
    votes = target_treeids, target_nodeids, target_ids, _either(target_weights, target_weights_as_tensor)
    listing = nodes, nodes_missing_value_tracks_true, votes, n_targets, aggregate_function, features.dtype
    scores = prepared(node, lambda: _numbered_forest(*listing)).scores(features)
    if len(base := _either(base_values, base_values_as_tensor)):
        scores = scores + xp.constant(base, scores.dtype)
    return xp.cast(transformed(scores, post_transform), np.float32)


@ml.formula
def TreeEnsembleClassifier(
    x: Tensor[Feature],
    *,
    node: NodeInfo,
    base_values: Sequence[float] = (),
    base_values_as_tensor: Tensor | None = None,
    class_ids: Sequence[int],
    class_nodeids: Sequence[int],
    class_treeids: Sequence[int],
    class_weights: Sequence[float] = (),
    class_weights_as_tensor: Tensor | None = None,
    classlabels_int64s: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    nodes_falsenodeids: Sequence[int],
    nodes_featureids: Sequence[int],
    nodes_hitrates: Any = None,
    nodes_hitrates_as_tensor: Any = None,
    nodes_missing_value_tracks_true: Sequence[int] = (),
    nodes_modes: Sequence[str],
    nodes_nodeids: Sequence[int],
    nodes_treeids: Sequence[int],
    nodes_truenodeids: Sequence[int],
    nodes_values: Sequence[float] = (),
    nodes_values_as_tensor: Tensor | None = None,
    post_transform: Transform = "NONE",
) -> tuple[Tensor[Label], Tensor[np.float32]]:
    """With two classes and votes for only one, those are the positive class's, whatever their id."""
    features, labels = _working(x), class_labels(classlabels_int64s, classlabels_strings)
    weights = _either(class_weights, class_weights_as_tensor)

    def prepare() -> tuple[Forest, bool, bool]:
        binary = len(labels) == 2 and len(set(class_ids)) == 1
        tests: tuple[Any, ...] = nodes_featureids, _either(nodes_values, nodes_values_as_tensor), nodes_modes
        nodes = nodes_treeids, nodes_nodeids, *tests, nodes_truenodeids, nodes_falsenodeids
        votes = class_treeids, class_nodeids, [0] * len(class_ids) if binary else class_ids, weights
        count = 1 if binary else len(labels)
        forest = _numbered_forest(nodes, nodes_missing_value_tracks_true, votes, count, "SUM", features.dtype)
        # Votes that await a logistic transform are margins, even if all of them happen to be positive.
        return forest, binary, post_transform != "LOGISTIC" and bool(min(weights, default=0) >= 0)

    forest, binary, probabilities = prepared(node, prepare)
    scores = forest.scores(features)
    if len(base := _either(base_values, base_values_as_tensor)):
        scores = scores + xp.constant(base[-1:] if binary else base, scores.dtype)
    if binary:
        winners = scores[:, 0] > (0.5 if probabilities else 0)
        scores = two_classes(scores, post_transform, probabilities)
    else:
        winners, scores = xp.argreduce("maximum", scores, 1), transformed(scores, post_transform)
    return labelled(winners, labels), xp.cast(scores, np.float32)


def _without_sets(tests: list[Array], members: Array) -> list[Array]:
    """Spell each test of membership as a chain of tests of equality. New nodes go at the end."""
    modes = tests[2]
    places = np.flatnonzero(modes == _MEMBER)
    sets = [part[~np.isnan(part)] for part in np.split(members, np.flatnonzero(np.isnan(members)))]
    if len(sets) < len(places) or not all(map(len, sets[: len(places)])):
        raise ValueError("membership_values needs a set for each BRANCH_MEMBER node")
    sizes = np.array([len(values) - 1 for values in sets[: len(places)]], np.int64)
    sources = np.concatenate([np.arange(len(modes)), np.repeat(places, sizes)])
    chained = [column[sources] for column in tests]
    _, splits, new_modes, _, _, if_false = chained
    new_modes[new_modes == _MEMBER] = MODES.index("BRANCH_EQ")
    for place, values, end in zip(places, sets, len(modes) + np.cumsum(sizes)):
        chain = [place, *range(end - len(values) + 1, end)]
        splits[chain], if_false[chain[:-1]] = values, chain[1:]
    return chained


@ml.formula(since=5)
def TreeEnsemble(
    x: Tensor[Float],
    *,
    node: NodeInfo,
    aggregate_function: Literal[0, 1, 2, 3] = 1,
    leaf_targetids: Sequence[int],
    leaf_weights: Tensor,
    membership_values: Tensor | None = None,
    n_targets: int = 1,
    nodes_falseleafs: Sequence[int],
    nodes_falsenodeids: Sequence[int],
    nodes_featureids: Sequence[int],
    nodes_hitrates: Any = None,
    nodes_missing_value_tracks_true: Sequence[int] = (),
    nodes_modes: Tensor[np.uint8],
    nodes_splits: Tensor,
    nodes_trueleafs: Sequence[int],
    nodes_truenodeids: Sequence[int],
    post_transform: Literal[0, 1, 2, 3, 4] = 0,
    tree_roots: Sequence[int],
) -> Tensor[Float]:
    features = _working(x)

    def prepare() -> Forest:
        count = len(nodes_featureids)
        missing = nodes_missing_value_tracks_true or [0] * count
        branches = nodes_truenodeids, nodes_falsenodeids, nodes_trueleafs, nodes_falseleafs
        *tests, if_true, if_false, true_leaf, false_leaf = _columns(
            "nodes_", nodes_featureids, nodes_splits.ravel(), nodes_modes.ravel(), missing, *branches
        )
        voted, weights = _columns("leaf_", leaf_targetids, leaf_weights.ravel())
        if (nodes_modes > _MEMBER).any():
            raise ValueError(f"nodes_modes should be from 0 to {_MEMBER}")
        leaves = count + np.arange(len(voted))
        columns = [
            *(np.pad(column, (0, len(leaves))) for column in tests),
            np.concatenate([if_true + count * (true_leaf != 0), leaves]),
            np.concatenate([if_false + count * (false_leaf != 0), leaves]),
        ]
        members = np.empty(0) if membership_values is None else membership_values.ravel()
        read, splits, modes, tracks, if_true, if_false = _without_sets(columns, members)
        return Forest(
            np.array(tree_roots, np.int64),
            read,
            splits.astype(features.dtype),
            modes,
            tracks != 0,
            (if_true, if_false),
            (leaves, voted, weights),
            n_targets,
            typing.get_args(Aggregate)[aggregate_function],
        )

    scores = prepared(node, prepare).scores(features)
    return xp.cast(transformed(scores, typing.get_args(Transform)[post_transform]), x.dtype)
