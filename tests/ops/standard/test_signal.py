"""DFT, STFT, the windows and the mel filter bank, and the contrib Fourier operators."""

import numpy as np
import pytest

from argand.types.errors import ArgandError
from tests.complex_support import Sheet, cplx, paired, real
from tests.support import assert_close, compiled, interpreted, on_ort, one_node

RUNS = [interpreted, compiled]
WINDOW = np.hanning(12).astype(np.float32)


def dft_sheet(opset):
    sheet, x, z = Sheet(), real(2, 6, 5, 1), real(2, 6, 5, 2)

    def case(data, length, axis, **attributes):
        if opset < 20:
            sheet.case("DFT", data, length, axis=axis, **attributes)
        else:
            sheet.case("DFT", data, length, axis, **attributes)

    sheet.case("DFT", z)
    case(x, "", 1, onesided=1)
    case(x, 8, -2, inverse=1)
    case(z, np.int64(4), 2, inverse=1)
    if opset >= 20:
        case(z, "", 1, inverse=1, onesided=1)
        case(z, 9, 2, inverse=1, onesided=1)
    return sheet


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("opset", [17, 20])
def test_dft_agrees_with_ort(opset, run):
    sheet = dft_sheet(opset)
    model = sheet.model(opset=opset)
    assert_close(run(model, sheet.feeds), on_ort(model, sheet.feeds))


@pytest.mark.parametrize("run", RUNS)
def test_stft_agrees_with_ort(run):
    x = real(2, 50, 1)
    sheet = Sheet().case("STFT", x, 5, WINDOW).case("STFT", x, np.int64(3), "", np.int64(7), onesided=0)
    model = sheet.case("STFT", x, 4, WINDOW, 12).model(dynamic=True)
    assert_close(run(model, sheet.feeds), on_ort(model, sheet.feeds))


@pytest.mark.parametrize("run", RUNS)
def test_stft_of_a_complex_signal(run):
    z = cplx(2, 30)
    sheet = Sheet().case("STFT", paired(z), 6, WINDOW, onesided=0).case("STFT", paired(z), 6)
    framed = np.stack([z[:, start : start + 12] for start in range(0, 19, 6)], 1)
    expected = np.fft.fft(framed * WINDOW), np.fft.fft(z)[:, None, :16]
    assert_close(run(sheet.model(), sheet.feeds), list(map(paired, expected)))


def test_windows_and_mel_filters_agree_with_ort():
    sheet = Sheet()
    for name in ("HannWindow", "HammingWindow", "BlackmanWindow"):
        sheet.case(name, 10).case(name, 7, periodic=0)
    for bands, length, low, high in (8, 16, 0, 8000), (80, 400, 20, 7600), (5, 511, 300, 3400):
        edges = (sheet.constant(np.float32(hertz)) for hertz in (low, high))
        sheet.case("MelWeightMatrix", bands, length, 16000, *edges)
    assert_close(compiled(sheet.model(), {}), on_ort(sheet.model(), {}))


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float16, 2e-3), (np.float32, 1e-5), (np.float64, 1e-12)]
)
def test_contrib_operators(dtype, tolerance, run):
    x, a, b = real(2, 4, 6, dtype=dtype), real(2, 4, 3, 2, dtype=dtype), real(3, 2, dtype=dtype)
    wide, left, right = x.astype(float), a @ np.array([1, 1j]), b @ np.array([1, 1j])
    cases = [
        ("Rfft", [x], {}, np.fft.rfft(wide)),
        ("Rfft", [x], {"signal_ndim": 3, "normalized": 1}, np.fft.rfftn(wide, norm="ortho")),
        ("Irfft", [a], {"signal_ndim": 2}, np.fft.irfft2(left)),
        ("Irfft", [a, np.int32(5)], {"signal_ndim": 2}, np.fft.irfft2(left, (4, 5))),
        ("Irfft", [paired(np.fft.fft(x[0])).astype(dtype)], {"onesided": 0}, wide[0]),
        ("ComplexMul", [a, b], {}, left * right),
        ("ComplexMulConj", [a, b], {}, left * right.conj()),
    ]
    sheet = Sheet()
    for op, inputs, attributes, _ in cases:
        sheet.case(f"microsoft.{op}", *inputs, **attributes)
    assert_close(
        run(sheet.model(), sheet.feeds), [paired(case[-1]).astype(dtype) for case in cases], tolerance
    )


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("DFT", [real(2, 4, 3)], {}, "last axis must be 1"),
        ("DFT", [real(2, 4, 2), None, np.int64(-1)], {}, "cannot be transformed"),
        ("DFT", [real(2, 4, 2), np.int64(0)], {}, "at least one point"),
        ("DFT", [real(2, 4, 2)], {"onesided": 1}, "takes a real signal"),
        ("DFT", [real(2, 4, 1)], {"onesided": 1, "inverse": 1}, "takes complex bins"),
        ("STFT", [real(1, 8, 1), np.int64(2), WINDOW], {}, "shorter than a frame"),
        ("STFT", [real(1, 20, 1), np.int64(0), WINDOW], {}, "must be positive"),
        ("STFT", [real(1, 20, 1), np.int64(2), WINDOW, np.int64(8)], {}, "differs from the window"),
        ("MelWeightMatrix", [*np.int64([8, 16, 100]), *np.float32([0, 90])], {}, "half the sample rate"),
        ("Irfft", [real(4, 3)], {"domain": "com.microsoft"}, "last axis of 2"),
    ],
)
def test_bad_operands_are_named(op, inputs, attributes, message):
    with pytest.raises(ArgandError, match=f"{op}.*{message}"):
        compiled(*one_node(op, inputs, **attributes))
