"""`argand inspect`, `argand check` and `argand portable`."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import argand

STEP = """
step (float[1, n] audio, float[1, 4] h_in) => (float[1, n] loud, float[1, 4] h_out) {
    [gain] loud = Mul(audio, audio)
    [decay] h_out = Tanh(h_in)
}
"""
STALE = "g (float[2] x) => (float[3] y) { y = Exp(x) }"


def test_check_fails_until_the_model_is_portable(argand_command, model_file):
    refusal = argand_command("check", model_file(STEP), "--target", "onnxruntime==1.14.1")
    assert refusal.status == 1
    assert all(
        words in refusal.out for words in ("refuses: the file", "cause: it imports opset 21", "cure: ")
    )
    report = argand_command("portable", "model.onnx", "-o", "old.onnx", "--target", "onnxruntime==1.14.1")
    assert "changed the opset from 21 to 18" in report.succeeded()
    assert "runs old.onnx" in argand_command("check", "old.onnx").succeeded()


def test_check_fails_on_a_warning_only_if_strict(argand_command, model_file):
    command = "check", model_file(STALE), "--target", "onnxruntime", "--json"
    document = json.loads(argand_command(*command).succeeded())
    assert (document["loads"], [each["effect"] for each in document["findings"]]) == (True, ["warning"])
    assert argand_command(*command, "--strict").status == 1


def test_portable_saves_names_and_state(argand_command, model_file):
    np.save("audio.npy", np.ones((1, 7), np.float32))
    flags = "--rename", "h_in=memory", "--state", "memory=h_out", "-o", "old.onnx"
    assert "float32[1,7]" in argand_command("portable", model_file(STEP), "audio.npy", *flags).succeeded()
    assert argand.InferenceSession("old.onnx").stream().pairs == {"memory": "h_out"}


@pytest.mark.parametrize(
    ("graph", "flags", "says"),
    [
        (STEP, ["-o", "model.onnx"], "overwrite the original"),
        (STEP, ["-o", "nowhere/old.onnx"], "a folder that exists"),
        (STEP, ["-o", "old.onnx", "--target", "tflite"], "not a target"),
        (STEP, ["-o", "old.onnx", "--rename", "typo=x"], "neither an input"),
        ("g (float[2] x) => (y) { [mine] y = com.acme.Mine(x) }", ["-o", "old.onnx"], "node 'mine'"),
    ],
)
def test_portable_writes_nothing_when_it_fails(argand_command, model_file, graph, flags, says):
    assert says in argand_command("portable", model_file(graph), *flags).failed()
    assert [file.name for file in Path().iterdir()] == ["model.onnx"]


def test_inspect_shows_a_nested_signature_as_a_tree(argand_command, model_file):
    argand.annotate(model_file(STEP), "named.onnx", names={"h_in": "state.h"}, state={"h_in": "h_out"})
    shown = argand_command("inspect", "named.onnx").succeeded()
    assert "`-- state: dict\n    `-- h: float32[1,4] (named state.h)" in shown
    assert "State, recorded in the file\n  state.h <- h_out" in shown
    assert "Nodes on NumPy: none" in shown


def test_inspect_as_json(argand_command, model_file):
    document = json.loads(argand_command("inspect", model_file(STEP), "--shape", "n=9", "--json").succeeded())
    assert document["state"] == [{"input": "h_in", "output": "h_out", "source": "names"}]
    assert [(row["name"], row["version"], row["count"]) for row in document["operators"]] == [
        ("Mul", 14, 1),
        ("Tanh", 13, 1),
    ]
    execution = document["execution"]
    assert execution["inputs"] == {"audio": "float32[1,9]", "h_in": "float32[1,4]"}
    assert {node for kernel in execution["kernels"] for node in kernel["nodes"]} == {"gain", "decay"}
    assert 0 < sum(kernel["seconds"] for kernel in execution["kernels"]) <= execution["seconds"]


def test_inspect_says_what_runs_on_numpy_and_why(argand_command, model_file):
    graph = "g (string[2] text) => (y) { [join] y = StringConcat(text, text) }"
    (node,) = json.loads(argand_command("inspect", model_file(graph), "--json").succeeded())["execution"][
        "numpy"
    ]
    assert "'join'" in node["node"]
    assert "native form" in node["reason"]


def test_inspect_describes_a_model_that_cannot_run(argand_command, model_file):
    model = onnx.load(model_file("g (float[2] x) => (y) { y = com.acme.Mine(x) }"))
    model.producer_name = "\x1b[31m[bold]"
    onnx.save(model, "model.onnx")
    shown = argand_command("inspect", "model.onnx").succeeded()
    assert all(words in shown for words in ("com.acme::Mine", "unknown operator", "\\x1b[31m[bold]"))


def test_portable_takes_its_output_by_position_too(argand_command, model_file):
    assert argand_command("portable", model_file(STALE), "x=[1, 2]").status == 2
    assert "Wrote old.onnx" in argand_command("portable", "model.onnx", "old.onnx", "x=[1, 2]").succeeded()
