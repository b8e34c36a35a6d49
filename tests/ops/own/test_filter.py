"""`Filter` against SciPy, in each of the ways that it runs."""

import itertools

import numpy as np
import pytest
import scipy.signal

import argand
from argand.types.errors import ArgandError
from tests.complex_support import Sheet, plain, plain_on_ort, real
from tests.support import assert_close, compiled, interpreted

TOLERANCES = {np.float16: 2e-3, np.float32: 1e-5, np.float64: 1e-13}


def designed(*batch, sections=1, forward=3, feedback=3, dtype=np.float32):
    """Stable filters that all differ, and whose denominators do not start with 1."""
    b, a = real(*batch, sections, forward), real(*batch, sections, feedback, seed=1) * 0.5 / feedback
    a[..., 0] = 2
    return b.astype(dtype), a.astype(dtype)


def by_scipy(x, b, a, state=None):
    batch = np.broadcast_shapes(x.shape[:-1], b.shape[:-2], a.shape[:-2])
    delays = (*batch, b.shape[-2], max(b.shape[-1], a.shape[-1]) - 1)
    y = np.broadcast_to(x, batch + x.shape[-1:]).astype(np.float64)
    last = np.broadcast_to(0 if state is None else state, delays).astype(np.float64)
    b, a = (np.broadcast_to(side, batch + side.shape[-2:]).astype(np.float64) for side in (b, a))
    for *channel, section in np.ndindex(delays[:-1] if y.size else 0):
        at = (*channel, section)
        y[at[:-1]], last[at] = scipy.signal.lfilter(b[at], a[at], y[at[:-1]], zi=last[at])
    return [y.astype(x.dtype), last.astype(x.dtype)]


def cases(dtype):
    def made(batch, length, filters=(), stateful=True, **sizes):
        b, a = designed(*filters, dtype=dtype, **sizes)
        state = real(*batch, b.shape[-2], max(b.shape[-1], a.shape[-1]) - 1, dtype=dtype)
        return real(*batch, length, dtype=dtype), b, a, *[state] * stateful

    return [
        made((), 37, stateful=False),
        made((1,), 40, sections=5),
        made((1,), 3, sections=4, forward=1),
        made((2,), 21, (2,), sections=2, forward=5, feedback=2),
        made((3, 7), 19, (7,), sections=3),
        made((), 9, (4,), stateful=False, sections=18, forward=2, feedback=2),
        made((3,), 5, forward=1, feedback=1),
        made((2,), 0),
    ]


def sheet_of(dtype, constant=False):
    sheet, expected = Sheet(), []
    for x, b, a, *state in cases(dtype):
        sheet.case("own.Filter", x, *(map(sheet.constant, (b, a)) if constant else (b, a)), *state, outputs=2)
        expected += by_scipy(x, b, a, *state)
    return sheet, expected


def on_torch(model, feeds):
    return compiled(model, feeds, providers=[("TorchExecutionProvider", {"device": "cpu"})])


@pytest.mark.parametrize(
    ("run", "dtype"),
    [
        *itertools.product([interpreted, plain_on_ort], TOLERANCES),
        (compiled, np.float32),
        pytest.param(compiled, np.float64, marks=pytest.mark.slow),
        pytest.param(compiled, np.float16, marks=pytest.mark.slow),
        pytest.param(on_torch, np.float32, marks=pytest.mark.slow),
    ],
)
def test_it_is_scipys(run, dtype):
    sheet, expected = sheet_of(dtype)
    assert_close(run(sheet.model(), sheet.feeds), expected, TOLERANCES[dtype])


@pytest.fixture(scope="module")
def stepper():
    b, a = designed(sections=3)
    sheet = Sheet()
    sheet.case("own.Filter", real(2, 9), sheet.constant(b), sheet.constant(a), real(2, 3, 2), outputs=2)
    session = argand.InferenceSession(sheet.model(dynamic=True))
    return lambda x, state: session.run(None, {"x0": x, "x1": state})


@pytest.mark.parametrize("channels", [1, 11])
def test_neither_chunks_nor_neighbours_change_a_bit(stepper, channels):
    x, state = real(11, 100), real(11, 3, 2)
    whole, last = stepper(x, state)
    state, pieces = state[:channels], []
    for start, stop in itertools.pairwise([0, 2, 5, 38, 38, 39, 47, 100]):
        piece, state = stepper(x[:channels, start:stop], state)
        pieces.append(piece)
    np.testing.assert_array_equal(np.concatenate(pieces, 1), whole[:channels])
    np.testing.assert_array_equal(state, last[:channels])


@pytest.mark.parametrize("channels", [1, 11])
def test_a_nan_spoils_only_what_follows_it_in_its_channel(stepper, channels):
    x, state = real(channels, 100), real(channels, 3, 2)
    expected = stepper(x, state)[0]
    x[0, 53] = expected[0, 53:] = np.nan
    np.testing.assert_array_equal(stepper(x, state)[0], expected)


def test_a_sharp_filter_is_as_accurate_as_scipys():
    sos = scipy.signal.ellip(8, 0.5, 80, 200, fs=48_000, output="sos").astype(np.float32)
    x = real(20_000)
    sheet = Sheet().case("own.Filter", x, sos[:, :3], sos[:, 3:])
    exact = scipy.signal.sosfilt(sos.astype(np.float64), x)
    results = compiled(sheet.model(), sheet.feeds)[0], scipy.signal.sosfilt(sos, x)
    ours, scipys = (np.linalg.norm(y - exact) for y in results)
    assert ours <= 1.2 * scipys


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([real(), real(1, 3), real(1, 3)], "axis of time"),
        ([real(8), real(3), real(3)], "sections, taps"),
        ([real(8), real(2, 3), real(1, 3)], "number of sections"),
        ([real(8), real(1, 3), real(1, 0)], "at least one"),
        ([real(8), real(1, 3), real(1, 3), real(1, 3)], "one less than"),
        ([real(2, 8), real(3, 1, 3), real(1, 3)], "do not broadcast"),
    ],
)
def test_bad_operands_are_named(inputs, message):
    sheet = Sheet().case("own.Filter", *inputs)
    with pytest.raises(ArgandError, match=f"Filter.*{message}"):
        compiled(sheet.model(), sheet.feeds)


def test_a_file_states_the_oldest_version_that_has_its_operators():
    old = Sheet().case("own.Hypot", real(3), real(3))
    new = Sheet().case("own.Hypot", real(3), real(3)).case("own.Filter", real(3), *designed())
    versions = [{x.domain: x.version for x in plain(sheet.model()).opset_import} for sheet in (old, new)]
    assert [each["ai.argand"] for each in versions] == [1, 2]
