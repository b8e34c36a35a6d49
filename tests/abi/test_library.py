"""Registering a library, in a process that has no ORT."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from argand.abi import load_library
from argand.abi.slots import SLOTS
from argand.types.errors import Fail, NoSuchFile

SCRIPT = """
import sys
import numpy as np
import argand
from tests.support import one_node

sys.modules["onnxruntime"] = None
model, feeds = one_node("Flux", [np.float32([1])], domain="test")
options = argand.SessionOptions()
try:
    options.register_custom_ops_library(sys.argv[1])
    session = argand.InferenceSession(model, options)
    session.run(None, feeds)
except argand.ArgandError as error:
    print(error)
"""


MISTAKES = [
    ("local domain", "domain 'test' is a local variable.*\n.*Make them static"),
    ("stack operator", "registered: \n    operator 'Flux' is a local variable: it lay on the stack"),
    ("both", "domain 'test' is a local variable.*\n.*operator 'Flux' is a local variable"),
    ("freed operator", "operator 'Flux' was deleted"),
    ("throw", "cannot be registered: the library threw an exception: no licence"),
    ("status", "cannot be registered: the library returned an error: no licence"),
    ("garbage", "cannot be registered: the library returned an error: no reason is given"),
    ("set-up", r"\(test::Flux\): the library threw an exception: no capacitor"),
    ("no output", r"\(test::Flux\): the kernel returned without making output 0"),
    ("none but the kernel's", r"\(test::Flux\): the library threw an exception: the flux is reversed"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("mistake", "message"), MISTAKES)
def test_a_mistake_is_named_and_the_process_exits_cleanly(build, mistake, message):
    library = build(Path(__file__).with_name("mistakes.cc"))
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, library],
        env={**os.environ, "MISTAKE": mistake, "PATH": ""},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(message, done.stdout), done.stdout


def test_what_is_not_an_operator_library(tmp_path):
    (tmp_path / "notes.so").write_text("not machine code")
    with pytest.raises(NoSuchFile, match="does not exist"):
        load_library(tmp_path / "missing.so")
    with pytest.raises(Fail, match=r"notes\.so' cannot be loaded"):
        load_library(tmp_path / "notes.so")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("mangled", "void RegisterCustomOps() {}", 'declared extern "C"'),
        ("linked", 'extern "C" void* OrtGetApiBase(); auto api = OrtGetApiBase();', "ORT_API_MANUAL_INIT"),
    ],
)
def test_a_library_built_wrongly(build, tmp_path, name, source, message):
    (tmp_path / f"{name}.cc").write_text(source)
    with pytest.raises(Fail, match=message):
        load_library(build(tmp_path / f"{name}.cc"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "whole"), [("ARGAND_TEST_ORT", False), ("ARGAND_TEST_ORT_NEWEST", True)]
)
def test_the_slots_are_in_the_order_of_orts_header(headers, variable, whole):
    command = ["cc", "-E", "-P", "-x", "c", headers(variable) / "onnxruntime_c_api.h"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    fields = re.search(r"struct OrtApi \{(.*?);\s*\};", text, re.DOTALL)[1].split(";")
    names = tuple(re.search(r"\(\s*\*\s*(\w+)\)", field)[1] for field in fields)
    assert names == (SLOTS if whole else SLOTS[: len(names)])
