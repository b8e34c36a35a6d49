"""What users of other runtimes have reported about complex values and Fourier transforms."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

from benchmarks.agreement import CLOSE
from benchmarks.models import MODELS
from tests.complex_support import Sheet, cplx, paired, plain, plain_on_ort, real
from tests.support import assert_close, compiled, on_ort, one_node


def plain_on_argand(model, feeds):
    return compiled(plain(model).SerializeToString(), {name: paired(array) for name, array in feeds.items()})


on_both = pytest.mark.parametrize("run", [plain_on_argand, plain_on_ort])


def hann(size):
    return np.hanning(size + 1)[:-1].astype(np.float32)


def test_the_inverse_real_fft_example():
    example = Path(__file__).parents[1] / "examples" / "inverse_real_fft.py"
    printed = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True).stdout
    assert "[4, 4] -> [4, 3, 2] -> [4, 4]" in printed
    assert "[4, 5] -> [4, 3, 2] -> [4, 5]" in printed


@pytest.mark.parametrize(
    ("shape", "frame", "step", "expected"),
    [
        ((100, 1024, 1), 128, 8, (100, 113, 65, 2)),
        ((100, 1000, 1), 100, 10, (100, 91, 51, 2)),
        ((1, 480400), 400, 160, (1, 3001, 201, 2)),
    ],
)
def test_stft(shape, frame, step, expected):
    import torch

    signal, window = real(*shape), hann(frame)
    (spectra,) = compiled(*one_node("STFT", [signal, np.int64(step), window], constant=(1, 2)))
    samples = torch.tensor(signal.reshape(shape[:2]))
    wanted = torch.stft(samples, frame, step, window=torch.tensor(window), center=False, return_complex=True)
    assert spectra.shape == expected
    assert_close(spectra, paired(wanted.mT.numpy()))


def test_rfft_on_the_cpu():
    x = real(1, 8, 64, 96)
    (spectrum,) = compiled(*one_node("Rfft", [x], domain="com.microsoft"))
    assert spectrum.shape == (1, 8, 64, 49, 2)
    assert_close(spectrum, paired(np.fft.rfft(x)))


@pytest.mark.parametrize("opset", [17, 20])
def test_the_one_sided_inverse_dft(opset):
    signal = real(1, 960)
    inputs = [paired(np.fft.rfft(signal)), np.int64(960)]
    assert_close(compiled(*one_node("DFT", inputs, opset=opset, inverse=1, onesided=1)), [signal[..., None]])


@pytest.mark.parametrize("length", [400, 1000, 10007])
def test_dft_is_accurate_at_awkward_lengths(length):
    z = cplx(1, length)
    expected = paired(np.fft.fft(z.astype(np.complex128))).astype(np.float32)
    assert_close(compiled(*one_node("DFT", [paired(z)])), [expected], 1e-6)


@on_both
def test_istft(run):
    import torch

    spectrum, window, sheet = cplx(1, 513, 282), hann(1024), Sheet()
    bins = sheet.node("Transpose", spectrum, perm=[0, 2, 1])
    frames = sheet.node("own.HermitianFFT", *sheet.parts(bins), axes=[-1], inverse=1)
    sheet.case("own.OverlapAdd", frames, sheet.constant(window), 144000, hop=512, trim=512)
    expected = torch.istft(torch.tensor(spectrum), 1024, 512, window=torch.tensor(window), length=144000)
    assert expected.shape == (1, 144000)
    assert_close(run(sheet.model(), sheet.feeds), [expected.numpy()])


def test_int32_scatter_indices_run_with_a_warning():
    inputs = [np.zeros(3, np.float32), np.int32([[2], [0], [2]]), np.float32([1, 2, 4])]
    with pytest.warns(UserWarning, match="ScatterND.*int32.*portable"):
        assert_close(compiled(*one_node("ScatterND", inputs, reduction="add")), [np.float32([2, 0, 5])])


@pytest.mark.slow
def test_istft_as_pytorch_exports_it():
    import torch

    class Inverse(torch.nn.Module):
        def forward(self, pairs):
            return torch.istft(torch.view_as_complex(pairs), 64, 16, window=torch.hann_window(64))

    pairs = torch.tensor(real(1, 33, 20, 2))
    model = torch.onnx.export(Inverse().eval(), (pairs,), verbose=False).model_proto
    with pytest.warns(UserWarning, match="int32"):
        assert_close(compiled(model, {"pairs": pairs.numpy()}), [Inverse()(pairs).numpy()])


@pytest.mark.slow
def test_istft_written_as_conv_transpose():
    spectra, basis = real(12, 2049, 340), real(2049, 1, 4096)
    expected = np.zeros((12, 1, 339 * 1024 + 4096), np.float32)
    for index, frame in enumerate(np.moveaxis(spectra.mT @ basis[:, 0], 1, 0)):
        expected[:, 0, index * 1024 : index * 1024 + 4096] += frame
    assert_close(
        compiled(*one_node("ConvTranspose", [spectra, basis], constant=(1,), strides=[1024])), [expected]
    )


@on_both
def test_an_orthonormal_round_trip_keeps_the_width(run):
    x, sheet = real(1, 192, 64, 64), Sheet()
    spectrum = sheet.node("own.RealFFT", x, outputs=2, axes=[-2, -1], norm="ortho")
    sheet.case("own.HermitianFFT", *spectrum, axes=[-2, -1], norm="ortho", inverse=1)
    assert_close(run(sheet.model(), sheet.feeds), [x])


@on_both
def test_axes_are_logical(run):
    weights, z, sheet = cplx(8, 8), cplx(8, 8, seed=1), Sheet()
    sliced = sheet.node("Slice", sheet.node("Mul", sheet.constant(weights), z), [1], [5], [-1])
    sheet.case("Unsqueeze", sliced, [-1])
    assert_close(run(sheet.model(), sheet.feeds), [paired((weights * z)[:, 1:5, None])])


@on_both
def test_angle(run):
    import torch

    sheet = Sheet()
    signals = [real(32, length) for length in (16, 20, 14)]
    sheet.case("own.Atan2", *reversed(sheet.parts(sheet.feed(np.complex64([0, -1])))))
    for x in signals:
        sheet.case("own.Atan2", *reversed(sheet.node("own.RealFFT", x, outputs=2, axes=[-1])))
    expected = [torch.fft.rfft(torch.tensor(x)).angle().numpy() for x in signals]
    assert_close(run(sheet.model(), sheet.feeds), [np.float32([0, np.pi]), *expected])


@on_both
@pytest.mark.parametrize("scale", [1e-25, 1e20])
def test_abs_and_division_neither_overflow_nor_underflow(scale, run):
    a, b = cplx(20) * np.float32(scale), cplx(20, seed=1) * np.float32(scale)
    sheet = Sheet().case("Abs", a).case("Div", a, b)
    wide = a.astype(np.complex128)
    expected = [np.abs(wide).astype(np.float32), paired(wide / b).astype(np.float32)]
    assert_close(run(sheet.model(), sheet.feeds), expected, 1e-6)


def test_the_complex_linear_layer_from_pytorch_2_5(outside_models):
    path = outside_models / "complex_linear_torch251.onnx"
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}
    pairs = real(1, 128, 2)

    def linear(layer, x):
        return x @ weights[f"fc.{layer}.weight"].T + weights[f"fc.{layer}.bias"]

    x, y = pairs[..., 0], pairs[..., 1]
    expected = np.stack([linear("fc_r", x) - linear("fc_i", y), linear("fc_r", y) + linear("fc_i", x)], -1)
    assert_close(compiled(str(path), {"l_x_": pairs}), [expected])


def test_a_function_may_return_its_own_input():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 18, "local": 1]>
        main (float[2] x) => (float[2] same, float[2] negated) { same, negated = local.Pass (x, x) }
        <domain: "local", opset_import: ["": 18]>
        Pass (a, unread) => (a, b) { b = Neg (a) }
    """)
    assert_close(compiled(model, {"x": real(2)}), [real(2), -real(2)])


def test_whisper_mel_is_wholly_native_and_agrees_with_ort(model_path):
    path, whisper = str(model_path("whisper_mel")), MODELS["whisper_mel"]
    assert_close(compiled(path, whisper.feeds()), on_ort(path, whisper.feeds()), CLOSE)
