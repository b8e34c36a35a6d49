"""Fourier bases in the weights of convolutions and products, as published audio models write them."""

import numpy as np
import pytest
from onnx import helper

import argand
from argand.program.steering import Steering
from tests.numerics.support import noise
from tests.support import assert_close, compiled, make_model, on_ort, one_node


def basis(length, parts=("real", "imag"), bins=None, taps=None, window=np.hanning, sign=1):
    waves = np.fft.fft(np.eye(length))[: bins or length // 2 + 1, :taps]
    waves = (waves if sign == 1 else waves.conj()) * window(waves.shape[1] + 1)[:-1]
    return np.concatenate([getattr(waves, part) for part in parts], dtype=np.float32)


def run(model, feeds, **options):
    session = argand.InferenceSession(model, argand.SessionOptions(**options))
    with Steering({"fourier_basis": True}, verify=True):
        return session.run(None, feeds), session.explain().count("transform ")


BASES = {
    "both parts": basis(64),
    "no window": basis(50, window=np.ones),
    "cosines": basis(64, ["real"]),
    "sines, conjugate": basis(64, ["imag"], sign=-1),
    "odd length": basis(45),
    "a frame shorter than the transform": basis(64, taps=50, window=np.hamming),
    "two-sided": basis(40, bins=40),
    "low bins": basis(64, bins=20),
    "no Nyquist": basis(64, bins=32),
    "pseudo-inverse": np.linalg.pinv(4 * basis(64, window=np.ones).astype(float)).T.astype(np.float32),
}


@pytest.mark.parametrize("matrix", BASES.values(), ids=BASES)
@pytest.mark.parametrize("spelling", ["Conv", "ConvTranspose", "MatMul", "inverse MatMul", "left", "1x1"])
def test_a_basis_becomes_a_transform(matrix, spelling):
    rows, taps = matrix.shape
    window = {"strides": [16], "pads": [5, 9]}
    model, feeds = {
        "Conv": lambda: one_node("Conv", [noise(2, 1, 300), matrix[:, None]], constant=[1], **window),
        "ConvTranspose": lambda: one_node(
            "ConvTranspose",
            [noise(2, rows, 7), matrix[:, None], noise(1)],
            constant=[1, 2],
            dynamic=True,
            **window,
        ),
        "MatMul": lambda: one_node("MatMul", [noise(2, 5, taps), matrix.T], constant=[1]),
        "inverse MatMul": lambda: one_node("MatMul", [noise(5, rows), matrix], constant=[1]),
        "left": lambda: one_node("MatMul", [matrix, noise(2, taps, 5)], constant=[0]),
        "1x1": lambda: one_node("Conv", [noise(1, rows, 3, 2), matrix.T[..., None, None]], constant=[1]),
    }[spelling]()
    actual, transforms = run(model, feeds)
    assert_close(actual, on_ort(model, feeds), 3e-6)
    assert transforms == 1


def test_sines_and_cosines_in_two_nodes_share_a_transform_and_keep_zeros_positive():
    filters = {"sin": basis(64, ["imag"], sign=-1)[:, None], "cos": basis(64, ["real"])[:, None]}
    nodes = [helper.make_node("Conv", ["x", name], [f"y_{name}"], strides=[32]) for name in filters]
    feeds = {"x": noise(1, 1, 400) * (np.arange(400) > 200)}
    model = make_model(nodes, feeds, ["y_sin", "y_cos"], filters)
    actual, transforms = run(model, feeds)
    assert_close(actual, on_ort(model, feeds), 3e-6)
    assert transforms == 1
    for y in actual:
        assert not y[..., :5].any() and not np.signbit(y[y == 0]).any()


def test_a_basis_that_is_repeated_for_each_channel():
    nodes = [
        helper.make_node("Expand", ["basis", "shape"], ["w"]),
        helper.make_node("Conv", ["x", "w"], ["y"], strides=[1, 16]),
    ]
    feeds = {"x": noise(1, 2, 1, 300)}
    model = make_model(nodes, feeds, ["y"], {"basis": basis(64)[:, None, None], "shape": [66, 2, 1, 64]})
    assert_close(compiled(model, feeds), on_ort(model, feeds))


def nudged(matrix):
    matrix[40, 3] *= 1.0001
    return matrix


@pytest.mark.parametrize(
    ("matrix", "options"),
    [(nudged(basis(64)), {}), (noise(66, 64), {}), (basis(64), {"use_deterministic_compute": True})],
    ids=["trained a little", "learnt", "deterministic"],
)
def test_other_weights_are_multiplied(matrix, options):
    assert run(*one_node("MatMul", [noise(5, 64), matrix.T], constant=[1]), **options)[1] == 0
