"""A loop writes to what it carries in place, and what it read beforehand stays as it was read."""

import numpy as np
import onnx.parser
import pytest

import argand
from tests.support import assert_close, compiled, interpreted

TURNS = {
    "reads first": "old = Gather(line, place) new = Add(old, x) next = Put(line, place, new) y = Neg(old)",
    "writes first": "next = Put(line, place, x) y = Gather(next, back)",
    "moves an element": "y = Gather(line, back) next = Put(line, place, y)",
    "writes twice": "first = Put(line, place, x) y = Gather(first, back) next = Put(first, back, x)",
    "reads the old after": "next = Put(line, place, x) y = Gather(line, place)",
    "reads it all": "y = ReduceSum(line) next = Put(line, place, y)",
}
COPYING = ["reads the old after", "reads it all"]


def looped(turn):
    return onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 18]>
        ring (float[999] start, float[1] x) => (float[999] end, float[12, 1] ys) {{
            count = Constant <value = int64 {{12}}> ()
            end, ys = Loop (count, "", start) <
                body = t (int64 i, bool on, float[999] line) => (on, next, y) {{
                five = Constant <value = int64[1] {{5}}> ()
                four = Constant <value = int64[1] {{4}}> ()
                place = Mod(i, five) earlier = Add(i, four) back = Mod(earlier, five)
                {turn.replace("Put", "ScatterElements")}
            }}>
        }}""").SerializeToString()


@pytest.mark.parametrize("name", TURNS)
def test_a_turn_copies_its_array_only_if_it_must(name):
    model, feeds = (
        looped(TURNS[name]),
        {"start": np.linspace(-1, 1, 999, dtype=np.float32), "x": np.float32([7])},
    )
    assert_close(compiled(model, feeds), interpreted(model, feeds))
    assert feeds["start"][0] == -1
    session = argand.InferenceSession(model)
    session.run(None, feeds)
    copies = session.explain().count("[999]")  # One is before the loop, and one after it.
    assert copies > 2 if name in COPYING else copies == 2
