"""The way from Python into compiled programs.

It is a built-in function, generated like any other, that reads the addresses out of the arrays themselves:
asking NumPy for each would cost as much as running a small model.
"""

from __future__ import annotations

from argand.cpu.runtime.native import WORDS, define_runtime
from argand.cpu.runtime.workspace import Own, Status, Word
from argand.llvm import jit
from argand.llvm.language import Module, Pointer, PointerTo, Variable, call, leave, loop, when
from argand.program.target import Target
from argand.types.dtypes import INT32, INT64

_OBJECT = PointerTo()
_HEADER = object.__basicsize__ // 8
_TYPE, _DATA, _SHAPE, _FLAGS = _HEADER - 1, _HEADER, _HEADER + 2, _HEADER + 6
"""Words of an array object, which NumPy's C interface fixes."""

_CONTIGUOUS_AND_ALIGNED = 0x101
_NANOSECONDS_BETWEEN_POLLS = 50_000_000


def host_code(target: Target) -> bytes:
    """The runtime, with `argand_call` and `argand_poll`."""
    module = Module()
    define_runtime(module, target, exported=True)
    _define_call(module)
    _define_poll(module)
    return jit.compile_object(str(module))


def _define_call(module: Module) -> None:
    with module.function("argand_call", [_OBJECT, WORDS, INT64], _OBJECT, True) as (_, arguments, count):
        first, sizes = arguments.load_pointer(INT64), (arguments + 1).load_pointer(INT64)
        workspace = (first + _DATA).load_pointer(INT64)
        with loop(2, count) as place:
            array = (arguments + place).load_pointer(INT64)
            flags = Variable(0)
            with when(array[_TYPE].equals(first[_TYPE])):
                flags.value = (array + _FLAGS).to(INT32).load().to(INT64)
            with when((flags.value & _CONTIGUOUS_AND_ALIGNED).differs(_CONTIGUOUS_AND_ALIGNED)):
                leave(call("PyLong_FromLong", Status.NOT_CONTIGUOUS, returns=_OBJECT))
            workspace[place + (Word.PORTS - 2)] = array[_DATA]
        with loop((sizes + _SHAPE).load_pointer(INT64)[0]) as place:
            workspace[count + (Word.PORTS - 2) + place] = (sizes + _DATA).load_pointer(INT64)[place]
        workspace[Own.NEXT_POLL] = 0
        _release_python(workspace)
        call("argand_enter", workspace, (workspace + Own.ENTRY).load_pointer())
        _take_python(workspace)
        with when(workspace[Word.STATUS].equals(Status.STOPPED)):
            leave(Pointer("null"))  # With the exception that the poll left.
        leave(call("PyLong_FromLong", workspace[Word.STATUS], returns=_OBJECT))


def _release_python(workspace: Pointer) -> None:
    workspace[Own.THREAD_STATE] = call("PyEval_SaveThread", returns=_OBJECT).address


def _take_python(workspace: Pointer) -> None:
    call("PyEval_RestoreThread", (workspace + Own.THREAD_STATE).load_pointer())


def _define_poll(module: Module) -> None:
    # Lets Python handle Ctrl-C, and look at the run's stop flag.
    with module.function("argand_poll", [WORDS], None, True) as (workspace,):
        now, due = call("argand_now", returns=INT64), workspace[Own.NEXT_POLL]
        with when(now < due):
            leave()
        workspace[Own.NEXT_POLL] = now + _NANOSECONDS_BETWEEN_POLLS
        with when(due.differs(0)):
            _take_python(workspace)
            workspace[Word.STATUS] = Status.STOPPED
            with when(call("PyErr_CheckSignals", returns=INT32).equals(0)):
                result = call(
                    "PyObject_CallNoArgs", (workspace + Own.STOP_CHECK).load_pointer(), returns=_OBJECT
                )
                with when(result.address.differs(0)):
                    call("Py_DecRef", result)
                    workspace[Word.STATUS] = Status.DONE
            _release_python(workspace)
