"""Good behaviour in a process. What could hang or crash is tried in a capped child."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest

import argand
from argand.llvm import jit
from argand.types import interrupt
from argand.types.locks import compiling
from tests.engine.models import engine_of, layers, parsed, rows, session_of, through_layers, turning
from tests.fuzz.capped import capped

ENDLESS = np.array(2**47)


def is_right(session, length=40, seed=0):
    x = rows(length, seed)
    return np.array_equal(session.run(None, {"x": x})[0], through_layers(x))


def right_answers(threads, runs):
    """The threads race to compile too, and then for the pool and the workspaces."""
    session, start = session_of(layers()), threading.Barrier(threads)

    def count(thread):
        cases = [(x := rows(length, thread), through_layers(x)) for length in (1, 2, 5, 7, 9, 11, 40)]
        start.wait()
        picked = (cases[(thread + run) % len(cases)] for run in range(runs))
        return sum(np.array_equal(session.run(None, {"x": x})[0], y) for x, y in picked)

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(count, range(threads)))


def test_eight_threads_making_ten_thousand_runs_each_all_get_right_answers():
    assert capped(right_answers, 8, 10_000, seconds=120) == [10_000] * 8


def in_a_fork(check):
    """Whether `check` holds in a forked child, which is killed if it hangs."""
    if not (child := os.fork()):
        signal.alarm(60)
        try:
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


def fork_beside(activity):
    session, done, began = session_of(layers()), threading.Event(), threading.Event()
    assert is_right(session)

    def hold_the_lock():
        with compiling:
            began.set()
            time.sleep(0.2)

    work = {
        "nothing": done.wait,
        "running": lambda: is_right(session, 200),
        "compiling": lambda: engine_of(layers()).run([rows(3)]),
        "holding the lock": hold_the_lock,
    }[activity]

    def keep_busy():
        while not done.is_set():
            work()
            began.set()
            time.sleep(0.001)

    def child():
        # The shape is new, so it compiles, on a thread other than the one that forked. Workers start anew.
        with ThreadPoolExecutor(1) as pool:
            return is_right(session) and pool.submit(is_right, session, 77).result() and thread_count() > 2

    (thread := threading.Thread(target=keep_busy)).start()
    began.wait(0 if activity == "nothing" else None)
    children = [in_a_fork(child) for _ in range(3)]
    done.set()
    thread.join()
    return children, is_right(session, 78)


def thread_count():
    return len(os.listdir("/proc/self/task"))


@pytest.mark.parametrize("activity", ["nothing", "running", "compiling", "holding the lock"])
def test_a_forked_child_runs_and_compiles_whatever_another_thread_was_doing(activity):
    assert capped(fork_beside, activity, seconds=120) == ([True] * 3, True)


def test_a_spawned_child_runs_a_session_that_it_is_sent():
    session = session_of(layers())
    assert is_right(session)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        (y,) = process.submit(session.run, None, {"x": rows(40)}).result()
    np.testing.assert_array_equal(y, through_layers(rows(40)))


def stop_an_endless_loop(how, level):
    options = argand.SessionOptions(intra_op_num_threads=2, graph_optimization_level=level)
    session, run = argand.InferenceSession(turning(), options), argand.RunOptions()
    feeds = {"turns": np.array(3), "x": rows(3)}
    session.run(None, feeds)
    assert ("NumPy" in session.explain()) == (level == argand.GraphOptimizationLevel.ORT_DISABLE_ALL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    stop = {
        "Ctrl-C": lambda: os.kill(os.getpid(), signal.SIGINT),
        "terminate": lambda: setattr(run, "terminate", True),
    }
    threading.Timer(0.1, stop[how]).start()
    with pytest.raises(KeyboardInterrupt if how == "Ctrl-C" else argand.Fail):
        session.run(None, feeds | {"turns": ENDLESS}, run)
    return np.array_equal(session.run(None, feeds)[0], feeds["x"])


@pytest.mark.parametrize("level", ["ORT_ENABLE_ALL", "ORT_DISABLE_ALL"])
@pytest.mark.parametrize("how", ["Ctrl-C", "terminate"])
def test_an_endless_loop_can_be_stopped_and_the_session_lives_on(how, level):
    assert capped(stop_an_endless_loop, how, argand.GraphOptimizationLevel[level])


def stop_a_long_run():
    """Its plan was made for small inputs. An engine by itself looks at the flag only while it runs."""
    products = " ".join(f"x{at + 1} = MatMul (x{at}, x0)" for at in range(60))
    running, flag = engine_of(parsed(f"g (float[N, N] x0) => (x60) {{ {products} }}")), interrupt.Flag()
    running.run([np.eye(2, dtype=np.float32)])
    large = np.eye(900, dtype=np.float32)
    with interrupt.watching(flag), pytest.raises(argand.Fail, match="terminate"):
        flag.value = 1
        running.run([large])
    return running.compilations


def test_a_long_run_stops_between_its_kernels():
    assert capped(stop_a_long_run) == 1


BUSY_AT_EXIT = """
import threading, time
import numpy as np
from tests.engine.models import *

looping, plain = session_of(turning()), session_of(layers())

def forever(work):
    while True:
        work()

jobs = [
    lambda: looping.run(None, {"turns": np.array(2**47), "x": rows(2000)}),
    lambda: plain.run(None, {"x": rows(200)}),
    lambda: engine_of(layers()).run([rows(3)]),
]
looping.run(None, {"turns": np.array(1), "x": rows(2000)})
jobs[1]()
for job in jobs:
    threading.Thread(target=forever, args=[job], daemon=True).start()
time.sleep(0.3)
raise SystemExit(7)
"""


def test_the_process_exits_cleanly_while_threads_run_and_compile():
    root = Path(__file__).parents[2]
    ended = subprocess.run([sys.executable, "-c", BUSY_AT_EXIT], cwd=root, capture_output=True, timeout=300)
    assert (ended.returncode, ended.stderr) == (7, b"")


def states_of_idle_workers():
    before = set(os.listdir("/proc/self/task"))
    assert is_right(session_of(layers(), threads=3), 200)
    workers = [Path("/proc/self/task", name) for name in set(os.listdir("/proc/self/task")) - before]

    def states():
        """Whether each sleeps, and how often it has been woken."""
        lines = [line for worker in workers for line in (worker / "status").read_text().splitlines()]
        return [line.split()[1] for line in lines if line.startswith(("State", "voluntary"))]

    while "R" in states():  # A worker that never sleeps runs into the cap.
        time.sleep(0.01)
    time.sleep(0.2)
    asleep = states()
    time.sleep(0.3)
    return asleep, states()


def test_idle_workers_sleep_and_are_never_woken():
    asleep, later = capped(states_of_idle_workers, seconds=5)
    assert asleep == later
    assert asleep[::2] == ["S", "S"]


def threads_started_on_one_core():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    before = thread_count()
    assert is_right(session_of(layers(), threads=0), 200)
    return thread_count() - before


def test_no_worker_starts_beyond_the_affinity():
    assert capped(threads_started_on_one_core) == 0


def test_linkers_are_let_go_while_what_they_loaded_lives_on():
    def linkers():
        return sum(isinstance(each, llvm.LLJIT) for each in gc.get_objects())

    assert is_right(session := session_of(layers()))
    code = jit.compile_object("define void @argand_nothing() { ret void }")
    jit.load(code)
    before = linkers()
    for _ in range(200):
        assert jit.load(code).address("argand_nothing")
    assert linkers() <= before + 2
    assert is_right(session)
