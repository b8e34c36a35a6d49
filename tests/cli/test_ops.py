"""`--ops`, on every command that takes it."""

from pathlib import Path

import numpy as np
import pytest

import argand

SOURCE = """
import argand
from argand import Tensor
ops = argand.Domain("com.acme")
listed = [ops]

@ops.op
def {name}(x: Tensor) -> Tensor:
    return {factor} * x

@{name}.infer
def _(x):
    return x

@{name}.lower
def _(x):
    return {factor} * x
"""
DOUBLE, TRIPLE = SOURCE.format(name="Double", factor=2), SOURCE.format(name="Triple", factor=3)
GRAPH = "g (float[1] x) => (float[1] y) { y = com.acme.Double(x) }"


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


@pytest.mark.parametrize(
    ("command", "says"),
    [
        (["run", "x=[21]"], "42"),
        (["bench", "--seconds", "0"], "Argand"),
        (["inspect"], "native"),
        (["portable", "-o", "old.onnx"], "Wrote old.onnx"),
        pytest.param(["build", "-o", "library"], "library", marks=pytest.mark.slow),
    ],
)
def test_a_command_needs_the_operators_and_takes_them(argand_command, model_file, command, says):
    write("acme.py", DOUBLE)
    command = command[0], model_file(GRAPH), *command[1:]
    without = argand_command(*command)
    assert "Double" in without.out + without.err and says not in without.out
    assert says in argand_command(*command, "--ops", "acme.py:ops").succeeded()
    if "old.onnx" in command:
        assert argand.InferenceSession("old.onnx")(np.float32([21])) == 42


def test_check_knows_the_operators_that_it_is_given(argand_command, model_file):
    write("acme.py", DOUBLE)
    command = "check", model_file(GRAPH), "--target", "onnxruntime"
    assert "Double" in argand_command(*command).out
    assert argand_command(*command).status == 1
    argand_command(*command, "--ops", "acme.py:ops").succeeded()


@pytest.mark.parametrize(
    "names", [("a/same.py", "b/same.py"), ("json.py", "operator.py"), ("my ops.py", "ops.v2.py")]
)
def test_a_file_is_read_whatever_its_name(argand_command, model_file, names):
    write(names[0], DOUBLE)
    write(names[1], TRIPLE)
    model = model_file("g (float[1] x) => (float[1] y) { h = com.acme.Double(x) y = com.acme.Triple(h) }")
    flags = "--ops", f"{names[0]}:ops", "--ops", f"{names[1]}:listed"
    assert "666" in argand_command("run", model, "x=[111]", *flags).succeeded()


def test_a_missing_library_is_called_missing(argand_command, model_file):
    assert "does not exist" in argand_command("run", model_file(GRAPH), "--ops", "libacme.so").failed()
