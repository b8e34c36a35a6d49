"""Calling a function in a process of its own, where it holds no GIL against requests.

`multiprocessing` will not do: its children import the user's main module or fork all of the process, its
pools delay exit, and its daemons may have no children.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import IO, Any, TypeVar, cast

from argand.types.locks import compiling

T = TypeVar("T")

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
_IDLE_AND_UNSEEN = 0x08000040  # IDLE_PRIORITY_CLASS and CREATE_NO_WINDOW


class Died(Exception):
    """The worker gave no result."""


class _Turn:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None

    def forked(self) -> None:
        """A child that kept the pipes open would keep its parent's worker alive."""
        self.lock = threading.Lock()
        for pipe in (self.process.stdin, self.process.stdout) if self.process else ():
            cast(Any, pipe).raw.close()  # Closing the buffer would write what it holds.


_turn = _Turn()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_turn.forked)


def turn() -> AbstractContextManager[bool]:
    """Hold it round `call`. Workers run one at a time, since each may take as much memory as a model."""
    return _turn.lock


def call(function: Callable[..., T], *arguments: Any) -> T:
    """The function, its arguments and its result are pickled. Raises `Died` or `OSError` if it fails."""
    job = pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)
    with _started() as process:
        jobs, results = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
        pickle.dump(job, jobs)
        jobs.flush()
        try:
            result, failure = pickle.load(results)
        except (EOFError, pickle.UnpicklingError):
            raise Died(f"its process ended with status {process.wait()}") from None
    if failure:
        raise Died(failure)
    return result


def _started() -> subprocess.Popen[bytes]:
    with compiling:  # A fork waits for it, and so finds any pipes that it must close.
        _turn.process = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ONE_THREAD,
            creationflags=_IDLE_AND_UNSEEN if os.name == "nt" else 0,
        )
        return _turn.process


def serve() -> None:
    """The worker's side. It ends when its input does, and so with its parent, however that ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal sends it to the parent, which may live on.
    if hasattr(os, "nice"):
        os.nice(19)
    results, sys.stdout = sys.stdout.buffer, sys.stderr
    job = pickle.load(sys.stdin.buffer)
    # On Windows, a library that looks at standard input as it loads would wait for this read to end.
    parent = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=lambda: (os.read(parent, 1), os._exit(0)), daemon=True).start()
    try:
        function, arguments = pickle.loads(job)
        outcome = function(*arguments), ""
    except Exception as error:
        outcome = None, f"{type(error).__name__}: {error}"
    pickle.dump(outcome, results, pickle.HIGHEST_PROTOCOL)
    results.flush()
    os._exit(0)
