"""Checking the parts of a user's operator against each other."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from argand.model import Graph, Model, Node, write_model
from argand.ops.framework.attributes import stored_attributes
from argand.ops.framework.isolation import detached
from argand.ops.framework.operator import STANDARD_VERSION, Operator
from argand.session.session import InferenceSession
from argand.session.shell.options import GraphOptimizationLevel, SessionOptions
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.compare import disagreement
from argand.types.errors import RuntimeException
from argand.types.specs import TensorSpec


def check_operator(
    operator: Operator,
    inputs: Sequence[Any],
    attributes: Mapping[str, Any] | None = None,
    *,
    constant: Collection[int] = (),
    returning: Sequence[Any] = (),
    tolerance: float | None = None,
) -> None:
    """Raise unless an operator's signature, inference, NumPy body and native form agree on these arrays.

    The native form is compiled for these very sizes, and then for open ones. `constant` lists the inputs that
    are weights, and `returning` the dtypes that a model would declare. `tolerance` is a share of the largest
    value, and by default suits the dtype.
    """
    if not isinstance(operator, Operator) or not isinstance(inputs, list | tuple):
        raise TypeError("check_operator takes an operator made with @ops.op, and a list of its inputs")
    arrays: list[Any] = [None if value is None else detached(np.asarray(value)) for value in inputs]
    attributes = attributes or {}
    result = operator.returning(*returning)(*arrays, **attributes)
    model = _model(operator, arrays, attributes, constant, len(result) if isinstance(result, tuple) else 1)
    declared = {
        name: TensorSpec(dtypes.as_dtype(dtype)) for name, dtype in zip(model.graph.outputs, returning)
    }
    feeds = {
        name: array for name, array in zip(model.graph.nodes[0].inputs, arrays) if name in model.graph.inputs
    }

    def opened(level: GraphOptimizationLevel, open_sizes: bool = False) -> InferenceSession:
        options = SessionOptions(graph_optimization_level=level)
        specs = {name: _spec(name, array, open_sizes) for name, array in feeds.items()}
        typed = replace(model, graph=replace(model.graph, specs=specs | declared))
        return InferenceSession(write_model(typed), options, ops=[operator.domain])

    # A session holds every result to the signature and to the inference.
    interpreter = opened(GraphOptimizationLevel.ORT_DISABLE_ALL)
    expected = interpreter.run(None, feeds)
    if operator.pure and (gap := _difference(interpreter.run(None, feeds), expected, tolerance)):
        raise RuntimeException(f"{operator}: two runs of its NumPy body differ {gap}. Mark it pure=False")
    for open_sizes in (False, True) if operator.lowering else ():
        session = opened(GraphOptimizationLevel.ORT_ENABLE_ALL, open_sizes)
        actual, sizes = session.run(None, feeds), "open" if open_sizes else "fixed"
        if any(work.reason is not None for work in session.router.work()):
            report = session.explain()
            raise RuntimeException(f"{operator}: its native form is not used with {sizes} sizes.\n{report}")
        if gap := _difference(actual, expected, tolerance):
            raise RuntimeException(
                f"{operator}: with {sizes} sizes, its native form and NumPy body differ {gap}"
            )


def _model(
    operator: Operator,
    arrays: Sequence[Any],
    attributes: Mapping[str, Any],
    constant: Collection[int],
    count: int,
) -> Model:
    names = tuple("" if array is None else f"input{at}" for at, array in enumerate(arrays))
    outputs = tuple(f"output{at}" for at in range(count))
    stored = stored_attributes(attributes)
    node = Node(operator.name, names, outputs, stored, operator.domain.name, operator.version, operator.name)
    weights = {names[at]: arrays[at] for at in constant}
    graph = Graph(tuple(name for name in names if name and name not in weights), outputs, (node,), weights)
    return Model(graph, {"": STANDARD_VERSION, node.domain: node.version})


def _spec(name: str, array: Array, open_sizes: bool) -> TensorSpec:
    return TensorSpec(
        array.dtype, tuple(f"{name}_{axis}" for axis in range(array.ndim)) if open_sizes else array.shape
    )


def _difference(actual: Sequence[Any], expected: Sequence[Any], tolerance: float | None) -> str | None:
    """Where two lists of outputs first differ, in words."""
    for position, (one, other) in enumerate(zip(actual, expected)):
        if isinstance(other, np.ndarray):
            is_inexact = dtypes.is_float(other.dtype) or dtypes.is_complex(other.dtype)
            usual = float(ml_dtypes.finfo(other.dtype).eps) ** (2 / 3) if is_inexact else 0
            if how := disagreement(one, other, usual if tolerance is None else tolerance):
                return f"in output {position}, {how}"
    return None
