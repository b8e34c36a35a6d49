"""One value holds a graph's plans, whether they are made as inputs arrive, read from disk, or made ahead."""

from functools import partial

import numpy as np
import pytest

from argand.engine import ahead
from argand.engine.checks import Verdict
from argand.engine.compiled import Interface
from argand.engine.rehearsal import rehearse
from argand.llvm.targets import host_target
from argand.types.errors import Unsupported
from argand.types.specs import TensorSpec
from tests.engine.models import engine_of, parsed, rows
from tests.fuzz.draft import bound

TABLE = np.random.default_rng(1).standard_normal((2048, 64)).astype(np.float32)
LOOKUP = parsed("g (int64[n] x) => (float[n, 64] y) { y = Gather (table, x) }", table=TABLE)


def shapes(compiled):
    return [plan.signature[0][1] for plan in compiled.plans]


def copies_of_the_table(compiled):
    return sum(block.nbytes for block in compiled.weights) / TABLE.nbytes


def made_ahead(model, example):
    graph = bound(model)
    return ahead.compile_ahead(graph, Interface.of(graph), [[example]], 1, host_target(), "plan{}_{}".format)


def test_the_disk_cache_gives_back_what_a_session_made(tmp_path, monkeypatch):
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path))
    for compilations in (2, 0):
        engine = engine_of(LOOKUP, "lookup")
        rehearse([partial(engine.run, [np.arange(3)])])
        for length in range(2, 6):
            np.testing.assert_array_equal(engine.run([np.arange(length)])[0], TABLE[:length])
        assert engine.compilations == compilations
        assert engine.compiled.interface.inputs == {"x": TensorSpec(np.dtype(np.int64), ("n",))}
        assert shapes(engine.compiled) == [("n0",), (3,)]
        assert copies_of_the_table(engine.compiled) == 1


def test_plans_made_ahead_serve_the_example_first_and_then_any_length():
    compiled = made_ahead(LOOKUP, np.arange(5))
    assert shapes(compiled) == [(5,), ("n",)]
    assert [plan.verdict({"n": 1}) for plan in compiled.plans] == [Verdict.UNSERVED, Verdict.SERVED]
    assert copies_of_the_table(compiled) == 1


def test_nothing_made_ahead_may_need_numpy():
    with pytest.raises(Unsupported, match=r"Det.*no native form"):
        made_ahead(parsed("g (float[n, n] x) => (float y) { y = Det (x) }"), rows(64))
