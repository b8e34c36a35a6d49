"""Calling a function in a child process, under caps on memory and time."""

import faulthandler
import multiprocessing
import resource
import signal
import traceback

GIGABYTE = 1 << 30

# Children are forked from a server that has imported Argand, but has never run a thread.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.fuzz.imported"])


class Crash(Exception):
    """The child died, ran out of time, or let an exception out."""


def capped(function, *arguments, memory=2 * GIGABYTE, seconds=20):
    """The result of `function(*arguments)`, all of which must pickle.

    `memory` is what may be allocated, which a mapped file is not. `seconds` are the processor's, so a busy
    machine does not change the outcome.
    """
    patience = 60 + 10 * seconds
    receiver, sender = _context.Pipe(duplex=False)
    child = _context.Process(target=_serve, args=(sender, function, arguments, memory, seconds), daemon=True)
    child.start()
    sender.close()
    try:
        if not receiver.poll(patience):
            raise Crash(f"it was still waiting after {patience} seconds")
        succeeded, result = receiver.recv()
    except EOFError:
        child.join()
        if child.exitcode == -signal.SIGXCPU:
            raise Crash(f"it was still running after {seconds} seconds") from None
        cause = signal.Signals(-child.exitcode).name if child.exitcode < 0 else f"status {child.exitcode}"
        raise Crash(f"it died with {cause}") from None
    finally:
        child.kill()
        child.join()
        receiver.close()
    if not succeeded:
        raise Crash(result)
    return result


def _serve(sender, function, arguments, memory, seconds):
    faulthandler.enable()
    faulthandler.register(signal.SIGXCPU, chain=True)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 2))
    try:
        sender.send((True, function(*arguments)))
    except Exception:
        sender.send((False, traceback.format_exc()))
