"""Converting small models, and pushing to their streams."""

import json
import pickle
import pkgutil
import tracemalloc
from collections import Counter
from importlib import import_module
from pathlib import Path

import numpy as np
import onnx
import pytest

import argand
from argand import program
from argand.model.timing import METADATA_KEY
from argand.program.graph import Composite, Primitive
from argand.streaming import rules
from tests.fuzz.streams import trial
from tests.pushing import cuts, on_numpy, pushed, stepped
from tests.support import assert_close, ort_session

RNG = np.random.default_rng(0)


def parsed(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "com.acme": 1]>\n{graph}')


def of_signal(body, constants="", inputs="", outputs=""):
    """From `x` to `y`, with the filter `w` and a few numbers at hand."""
    return parsed(f"""g (float[batch, 1, time] x{inputs}) => (float[batch, 1, m] y{outputs})
        <float[1, 1, 4] w = {{1, 2, -3, 0.5}}, int64[1] zero = {{0}}, int64[1] two = {{2}}{constants}>
        {{ {body} }}""")


def noise(*shape):
    return RNG.standard_normal(shape, np.float32)


STRIDED = of_signal("[early] a = Conv<pads = [1, 2]>(x, w)  [late] y = Conv<strides = [3]>(a, w)")


@pytest.fixture
def live(tmp_path):
    def convert(model, time=None, block=None, **options):
        return argand.streamable(model, tmp_path / "live.onnx", time or {"x": 2}, block, **options)

    return convert


@pytest.fixture
def stream(live):
    return on_numpy(live(STRIDED).path).stream()


@pytest.mark.parametrize("seeds", [range(2, 17), pytest.param(range(17, 217), marks=pytest.mark.slow)])
def test_random_networks_equal_offline_or_are_refused(seeds):
    outcomes = Counter(trial(seed)[0] for seed in seeds)
    assert outcomes["refused"] == len(seeds) / 5
    assert outcomes["equal"] + outcomes["equal, on ORT too"] + outcomes["equal, compiled"] > 0.75 * len(seeds)


