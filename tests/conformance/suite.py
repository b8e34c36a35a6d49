"""ONNX's backend suite: its cases, and what it takes to pass one."""

import functools
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import argand


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    data: list
    """Pairs of the inputs and the expected outputs."""
    rtol: float
    atol: float


@functools.cache
def cases():
    """The node cases and the simple models, by name."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        listed = [*load_model_tests(kind="node"), *load_model_tests(kind="simple")]
    return {case.name.removeprefix("test_"): _case(case) for case in listed}


def _case(case):
    if case.model is not None:
        return Case(case.model, case.data_sets, case.rtol, case.atol)
    folder = Path(case.model_dir)
    model = onnx.load(folder / "model.onnx")
    data = [
        (_stored(run, "input", model.graph.input), _stored(run, "output", model.graph.output))
        for run in sorted(folder.glob("test_data_set_*"))
    ]
    return Case(model, data, case.rtol, case.atol)


def _stored(folder, role, declared):
    kinds = {"sequence_type": onnx.SequenceProto, "optional_type": onnx.OptionalProto}
    return [
        kinds.get(value.type.WhichOneof("value"), onnx.TensorProto).FromString(path.read_bytes())
        for position, value in enumerate(declared)
        if (path := folder / f"{role}_{position}.pb").exists()
    ]


def as_value(given):
    """What a session takes and gives, from any form in which the suite holds it."""
    if isinstance(given, onnx.TensorProto):
        return numpy_helper.to_array(given)
    if isinstance(given, onnx.SequenceProto):
        return numpy_helper.to_list(given)
    if isinstance(given, onnx.OptionalProto):
        return numpy_helper.to_optional(given)
    if isinstance(given, list):
        return [as_value(item) for item in given]
    if given is None or isinstance(given, dict):
        return given
    array = np.asarray(given)
    return array.astype(object) if array.dtype.kind == "U" else array


def check(case, compiled, **session):
    """Run a case, and raise if its outputs are not the expected ones, by the suite's own tolerances."""
    options = argand.SessionOptions()
    if not compiled:
        options.graph_optimization_level = argand.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = argand.InferenceSession(case.model, options, **session)
    names = [value.name for value in case.model.graph.input]
    for inputs, outputs in case.data:
        actual = session.run(None, dict(zip(names, map(as_value, inputs))))
        _compare(actual, as_value(list(outputs)), case)
    return session


def _compare(actual, expected, case):
    if isinstance(expected, list):
        assert isinstance(actual, list)
        for pair in zip(actual, expected, strict=True):
            _compare(*pair, case)
    elif not isinstance(expected, np.ndarray):
        assert actual == expected
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
            f"{actual.dtype}{actual.shape} should be {expected.dtype}{expected.shape}"
        )
        Runner.assert_similar_outputs([expected], [actual], case.rtol, case.atol)
