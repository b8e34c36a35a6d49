"""Programs written as ONNX for open sizes, and run on ONNX Runtime against NumPy."""

import importlib
import inspect
import pkgutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from argand import program as p
from argand.lift import steps
from argand.lower import lower
from argand.program.builder import Trace, building
from argand.program.external import External
from argand.program.graph import Composite, Primitive
from argand.program.movement import Region, overwrite
from argand.rewrite import optimise
from benchmarks.agreement import CLOSE
from benchmarks.models import MODELS
from tests.complex_support import real
from tests.fuzz.draft import bound
from tests.fuzz.round_trips import round_trip
from tests.lifted import feeds_of, lifted, stand_in
from tests.support import assert_close, interpreted, one_node, ort_session

MATRICES = [real(5, 4), real(1, 7), real(9, 3)]


def written(function, *inputs):
    """Each input is a list of what it holds in each run."""
    with building(Trace()) as program:
        program.inputs = tuple(map(stand_in, inputs))
        results = function(*program.inputs)
    program.outputs = results if isinstance(results, tuple) else (results,)
    return lifted(program)


def running_sums(x):
    return p.loop(x.shape[0] - 1, [x[0]], lambda at, total: p.Turn([total + x[at + 1]], [total]))


def doubled_until_large(x):
    def turn(_, x):
        return p.Turn([x * 2], proceed=p.reduce("maximum", abs(x)) < 50)

    return p.loop(1000, [x], turn)


def by_sign(x):
    (rows,) = p.branch(x[0, 0] > 0, lambda: [x[1:]], lambda: [p.concatenate([x, x], 0)])
    return p.reshape(rows, [rows.size])


def integers(x):
    return p.cast(x * 100, np.int32)


def strided_write(x):
    count = (x.shape[1] + 1) // 2
    return overwrite(x, Region((0, 0), (1, 2), (x.shape[0], count)), -x[:, ::2])


CASES = {
    "stacking loop": (running_sums, lambda x: [x.sum(0), np.cumsum(x, 0)[:-1]]),
    "conditional loop": (
        doubled_until_large,
        lambda x: [x * 2 ** (1 + int(np.ceil(np.log2(50 / abs(x).max()))))],
    ),
    "growing loop": (
        lambda x: p.loop(2, [x], lambda _, x: p.Turn([p.concatenate([x, -x], 0)]))[0][::-1],
        lambda x: [np.concatenate([x, -x, -x, x])[::-1]],
    ),
    "branches of two sizes": (by_sign, lambda x: [(x[1:] if x[0, 0] > 0 else np.tile(x, (2, 1))).ravel()]),
    "running product": (lambda x: p.scan("multiply", x, 1), lambda x: [np.cumprod(x, 1)]),
    "running minimum": (lambda x: p.scan("minimum", x, 0), lambda x: [np.minimum.accumulate(x, 0)]),
    "nonzero": (lambda x: p.flatnonzero(x > 0)[::-1], lambda x: [np.flatnonzero(x > 0)[::-1]]),
    "signed shifts": (
        lambda x: tuple(shift(integers(x), abs(integers(x)) % 9) for shift in (p.left_shift, p.right_shift)),
        lambda x: [shift(n := np.int32(x * 100), abs(n) % 9) for shift in (np.left_shift, np.right_shift)],
    ),
    "strided write": (strided_write, lambda x: [x * np.resize(np.float32([-1, 1]), x.shape[1])]),
    "polar form": (
        lambda x: (p.hypot(x, x[0]), p.arctan2(x, x[0])),
        lambda x: [np.hypot(x, x[0]), np.arctan2(x, x[0])],
    ),
    "there and back": (lambda x: p.irfft(*p.rfft(x, 1), 1, x.shape[1]), lambda x: [x * x.shape[1]]),
}


@pytest.mark.parametrize(("function", "expected"), CASES.values(), ids=CASES)
def test_one_model_serves_every_size(function, expected):
    session = ort_session(written(function, MATRICES))
    for x in (*MATRICES, *(-x for x in MATRICES)):
        assert_close(session.run(None, feeds_of([x])), expected(x))


def test_two_draws_differ():
    first, second = ort_session(written(lambda x: (p.uniform(x.shape), p.uniform(x.shape)), MATRICES)).run(
        None, feeds_of([real(30, 40)])
    )
    assert first.shape == (30, 40)
    assert 0 <= first.min() < 0.1 < 0.9 < first.max() < 1
    assert not np.array_equal(first, second)


