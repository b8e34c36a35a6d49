"""A file is examined again unless it cannot have changed."""

import os
import time

import pytest

from argand.cache import identity, records
from argand.cache.identity import Marks, identified


@pytest.fixture
def look(tmp_path, monkeypatch):
    """Gives the digest of a file, which here is its text, and whether it had to be examined."""
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path))

    def look(path):
        identity._known.clear()  # As in a new process.
        examined = []
        with path.open("rb") as file:
            return identified(file, "text", lambda f: examined.append(f) or f.read().decode()), bool(examined)

    return look


def test_a_settled_file_is_examined_once_for_each_change_and_boot(tmp_path, look, monkeypatch):
    (path := tmp_path / "file").write_text("one")
    while not Marks.of(path).are_settled():
        time.sleep(0.02)
    assert [look(path), look(path)] == [("one", True), ("one", False)]
    with monkeypatch.context() as patch:
        patch.setattr(identity, "_boot", lambda: "another")
        assert look(path) == ("one", True)
    before = path.stat()
    path.write_text("two")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert look(path) == ("two", True)


def test_a_file_that_is_too_new_is_not_trusted(tmp_path, look, monkeypatch):
    (path := tmp_path / "file").write_text("one")
    marks = Marks.of(path)
    monkeypatch.setattr(Marks, "of", lambda file: marks)  # A clock that has not moved.
    monkeypatch.setattr(time, "time_ns", lambda: marks.changed + 1000)
    assert look(path) == ("one", True)
    path.write_text("two")
    assert look(path) == ("two", True)


def test_whole_seconds_mean_a_coarse_clock():
    second = (time.time_ns() // 10**9 - 1) * 10**9
    assert not Marks(0, 0, 0, second, second).are_settled()
    assert Marks(0, 0, 0, second + 1, second + 1).are_settled()


def test_a_record_under_another_name_is_not_read(tmp_path, look):
    assert records.write("a", 1, b"x\n", b"") and records.write("b", 2)
    assert records.read("a") == (1, [b"x\n", b""])
    first, second = (tmp_path / "compiled").iterdir()
    texts = first.read_bytes(), second.read_bytes()
    first.write_bytes(texts[1]), second.write_bytes(texts[0])
    assert records.read("a") is records.read("b") is None