@pytest.mark.parametrize(
    ("body", "needed"),
    [
        ("y = Conv<pads = [3, 0]>(x, w)", lambda at: at + 1),
        ("y = Conv<pads = [1, 2]>(x, w)", lambda at: at + 3),
        ("y = Conv<strides = [3], pads = [2, 0]>(x, w)", lambda at: 3 * at + 2),
        ("y = ConvTranspose<strides = [2], pads = [1, 1]>(x, w)", lambda at: (at + 1) // 2 + 1),
        ("a = Pad(x, left)  b = Cos(a)  y = Conv(b, w)", lambda at: at + 1),
    ],
)
def test_each_element_comes_with_the_push_that_makes_it_final(body, needed, live):
    stream = on_numpy(live(of_signal(body, ", int64[6] left = {0, 0, 3, 0, 0, 0}")).path).stream()
    counts = [stream.push(noise(1, 1, 1)).size for _ in range(20)]
    pushes = np.repeat(np.arange(1, 21), counts)
    assert pushes.tolist() == [needed(at) for at in range(100) if needed(at) <= 20]


@pytest.mark.parametrize(
    "body",
    [
        "q = QuantizeLinear(x, scale, level)  a = ConvInteger<pads = [2, 1]>(q, bytes, level)"
        "  y = Cast<to = 1>(a)",
        "q = QuantizeLinear(x, scale, level)"
        "  a = QLinearConv<pads = [3, 0]>(q, scale, level, bytes, scale, centre, scale, level)"
        "  y = DequantizeLinear(a, scale, level)",
        "q = QuantizeLinear(x, scale, level)  a = Unsqueeze(q, last)  b = MatMulInteger(a, row, level)"
        "  c = Cast<to = 1>(b)  y = ReduceSum<keepdims = 0>(c, last)",
        "a = Unsqueeze(x, last)  b = DequantizeLinear(row, scale)  c = MatMul(a, b)"
        "  y = ReduceSum<keepdims = 0>(c, last)",
        "a = Cast<to = 10>(x)  b = Cast<to = 10>(w)  c = Conv<pads = [1, 2]>(a, b)  y = Cast<to = 1>(c)",
    ],
    ids=["ConvInteger", "QLinearConv", "MatMulInteger", "narrow weights", "float16"],
)
def test_narrow_types_stream(body, live):
    constants = ", float scale = {0.25}, uint8 level = {99}, int8 centre = {0}, int64[1] last = {3}"
    model = of_signal(body, constants + ", int8[1, 1, 4] bytes = {1, -2, 3, 1}, int8[1, 2] row = {5, -7}")
    path, feeds = live(model).path, {"x": noise(2, 1, 20)}
    for results in pushed(on_numpy(path).stream(), feeds, cuts(RNG, 20)), stepped(ort_session(path), feeds):
        assert_close(results["y"], on_numpy(model)(**feeds), 1e-3)


def test_every_primitive_has_a_rule_or_is_made_of_those_that_have():
    modules = (
        import_module(f"argand.program.{each.name}") for each in pkgutil.iter_modules(program.__path__)
    )
    kinds = {
        x for each in modules for x in vars(each).values() if isinstance(x, type) and issubclass(x, Primitive)
    }
    others = {kind.__name__ for kind in kinds - rules._RULES.keys() if not issubclass(kind, Composite)}
    assert others == {"Primitive", "View", "Check", "Sizing", "Measure", "NonZero"}


def test_the_report_shares_out_the_latency(live):
    report = live(STRIDED)
    wait = "the wait for a whole stride"
    assert report.causes == (("node 'early' (Conv)", 2), ("node 'late' (Conv)", 1), (wait, 2))
    assert "The latency is 5 of 'x':" in str(report)
    assert report.verdict.difference < 1e-6


@pytest.mark.parametrize("block", [None, 6])
def test_ragged_pushes_share_a_plan(block, live):
    compiled, x = argand.InferenceSession(live(STRIDED, block=block).path).stream(), noise(1, 1, 200)
    assert_close(pushed(compiled, {"x": x}, cuts(RNG, 200))["y"], on_numpy(STRIDED)(x))
    assert len(compiled._recurrence.route.compute.__self__.compiled.plans) == 1


def test_memory_does_not_grow(stream):
    x = noise(1, 1, 1000)
    stream.push(x)
    tracemalloc.start()
    for _ in range(50):
        stream.push(x)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 10 * x.nbytes


def test_what_is_held_is_forked_saved_and_pickled(stream):
    x = noise(2, 1, 30)
    early = stream.push(buffer := x[..., :11].copy())
    buffer[...] = 0
    restored = stream.fork()
    restored.reset()
    restored.restore(stream.save())
    for each in (stream.fork(), restored, pickle.loads(pickle.dumps(stream)), stream):
        assert_close(np.concatenate([early, each.push(x[..., 11:]), each.flush()], 2), on_numpy(STRIDED)(x))


def test_a_failed_push_or_flush_changes_nothing(stream):
    x = noise(1, 1, 20)
    pieces = [stream.push(x[..., :2])]
    with pytest.raises(
        argand.InvalidArgument, match="cannot take the signal that was pushed, whose length is 2"
    ):
        stream.flush()
    with pytest.raises(argand.InvalidArgument, match="differs from that of the last push"):
        stream.push(noise(2, 1, 9))
    assert_close(np.concatenate([*pieces, stream.push(x[..., 2:]), stream.flush()], 2), on_numpy(STRIDED)(x))


def test_a_push_of_many_steps_is_undone_if_a_late_one_fails(live):
    model = parsed("""g (int64[n] x) => (float[n] y) <float[3] table = {1, 2, 4}, int64 axis = {0}>
        { a = Gather(table, x)  y = CumSum(a, axis) }""")
    stream = on_numpy(live(model, {"x": 0}, 2).path).stream()
    with pytest.raises(argand.InvalidArgument, match="Gather"):
        stream.push(np.array([1, 1, 1, 7]))
    assert stream.push(np.array([0, 2, 1])).tolist() == [1, 5]
    assert stream.flush().tolist() == [7]


def test_an_empty_signal_gives_empty_outputs(stream):
    assert stream.flush().shape == (1, 1, 0)
    assert stream.push(noise(2, 1, 0)).shape == stream.flush().shape == (2, 1, 0)


def test_a_stream_recovers_from_a_nan_that_it_holds(stream):
    stream.push(np.full((1, 1, 8), np.nan, np.float32))
    assert stream.recover()
    assert np.isfinite(stream.push(noise(1, 1, 9))).all()


def test_resizing_stays_exact_after_days(live):
    model = of_signal('y = Resize<mode = "linear">(x, , scales)', ", float[3] scales = {1, 1, 3}")
    stream, x = on_numpy(live(model).path).stream(), noise(1, 1, 20)
    stream.state = {"stream.position": np.array([10**10])}
    assert_close(stream.push(x)[..., 3:], on_numpy(model)(x)[..., 1:-2])


RECURRENT = parsed("""g (float[t, 1, 1] x, float[1, 1, 1] h0)
    => (float[t, 1, 1, 1] y, float[1, 1, 1] hn, float[1, 1] peak)
    <float[1, 3, 1] w = {0.5, -1, 2}, int64[1] zero = {0}>
    { y, hn = GRU<hidden_size = 1>(x, w, w, , , h0)  peak = ReduceMax<keepdims = 0>(x, zero) }""")


def test_own_state_starts_the_signal_and_a_total_ends_it(live):
    path, x, start = live(RECURRENT, {"x": 0}).path, noise(9, 1, 1), noise(1, 1, 1)
    stream, (y, _, peak) = on_numpy(path).stream(), on_numpy(RECURRENT)(x, start)
    stream.state = {"h0": start}
    first, nothing = stream.push(x)
    assert nothing is None
    assert_close([first, stream.flush()[1]], [y, peak])
    assert "GRU" in {node.op_type for node in onnx.load(path).graph.node}


def test_signals_of_two_rates_need_not_be_pushed_in_step(live):
    model = of_signal(
        "a = Conv<strides = [4]>(x, w)  y = Mul(a, slow)", inputs=", float[batch, 1, frames] slow"
    )
    report, x, slow = live(model, {"x": 2, "slow": -1}), noise(1, 1, 22), noise(1, 1, 5)
    assert [track.rate for track in report.timing.inputs] == [4, 1]
    stream = on_numpy(report.path).stream()
    assert stream.push(x, slow[..., :0]).size == 0
    assert_close(np.concatenate([stream.push(x[..., :0], slow), stream.flush()], 2), on_numpy(model)(x, slow))
    stream.push(x, slow[..., :3])
    with pytest.raises(argand.InvalidArgument, match="22 of 'x', 3 of 'slow'"):
        stream.flush()


def test_complex_signals_stay_complex(live):
    model = parsed("g (complex64[2, t] z) => (complex64[2, t] y) <int64 one = {1}> { y = CumSum(z, one) }")
    stream, z = on_numpy(live(model, {"z": -1}).path).stream(), noise(2, 9) + np.complex64(1j)
    assert_close(
        np.concatenate([stream.push(z[:, :4]), stream.push(z[:, 4:]), stream.flush()], 1), z.cumsum(1)
    )


def test_a_table_of_positions_limits_the_length(live):
    table = ", float[1, 1, 40] table = {" + ", ".join(map(str, range(40))) + "}"
    report = live(of_signal("n = Shape<start = 2>(x)  a = Slice(table, zero, n, two)  y = Add(x, a)", table))
    stream = on_numpy(report.path).stream()
    assert stream.push(np.zeros((1, 1, 40), np.float32)).ravel().tolist() == list(range(40))
    with pytest.raises(argand.InvalidArgument, match="no signal longer than 40"):
        stream.push(noise(1, 1, 1))


def test_noise_along_time_is_fresh_and_any_other_is_drawn_once(live):
    body = "a = RandomUniformLike(x)  b = RandomUniform<shape = [1]>()  y = Identity(a)  z = Mul(x, b)"
    report = live(of_signal(body, outputs=", float[batch, 1, time] z"))
    results = pushed(on_numpy(report.path).stream(), {"x": np.ones((1, 1, 8), np.float32)}, range(9))
    assert (len(np.unique(results["y"])), len(np.unique(results["z"]))) == (8, 1)
    assert "random numbers" in str(report)


SPEAKER = parsed("""g (float[1, 1, n] text, float[1] voice) => (float[1, 1, m] audio, float[1, 1, 1] pace)
    <float[1, 1, 4] w = {1, 2, -3, 0.5}> {
        frames = Softmax(text)  mask = Sign(text)  gain = Exp(voice)  pace = ReduceMean(text)
        a = Conv<pads = [1, 2]>(frames, w)  b = Mul(a, mask)  c = Mul(b, gain)
        audio = ConvTranspose<strides = [2]>(c, w)
    }""")


def test_an_inner_tensor_streams_out(live):
    stream = argand.InferenceSession(live(SPEAKER, {"frames": 2}, 4).path).stream()
    assert [x.name for x in (*stream.inputs, *stream.outputs)] == ["text", "voice", "audio", "pace"]
    for length in 30, 1:
        given = noise(1, 1, length), noise(1)
        pieces = [stream.push(*given)[0], stream.push()[0]]
        if length > 1:
            assert [piece.size for piece in pieces] == [4, 8]
            with pytest.raises(argand.InvalidArgument, match="has more to come"):
                stream.push(*given)
        rest, pace = stream.flush()
        assert_close([np.concatenate([*pieces, rest], 2), pace], list(on_numpy(SPEAKER)(*given)))


def test_an_inner_tensor_streams_out_on_ort(live):
    report, feeds = live(SPEAKER, {"frames": 2}), {"text": noise(1, 1, 9), "voice": noise(1)}
    onnx.checker.check_model(report.path, full_check=True)
    session, front = ort_session(report.path.read_bytes()), report.timing.front
    dtypes = {"tensor(float)": np.float32, "tensor(int64)": np.int64}
    blanks = {
        x.name: np.ones([n if isinstance(n, int) else 1 for n in x.shape], dtypes[x.type])
        for x in session.get_inputs()
    }
    inner = session.run(list(front.feeds.values()), blanks | feeds | {front.flag: np.array(True)})
    results = stepped(session, feeds | dict(zip(front.feeds, inner)), 2)
    assert_close([results["audio"], results["pace"]], list(on_numpy(SPEAKER)(**feeds)))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "[mean] a = ReduceMean(x, two)  y = Sub(x, a)",
            r"node 'mean' \(ReduceMean\) .* sums up the whole signal",
        ),
        ("y = ReduceMean(x, two)", "node that makes 'y' .* sums up the whole signal"),
        ("[soft] y = Softmax(x)", "'soft' .* normalises over the whole signal"),
        ("[back] y = CumSum<reverse = 1>(x, two)", "'back' .* runs backwards"),
        (
            "a = Transpose<perm = [0, 2, 1]>(x)  b = MatMul(a, x)  [all] c = Softmax(b)  y = MatMul(c, a)",
            "'all' .* not masked",
        ),
        ("[find] a = NonZero(x)  y = Cast<to = 1>(a)", "'find' .* depends on what the signal holds"),
        ("a = Cast<to = 7>(x)  [any] y = GatherElements<axis = 2>(x, a)", "'any' .* depend on the data"),
        (
            "n = Shape<start = 2>(x)  end = Squeeze(n)  at = Range(none, end, one)  late = Greater(at, much)"
            "  a = Where(late, none, at)  [far] y = Gather<axis = 2>(x, a)",
            "'far' .* ever further off",
        ),
        ("a = Shape(w)  y = Reshape(x, a)", "only one length"),
        ("y = Neg(w)", "none of its outputs runs along"),
        ("[mine] y = com.acme.Loud(x)", "'mine' .* no native form"),
        (
            "n = Size(x)  big = Greater(n, many)  y = If(big)"
            " <then_branch = a () => (float p) { p = Neg(x) },"
            " else_branch = b () => (float q) { q = Abs(x) }>",
            "depends on the length of the whole signal",
        ),
    ],
)
def test_what_needs_the_whole_signal_is_refused(body, message, live, tmp_path):
    acme = argand.Domain("com.acme")

    @acme.op
    def Loud(x: argand.Tensor[np.float32]) -> argand.Tensor[np.float32]:
        return x / abs(x).max()

    with pytest.raises(argand.Unsupported, match=message):
        live(
            of_signal(body, ", int64 none = {0}, int64 one = {1}, int64 many = {900}, int64 much = {99999}"),
            ops=[acme],
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("time", "block", "message"),
    [
        ({"z": 2}, None, "no input or inner tensor 'z'"),
        ({"x": 3}, None, "has 3 axes"),
        ({"x": "2"}, None, "`time` gives the axis"),
        (["x"], None, "`time` gives the axis"),
        ({"x": 2, "a": 2}, None, "only one kind"),
        ({"x": 2}, 0, "positive whole number"),
        ({"x": 2}, 100, "multiple of 3, such as 99"),
    ],
)
def test_bad_arguments_are_named(time, block, message, live):
    with pytest.raises(argand.InvalidArgument, match=message):
        live(STRIDED, time, block)


