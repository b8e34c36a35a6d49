import platform

import numpy as np
import pytest

import argand
from argand.llvm import targets
from tests.engine.models import engine_of, layers, rows, through_layers

OURS, OTHER = ("sse4", "neon") if platform.machine() in ("x86_64", "AMD64") else ("neon", "sse4")


def test_code_for_a_kind_of_processor_serves_another_of_the_kind(tmp_path, monkeypatch):
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("ARGAND_ISA", raising=False)
    monkeypatch.setenv("ARGAND_CPU", OURS)
    for compilations in (1, 0):
        engine = engine_of(layers(), "layers")
        np.testing.assert_array_equal(engine.run([rows(3)])[0], through_layers(rows(3)))
        assert engine.compilations == compilations
        monkeypatch.setattr(targets, "_host_target", None)  # Nothing of this very processor may count.


def test_a_kind_that_does_not_suit(monkeypatch):
    monkeypatch.delenv("ARGAND_ISA", raising=False)
    native = targets.host_target()
    monkeypatch.setenv("ARGAND_CPU", OTHER)
    with pytest.warns(UserWarning, match="passed over"):
        assert targets.host_target() == native
    monkeypatch.setenv("ARGAND_CPU", "z80")
    with pytest.raises(argand.InvalidArgument, match="not a kind of processor"):
        targets.host_target()
