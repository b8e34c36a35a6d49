"""Attention by parts, which skips hidden keys, against the NumPy kernels and under guard pages."""

import numpy as np
import pytest
from onnx import helper

import argand
from argand.program.steering import Steering
from tests.numerics.support import noise
from tests.support import assert_close, compiled, interpreted, make_model, on_numpy, on_ort, one_node

LOWEST = np.finfo(np.float32).min
KEYS, QUERIES = np.arange(37), np.arange(19)[:, None]
VISIBLE = {
    "causal": KEYS <= QUERIES + 3,
    "window": abs(KEYS - QUERIES - 12) < 4,
    "padding": (np.array([[5], [30]]) > KEYS)[:, None, None],
    "a row that sees nothing": (KEYS < 9) & (QUERIES != 4),
    "nothing at all": KEYS < 0,
}


def check(model, feeds, monkeypatch, **force):
    monkeypatch.setenv("ARGAND_GUARD_PAGES", "end")
    session = argand.InferenceSession(model)
    with Steering(
        {"large_attention": True, "attention_skips": True, "attention_rows": 10, **force}, verify=True
    ) as seen:
        assert_close(session.run(None, feeds), interpreted(model, feeds))
    assert not on_numpy(session)
    assert any(each.name == "attention_skips" for each in seen.decisions)


@pytest.mark.parametrize("visible", VISIBLE.values(), ids=VISIBLE)
@pytest.mark.parametrize(("spelling", "dynamic"), [("Add", False), ("Where", True)])
def test_spelt_out(visible, spelling, dynamic, monkeypatch):
    mask = visible if spelling == "Where" else np.where(visible, np.float32(0), LOWEST)
    feeds = {"q": noise(2, 3, 19, 8), "k": noise(2, 1, 8, 37), "v": noise(3, 37, 21), "mask": mask}
    nodes = [
        helper.make_node("MatMul", ["q", "k"], ["scores"]),
        helper.make_node(spelling, ["mask", "scores", "lowest"][: 2 + (spelling == "Where")], ["masked"]),
        helper.make_node("Softmax", ["masked"], ["weights"]),
        helper.make_node("MatMul", ["weights", "v"], ["y"]),
    ]
    model = make_model(nodes, feeds, ["y"], {"lowest": LOWEST}, dynamic=dynamic)
    check(model, feeds, monkeypatch, attention_by_parts=dynamic)


@pytest.mark.parametrize("visible", VISIBLE.values(), ids=VISIBLE)
def test_the_operator_with_grouped_heads(visible, monkeypatch):
    inputs = [noise(2, 4, 19, 8), noise(2, 2, 37, 8), noise(2, 2, 37, 5), visible]
    check(*one_node("Attention", inputs, opset=23), monkeypatch, attention_by_parts=True)


@pytest.mark.parametrize(
    "earlier",
    [("Where", ["causal", "scores", "lowest"]), ("Add", ["scores", "future"]), ("Softmax", ["scores"])],
    ids=lambda earlier: earlier[0],
)
def test_padded_keys_stay_where_an_earlier_step_lets_them_count(earlier):
    """Padded on the left, a decoder's first queries have each key hidden by one mask or the other."""
    padding, future = (np.where(x, np.float32(0), LOWEST) for x in (KEYS > 9, KEYS <= QUERIES))
    feeds = {"q": noise(19, 8), "k": noise(8, 37), "v": noise(37, 21), "padding": padding}
    nodes = [
        helper.make_node("MatMul", ["q", "k"], ["scores"]),
        helper.make_node(*earlier, ["changed"]),
        helper.make_node("Add", ["changed", "padding"], ["masked"]),
        helper.make_node("Softmax", ["masked"], ["weights"]),
        helper.make_node("MatMul", ["weights", "v"], ["y"]),
    ]
    model = make_model(nodes, feeds, ["y"], {"causal": KEYS <= QUERIES, "future": future, "lowest": LOWEST})
    with Steering({"large_attention": True, "attention_skips": True}, verify=True):
        assert_close(compiled(model, feeds), on_ort(model, feeds))
