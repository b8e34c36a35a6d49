"""When the engine compiles, and what it does when a plan does not serve."""

import gc
import io
import re
import weakref

import numpy as np
import pytest

import argand
from argand.engine import CompilerWarning, engine
from argand.interpret import NodeRunner
from tests.engine.models import (
    engine_in,
    engine_of,
    layers,
    parsed,
    rows,
    session_of,
    shapes_of,
    through_layers,
)
from tests.support import interpreted

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize("first", [0, 1, 40])
def test_the_first_plan_serves_every_length(first, empty_cache):
    session = session_of(layers())
    for length in [first, *range(100)]:
        np.testing.assert_array_equal(session(rows(length)), through_layers(rows(length)))
    assert engine_in(session).compilations == 1
    assert "NumPy" not in session.explain()


def test_short_ragged_inputs_take_one_plan(empty_cache):
    inputs = ", ".join(f"float[n{at}] x{at}" for at in range(6))
    sums = " ".join(f"s{at} = ReduceSum (x{at})" for at in range(6))
    session = session_of(parsed(f"g ({inputs}) => (y) {{ {sums}  y = Sum (s0, s1, s2, s3, s4, s5) }}"))
    for lengths in np.random.default_rng(0).integers(0, 4, (100, 6)):
        assert session(*(np.ones(length, np.float32) for length in lengths)) == lengths.sum()
    assert engine_in(session).compilations == 1


@pytest.mark.parametrize(("names", "compilations"), [("AB", 1), ("??", 1), ("NN", 2)])
def test_sizes_that_were_equal_may_part(names, compilations, empty_cache):
    text = "g (float[{}] a, float[{}] b) => (y) {{ y = Concat <axis = 0> (a, b) }}".format(*names)
    session = session_of(parsed(text))
    for sizes in [(2, 2), (3, 3), (5, 6), (7, 7), (0, 1), (9, 8)]:
        a, b = (np.arange(size, dtype=np.float32) for size in sizes)
        np.testing.assert_array_equal(session(a, b), np.concatenate([a, b]))
    assert engine_in(session).compilations == compilations


