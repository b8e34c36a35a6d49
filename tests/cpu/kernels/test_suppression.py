"""Non-maximum suppression, by its kernel and by its primitives, against ORT."""

import numpy as np
import pytest

import argand
from argand.program.steering import Steering
from tests.support import assert_close, on_numpy, on_ort, one_node


@pytest.mark.parametrize("by_kernel", [True, False])
@pytest.mark.parametrize(
    ("count", "settings", "centred", "fed"),
    [
        (150, [[40], 0.3, 0.2], 0, False),
        (37, [[2**63 - 1], 0.6], 1, True),
        (20, [[0], 0.5], 0, True),
        (20, [[5], 0.5, 2.0], 0, False),
    ],
)
def test_boxes_are_taken_as_ort_takes_them(by_kernel, count, settings, centred, fed, monkeypatch):
    monkeypatch.setenv("ARGAND_GUARD_PAGES", "end")
    random = np.random.default_rng(count)
    boxes = random.integers(0, 12, (2, count, 4)).astype(np.float32)
    tied_scores = (random.integers(0, 9, (2, 3, count)) / 8).astype(np.float32)
    inputs = [boxes, tied_scores, np.int64(settings[0]), *map(np.float32, settings[1:])]
    constant = () if fed else range(2, len(inputs))
    model, feeds = one_node("NonMaxSuppression", inputs, constant=constant, center_point_box=centred)
    session = argand.InferenceSession(model)
    with Steering({"suppression_kernel": by_kernel}, verify=True):
        assert_close(session.run(None, feeds), on_ort(model, feeds))
    assert not on_numpy(session)
