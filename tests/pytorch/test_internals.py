"""PyTorch's private modules are named in one file, which explains itself when they move."""

import re
import runpy
from pathlib import Path

import pytest

import argand.pytorch

FOLDER = Path(argand.pytorch.__file__).parent
PRIVATE = re.compile(r"\b(torch|onnxscript)(\.\w+)*\.(_[a-z]\w*|experimental)(\.\w| import)")


def test_one_file_names_private_modules():
    assert [file.name for file in FOLDER.rglob("*.py") if PRIVATE.search(file.read_text())] == [
        "internals.py"
    ]


@pytest.mark.slow
def test_a_release_that_moves_a_name_is_named(monkeypatch):
    monkeypatch.delattr("torch._decomp.decomposition_table")
    with pytest.raises(
        ImportError, match=r"(?s)does not work with torch 2.*decomposition_table.*pip install"
    ):
        runpy.run_path(str(FOLDER / "internals.py"))
