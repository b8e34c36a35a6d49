"""Random operators: their distributions, dtypes and streams."""

import numpy as np
import pytest
from onnx import TensorProto

import argand
from tests.ops.standard.tensor_cases import case
from tests.support import compiled, in_a_fork, interpreted

COUNT = 40_000
LOGITS = np.array([[0, -np.inf, np.log(3)]], np.float32) + 500

# Each with the dtype, the mean and the standard deviation of its result.
DRAWS = [
    (case("RandomUniform", shape=[COUNT], low=2.0, high=5.0), np.float32, 3.5, 0.75**0.5),
    (case("RandomNormal", shape=[COUNT], mean=-1.0, scale=2.0), np.float32, -1, 2),
    (case("RandomUniformLike", np.zeros(COUNT, np.float16)), np.float16, 0.5, 12**-0.5),
    (case("RandomNormalLike", np.zeros(COUNT, np.int8), dtype=TensorProto.FLOAT), np.float32, 0, 1),
    (case("Bernoulli", np.full(COUNT, 0.1, np.float32)), np.float32, 0.1, 0.3),
    (case("Bernoulli", np.full(COUNT, 0.9, np.float32), dtype=TensorProto.BOOL), np.bool_, 0.9, 0.3),
    (case("Multinomial", LOGITS, sample_size=COUNT), np.int32, 1.5, 0.75**0.5),
    (case("Dropout", np.ones(COUNT, np.float32), np.float32(0.2), np.True_), np.float32, 1, 0.5),
]


@pytest.mark.parametrize("run", [interpreted, compiled])
@pytest.mark.parametrize(("each", "dtype", "mean", "deviation"), DRAWS, ids=[each.op for each, *_ in DRAWS])
def test_distributions(each, dtype, mean, deviation, run):
    (numbers,) = run(*each.build())
    assert (numbers.dtype, numbers.size) == (dtype, COUNT)
    # Both bounds are more than seven standard errors wide.
    assert numbers.astype(float).mean() == pytest.approx(mean, abs=0.05 * deviation)
    assert numbers.astype(float).std() == pytest.approx(deviation, rel=0.05)


def two_runs(**attributes):
    model, _ = case("RandomNormal", shape=[8], **attributes).build()
    session = argand.InferenceSession(model)
    return [session.run(None, {})[0].tolist() for _ in range(2)]


def test_a_seeded_stream_goes_on_between_runs_and_restarts_with_the_session():
    first, second = two_runs(seed=7.0)
    assert first != second
    assert two_runs(seed=7.0) == [first, second]
    assert two_runs(seed=7.5) != [first, second]


def test_an_unseeded_stream_never_repeats():
    assert len({tuple(numbers) for numbers in two_runs() + two_runs()}) == 4


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("level", "providers"),
    [
        ("ORT_ENABLE_ALL", None),
        ("ORT_DISABLE_ALL", None),
        ("ORT_ENABLE_ALL", [("TorchExecutionProvider", {"device": "cpu"})]),
    ],
    ids=["compiled", "NumPy", "PyTorch"],
)
def test_forked_workers_draw_different_numbers(level, providers):
    model, _ = case("RandomNormal", shape=[8]).build()
    options = argand.SessionOptions(graph_optimization_level=argand.GraphOptimizationLevel[level])
    session = argand.InferenceSession(model, options, providers)

    def draw():
        return session.run(None, {})[0].tobytes()

    assert len({draw(), in_a_fork(draw), in_a_fork(draw), draw()}) == 4
