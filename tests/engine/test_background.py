"""Faster plans come from a worker, for which no request, fork or exit waits."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import argand
from argand.engine import CompilerWarning, traffic, worker
from tests.engine.models import engine_in, layers, parsed, rows, session_of, shapes_of, through_layers

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def in_the_background(tmp_path, monkeypatch):
    monkeypatch.delenv("ARGAND_BACKGROUND")
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path))


@pytest.fixture
def orders(monkeypatch):
    """The worker's part is done in this process, which is quicker. Gives the shapes of each order."""
    made = []

    def call(function, order, *others):
        made.append([form[1] for form in order.signature])
        return function(order, *others)

    monkeypatch.setattr(worker, "call", call)
    return made


def serve(session, lengths):
    for length in lengths:
        np.testing.assert_array_equal(session(rows(length)), through_layers(rows(length)))
        if watcher := engine_in(session).traffic:
            watcher.wait()


@pytest.mark.parametrize("cached", [True, False])
def test_a_worker_makes_the_plan_for_a_frequent_shape(cached, monkeypatch):
    if not cached:
        monkeypatch.setenv("ARGAND_CACHE_DIR", "")
    serve(session := session_of(layers()), [5] * 9)
    assert (engine_in(session).compilations, shapes_of(session)) == (1, [("n0", 64), (5, 64)])
    assert "n0" not in session.explain()
    serve(session, [6])
    assert "n0" in session.explain()


def test_what_one_process_has_ordered_no_other_makes_again(orders):
    sessions = [session_of(layers()) for _ in range(3)]
    serve(sessions[1], [4])
    for session, count in zip(sessions, (9, 9, 1)):
        serve(session, [5] * count)
        assert "n0" not in session.explain()
    assert orders == [[(5, 64)]]


def test_sizes_that_stay_are_baked_in_and_those_that_move_together_are_one(orders):
    session = session_of(parsed("g (float[A, B] a, float[C, D] b) => (y) { y = Concat <axis = 0> (a, b) }"))
    for length in range(80):
        a, b = np.ones((1, length), np.float32), np.zeros((3, length), np.float32)
        np.testing.assert_array_equal(session(a, b), np.concatenate([a, b]))
        engine_in(session).traffic.wait()
    assert orders == [[(1, "n0"), (3, "n0")]]


def test_rare_shapes_order_nothing_and_frequent_ones_only_so_much(orders, monkeypatch):
    monkeypatch.setattr(traffic, "MOST_ORDERS", 2)
    serve(session := session_of(layers()), [*range(20)] * 4)
    assert not orders
    serve(session, [length for length in (3, 4, 5) for _ in range(64)])
    assert orders == [[(3, 64)], [(4, 64)]]


def test_a_faster_plan_learns_of_the_data_that_its_guards_must_suit(orders):
    text = """g (float[N] x, float[1] end) => (y) <int64[1] zero = {0}> {
        stop = Cast <to = 7> (end)  y = Slice (x, zero, stop)
    }"""
    session, x = session_of(parsed(text)), np.arange(9, dtype=np.float32)
    for _ in range(45):
        np.testing.assert_array_equal(session(x, np.float32([-2])), x[:-2])
        engine_in(session).traffic.wait()
    assert len(orders) == 2 and "n0" not in session.explain()


def test_the_parts_around_a_numpy_node_each_get_their_plans(orders):
    text = "g (float[N] x) => (y) { a = Neg (x)  b = Unique (a)  y = Mul (b, b) }"
    session = session_of(parsed(text))
    for _ in range(10):
        assert session(np.float32([1, 2, 1])).tolist() == [4, 1]
        for thread in threading.enumerate():
            if thread.name == "argand-background":
                thread.join()
    assert sorted(orders) == [[(2,)], [(3,)]]
    assert "n0" not in session.explain()


def test_requests_go_on_while_the_worker_works(monkeypatch):
    began, released = threading.Event(), threading.Event()

    def call(function, *arguments):
        began.set()
        released.wait(60)
        return function(*arguments)

    monkeypatch.setattr(worker, "call", call)
    session = session_of(layers())
    for length in [5] * 50 + [0, 1, 2]:
        np.testing.assert_array_equal(session(rows(length)), through_layers(rows(length)))
    assert began.wait(60) and shapes_of(session) == [("n0", 64)]
    released.set()
    serve(session, [5, 5])
    assert "n0" not in session.explain()


def test_a_worker_that_dies_costs_only_speed(monkeypatch):
    monkeypatch.setattr(worker, "_START", "import os; os.read(0, 1); os._exit(3)")
    with pytest.warns(CompilerWarning, match=r"status 3.*session\.prepare") as heard:
        serve(session := session_of(layers()), [5] * 90)
    assert len(heard) == 1 and shapes_of(session) == [("n0", 64)]


def noise(length):
    return np.random.default_rng(length).standard_normal((length, 64), np.float32)


def test_deterministic_bits_never_change(orders):
    session = argand.InferenceSession(layers(), argand.SessionOptions(use_deterministic_compute=True))
    first = {length: session(noise(length)).tobytes() for length in (3, 1, 40)}
    session.prepare({"x": noise(1)})
    for length in [1] * 50 + [3, 40]:
        assert session(noise(length)).tobytes() == first[length]
    assert (orders, shapes_of(session)) == ([], [("n0", 64), (3, 64)])


@pytest.mark.parametrize("obstacle", ["a user's operator", "a frozen program"])
def test_without_a_worker_the_first_request_makes_both_plans(obstacle, monkeypatch):
    ops = argand.Domain("")

    @ops.op
    def Relu(x: argand.Tensor[np.float32]) -> argand.Tensor[np.float32]:
        return np.maximum(x, 0)

    Relu.lower(lambda x: argand.native.maximum(x, 0))
    if obstacle == "a frozen program":
        monkeypatch.setattr(sys, "executable", "/opt/app/server")
    session = argand.InferenceSession(layers(), ops=[ops] * (obstacle == "a user's operator"))
    serve(session, [5])
    assert shapes_of(session) == [("n0", 64), (5, 64)]
    serve(session, [0, 1, *[7] * 50])
    assert engine_in(session).compilations == 2


PARENT = """
import os, sys, threading, time
from argand.engine import worker

job = exec, f"import os, time; open({sys.argv[1]!r}, 'w').write(str(os.getpid())); time.sleep(1000)"
threading.Thread(target=worker.call, args=job, daemon=True).start()
while not os.path.exists(sys.argv[1]) or not open(sys.argv[1]).read():
    time.sleep(0.01)
if sys.argv[2] == "forks" and not os.fork():
    os.close(1), os.close(2)
    sys.stdin.read()
    os._exit(0)
if sys.argv[2] != "exits":
    os.kill(os.getpid(), 9)
"""


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("ending", ["exits", "is killed", "forks"])
def test_a_worker_ends_with_its_parent(ending, tmp_path):
    """With `forks`, the parent is killed while its child lives on."""
    (script := tmp_path / "server.py").write_text(PARENT)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, script, tmp_path / "pid", ending], **pipes) as parent:
        assert parent.wait(120) == (0 if ending == "exits" else -9)
        assert (parent.stdout.read(), parent.stderr.read()) == (b"", b"")
        process, deadline = int((tmp_path / "pid").read_text()), time.monotonic() + 60
        while is_alive(process) and time.monotonic() < deadline:
            time.sleep(0.02)
        if outlived := is_alive(process):
            os.kill(process, 9)
    assert not outlived


def test_a_worker_does_not_import_the_main_module():
    assert worker.call(eval, "getattr(__import__('__main__'), '__file__', None)") is None
