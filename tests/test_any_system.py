"""What leans on the operating system. These run here, and in Python for Windows under wine."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import argand
from argand.cli.app import main
from tests import every_kernel
from tests.carried import model, normal
from tests.deploy.built import on_x86
from tests.support import assert_close, interpreted
from tests.wine import under_wine, windows_python

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent

LAYER = "g (float[256, 640] x) => (float[256, 640] y) { h = MatMul(x, w)  y = Tanh(h) }"
X, W = normal(256, 640), normal(640, 640) / 25

UNDER_WINE = [
    "tests/test_any_system.py",
    "tests/cache/test_identity.py",
    "tests/llvm/test_targets.py",
    "tests/engine/test_background.py::test_a_worker_makes_the_plan_for_a_frequent_shape",
    "tests/engine/test_background.py::test_a_worker_does_not_import_the_main_module",
]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path / "cache"))


def on_threads(source, threads):
    options = argand.SessionOptions()
    options.intra_op_num_threads = threads
    return argand.InferenceSession(source, options)


def python(script, cwd):
    done = subprocess.run([sys.executable, "-c", script], cwd=cwd, input="", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


@pytest.mark.parametrize("guard", ["", "end"])
def test_every_generator_runs_natively(guard, monkeypatch):
    monkeypatch.setenv("ARGAND_GUARD_PAGES", guard)
    session = on_threads(every_kernel.MODEL.SerializeToString(), 2)
    with every_kernel.every_generator():
        results = session.run(None, every_kernel.FEEDS)
    assert "NumPy" not in session.explain()
    assert_close(results, interpreted(every_kernel.MODEL, every_kernel.FEEDS), 1e-3)


def test_workers_do_a_share_sleep_and_wake_again():
    session = on_threads(model(LAYER, w=W).SerializeToString(), 2)
    assert_close(session.run(None, {"x": X}), [np.tanh(X @ W)])

    def time_of_others():
        return time.process_time() - time.thread_time()

    time.sleep(0.3)
    asleep = time_of_others()
    time.sleep(0.5)
    assert time_of_others() - asleep < 0.1
    for _ in range(5000):
        (y,) = session.run(None, {"x": X})
        if time_of_others() - asleep > 0.2:
            break
    else:
        pytest.fail("no worker woke")
    assert_close(y, np.tanh(X @ W))


def test_a_second_process_starts_from_the_cache(tmp_path):
    onnx.save(model(LAYER, w=W), tmp_path / "layer.onnx")
    script = (
        "import sys, numpy, argand; x = numpy.ones((256, 640), 'f4');"
        "print(argand.InferenceSession('layer.onnx').run(None, {'x': x})[0].sum(),"
        "'llvmlite.binding' in sys.modules)"
    )
    cold, warm = (python(script, cwd=tmp_path).split() for _ in range(2))
    assert (cold[1], warm) == ("True", [cold[0], "False"])
    assert list(tmp_path.glob("cache/*/*.pack"))


def test_a_file_may_change_under_a_session_even_if_it_keeps_its_size_and_date(tmp_path):
    path, other = tmp_path / "layer.onnx", tmp_path / "other.onnx"
    onnx.save(model(LAYER, w=W), path)
    time.sleep(0.1)
    first, status = argand.InferenceSession(path), path.stat()
    onnx.save(model(LAYER, w=-W), other)
    shutil.copyfile(other, path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    second = argand.InferenceSession(path)
    os.replace(other, path)
    path.unlink()
    assert_close([each.run(None, {"x": X})[0] for each in (first, second)], [np.tanh(X @ w) for w in (W, -W)])


def test_the_commands(tmp_path, monkeypatch, capsys):
    def command(line):
        with pytest.raises(SystemExit) as ending:
            main(line.split())
        printed = capsys.readouterr()
        assert (ending.value.code, printed.err) == (0, "")
        return printed.out

    monkeypatch.chdir(tmp_path)
    assert float(re.search(r"a gain of (\S+) dB", command("demo"))[1]) > 10
    assert "The latency is" in command("streamable argand-demo/denoiser.onnx -o live.onnx")
    command("run live.onnx argand-demo/noisy.wav --stream -o live.wav")
    assert (tmp_path / "live.wav").stat().st_size > 100_000
    assert "Nodes on NumPy: none" in command("inspect argand-demo/denoiser.onnx")


@on_x86
@pytest.mark.skipif(os.name == "nt", reason="unservable: this is Windows already")
def test_python_for_windows_passes_under_wine():
    options = ["--tb=short", "-p", "no:cacheprovider", "--fail-on-skip", "-k", "not under_wine"]
    printed = under_wine(
        windows_python(), "-m", "pytest", *options, *UNDER_WINE, cwd=ROOT, PYTHONPATH=f"Z:{ROOT}/src"
    )
    assert re.search(r"\b[1-9]\d passed", printed)
