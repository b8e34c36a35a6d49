"""Linear models and support vector machines."""

import itertools
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from argand import native as xp
from argand.ops.annotations import NodeInfo, Tensor
from argand.ops.domains import ml
from argand.ops.formula import Data
from argand.ops.framework.prepared import prepared
from argand.ops.ml.scores import (
    Feature,
    Label,
    Transform,
    class_labels,
    dot_rows,
    labelled,
    matrix,
    rows,
    transformed,
    two_classes,
)
from argand.types.arrays import Array

KernelType: TypeAlias = Literal["LINEAR", "POLY", "RBF", "SIGMOID"]


def _affine(
    x: Data, node: NodeInfo, coefficients: Sequence[float], intercepts: Sequence[float], count: int
) -> Data:
    if len(intercepts) not in (0, count):
        raise ValueError(f"there are {len(intercepts)} intercepts for {count} scores")
    scores = dot_rows(rows(x), prepared(node, lambda: matrix(coefficients, count, "coefficients")))
    return scores + xp.constant(intercepts, np.float32) if intercepts else scores


@ml.formula
def LinearRegressor(
    x: Tensor[Feature],
    *,
    node: NodeInfo,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    post_transform: Transform = "NONE",
    targets: int = 1,
) -> Tensor[np.float32]:
    return transformed(_affine(x, node, coefficients, intercepts, targets), post_transform)


@ml.formula
def LinearClassifier(
    x: Tensor[Feature],
    *,
    node: NodeInfo,
    coefficients: Sequence[float],
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    intercepts: Sequence[float] = (),
    multi_class: int = 0,
    post_transform: Transform = "NONE",
) -> tuple[Tensor[Label], Tensor[np.float32]]:
    labels = class_labels(classlabels_ints, classlabels_strings)
    count = len(intercepts) or len(labels)
    scores = _affine(x, node, coefficients, intercepts, count)
    if count == 1 and len(labels) == 2:
        return labelled(scores[:, 0] > 0, labels), two_classes(scores, post_transform, probability=True)
    return labelled(xp.argreduce("maximum", scores, 1), labels), transformed(scores, post_transform)


def _similarities(x: Data, vectors: Array, kernel: KernelType, parameters: Sequence[float]) -> Data:
    """The kernel function of each row with each support vector."""
    gamma, offset, degree = (*parameters, 0.0, 0.0, 0.0)[:3]
    if kernel == "RBF":
        # The expanded square cancels, which float64 can afford.
        x, vectors = xp.cast(x, np.float64), vectors.astype(np.float64)
        lengths = xp.reduce("add", x * x, 1, keepdims=True) + xp.constant((vectors * vectors).sum(1))
        return xp.exp(xp.cast(lengths - 2 * dot_rows(x, vectors), np.float32) * -gamma)
    products = dot_rows(x, vectors)
    if kernel == "LINEAR":
        return products
    return (
        xp.power(gamma * products + offset, degree)
        if kernel == "POLY"
        else xp.tanh(gamma * products + offset)
    )


@ml.formula
def SVMRegressor(
    x: Tensor[Feature],
    *,
    node: NodeInfo,
    coefficients: Sequence[float],
    rho: Sequence[float],
    kernel_params: Sequence[float] = (),
    kernel_type: KernelType = "LINEAR",
    n_supports: int = 0,
    one_class: bool = False,
    post_transform: Transform = "NONE",
    support_vectors: Sequence[float] = (),
) -> Tensor[np.float32]:
    """Like ORT, it ignores `post_transform`."""
    features = rows(x)
    weights, vectors = prepared(
        node,
        lambda: (
            matrix(coefficients, 1, "coefficients"),
            matrix(support_vectors, n_supports, "support_vectors") if n_supports else None,
        ),
    )
    if vectors is not None:
        features = _similarities(features, vectors, kernel_type, kernel_params)
    scores = dot_rows(features, weights) + rho[0]
    return 2 * xp.cast(scores > 0, np.float32) - 1 if one_class else scores


