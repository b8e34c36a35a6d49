"""The bodies of Fourier operators whose lengths are known, on ORT and against float64."""

import numpy as np
import onnxruntime
import pytest
import scipy.fft

from argand.lift import standard_form
from argand.lift.products import radices_of
from argand.model import read_model
from argand.model.write import write_model
from tests.support import one_node

REFERENCES = {"FFT": ("fftn", "ifftn"), "RealFFT": ("rfftn", "ihfftn"), "HermitianFFT": ("hfftn", "irfftn")}


def on_ort(op_type, shape, axes, lengths=None, dtype=np.float32, **attributes):
    """The result, what it should be, and the operators of the body."""
    parts = list(np.random.default_rng(0).standard_normal((1 + (op_type != "RealFFT"), *shape)).astype(dtype))
    inputs = [*parts, np.int64(lengths)] if lengths else parts
    constant, outputs = [len(parts)] * bool(lengths), 1 + (op_type != "HermitianFFT")
    model, feeds = one_node(
        op_type, inputs, outputs, domain="ai.argand", constant=constant, axes=axes, **attributes
    )
    model.opset_import[0].version = 18
    written = write_model(standard_form(read_model(model), shapes={"x0": shape}))
    results = onnxruntime.InferenceSession(written.SerializeToString()).run(None, feeds)
    reference = getattr(scipy.fft, REFERENCES[op_type][attributes.get("inverse", 0)])
    x = parts[0].astype(float) + 1j * parts[1] if parts[1:] else parts[0].astype(float)
    expected = reference(x, lengths, axes, attributes.get("norm"))
    result = results[0] + 1j * results[1] if results[1:] else results[0]
    return result, expected, {node.op_type for node in written.functions[0].node}


@pytest.mark.parametrize("op_type", REFERENCES)
@pytest.mark.parametrize(
    ("shape", "axes", "lengths", "attributes"),
    [
        ((2,), [-1], None, {}),
        ((3, 5), [-1], [1], {}),
        ((3, 201), [-1], [400], {"inverse": 1}),
        ((2, 1025), [-1], [1024], {"norm": "ortho"}),
        ((5000,), [-1], [16384], {}),
        ((2, 400, 3), [-2], [375], {}),
        ((130, 2, 66), [-1, -3], [96, 130], {"inverse": 1, "norm": "forward"}),
        ((2, 9, 10, 4), [-3, -2], None, {}),
        ((0, 81), [-1], None, {}),
        ((2, 81, 0), [-2], None, {}),
    ],
)
def test_it_is_as_accurate_as_a_float32_fft(op_type, shape, axes, lengths, attributes):
    result, expected, operators = on_ort(op_type, shape, axes, lengths, **attributes)
    assert "DFT" not in operators
    assert result.shape == expected.shape
    assert np.linalg.norm(result - expected) <= 4e-7 * np.linalg.norm(expected)


def test_the_first_and_the_last_bin_are_real():
    result, _, _ = on_ort("RealFFT", (50, 400), [-1])
    assert not np.signbit(result.imag[:, [0, -1]]).any()
    assert not result.imag[:, [0, -1]].any()


@pytest.mark.parametrize(("length", "dtype"), [(67 * 2, np.float32), (1 << 15, np.float32), (64, np.float64)])
def test_any_other_is_a_dft_in_float64(length, dtype):
    result, expected, operators = on_ort("FFT", (length,), [-1], dtype=dtype)
    assert "DFT" in operators
    assert np.linalg.norm(result - expected) <= np.finfo(dtype).eps * 8 * np.linalg.norm(expected)


def test_radices_are_few_and_even():
    assert list(map(radices_of, (400, 1024, 960, 8192))) == [[20, 20], [32, 32], [32, 30], [16, 32, 16]]