@pytest.mark.parametrize(
    ("function", "fit", "unfit"),
    [
        (lambda x: -x if x.shape[0] > 3 else x, real(4, 2), real(2, 2)),
        (
            lambda x: p.branch(x[0, 0] > 0, lambda: [-x], lambda: [x[0, 0, 0]]),
            abs(real(4, 2)),
            -abs(real(4, 2)),
        ),
        (
            lambda x: p.gather(-x, [p.positions(x.shape, 0), p.cast(x, np.int64)]),
            real(4, 1) / 9,
            real(4, 1) * 0 + 1,
        ),
    ],
    ids=["a guard", "a branch that cannot work", "an index out of range"],
)
def test_what_a_program_refuses_fails_and_is_not_wrong(function, fit, unfit):
    session = ort_session(written(function, MATRICES))
    assert_close(session.run(None, feeds_of([fit])), [-fit])
    with pytest.raises(InvalidArgument, match="out of data bounds"):
        session.run(None, feeds_of([unfit]))


@pytest.mark.parametrize(
    ("function", "operators"),
    [
        (lambda x: x * 2 + x[0], {"Mul", "Add", "Slice"}),
        (lambda x: x @ p.constant(real(4, 2)), {"MatMul"}),
        (lambda x: p.pad(x, [(2, 0), (0, 1)], 3), {"Pad"}),
        (lambda x: p.take(x, p.constant([2, 0, 1]), 1), {"Gather"}),
        (lambda x: p.conv(x, p.constant(real(2, 3, 2)), [1], [1], [(1, 0)]), {"Conv"}),
    ],
)
def test_plain_work_becomes_plain_nodes(function, operators):
    model = written(function, [real(2, 3, 4), real(5, 3, 4)])
    assert {node.op_type for node in model.graph.node} == {*operators, "Identity"}


@pytest.mark.parametrize(
    ("op_type", "gates", "settings"),
    [("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": 1}), ("LSTM", 4, {"direction": "bidirectional"})],
)
def test_a_recurrent_layer_comes_back_whole(op_type, gates, settings):
    sides = 1 + ("direction" in settings)
    inputs = [real(5, 2, 3), real(sides, 4 * gates, 3), real(sides, 4 * gates, 4), real(sides, 8 * gates)]
    assert_comes_back_whole(op_type, inputs, outputs=2, hidden_size=4, **settings)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_an_integer_product_comes_back_whole_and_exact(dtype):
    a, b = (np.full(shape, 255, np.uint8) for shape in ((2, 3, 64), (64, 2)))
    assert_comes_back_whole(
        "MatMulInteger", [a, (b // 2).astype(dtype), np.uint8(3), np.array([1, 2], dtype)]
    )


def assert_comes_back_whole(op_type, inputs, **settings):
    model, feeds = one_node(op_type, inputs, constant=range(1, len(inputs)), **settings)
    back = lifted(lower(bound(model), {"x0": stand_in([inputs[0]])})[0])
    assert {node.op_type for node in back.graph.node} & {op_type, "Loop", "MatMul"} == {op_type}
    assert_close(ort_session(back).run(None, feeds), interpreted(model, feeds))


def test_every_primitive_has_a_way_out():
    """A composite has its decomposition, and a C++ operator is lowered only for the CPU."""
    modules = [
        importlib.import_module(f"argand.program.{each.name}") for each in pkgutil.iter_modules(p.__path__)
    ]
    kinds = {
        x for each in modules for x in vars(each).values() if inspect.isclass(x) and issubclass(x, Primitive)
    }
    named = {kind for kind in kinds if f"{kind.__name__}(" in inspect.getsource(steps)} | {External}
    assert [
        kind for kind in kinds - named if not (issubclass(kind, Composite) or kind.__subclasses__())
    ] == []


@pytest.mark.parametrize(
    ("seeds", "most_steps"), [(range(60), 4), pytest.param(range(60, 600), 8, marks=pytest.mark.slow)]
)
def test_random_graphs_come_back_the_same(seeds, most_steps):
    outcomes = Counter(round_trip(seed, most_steps) for seed in seeds)
    assert outcomes["on ORT too"] > 0.7 * len(seeds)
    assert outcomes["on ORT too"] + outcomes["on the interpreter"] > 0.95 * len(seeds)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["silero", "gtcrn", "whisper_mel"])
def test_a_published_model_comes_back_the_same(name, model_path):
    feeds, graph = MODELS[name].feeds(), bound(model_path(name))
    inputs = {key: stand_in([feeds[key]]) for key in graph.required}
    program, cut = lower(optimise(replace(graph, inputs=graph.required)), inputs, feeds)
    assert cut.outputs == list(graph.outputs)
    results = ort_session(lifted(program)).run(None, feeds_of([feeds[key] for key in inputs]))
    assert_close(results, interpreted(model_path(name), feeds), CLOSE)