def test_only_a_size_that_truly_broadcasts_takes_another_plan(empty_cache):
    session, counts = session_of(parsed("g (float[A] a, float[B] b) => (y) { y = Add (a, b) }")), []
    for sizes in [(1, 1), (0, 0), (5, 5), (5, 1), (0, 1), (1, 3), (1, 9)]:
        a, b = (np.arange(1, size + 1, dtype=np.float32) for size in sizes)
        np.testing.assert_array_equal(session(a, b), a + b)
        counts.append(engine_in(session).compilations)
    assert counts == [1, 1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize("first", ["b", "rows"])
def test_a_reshape_of_empty_axes_has_the_shape_that_its_definition_gives(first, empty_cache):
    model = parsed(f"""g (float[B, S, 6] x) => (y) <int64[1] rest = {{-1}}> {{
        b = Shape <end = 1> (x)  s = Shape <start = 1, end = 2> (x)  rows = Mul (b, s)
        shape = Concat <axis = 0> ({first}, rest)  y = Reshape (x, shape)
    }}""")
    session = session_of(model)
    for sizes in [(2, 3), (0, 3), (0, 0), (0, 5), (1, 1)]:
        feeds = {"x": np.ones((*sizes, 6), np.float32)}
        assert session.run(None, feeds)[0].shape == interpreted(model, feeds)[0].shape
    assert engine_in(session).compilations <= 3


def test_an_open_list_of_axes_may_be_empty(empty_cache):
    session = session_of(parsed("g (float[1, 3, 1] x, int64[N] axes) => (y) { y = Squeeze (x, axes) }"))
    for axes, shape in [([], (3,)), ([0], (3, 1)), ([0, 2], (3,))]:
        assert session(np.ones((1, 3, 1), np.float32), np.int64(axes)).shape == shape
        assert "NumPy" not in session.explain()


def test_sizes_that_must_be_equal_become_one(empty_cache):
    text = "g (float[A] a, float[B] b, float[C] c, float[D] d) => (y, z) { y = Sum (c, b, a)  z = Neg (d) }"
    y, z = (session := session_of(parsed(text)))(*[np.float32([1, 2])] * 4)
    assert (y.tolist(), z.tolist()) == ([3, 6], [-1, -2])
    (plan,) = engine_in(session).compiled.plans
    assert [form[1] for form in plan.signature] == [("n0",), ("n0",), ("n0",), ("n3",)]


def test_sizes_stay_fixed_where_opening_them_would_leave_a_node_to_numpy(empty_cache):
    """The number of parts is the length of `x`, which a program must know."""
    text = """g (float[N, M] x) => (y) {
        parts = SplitToSequence (x)  y = ConcatFromSequence <axis = 1> (parts)
    }"""
    session = session_of(parsed(text))
    for width in range(8):
        x = np.arange(3 * width, dtype=np.float32).reshape(3, width)
        np.testing.assert_array_equal(session(x), x.reshape(1, -1))
        assert "NumPy" not in session.explain()
    assert shapes_of(session) == [(3, 0), (3, 1), (3, "n0")]


def test_what_follows_a_numpy_node_is_planned_once_too(empty_cache):
    session = session_of(parsed("g (float[N] x) => (y) { a = Neg (x)  b = Unique (a)  y = Mul (b, b) }"))
    for length in (3, 0, 1, 7):
        x = np.arange(length, dtype=np.float32)
        np.testing.assert_array_equal(session(x), x[::-1] ** 2)
    first = engine_in(session)
    assert (first.compilations, first.latest.rest.compilations) == (1, 1)


@pytest.mark.parametrize("deterministic", [False, True])
def test_prepare_leaves_nothing_to_compile_here_or_in_the_next_session(deterministic, empty_cache):
    options = argand.SessionOptions(use_deterministic_compute=deterministic)
    argand.InferenceSession(layers(), options).prepare({"x": rows(3)}, {"x": rows(9)}, {"x": rows(3)})
    session = argand.InferenceSession(layers(), options)
    for length in (3, 9, 5):
        np.testing.assert_array_equal(session(rows(length)), through_layers(rows(length)))
        assert ("n0" in session.explain()) == (length == 5)
    assert (engine_in(session).compilations, len(shapes_of(session))) == (0, 3)


def test_prepare_bakes_in_what_several_feeds_share(empty_cache):
    session = session_of(parsed("g (float[B, N] x) => (y) { y = Neg (x) }"))
    session.prepare(*({"x": np.ones((1, length), np.float32)} for length in (3, 5)))
    assert shapes_of(session) == [("n0", "n1"), (1, 3), (1, 5), (1, "n0")]
    np.testing.assert_array_equal(session(rows(1)), -rows(1))
    assert "n1" not in session.explain() and engine_in(session).compilations == 4


def test_prepare_takes_over_from_the_general_plan_in_each_segment(empty_cache):
    session = session_of(parsed("g (float[N] x) => (y) { a = Neg (x)  b = Unique (a)  y = Mul (b, b) }"))
    session(x := np.float32([1, 2, 1]))
    assert session.explain().count("n0") == 2
    session.prepare({"x": x})
    assert session(x).tolist() == [4, 1]
    assert "n0" not in session.explain()


def test_prepared_plans_do_not_count_against_the_cap(monkeypatch, empty_cache):
    monkeypatch.setattr(engine, "MOST_PLANS", 1)
    (session := session_of(layers())).prepare({"x": rows(1)}, {"x": rows(2)})
    assert shapes_of(session) == [("n0", 64), (1, 64), (2, 64)]


@pytest.mark.parametrize(
    ("feeds", "message"),
    [([], "one or more"), ([{"z": rows(1)}], "no input 'z'"), ([{"x": rows(1).T}], "64")],
)
def test_prepare_refuses_what_run_would(feeds, message):
    with pytest.raises(argand.InvalidArgument, match=message):
        session_of(layers()).prepare(*feeds)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_compilation_shows_progress_on_a_terminal(is_terminal, monkeypatch, empty_cache):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr("argand.types.progress.PATIENCE", 0)
    session_of(layers())(rows(3))
    stages = set(re.findall(r"compiling, \d+ s: (\w+)", screen.getvalue()))
    assert stages >= {"lower", "schedule", "kernels"} if is_terminal else not screen.getvalue()
    assert screen.getvalue().rpartition("\x1b[K")[2] == ""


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
