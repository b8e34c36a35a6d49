"""ONNX's backend suite, on the interpreter and on the compiler."""

import re

import pytest

from tests.conformance.suite import cases, check

# The names of the cases that fail, as patterns, each with how many it covers and why they fail.
FAILING = {
    r"bernoulli.*": (6, "they expect one particular draw, from a generator that no runtime is told of"),
    r"logsoftmax_small_log_probability_(?!float16).*_expanded(_ver18)?": (
        12,
        "the expanded graph takes the logarithm of a sum that rounds to 1, and no absolute error is allowed",
    ),
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        1,
        "it counts the overhang that ceil_mode adds as padding, which ORT and PyTorch do not",
    ),
    r"attention_4d_causal_fp16_expanded": (
        1,
        "two expected values carry the rounding of a softmax in float16, which we work out in float32",
    ),
}


def reason_to_fail(name):
    return next((reason for pattern, (_, reason) in FAILING.items() if re.fullmatch(pattern, name)), None)


@pytest.mark.parametrize("name", cases())
@pytest.mark.parametrize(
    "compiled",
    [pytest.param(False, id="interpreter"), pytest.param(True, id="compiler", marks=pytest.mark.slow)],
)
def test_case(name, compiled):
    if reason_to_fail(name):
        with pytest.raises(AssertionError, match="Not equal to tolerance"):
            for _ in range(5):  # One random draw may be the expected one by chance.
                check(cases()[name], compiled)
    else:
        check(cases()[name], compiled)


def test_the_table_of_failures_is_exact_and_short():
    for pattern, (count, _) in FAILING.items():
        assert sum(bool(re.fullmatch(pattern, name)) for name in cases()) == count, pattern
    assert sum(not reason_to_fail(name) for name in cases()) >= 2231
