"""The disk cache saves time when it is sound, and costs nothing else when it is not."""

import errno
import multiprocessing
import os
import resource
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from tests.engine.models import engine_of, layers, parsed, rows, session_of, through_layers
from tests.fuzz.capped import capped


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path))
    return tmp_path / "compiled"


def compilations(lengths=(3,), root=None, identity="layers"):
    """How many a new engine needs to give right answers."""
    if root:
        os.environ["ARGAND_CACHE_DIR"] = str(root)
    weights = np.triu(rows(64, seed=5))  # No other test keeps these in memory.
    running = engine_of(layers(weights), identity)
    for length in lengths:
        np.testing.assert_array_equal(running.run([rows(length)])[0], through_layers(rows(length), weights))
    return running.compilations


def test_a_second_process_compiles_nothing(folder):
    assert compilations([3, 4, 5]) == 1
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        assert process.submit(compilations, [9, 4, 3, 20], folder.parent).result() == 0


def test_earlier_processes_leave_room_for_new_plans(monkeypatch):
    monkeypatch.setattr("argand.engine.engine.MOST_PLANS", 1)
    for axis in (0, 1):  # A plan is tied to the axis.
        running = engine_of(
            parsed("g (float[3, 64] x, int64[1] a) => (y) { y = ReduceMax (x, a) }"), "largest"
        )
        np.testing.assert_array_equal(
            running.run([rows(3), np.array([axis])])[0], rows(3).max(axis, keepdims=True)
        )
        assert (running.compilations, len(running.compiled.plans)) == (1, axis + 1)


def test_each_identity_and_vector_width_has_its_own_plans(monkeypatch):
    assert [compilations(), compilations(identity="other"), compilations()] == [1, 1, 0]
    monkeypatch.setenv("ARGAND_ISA", "sse4")
    assert compilations() == 1


def flip_a_bit(path):
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.write_bytes(contents)


@pytest.mark.parametrize("damage", [flip_a_bit, os.unlink, lambda path: os.truncate(path, 0)])
@pytest.mark.parametrize("kind", ["record", "pack"])
def test_damage_costs_one_compilation(folder, damage, kind, monkeypatch):
    monkeypatch.setattr("argand.cache.packs.LEAST_BYTES", 1000)
    compilations()
    for path in list(folder.glob(f"*.{kind}")):
        damage(path)
    assert [compilations(), compilations()] == [1, 0]


def compilations_on_a_full_disk(root):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    return [compilations(root=root), compilations()]


def test_a_full_disk_leaves_no_half_written_file(tmp_path):
    assert capped(compilations_on_a_full_disk, tmp_path / "full") == [1, 1]
    assert not list((tmp_path / "full/compiled").iterdir())


def test_a_read_only_cache_still_serves(monkeypatch):
    def refuse(*arguments, **keywords):  # Permissions would not stop root.
        raise OSError(errno.EROFS, "Read-only file system")

    compilations()
    for name in ("os.utime", "os.mkdir", "os.open"):
        monkeypatch.setattr(name, refuse)
    assert [compilations(), compilations(identity="new"), compilations(identity="new")] == [0, 1, 1]


@pytest.mark.parametrize("fault", ["a file", "open to others", "turned off"])
def test_an_unusable_folder_is_left_alone(folder, fault, monkeypatch):
    if fault == "a file":
        folder.write_text("")
    else:
        folder.mkdir()
        folder.chmod(0o777 if fault == "open to others" else 0o700)
    if fault == "turned off":
        monkeypatch.setenv("ARGAND_CACHE_DIR", "")
    assert [compilations(), compilations()] == [1, 1]
    assert not list(folder.glob("*"))


def test_the_oldest_files_go_when_it_is_too_large(folder, monkeypatch):
    monkeypatch.setenv("ARGAND_CACHE_MB", "1")
    for number in range(10):
        compilations(identity=str(number))
    assert len(list(folder.iterdir())) <= 17
    assert [compilations(identity="9"), compilations(identity="0")] == [0, 1]


def test_processes_may_race_with_different_plans_under_one_key(folder):
    orders = [(3, 4, 5), (5, 3, 4), (4, 5, 3), (6, 1, 3)]
    with ThreadPoolExecutor(len(orders)) as racers:
        list(racers.map(lambda order: capped(compilations, order, folder.parent), orders))
    compilations(range(8))
    assert compilations(range(8)) == 0


@pytest.mark.parametrize("text", ["y = MatMul (x, w)", "y = Add (x, w)"], ids=["packed", "in place"])
@pytest.mark.parametrize("runs_first", [False, True])
def test_weights_that_change_under_a_session_reach_no_other(tmp_path, monkeypatch, text, runs_first):
    monkeypatch.setattr("argand.model.external._MAPPED_BYTES", 0)
    x, files = np.ones((256, 256), np.float32), {}
    for name in ("changed", "copy"):
        (tmp_path / name).mkdir()
        files[name] = tmp_path / name / "m.onnx"
        model = parsed(f"g (float[256, 256] x) => (y) {{ {text} }}", w=x)
        onnx.save(model, files[name], save_as_external_data=True, location="m.data")
    early = session_of(files["changed"])
    if runs_first:
        early(x)
    with files["changed"].with_suffix(".data").open("r+b") as data:
        data.write(5 * x)
    early(x)
    np.testing.assert_array_equal(session_of(files["copy"])(x), x @ x if "MatMul" in text else x + x)