def test_a_result_that_differs_is_not_written(live, tmp_path, monkeypatch):
    monkeypatch.setattr("argand.streaming.clock.Reader.mask", lambda self, x, *_: x)
    with pytest.raises(argand.Fail, match="output 'y' of the stream is off"):
        live(of_signal("a = Cos(x)  y = Conv<pads = [0, 3]>(a, w)"))
    assert not list(tmp_path.iterdir())


def test_only_a_converted_model_takes_pushes(live, tmp_path):
    with pytest.raises(argand.InvalidArgument, match=r"no state.*argand\.streamable"):
        on_numpy(of_signal("y = Neg(x)")).stream()
    with pytest.raises(argand.InvalidArgument, match=r"for a file from argand\.streamable"):
        on_numpy(RECURRENT).stream().push(noise(1, 1, 1))
    with pytest.raises(argand.InvalidArgument, match="streams already"):
        argand.streamable(live(STRIDED).path, tmp_path / "again.onnx", {"x": 2})


FIXTURE = Path(__file__).with_name("timing_1.onnx")


def test_a_file_of_format_1_opens():
    """It is `STRIDED`, converted."""
    feeds = {"x": noise(2, 1, 31)}
    for results in (
        pushed(on_numpy(FIXTURE).stream(), feeds, cuts(RNG, 31)),
        stepped(ort_session(FIXTURE), feeds),
    ):
        assert_close(results["y"], on_numpy(STRIDED)(feeds["x"]))


