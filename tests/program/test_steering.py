"""Forcing, counting and showing decisions and passes, from Python and from the environment."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

import argand
from argand import program as p
from argand.engine import CompilerWarning
from argand.program.passes import Pass, run_passes
from argand.program.steering import Steering, choose, pays, prefer
from tests.program.support import built

TEXT = """<ir_version: 10, opset_import: ["": 21]>
g (float[5, 8] x, float[8, 40] w) => (y) { a = Exp(x)  m = MatMul(a, w)  s = Softmax(m)  y = Sqrt(s) }"""
FEEDS = {"x": np.linspace(-1, 1, 40, dtype=np.float32).reshape(5, 8), "w": np.eye(8, 40, dtype=np.float32)}


def planned():
    session = argand.InferenceSession(onnx.parser.parse_model(TEXT).SerializeToString())
    (y,) = session.run(None, FEEDS)
    weights = np.exp(np.exp(FEEDS["x"]) @ FEEDS["w"])
    np.testing.assert_allclose(y, np.sqrt(weights / weights.sum(1, keepdims=True)), rtol=1e-5)
    return [line.split()[0] for line in session.explain().splitlines()]


def decide():
    return [choose("side", (0, 2, 4), lambda n: abs(n - 2)), pays("fuse"), prefer("tile", [(1, 1)], (4, 2))]


@pytest.mark.parametrize(
    ("settings", "taken"),
    [
        ({}, [2, True, (4, 2)]),
        ({"force": {"side": 4, "fuse": False, "tile": (1, 1)}}, [4, False, (1, 1)]),
        ({"force": {"side": "0", "fuse": "no", "tile": "1x1"}}, [0, False, (1, 1)]),
        ({"force": {"side": 3, "other": 1}}, [2, True, (4, 2)]),
        ({"force": lambda decision: decision.options[-1]}, [4, True, (4, 2)]),
        ({"stop": 0}, [0, False, (1, 1)]),
        ({"stop": 2}, [2, True, (1, 1)]),
        ({"stop": 1, "force": {"side": 0}}, [0, True, (1, 1)]),
    ],
)
def test_what_is_taken(settings, taken):
    with Steering(**settings) as seen:
        assert decide() == taken
    assert [each.taken for each in seen.decisions] == taken
    assert decide() == [2, True, (4, 2)] and len(seen.decisions) == 3


def test_a_session_is_right_after_any_number_of_rewrites():
    with Steering() as seen:
        fused = planned()
    assert {("tile", "MatMul"), ("epilogue", "Softmax")} <= {(x.name, x.where) for x in seen.decisions}
    for count in range(0, seen.rewrites, 5):
        with Steering(stop=count, verify=True) as stopped:
            kernels = planned()
        assert stopped.rewrites == count and (count or len(kernels) > len(fused))


def test_steered_plans_neither_come_from_the_disk_cache_nor_go_there(tmp_path, monkeypatch):
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path))
    for _ in range(2):
        with Steering({"row_kernel": False}):
            assert "rows" not in planned()
        assert "rows" in planned()


def test_passes_are_dumped_turned_off_and_verified(capsys):
    def careless(program):
        program.steps.reverse()
        return program

    passes = [Pass("first", lambda program: program, optional=False), Pass("careless", careless)]
    program = built(lambda x: p.exp(-x), (2,))
    with Steering(off=["careless"], dump=["first"], verify=True):
        run_passes(program, passes)
    assert capsys.readouterr().err.startswith("=== first ===\nprogram(v0: float32[2]):")
    with Steering(off=["first"]), pytest.raises(argand.InvalidArgument, match="cannot be turned off"):
        run_passes(program, passes)
    with Steering(verify=True), pytest.raises(AssertionError, match="'careless' left something invalid"):
        run_passes(program, passes)


def test_a_pass_that_others_need_says_so():
    with Steering(off=["memory"]), pytest.warns(CompilerWarning, match="'memory' cannot be turned off"):
        planned()


def test_the_environment_steers_a_whole_process():
    setting = "verify why dump=lower,llvm off=threads tile=1x2 tlie=3"
    command = [sys.executable, "-c", f"from {__name__} import planned; planned()"]
    ran = subprocess.run(command, env={**os.environ, "ARGAND_DEBUG": setting}, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert [line for line in ran.stderr.splitlines() if "===" in line] == ["=== lower ===", "=== llvm ==="]
    assert "MatMul: tile=1x2 of 1x1 1x2" in ran.stderr and "threads=" not in ran.stderr
    assert "ARGAND_DEBUG names ['tlie'], but planning met only" in ran.stderr


@pytest.mark.parametrize("setting", ["1", "stop=soon", "a=b=c", "verify,why"])
def test_a_setting_that_makes_no_sense_is_refused(setting, monkeypatch):
    monkeypatch.setenv("ARGAND_DEBUG", setting)
    with pytest.raises(argand.InvalidArgument, match="Its words are verify, why"):
        planned()
