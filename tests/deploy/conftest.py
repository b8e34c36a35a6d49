"""Real releases of ONNX Runtime: the oldest target, and the one that is installed."""

import os
import sys

import pytest

from scripts.real_ort import RealOrt


@pytest.fixture(scope="session")
def oldest_ort():
    if not (python := os.environ.get("ARGAND_TEST_ORT_OLDEST_PYTHON")):
        pytest.skip("ARGAND_TEST_ORT_OLDEST_PYTHON does not name a Python that has onnxruntime 1.14.1")
    with RealOrt(python) as ort:
        assert ort.version == "1.14.1"
        yield ort


@pytest.fixture(scope="session")
def newest_ort():
    with RealOrt(sys.executable) as ort:
        yield ort


@pytest.fixture(params=["newest_ort", pytest.param("oldest_ort", marks=pytest.mark.slow)])
def ort(request):
    return request.getfixturevalue(request.param)