def test_a_file_still_streams_with_new_names_and_for_an_old_release(tmp_path):
    path, x = tmp_path / "old.onnx", noise(1, 1, 20)
    argand.portable(FIXTURE, path, names={"x": "audio", "y": "slow"}, verify=False)
    assert_close(pushed(on_numpy(path).stream(), {"audio": x}, cuts(RNG, 20))["slow"], on_numpy(STRIDED)(x))
    with pytest.raises(argand.InvalidArgument, match="by its name"):
        argand.annotate(FIXTURE, path, names={"stream.position": "clock"})


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"format": 2}, argand.Unsupported, "Upgrade"),
        ({"periods": 0}, argand.InvalidGraph, "0 is not a whole number"),
        (
            {"inputs": [{"name": "q", "axis": 2, "rate": 3, "skip": 0}]},
            argand.InvalidGraph,
            "'q', which is not",
        ),
        ({"outputs": [{"name": "y", "axis": 3, "rate": 1, "skip": 0}]}, argand.InvalidGraph, "no axis 3"),
        ({"outputs": 5}, argand.InvalidGraph, "damaged"),
    ],
)
def test_damaged_timing_is_named(change, error, message):
    model = onnx.load(FIXTURE)
    (entry,) = (each for each in model.metadata_props if each.key == METADATA_KEY)
    entry.value = json.dumps(json.loads(entry.value) | change)
    with pytest.raises(error, match=message):
        on_numpy(model).stream()
