import pytest

from tests.gpu.support import as_strict_as_cuda


@pytest.fixture(autouse=True)
def cuda_rules():
    with as_strict_as_cuda():
        yield
