"""The examples of custom operators, with their operators in Python and in C++."""

import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from tests.support import assert_close

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(params=["Python", pytest.param("C++", marks=pytest.mark.slow)])
def example(request, build):
    def opened(name):
        names = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        library = build(EXAMPLES / f"{name}.cc") if request.param == "C++" else None
        return names["open_session"](library), names

    return opened


def test_an_attribute_chooses_the_output_type(example):
    session, _ = example("attribute_chooses_type")
    x = np.array([0.1, -2.5, 1000.3], np.float32)
    expected = [x.astype(np.float16), x, np.int8([0, -2, 127]), np.int32([0, -2, 1000])]
    assert_close(session.run(None, {"x": x}), expected, tolerance=0)


def test_one_operator_takes_many_types(example):
    session, names = example("many_types")
    expected = [
        np.float32([3, -4]),
        np.float16([0.5, 16]),
        np.array([6, 200], ml_dtypes.bfloat16),
        np.float16([3.25, 108]),
        np.int64([[1, 2, 3]] * 2),
        np.float16([[0.25, 8]] * 2),
        np.float32([[1.5, -2]] * 2),
    ]
    assert_close(session.run(None, names["FEEDS"]), expected, tolerance=0)
    types = ["float", "float16", "bfloat16", "float16", "int64", "float16", "float"]
    assert [(output.type, output.shape) for output in session.get_outputs()] == [
        (f"tensor({name})", list(array.shape)) for name, array in zip(types, expected)
    ]
