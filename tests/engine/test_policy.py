"""When the engine compiles, and what it does when a plan does not serve."""

import gc
import weakref

import numpy as np
import pytest

import argand
from argand.engine import CompilerWarning, engine
from argand.interpret import NodeRunner
from tests.engine.models import engine_of, layers, parsed, rows, through_layers
from tests.support import interpreted

pytestmark = pytest.mark.filterwarnings("error")


def test_a_hundred_lengths_compile_nothing_after_the_first_few():
    running, counts = engine_of(layers()), []
    for length in [*range(2, 102), 2, 3]:
        np.testing.assert_array_equal(running.run([rows(length)])[0], through_layers(rows(length)))
        counts.append(running.compilations)
    assert counts == [1, 2, *[3] * 100]
    for length in (0, 1, 0, 1):
        np.testing.assert_array_equal(running.run([rows(length)])[0], through_layers(rows(length)))
    assert running.compilations == 5
    assert "NumPy" not in running.explain()


def test_sizes_that_were_equal_may_part():
    running = engine_of(parsed("g (float[A] a, float[B] b) => (y) { y = Concat <axis = 0> (a, b) }"))
    for sizes in [(2, 2), (3, 3), (4, 4), (5, 6), (7, 7), (9, 8)]:
        a, b = (np.arange(size, dtype=np.float32) for size in sizes)
        np.testing.assert_array_equal(running.run([a, b])[0], np.concatenate([a, b]))
    assert running.compilations == 4


def summing():
    """A plan is tied to the axes."""
    return engine_of(parsed("g (float[2, 3, 4] x, int64[1] axes) => (y) { y = ReduceSum (x, axes) }"))


def check_sums(running, axes):
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    for axis in axes:
        np.testing.assert_array_equal(running.run([x, np.array([axis])])[0], x.sum(axis, keepdims=True))


def test_a_failed_guard_makes_one_more_plan():
    check_sums(running := summing(), [0, 1, 0, 2, 1, 2, 0])
    assert running.compilations == 3
    assert "NumPy" not in running.explain()


def test_past_the_cap_on_plans_the_rest_runs_on_numpy(monkeypatch):
    monkeypatch.setattr(engine, "MOST_PLANS", 2)
    with pytest.warns(CompilerWarning, match="these inputs run on NumPy"):
        check_sums(running := summing(), [0, 1, 2, -1])
    assert running.compilations == 2
    assert "none of the graph's 2 plans fits" in running.explain()
    check_sums(running, [0])
    assert "NumPy" not in running.explain()


@pytest.mark.parametrize(
    ("node", "good", "bad"),
    [("Gather", [2, -3], [0, 3]), ("Gather", [2, -3], [-4, 0]), ("Div", [1, 2, 3], [1, 0, 3])],
)
def test_a_fault_in_the_data_names_its_node_and_spoils_no_later_run(node, good, bad):
    running = engine_of(parsed(f"g (int64[3] x, int64[N] b) => (y) {{ y = {node} (x, b) }}"))
    x = np.array([6, 12, 18])
    expected = x[good] if node == "Gather" else x // good
    for _ in range(2):
        np.testing.assert_array_equal(running.run([x, np.array(good)])[0], expected)
        with pytest.raises(argand.InvalidArgument, match=node):
            running.run([x, np.array(bad)])


def test_a_fault_in_the_compiler_warns_once_and_runs_on_numpy(monkeypatch):
    monkeypatch.setattr("argand.cpu.tactics.schedule", None)
    running = engine_of(layers())
    with pytest.warns(CompilerWarning, match="please report"):
        running.run([rows(3)])
    np.testing.assert_array_equal(running.run([rows(3)])[0], through_layers(rows(3)))


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def test_inputs_may_lie_in_any_way():
    running, x = engine_of(layers()), rows(6)
    for given in (
        x,
        np.asfortranarray(x),
        x[::-1],
        np.broadcast_to(x[0], x.shape),
        unaligned(x),
        np.ma.array(x),
    ):
        np.testing.assert_array_equal(running.run([given])[0], through_layers(np.asarray(given)))


def test_outputs_share_memory_with_nothing():
    text = "g (float[3] x) => (a, b, c, x, w) { a = Neg (x)  b = Identity (a)  c = Identity (w) }"
    running, x = engine_of(parsed(text, w=np.ones(3, np.float32))), np.float32([1, 2, 3])
    for _ in range(2):
        for output, expected in zip(running.run([x]), [[-1, -2, -3]] * 2 + [[1] * 3, [1, 2, 3], [1] * 3]):
            np.testing.assert_array_equal(output, expected)
            output[...] = 7