def _pair_weights(coefficients: Sequence[float], counts: Sequence[int]) -> Array:
    """For each pair of classes, a weight for every support vector. libsvm stores only those of the pair."""
    stored = matrix(coefficients, len(counts) - 1, "coefficients")
    owners = np.repeat(np.arange(len(counts)), counts)
    return np.array(
        [
            np.where(owners == first, stored[second - 1], np.where(owners == second, stored[first], 0))
            for first, second in itertools.combinations(range(len(counts)), 2)
        ]
    )


def _coupled(pairwise: Data, count: int) -> Array:
    """Class probabilities from those of each pair, by the second method of Wu, Lin and Weng (2004).

    It takes libsvm's steps and stops where libsvm does, which is well short of convergence.
    """
    if isinstance(pairwise, xp.Value):
        raise xp.Decline("the coupling of pairwise probabilities has no native form")
    first, second = np.triu_indices(count, 1)
    wins = np.zeros((len(pairwise), count, count))
    wins[:, first, second] = np.clip(pairwise, 1e-7, 1 - 1e-7)
    wins[:, second, first] = 1 - wins[:, first, second]
    form = np.eye(count) * (wins * wins).sum(1)[:, None] - wins * wins.swapaxes(1, 2)
    estimate = np.full((len(pairwise), count), 1 / count)

    def residuals() -> Array:
        gradient = np.einsum("nij,nj->ni", form, estimate)
        return (estimate * gradient).sum(1, keepdims=True) - gradient

    for _ in range(100):
        unsettled = np.abs(residuals()).max(1) >= 0.005 / count
        if not unsettled.any():
            break
        for at in range(count):
            estimate[:, at] += unsettled * residuals()[:, at] / form[:, at, at]
            estimate /= estimate.sum(1, keepdims=True)
    return estimate.astype(np.float32)


@ml.formula
def SVMClassifier(
    x: Tensor[Feature],
    *,
    node: NodeInfo,
    coefficients: Sequence[float],
    rho: Sequence[float],
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    kernel_params: Sequence[float] = (),
    kernel_type: KernelType = "LINEAR",
    post_transform: Transform = "NONE",
    prob_a: Sequence[float] = (),
    prob_b: Sequence[float] = (),
    support_vectors: Sequence[float] = (),
    vectors_per_class: Sequence[int] = (),
) -> tuple[Tensor[Label], Tensor[np.float32]]:
    """With support vectors, each pair of classes has a vote, and the scores are those of the pairs."""
    labels = class_labels(classlabels_ints, classlabels_strings)
    if not sum(vectors_per_class):
        scores = _affine(x, node, coefficients, (), len(labels)) + rho[0]
        return labelled(xp.argreduce("maximum", scores, 1), labels), transformed(scores, post_transform)
    xp.require(len(vectors_per_class) == len(labels), "vectors_per_class needs a count for each class")
    weights, vectors = prepared(
        node,
        lambda: (
            _pair_weights(coefficients, vectors_per_class),
            matrix(support_vectors, sum(vectors_per_class), "support_vectors"),
        ),
    )
    similarities = _similarities(rows(x), vectors, kernel_type, kernel_params)
    margins = dot_rows(similarities, weights) + xp.constant(rho, np.float32)
    first, second = (np.eye(len(labels), dtype=np.float32)[side] for side in np.triu_indices(len(labels), 1))
    votes = xp.cast(margins > 0, np.float32) @ xp.constant(first - second) + xp.constant(second.sum(0))
    winners = labelled(xp.argreduce("maximum", votes, 1), labels)
    if prob_a:
        odds = margins * xp.constant(prob_a, np.float32) + xp.constant(prob_b, np.float32)
        return winners, transformed(_coupled(xp.sigmoid(-odds), len(labels)), post_transform)
    if len(labels) == 2:
        return winners, two_classes(margins, post_transform, probability=post_transform != "NONE")
    return winners, transformed(margins, post_transform)
