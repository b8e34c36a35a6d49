"""Nearest resizing chooses the element that exact arithmetic does."""

import itertools
import math
import typing
from fractions import Fraction

import numpy as np
import pytest
from onnx import helper

import argand
from argand.ops.standard.resize import Rounding, Transformation
from tests.support import interpreted, make_model, on_numpy

HALF = Fraction(1, 2)
CROP = Fraction(1, 10), Fraction(1)
MODES = list(itertools.product(typing.get_args(Transformation), typing.get_args(Rounding)))
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda place: math.ceil(place - HALF),
    "round_prefer_ceil": lambda place: math.floor(place + HALF),
}
SIZES = [(14, 83), (26, 22), (22, 26), (7, 23), (51, 21), (1333, 31), (6, 1)]
SCALES = [(11, Fraction(3, 5)), (23, Fraction(17, 10)), (22, Fraction(1, 3)), (1333, Fraction(62, 1333))]


def chosen(transformation, rounding, length, resized, scale):
    def place(at):
        centred, share = (at + HALF) / scale - HALF, Fraction(at, resized - 1) if resized > 1 else None
        return {
            "half_pixel": centred,
            "half_pixel_symmetric": centred + length * HALF * (1 - resized / (scale * length)),
            "pytorch_half_pixel": 0 if share is None else centred,
            "tf_half_pixel_for_nn": centred + HALF,
            "align_corners": (share or 0) * (length - 1),
            "asymmetric": at / scale,
            "tf_crop_and_resize": (CROP[0] + (HALF if share is None else share) * (CROP[1] - CROP[0]))
            * (length - 1),
        }[transformation]

    return [min(max(ROUNDINGS[rounding](place(at)), 0), length - 1) for at in range(resized)]


def resizing(amounts, feeds, modes, constant=False, **attributes):
    """A model with a node for each mode. `amounts` is "scales" or "sizes"."""
    inputs = ["x", "roi", "amounts", ""] if amounts == "scales" else ["x", "roi", "", "amounts"]
    nodes = [
        helper.make_node(
            "Resize",
            inputs,
            [f"y{at}"],
            coordinate_transformation_mode=transformation,
            nearest_mode=rounding,
            **attributes,
        )
        for at, (transformation, rounding) in enumerate(modes)
    ]
    constants = {"roi": np.float32(CROP), **({"amounts": feeds.pop("amounts")} if constant else {})}
    return make_model(nodes, feeds, [node.output[0] for node in nodes], constants, dynamic=not constant)


def examples(amounts):
    if amounts == "sizes":
        return [(length, Fraction(resized, length), np.array([resized])) for length, resized in SIZES]
    return [(length, scale, np.float32([scale])) for length, scale in SCALES]


def check(results, modes, length, scale):
    for y, mode in zip(results, modes, strict=True):
        assert y.tolist() == chosen(*mode, length, len(y), scale), (mode, length, scale)


@pytest.mark.parametrize("amounts", ["sizes", "scales"])
def test_on_numpy(amounts):
    for length, scale, given in examples(amounts):
        feeds = {"x": np.arange(length, dtype=np.float32), "amounts": given}
        check(interpreted(resizing(amounts, feeds, MODES), feeds), MODES, length, scale)


@pytest.mark.parametrize("amounts", ["sizes", "scales"])
@pytest.mark.parametrize(
    "modes", [MODES[::5], pytest.param(MODES, marks=pytest.mark.slow)], ids=["some", "all"]
)
def test_in_every_plan(amounts, modes):
    """The first plans have fixed sizes, and the later ones open sizes."""
    session = None
    for length, scale, given in examples(amounts) * 2:
        feeds = {"x": np.arange(length, dtype=np.float32), "amounts": given}
        session = session or argand.InferenceSession(resizing(amounts, feeds, modes))
        check(session.run(None, feeds), modes, length, scale)
        assert not on_numpy(session)


def test_a_long_signal_keeps_every_sample():
    """Past 2**23, float32 has no halves."""
    length = 2**23 + 1001
    feeds = {"x": np.arange(length, dtype=np.int32), "amounts": np.float32([1.5])}
    model = resizing("scales", feeds, [("asymmetric", "floor")], constant=True)
    (y,) = interpreted(model, feeds)
    np.testing.assert_array_equal(y[-9999:], np.arange(len(y) - 9999, len(y)) * 2 // 3)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_a_kept_aspect_ratio_is_exact_on_the_other_axis_too(rounding):
    feeds = {
        "x": np.arange(42, dtype=np.float32) + np.zeros((14, 1), np.float32),
        "amounts": np.array([83, 999]),
    }
    model = resizing("sizes", feeds, [("half_pixel", rounding)], True, keep_aspect_ratio_policy="not_larger")
    (y,) = argand.InferenceSession(model).run(None, feeds)
    assert y[0].tolist() == chosen("half_pixel", rounding, 42, 249, Fraction(83, 14))
