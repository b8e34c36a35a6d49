"""The first seeds of the campaign, and proof that it would notice a crash."""

import contextlib
import ctypes
import random

import onnx
import pytest

from tests.fuzz.capped import GIGABYTE, Crash, capped
from tests.fuzz.damage import KINDS, NothingToDamage, raw_bytes
from tests.fuzz.damaged_models import campaign

MODEL = """<ir_version: 8, opset_import: ["": 18]> g (float[2, 3] x) => (float[3, 2] y)
    <int64[2] to = {3, 2}> { a = Softmax <axis = 0> (x)  y = Reshape (a, to) }"""


def spin():
    while True:
        pass


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ((ctypes.string_at, 8), "SIGSEGV"),
        ((spin,), "still running"),
        ((bytearray, 3 * GIGABYTE), "MemoryError"),
        ((int, "x"), "ValueError"),
    ],
)
def test_the_caps_catch_what_goes_wrong(call, message):
    with pytest.raises(Crash, match=message):
        capped(*call, seconds=1)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind is not raw_bytes])
def test_each_kind_of_damage_changes_a_model(kind):
    changed = 0
    for seed in range(20):
        model = onnx.parser.parse_model(MODEL)
        with contextlib.suppress(NothingToDamage):
            kind(model, random.Random(seed))
        changed += model != onnx.parser.parse_model(MODEL)
    assert changed >= 5


@pytest.mark.slow
@pytest.mark.parametrize(("source", "count"), [("backend", 150), ("published", 12)])
def test_no_damaged_model_crashes_or_hangs(source, count):
    outcomes, reports, _ = zip(*campaign(range(count), [source]))
    assert not any(reports), "\n".join(filter(None, reports))
    assert {"ran", "refused at load"} <= set(outcomes)
