"""C++ nodes inside compiled code. Their shapes are only forecast, and yet a run calls each kernel once."""

import numpy as np
import onnxruntime
import pytest

import argand
from argand.types.errors import InvalidArgument, RuntimeException
from tests.abi.graphs import IN_A_LOOP, parsed
from tests.abi.test_kernels import session
from tests.support import assert_close

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]

RANDOM = np.random.default_rng(0)


def noise(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def agrees_with_ort(library, text, calls):
    ours, theirs = (session(runtime, library, parsed(text)) for runtime in (argand, onnxruntime))
    for feeds in calls:
        assert_close(ours.run(None, feeds), theirs.run(None, feeds))
    return ours


@pytest.mark.parametrize("guard_pages", ["", "end"])
def test_a_node_reads_any_view_and_the_graph_stays_one_program(features, guard_pages, monkeypatch):
    monkeypatch.setenv("ARGAND_GUARD_PAGES", guard_pages)
    text = """g (float[r, 6] x) => (float[?, ?] y, float[?] z) <float[6] w = {1, 2, 3, 4, 5, 6}> {
        turned = Transpose (x)   a = test.Negate (turned)   y = MatMul (x, a)
        one = Constant <value = int64 {1}> ()   row = Gather (x, one)   b = test.AddOptional (row, w)
        z = Mul (b, w) }"""
    ours = agrees_with_ort(features, text, [{"x": noise(rows, 6)} for rows in (3, 2, 40)])
    assert ours.explain().count("invocation") == 2
    assert "NumPy" not in ours.explain()


def test_sizes_that_depend_on_data_cost_no_second_call(features):
    text = """g (float[n] x) => (float[?] y, int64 first, int64 second) {
        kept, first = test.Positives (x)   less = Log (kept)   fewer, second = test.Positives (less)
        y = Add (fewer, fewer) }"""
    calls = [
        np.full(5, 3, np.float32),
        noise(5) * 9,
        noise(70) * 9,
        noise(0),
        -np.ones(3, np.float32),
        noise(1),
    ]
    ours = agrees_with_ort(features, text, [{"x": x} for x in calls])
    assert "NumPy" not in ours.explain()


def test_a_rank_that_changes(features):
    text = """g (float[a, b] x) => (y, int64 n) {
        kept, n = test.Positives (x)   s = test.Squeezed (x)   y = Abs (s) }"""
    ours = session(argand, features, parsed(text))
    for count, shape in enumerate([(2, 3), (1, 3), (1, 1), (4, 3), (5, 1)], 1):
        x = noise(*shape)
        assert_close(ours.run(None, {"x": x}), [abs(x.squeeze()), np.array(count)])


def test_a_declared_shape_that_is_wrong_is_passed_over(features):
    text = """g (float[4] x) => (float[?] y, int64 n) <float[4] kept> {
        kept, n = test.Positives (x)   y = Neg (kept) }"""
    x = np.float32([1, -2, 3, -4])
    assert_close(
        session(argand, features, parsed(text)).run(None, {"x": x}), [np.float32([-1, -3]), np.array(1)]
    )


def test_many_nodes_of_one_kind_learn_from_the_first(features):
    lines = "\n".join(f"v{at + 1}, n{at} = test.Positives (v{at})" for at in range(40))
    text = f"g (float[2, 3] v0) => (float[?] v40, int64 n0, int64 n39) {{ {lines} }}"
    assert "NumPy" not in agrees_with_ort(features, text, [{"v0": noise(2, 3)} for _ in range(3)]).explain()


def test_a_run_that_fails_calls_each_kernel_once_and_leaves_nothing_behind(features):
    text = """g (float[n] x, int64 at) => (float y, int64 n) {
        kept, n = test.Positives (x)   same = test.Faulty <how = "throw if negative"> (x)
        y = Gather (same, at) }"""
    ours = session(argand, features, parsed(text))
    with pytest.raises(RuntimeException, match=r"test::Faulty.*the flux is negative.*float32\[2\]"):
        ours.run(None, {"x": np.float32([-1, 2]), "at": np.array(0)})
    with pytest.raises(InvalidArgument, match="Gather"):
        ours.run(None, {"x": np.float32([1, 2]), "at": np.array(7)})
    assert_close(
        ours.run(None, {"x": np.float32([5, 6]), "at": np.array(1)}), [np.array(6, "f"), np.array(3)]
    )


def test_in_a_loop_and_in_a_branch(features):
    agrees_with_ort(features, IN_A_LOOP, [{"x": noise(n), "turns": np.array(3)} for n in (4, 9)])
    text = """g (float[n] x, bool c) => (float[?] y) { y = If (c) <
        then_branch = t () => (float[?] a) { a, n = test.Positives (x) },
        else_branch = e () => (float[?] b) { b = test.Negate (x) }> }"""
    calls = [{"x": noise(9), "c": np.array(c)} for c in (False, True, True, False)]
    assert "NumPy" not in agrees_with_ort(features, text, calls).explain()


def test_two_sessions_share_code_and_not_kernels(features):
    model, feeds = parsed("g (float[2] x) => (y, n) { y, n = test.Positives (x) }"), {"x": np.float32([1, 2])}
    first, second = (session(argand, features, model) for _ in range(2))
    assert [each.run(None, feeds)[1].item() for each in (first, first, second, first)] == [1, 2, 1, 3]
