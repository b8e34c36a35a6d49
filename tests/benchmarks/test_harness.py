"""The benchmarks run, and report a wrong or missing result rather than hide it."""

import dataclasses
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from onnx import helper

from benchmarks import chart
from benchmarks.graphs import model_of
from benchmarks.models import MODELS, Model, Unavailable
from benchmarks.report import Report
from benchmarks.tables.peak import operations


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ARGAND_BENCH_MODELS", str(tmp_path))
    return tmp_path


def test_a_model_is_fetched_once(folder):
    contents = iter([b"first", b"second"])
    model = dataclasses.replace(MODELS["minilm"], fetch=lambda target: target.write_bytes(next(contents)))
    assert [model.path().read_bytes() for _ in range(2)] == [b"first", b"first"]


def test_a_broken_download_leaves_nothing(folder):
    def fetch(target):
        target.write_bytes(b"half")
        raise ConnectionError("reset")

    with pytest.raises(Unavailable, match="ConnectionError: reset"):
        dataclasses.replace(MODELS["minilm"], fetch=fetch).path()
    assert list(folder.iterdir()) == []


def test_errors_and_disagreement_fail_a_run_but_a_missing_model_does_not(capsys):
    report = Report()
    report.table("Title", "Note.", ["Model", "Difference"])
    for name, error in {"absent": Unavailable("no hub"), "broken": KeyError("x")}.items():
        with report.case(name):
            raise error
    for name, gap in {"close": 1e-6, "far": 1e-3, "nan": float("nan")}.items():
        report.row(name, report.agreement(name, gap, 5e-4))
    assert [failure.split(":")[0] for failure in report.failures] == ["broken", "far", "nan"]
    assert "| absent | skipped: no hub |\n| broken | failed |\n| close | 1e-06 |" in capsys.readouterr().out


def test_work_is_counted_from_real_shapes(folder):
    x = np.ones((1, 4, 10), np.float32)
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["a"], group=2),
        helper.make_node("ConvTranspose", ["a", "u"], ["b"], strides=[2]),
        helper.make_node("MatMul", ["b", "v"], ["y"]),
    ]
    shapes = {"w": (6, 2, 3), "u": (6, 5, 2), "v": (16, 7)}
    weights = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    (folder / "tiny.onnx").write_bytes(model_of(nodes, x, weights))
    model = Model("tiny", None, lambda *_: {"x": x})
    assert operations(model) == 2 * (6 * 8 * 2 * 3 + 6 * 8 * 5 * 2 + 5 * 16 * 7)


def test_bars_are_as_long_as_the_logarithm_of_the_speed():
    drawn = ElementTree.fromstring(chart.svg({"a<b": {"Argand": 4, "ORT": 1, "OpenVINO": 0.5}}, "Title"))
    faster, slower = drawn.findall("{*}rect")[-2:]
    assert float(faster.get("width")) == pytest.approx(2 * float(slower.get("width")), abs=0.2)
    assert float(slower.get("x")) < float(faster.get("x"))


@pytest.mark.slow
def test_tables_of_small_models(tmp_path):
    tables = "models", "startup", "lengths", "workloads", "streaming"
    flags = (
        "--models",
        "silero",
        "whisper_mel",
        "lstm_policy",
        "--threads",
        "1",
        "--chart",
        tmp_path / "chart.svg",
    )
    result = subprocess.run(
        [sys.executable, "-m", "benchmarks", *tables, *flags, "--quick"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout
    rows = {"silero": 5, "whisper_mel": 3, "lstm_policy": 4}
    assert {name: result.stdout.count(f"| {name} |") for name in rows} == rows
    assert "whisper_mel" in (tmp_path / "chart.svg").read_text()