def test_a_value_is_dropped_after_the_last_numpy_node_that_reads_it(monkeypatch):
    text = "g (float[N] x) => (y) { a = Neg (x)  b = Unique (a)  c = Unique (b)  y = Unique (c) }"
    held, run = [], NodeRunner.run
    monkeypatch.setattr(
        NodeRunner, "run", lambda self, values: (held.append({*values} - {"x"}), run(self, values))
    )
    np.testing.assert_array_equal(engine_of(parsed(text)).run([np.float32([1, 2, 1])])[0], [-2, -1])
    assert held == [{"a"}, {"b"}, {"c"}]


def test_a_dropped_engine_frees_its_code_without_the_collector():
    running = engine_of(layers())
    running.run([rows(3)])
    library = weakref.ref(running.latest._executable._library)
    gc.disable()
    try:
        del running
        assert library() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "sizes", [(2**20,) * 3, (2**21, 2**20, 2**20), (2**31, 2**31, 2**31), (0, 2**40, 2**40)]
)
def test_open_sizes_whose_product_is_impossible_are_an_error(sizes):
    # Each input is empty, and lends the result one size.
    running = engine_of(
        parsed("""g (float[A, 0] a, float[B, 0] b, float[C, 0] c) => (y) {
            i = Shape <end = 1> (a)  j = Shape <end = 1> (b)  k = Shape <end = 1> (c)
            shape = Concat <axis = 0> (i, j, k)  y = ConstantOfShape (shape)
        }""")
    )
    for small in [(2, 3, 4), (3, 4, 5), (4, 5, 6)]:
        assert running.run([np.empty((n, 0), np.float32) for n in small])[0].shape == small
    with pytest.raises(argand.ArgandError):
        running.run([np.empty((n, 0), np.float32) for n in sizes])
    assert running.run([np.empty((n, 0), np.float32) for n in (5, 6, 7)])[0].shape == (5, 6, 7)


@pytest.mark.parametrize(
    ("body", "compilations"),
    [
        ("j = Sub (i, two)  t = Gather (x, j)", 1),
        ("j = Gather (picks, i)  k = Add (j, one)  u = Slice (x, j, k)  t = ReduceSum <keepdims = 0> (u)", 8),
        ("j = Sub (i, two)  k = Div (j, two)  t = Cast <to = 1> (k)", 8),
    ],
)
def test_a_guard_that_holds_in_only_some_turns_of_a_loop_does_not_use_up_the_plans(body, compilations):
    text = f"""g (float[5] x, int64[5, 1] picks) => (y)
        <int64 n = {{5}}, int64 one = {{1}}, int64 two = {{2}}> {{
        y = Loop (n, "") <body = b (int64 i, bool go) => (bool on, float t) {{ on = Identity (go)  {body} }}>
    }}"""
    feeds = {"x": np.float32([1, 2, 3, 4, 5]), "picks": np.array([[0], [-2], [3], [-4], [1]])}
    running = engine_of(parsed(text))
    for _ in range(2):
        np.testing.assert_array_equal(running.run(list(feeds.values())), interpreted(parsed(text), feeds))
    assert running.compilations <= compilations
    assert ("NumPy" in running.explain()) == (compilations > 1)


@pytest.mark.parametrize(
    "place",
    ["{}", "y = If (go) <then_branch = t () => (z) {{ {} }}, else_branch = e () => (v) {{ v = Neg (a) }}>"],
)
def test_inputs_that_do_not_broadcast_do_not_use_up_the_plans(place):
    node = place.format("y = Add (a, b)" if place == "{}" else "z = Add (a, b)")
    running = engine_of(parsed(f"g (bool go, float[A] a, float[B] b) => (y) {{ {node} }}"))

    def run(*sizes):
        return running.run([np.array(True), *(np.ones(size, np.float32) for size in sizes)])[0]

    for size in range(2, 12):
        with pytest.raises(argand.InvalidArgument, match="Add"):
            run(size, size + 1)
    for sizes in [(20, 20), (21, 1)]:
        assert run(*sizes).tolist() == [2] * sizes[0]
        assert "NumPy" not in running.explain()
    assert running.compilations <= 6


def test_a_bad_input_does_not_spoil_the_plan_for_good_ones():
    weights = np.ones((32, 32, 3, 3), np.float32)
    running = engine_of(parsed("g (float[1, 32, H, W] x) => (y) { y = Conv (x, w) }", w=weights))
    for space in [(4, 3), (3, 4)]:
        running.run([np.ones((1, 32, *space), np.float32)])
    with pytest.raises(argand.InvalidArgument, match="Conv"):
        running.run([np.ones((1, 32, 2, 2), np.float32)])
    (y,) = running.run([np.ones((1, 32, 30, 30), np.float32)])
    np.testing.assert_allclose(y, np.full((1, 32, 28, 28), 288), rtol=1e-5)
    fresh = engine_of(parsed("g (float[1, 32, 30, 30] x) => (y) { y = Conv (x, w) }", w=weights))
    fresh.run([np.ones((1, 32, 30, 30), np.float32)])
    assert ("winograd" in running.explain()) == ("winograd" in fresh.explain())
