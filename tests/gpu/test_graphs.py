"""CUDA graphs: on a card the real ones, and elsewhere a stand-in that keeps their rules."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import argand
from argand.gpu.executable import MOST_RECORDINGS
from tests.exported import NAMES, TOLERANCE
from tests.gpu.fake_cuda import FakeCuda
from tests.gpu.support import DEVICE, ON_CUDA, check_against_numpy, open_session, parsed, providers
from tests.support import assert_close, interpreted

REPLAYED = "CUDA graph"
LOOKUP = parsed(
    "(float[n, 8] x, int64[n] i) => (y, same)",
    """
    rows = Gather(x, i)  bins = com.microsoft.Rfft <signal_ndim = 1> (rows)
    shape = Shape(x)  count = ReduceProd(shape)  scale = Cast <to = 1> (count)
    y = Div(bins, scale)  same = Identity(x)
    """,
)

pytestmark = pytest.mark.filterwarnings("error:no CUDA graph")
only_faked = pytest.mark.skipif(ON_CUDA, reason="unservable: a card cannot be made to do this")


@pytest.fixture(autouse=True)
def cuda(monkeypatch):
    return None if ON_CUDA else FakeCuda(monkeypatch)


def feed(seed, rows=5):
    random = np.random.default_rng(seed)
    return {"x": random.standard_normal((rows, 8), np.float32), "i": random.integers(-rows, rows, rows)}


def test_replays_follow_their_inputs_and_leave_earlier_results_alone(cuda):
    session, feeds = open_session(LOOKUP), [feed(seed) for seed in range(5)]
    results = [session.run(None, each) for each in feeds]
    assert_close(results, [interpreted(LOOKUP, each) for each in feeds])
    assert REPLAYED in session.explain()
    assert ON_CUDA or (cuda.captures, cuda.replays) == (1, 3)


def test_generated_kernels_replay_beside_the_librarys_and_flag_their_faults():
    body = (
        "rows = Gather(x, i)  k = Constant <value_ints = [3]> ()  top, at = TopK(rows, k)  y = Softmax(top)"
    )
    model = parsed("(float[n, 8] x, int64[n] i) => (y)", body)
    session = open_session(model, kernels="generated")
    for seed in range(4):
        assert_close(session.run(None, feed(seed)), interpreted(model, feed(seed)))
    with pytest.raises(argand.InvalidArgument, match="Gather"):
        session.run(None, {**feed(0), "i": np.arange(1, 6)})
    assert_close(session.run(None, feed(4)), interpreted(model, feed(4)))
    assert all(word in session.explain() for word in (REPLAYED, "generated", "ArgSort"))


def test_one_plan_has_a_graph_for_each_shape_up_to_a_limit(cuda):
    feeds = [feed(seed, rows) for seed in range(3) for rows in range(2, 12)]
    check_against_numpy(LOOKUP, *feeds)
    assert ON_CUDA or cuda.captures == 2 + MOST_RECORDINGS  # The first two shapes have plans of their own.


def test_a_replay_reports_a_bad_index_and_then_works_again():
    session = open_session(LOOKUP)
    for seed in range(3):
        session.run(None, feed(seed))
    with pytest.raises(argand.InvalidArgument, match="Gather"):
        session.run(None, {**feed(0), "i": np.arange(1, 6)})
    assert_close(session.run(None, feed(3)), interpreted(LOOKUP, feed(3)))
    assert REPLAYED in session.explain()


def test_dropping_a_session_spares_the_graphs_of_others(cuda):
    sessions = [open_session(LOOKUP) for _ in range(3)]
    for dropping in True, False:
        for seed in range(3):
            for session in sessions:
                assert_close(session.run(None, feed(seed)), interpreted(LOOKUP, feed(seed)))
        if dropping:
            del session, sessions[-1]
            gc.collect()
    assert ON_CUDA or (cuda.captures, cuda.replays) == (3 + 2, 3 + 4)


def test_threads_share_a_graph():
    session, feeds = open_session(LOOKUP), [feed(seed) for seed in range(60)]
    for each in feeds[:2]:
        session.run(None, each)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda each: session.run(None, each), feeds))
    assert_close(results, [interpreted(LOOKUP, each) for each in feeds])


def test_a_graph_captured_in_inference_mode_serves_outside_it():
    session = open_session(LOOKUP)
    with torch.inference_mode():
        for seed in range(3):
            session.run(None, {name: torch.tensor(x, device=DEVICE) for name, x in feed(seed).items()})
    assert_close(session.run(None, feed(3)), interpreted(LOOKUP, feed(3)))


def test_each_replay_draws_new_random_numbers():
    body = "noise = RandomNormalLike(x)  y = Add(x, noise)"
    session = open_session(parsed("(float[4] x) => (y)", body))
    assert len({session(np.zeros(4, np.float32)).tobytes() for _ in range(5)}) == 5
    assert REPLAYED in session.explain()


@pytest.mark.parametrize(
    "body",
    [
        "at = NonZero(i)  y = Neg(at)",
        "m = ReduceMax <keepdims = 0> (i)  zero = Sub(m, m)  one = Constant <value_int = 1> ()"
        "y = Range(zero, m, one)",
        "m = ReduceMax(i)  c = Cast <to = 9> (m)"
        "y = If <then_branch = a () => (p) { p = Neg(x) }, else_branch = b () => (q) { q = Abs(x) }> (c)",
    ],
)
def test_what_data_steers_is_not_captured(body):
    model = parsed("(float[n, 8] x, int64[n] i) => (y)", body)
    feeds = [feed(0), feed(1), {**feed(2), "i": np.zeros(5, np.int64)}, feed(3)]
    assert REPLAYED not in check_against_numpy(model, *feeds)


def test_graphs_can_be_turned_off():
    session = argand.InferenceSession(LOOKUP, providers=providers(enable_cuda_graph="0"))
    for seed in range(4):
        session.run(None, feed(seed))
    assert REPLAYED not in session.explain()


@only_faked
def test_a_failed_capture_warns_once_and_costs_only_speed(cuda):
    other = open_session(LOOKUP)
    for seed in range(2):
        other.run(None, feed(seed))
    cuda.refuses = True
    with pytest.warns(UserWarning, match="no CUDA graph could be captured") as caught:
        assert REPLAYED not in check_against_numpy(LOOKUP, *map(feed, range(5)))
    assert len(caught) == 1
    assert cuda.current is cuda.default
    cuda.refuses = False
    assert_close(other.run(None, feed(2)), interpreted(LOOKUP, feed(2)))


@only_faked
@pytest.mark.parametrize("plans", [0, 4096], ids=["cleared", "full"])
def test_a_graph_is_dropped_when_its_fft_plans_may_be_gone(cuda, plans):
    session = open_session(LOOKUP)
    for seed in range(2):
        session.run(None, feed(seed))
    cuda.plans.size = plans
    assert_close(session.run(None, feed(2)), interpreted(LOOKUP, feed(2)))
    assert (cuda.captures, cuda.replays) == (1, 0)


@pytest.mark.parametrize("name", NAMES)
def test_workload_replays(name, workload):
    exported = workload(name)
    session = open_session(exported.path)
    for scale in 0.5, 2:
        session.run(None, {key: scale * x for key, x in exported.feeds.items()})
    assert REPLAYED in session.explain()
    assert_close(session.run(None, exported.feeds), exported.expected, TOLERANCE)


@pytest.mark.parametrize("name", NAMES)
def test_workload_needs_nothing_from_the_host(name, workload):
    """Tensors on `meta` have no contents to read, and do not mix with the host's."""
    exported = workload(name, dynamic=True)
    session = argand.InferenceSession(
        exported.path, providers=[("TorchExecutionProvider", {"device": "meta"})]
    )
    outputs = session.run_with_ort_values(None, exported.feeds)
    assert [(y.device_name(), tuple(y.shape())) for y in outputs] == [
        ("meta", y.shape) for y in exported.expected
    ]
