"""One operator at a time, from PyTorch through a file to Argand and to stock ORT."""

import pytest
from torch.export import Dim

import argand
from tests.pytorch import complex_ops, further_ops
from tests.pytorch.support import assert_agrees

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:.*(window|return_complex|length of|deprecated)"),
]


def check(function, args, tmp_path):
    path = argand.export(function, args, tmp_path / "case.onnx", check=False)
    assert_agrees(path, function, args)


def test_the_tables_are_whole():
    assert len(complex_ops.CASES) == 106
    assert len(further_ops.CASES) == sum(map(len, further_ops.GROUPS.values()))
    assert not complex_ops.CASES.keys() & further_ops.CASES.keys()


@pytest.mark.parametrize("name", complex_ops.CASES)
def test_complex_operator(name, tmp_path):
    check(*complex_ops.CASES[name], tmp_path)


@pytest.mark.parametrize("name", further_ops.CASES)
def test_further_operator(name, tmp_path):
    check(*further_ops.CASES[name], tmp_path)


@pytest.mark.filterwarnings("error:the file")
@pytest.mark.parametrize("name", ["std_mean", "diag_embed", "adaptive_avg_pool", "det", "qr_tall"])
def test_an_operator_that_computes_with_its_sizes_leaves_them_free(name, tmp_path):
    """Export's own check runs the file at another size."""
    function, args = further_ops.CASES[name]
    argand.export(function, args, tmp_path / "case.onnx", [[Dim.DYNAMIC] * x.ndim for x in args])
