"""Each `ai.argand` operator: its kernel against PyTorch, and its lowering and standard body against that."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import argand
from argand.model import bind, read_model
from argand.ops.catalogue import Catalogue
from argand.types.errors import ArgandError
from tests.complex_support import Sheet, cplx, plain, plain_on_ort, real
from tests.support import assert_close, compiled, interpreted, on_ort

EDGES = np.float32([0.0, -0.0, 1, -1, 1e-25, -3e20, np.inf, -np.inf, np.nan])
WINDOW = np.hanning(14)[1:-1].astype(np.float32)


def parts(z):
    return z.real.copy(), z.imag.copy()


def positive_definite(*shape, dtype=np.complex64):
    a = cplx(*shape, dtype=dtype)
    return a @ a.conj().mT + np.eye(shape[-1], dtype=dtype)


def elementwise(sheet, dtype):
    y, x = real(3, 5, dtype=dtype), real(5, dtype=dtype)
    sheet.case("own.Atan2", y, x).case("own.Hypot", y, x)
    sheet.case("own.ComplexDiv", y, x, x[::-1], real(2, 1, 1, dtype=dtype), outputs=2)


def transforms(sheet, dtype):
    x, y = real(3, 6, 5, dtype=dtype), real(3, 6, 5, dtype=dtype, seed=1)
    sheet.case("own.FFT", x, y, outputs=2, axes=[-1])
    sheet.case("own.FFT", x, y, [4, 8], outputs=2, axes=[1, 0], inverse=1, norm="ortho")
    sheet.case("own.RealFFT", x, outputs=2, axes=[0, 1], norm="forward")
    sheet.case("own.RealFFT", x, [-1, 4], outputs=2, axes=[-1, -2], inverse=1, onesided=0)
    sheet.case("own.HermitianFFT", x, y, axes=[0, 2], inverse=1)
    sheet.case("own.HermitianFFT", x, y, np.int64([7]), axes=[1])


def short_transforms(sheet, dtype):
    for length in (1, 2, 3):
        x = real(length, dtype=dtype)
        sheet.case("own.RealFFT", x, outputs=2, axes=[0], onesided=0)
        sheet.case("own.HermitianFFT", x, x, [length], axes=[0], inverse=1)


def framing(sheet, dtype):
    frames, window = real(2, 7, 12, dtype=dtype), WINDOW.astype(dtype)
    sheet.case("own.Frames", real(2, 31, dtype=dtype), size=12, hop=5)
    sheet.case("own.OverlapAdd", frames, window, hop=3, trim=6)
    sheet.case("own.OverlapAdd", frames, window, np.int64(50), hop=5, trim=2)
    sheet.case("own.OverlapAdd", frames[0, :1], window, [9], hop=12)


def matrices(sheet, dtype):
    a = parts(positive_definite(3, 4, 4).astype(np.result_type(dtype, np.complex64)))
    a, b = [x.astype(dtype) for x in a], [real(2, 1, 4, 2, dtype=dtype, seed=seed) for seed in (0, 1)]
    needs_pivots = np.array([[0, 2, 1], [1e-7, 0, 3], [4, 1, 0]], dtype)
    sheet.case("own.Solve", a[0], b[0], a[1], b[1], outputs=2).case(
        "own.Solve", needs_pivots, b[0][..., :3, :]
    )
    sheet.case("own.Inverse", *a, outputs=2).case("own.Inverse", needs_pivots)
    sheet.case("own.Cholesky", *map(np.tril, a), outputs=2).case("own.Cholesky", a[0])


FAMILIES = [elementwise, transforms, short_transforms, framing, matrices]
TOLERANCES = {np.float16: 2e-3, np.float32: 1e-5, np.float64: 1e-12}


def sheet_of(family, dtype):
    family(sheet := Sheet(), dtype)
    return sheet


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_standard_bodies_agree_on_ort(family, dynamic, dtype):
    sheet = sheet_of(family, dtype)
    model = sheet.model(dynamic)
    assert_close(plain_on_ort(model, sheet.feeds), interpreted(model, sheet.feeds), TOLERANCES[dtype])


@pytest.mark.parametrize("family", FAMILIES)
def test_functions_read_every_input_and_return_none(family):
    for function in plain(sheet_of(family, np.float32).model()).functions:
        assert set(function.input) <= {name for node in function.node for name in node.input}
        assert not set(function.input) & set(function.output)
        onnx.checker.check_function(function)


@pytest.mark.parametrize(
    ("dtype", "dynamic"),
    [
        (np.float32, False),
        pytest.param(np.float32, True, marks=pytest.mark.slow),
        pytest.param(np.float64, False, marks=pytest.mark.slow),
        pytest.param(np.float16, False, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("family", FAMILIES)
def test_lowerings_agree(family, dtype, dynamic):
    sheet = sheet_of(family, dtype)
    model = sheet.model(dynamic)
    assert_close(compiled(model, sheet.feeds), interpreted(model, sheet.feeds), TOLERANCES[dtype])


@pytest.mark.parametrize("run", [compiled, plain_on_ort])
def test_atan2_and_hypot_at_the_edges(run):
    sheet = Sheet().case("own.Atan2", EDGES[:, None], EDGES).case("own.Hypot", EDGES[:, None], EDGES)
    angles, sizes = run(sheet.model(), sheet.feeds)
    expected = np.arctan2(EDGES[:, None], EDGES)
    np.testing.assert_allclose(angles, expected, rtol=1e-6, atol=1e-37)
    np.testing.assert_array_equal(np.signbit(angles[:-1, :-1]), np.signbit(expected[:-1, :-1]))
    np.testing.assert_allclose(sizes, np.hypot(EDGES[:, None], EDGES), rtol=1e-6)


TORCH_NAMES = {
    ("FFT", 0): "fftn",
    ("FFT", 1): "ifftn",
    ("RealFFT", 0): "rfftn",
    ("RealFFT", 1): "ihfftn",
    ("HermitianFFT", 0): "hfftn",
    ("HermitianFFT", 1): "irfftn",
}


@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
@pytest.mark.parametrize(("op", "inverse"), TORCH_NAMES)
def test_transforms_are_pytorchs(op, inverse, norm):
    import torch

    x = real(3, 6, 5) if op == "RealFFT" else cplx(3, 6, 5)
    expected = getattr(torch.fft, TORCH_NAMES[op, inverse])(torch.tensor(x), (-1, 7), (1, 2), norm).numpy(
        force=True
    )
    expected = parts(expected) if expected.dtype.kind == "c" else [expected]
    inputs = [x] if op == "RealFFT" else parts(x)
    sheet = Sheet().case(
        f"own.{op}", *inputs, [-1, 7], outputs=len(expected), axes=[1, 2], inverse=inverse, norm=norm
    )
    assert_close(interpreted(sheet.model(), sheet.feeds), expected)


@pytest.fixture(scope="module")
def round_trip():
    sheet = Sheet()
    signal = sheet.feed(real(2, 16))
    spectrum = sheet.node("own.RealFFT", signal, outputs=2, axes=[1])
    sheet.case("own.HermitianFFT", *spectrum, sheet.node("Shape", signal, start=1), axes=[1], inverse=1)
    return argand.InferenceSession(sheet.model(dynamic=True))


@settings(max_examples=40)
@given(batch=st.integers(1, 20), length=st.integers(1, 700))
def test_a_round_trip_returns_the_signal_at_any_length(round_trip, batch, length):
    signal = real(batch, length)
    assert_close(round_trip.run(None, {"x0": signal}), [signal], 3e-6)


@pytest.mark.parametrize("run", [interpreted, compiled, plain_on_ort])
def test_eigh(run):
    repeated = np.diag(np.complex64([2, 1, 2, 0, -1]))
    a = np.concatenate(
        [positive_definite(6, 5, 5) - 4 * np.eye(5, dtype=np.float32), [repeated, 0 * repeated]]
    )
    sheet = (
        Sheet().case("own.Eigh", *parts(np.tril(a)), outputs=3).case("own.Eigh", a.real[0, :4, :4], outputs=2)
    )
    values, vectors, vectors_imag, real_values, real_vectors = run(sheet.model(), sheet.feeds)
    for matrix, found, basis in (
        (a, values, vectors + 1j * vectors_imag),
        (a.real[0, :4, :4], real_values, real_vectors),
    ):
        assert_close(found, np.linalg.eigvalsh(matrix))
        assert_close(basis * found[..., None, :] @ basis.conj().mT, matrix)
        np.testing.assert_allclose(
            basis.conj().mT @ basis, np.zeros_like(basis) + np.eye(basis.shape[-1]), atol=1e-5
        )
        assert (basis[..., 0, :].real >= 0).all()


@pytest.mark.parametrize("run", [interpreted, compiled, plain_on_ort])
def test_a_bad_matrix_spoils_only_its_own_result(run):
    a = np.float32([[[4, 0], [0, 1]], [[1, 1], [1, 1]]])
    sheet = Sheet().case("own.Inverse", a).case("own.Cholesky", a * np.float32([1, -1])[:, None, None])
    for result, sound in zip(run(sheet.model(), sheet.feeds), ([0.25, 1], [2, 1])):
        np.testing.assert_array_equal(result[0], np.diag(sound))
        assert not np.isfinite(result[1]).all()


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("RealFFT", [real(4, 4)], {"axes": [1, -1]}, "distinct"),
        ("RealFFT", [real(4, 4)], {"axes": [2]}, "out of range"),
        ("RealFFT", [real(4, 4), [0]], {"axes": [1]}, "at least one point"),
        ("RealFFT", [real(4, 4), [2, 2]], {"axes": [1]}, "2 lengths for 1 axes"),
        ("Frames", [real(4)], {"size": 5, "hop": 1}, "shorter than a frame"),
        ("OverlapAdd", [real(3, 4), real(5)], {"hop": 1}, "differ in length"),
        ("OverlapAdd", [real(3, 4), real(4)], {"hop": 5}, "gaps"),
        ("Solve", [real(3, 4), real(3, 1)], {}, "not square"),
        ("Solve", [real(3, 3), real(4, 1)], {}, "as many rows"),
        ("Solve", [real(3, 3), real(3, 1), real(3, 3)], {}, "both imaginary parts"),
    ],
)
def test_bad_operands_are_named(op, inputs, attributes, message):
    sheet = Sheet().case(f"own.{op}", *inputs, **attributes)
    with pytest.raises(ArgandError, match=f"{op}.*{message}"):
        compiled(sheet.model(), sheet.feeds)


def test_a_later_version_of_the_domain_runs_by_its_bodies():
    sheet = sheet_of(transforms, np.float32)
    model = plain(sheet.model())
    next(entry for entry in model.opset_import if entry.domain == "ai.argand").version = 99
    assert "DFT" in {
        node.op_type for node in bind(read_model(model.SerializeToString()), Catalogue()).graph.nodes
    }
    assert_close(interpreted(model, sheet.feeds), interpreted(sheet.model(), sheet.feeds))


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_version_keeps_its_meaning(version):
    """A file applies its version's new operators to constants. ORT runs the bodies stored with it."""
    path = str(Path(__file__).with_name(f"version_{version}.onnx"))
    assert_close(interpreted(path, {}), on_ort(path, {}))
