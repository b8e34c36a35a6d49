"""The benchmark models give what they give on ONNX Runtime."""

import numpy as np
import pytest

import argand
from benchmarks.agreement import judge
from benchmarks.models import MODELS, VOICES, spoken
from benchmarks.runtimes import open_model
from tests.support import assert_close


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("minilm_int8", "kokoro")])
def test_agrees_with_ort(name, model_path):
    """At the usual length and two others; or for three steps, from the state that the last left."""
    model = MODELS[name]
    session, ort = argand.InferenceSession(model_path(name)), open_model("ORT", model_path(name), 1)
    names = [each.name for each in session.get_outputs()]
    lengths = [model.length, model.length // 3 + 1, model.length + 7] if model.length else [None] * 3
    state = {}
    for seed, length in enumerate(lengths):
        feeds = model.feeds(length, seed) | state
        expected = ort(feeds)
        assert_close(session.run(None, feeds), expected, 5e-4)
        state = {taken: expected[names.index(given)] for taken, given in model.state.items()}


def test_quantised_model_is_as_faithful_as_on_ort(model_path):
    """No two runtimes agree to 5e-4 here: ORT differs from itself by 3e-2 when its fusions are off.

    Activations are rounded to 8 bits before each product, so a difference in a float's last bit moves some by
    a whole step. What can be asked is that Argand is no further from the unquantised model than ORT is.
    """
    model = MODELS["minilm_int8"]
    ours, theirs = (open_model(runtime, model_path(model.name), 1) for runtime in ("Argand", "ORT"))
    unquantised = open_model("ORT", model_path("minilm"), 1)
    cases = [model.feeds(length) for length in (128, 43, 135)]
    agrees, how = judge(model, [(feeds, ours(feeds), theirs(feeds)) for feeds in cases])
    assert agrees, how

    def distance(run):
        return sum(np.linalg.norm(run(feeds)[0] - unquantised(feeds)[0]) for feeds in cases)

    assert distance(ours) < 1.05 * distance(theirs)


def test_kokoro_is_as_loud_as_on_ort_with_real_voices(model_path):
    ours, theirs = (open_model(runtime, model_path("kokoro"), 0) for runtime in ("Argand", "ORT"))
    cases = [spoken(voice, length) for voice, length in zip(VOICES, (28, 47))]
    agrees, how = judge(MODELS["kokoro"], [(feeds, ours(feeds), theirs(feeds)) for feeds in cases])
    assert agrees, how
