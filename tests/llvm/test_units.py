"""Functions that are compiled apart and joined do what they would in one module, and are compiled once."""

import ctypes
import threading

import numpy as np
import pytest

from argand.llvm import emitter, jit, loader
from argand.llvm.emitter import Emitter
from argand.llvm.language import PointerTo, call, literal
from argand.llvm.targets import host_target
from argand.llvm.units import Units
from argand.types.dtypes import FLOAT32

FLOATS = PointerTo(FLOAT32)
X = np.arange(8, dtype=np.float32)


@pytest.fixture(autouse=True)
def emitted(tmp_path, monkeypatch):
    """The thread on which each unit was compiled."""
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path))
    threads, emit = [], emitter._emit
    monkeypatch.setattr(
        emitter, "_emit", lambda *x: (threads.append(threading.current_thread()), emit(*x))[1]
    )
    return threads


def chain(steps, threads=1, prefix="step", before_linking=lambda: None):
    """Each function adds a table of constants, in a function of its own, and then calls the C library."""
    with Emitter(host_target(), threads) as working:
        module = Units(host_target(), working)
        with module.function("argand_all", [FLOATS], exported=True) as (data,):
            for place, step in enumerate(steps):
                with module.function(name := f"{prefix}{place}", [FLOATS]) as (own,):
                    with module.function(f"{name}_part", [FLOATS]) as (part,):
                        part.store(part.load(8) + literal((step * X).tolist(), FLOAT32))
                    call(f"{name}_part", own)
                    own[0] = call("cbrtf", own[0] + 8, returns=FLOAT32) - 2
                call(name, data)
        before_linking()
        return module.link()


def result(code, load=loader.load):
    library, x = load(code), X.copy()
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library.address("argand_all"))(x.ctypes.data)
    return x.tolist()


@pytest.mark.parametrize("load", [loader.load, jit.load])
def test_each_function_keeps_its_own_constants_and_callees(load):
    assert result(chain([1, 2, 4]), load) == (8 * X).tolist()


def test_a_text_is_compiled_once_whatever_its_name_and_its_module(emitted):
    assert result(chain([1, 2, 1, 1])) == (6 * X).tolist()
    assert len(emitted) == 3
    assert result(chain([2, 5], prefix="other")) == (8 * X).tolist()
    assert len(emitted) == 5


def test_a_damaged_unit_is_compiled_again(emitted, tmp_path):
    code = chain([1])
    for path in tmp_path.rglob("*.record"):
        path.write_bytes(path.read_bytes()[:-1] + b"\xff")
    assert (chain([1]), len(emitted)) == (code, 4)


def test_helpers_give_the_same_code_and_then_end(emitted, monkeypatch):
    monkeypatch.setenv("ARGAND_CACHE_DIR", "")
    monkeypatch.setattr(emitter, "_TEXT_FOR_A_HELPER", 0)
    assert chain(range(40), threads=4) == chain(range(40))
    helpers = set(emitted) - {threading.current_thread()}
    assert helpers and not any(helper.is_alive() for helper in helpers)


def test_an_interruption_leaves_no_helper_and_no_lock(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(emitter, "_TEXT_FOR_A_HELPER", 0)
    before = threading.enumerate()
    with pytest.raises(KeyboardInterrupt):
        chain(range(20), threads=3, before_linking=interrupt)
    assert set(threading.enumerate()) <= set(before)
    results = []
    (other := threading.Thread(target=lambda: results.append(result(chain([3]))), daemon=True)).start()
    other.join(60)
    assert results == [(4 * X).tolist()]
