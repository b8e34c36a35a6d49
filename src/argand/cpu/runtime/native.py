"""What generated programs call: memory for buffers, and the thread pool. It needs only the system."""

from __future__ import annotations

from argand.cpu.runtime.systems import System, Threaded, system_for
from argand.cpu.runtime.workspace import LINE, Pool, Status, Word
from argand.llvm.language import (
    Module,
    Pointer,
    PointerTo,
    Var,
    Variable,
    call,
    leave,
    literal,
    local_array,
    loop,
    minimum,
    otherwise,
    repeat,
    select,
    when,
)
from argand.program.allocation import ALIGNMENT, HUGE_PAGE
from argand.program.target import Target
from argand.types.dtypes import INT32, INT64

WORDS = PointerTo(INT64)

_JOB = (WORDS, PointerTo(), PointerTo(), INT64)

_SPINS = 8192
"""How often an idle worker looks for work before it sleeps: about 0.2 ms, enough between kernels."""

_X86_FLUSHING, _ARM_FLUSHING = 0x9FC0, 1 << 24
"""MXCSR and FPCR that take and give denormals as zero, round to nearest, and trap nothing."""

_CHUNKS_PER_THREAD = 16


def define_runtime(module: Module, target: Target, exported: bool) -> None:
    system = system_for(target)
    _define_memory(module, system, exported)
    with module.function("argand_now", [], INT64, exported):
        leave(system.nanoseconds())
    if not isinstance(system, Threaded):
        _define_alone(module, exported)
        return
    _define_enter(module, target, exported)
    _define_claim(module, target)
    _define_worker(module, target, system)
    _define_guest(module, target)
    _define_parallel(module, target, system, exported)
    _define_stop(module, system, exported)


def _define_memory(module: Module, system: System, exported: bool) -> None:
    # Makes a slot hold at least so many bytes, losing its contents if it must grow. Gives 0 on failure.
    with module.function("argand_reserve", [WORDS, WORDS, INT64], INT64, exported) as (workspace, slot, size):
        with when((size > slot[1]) | slot[0].equals(0)):
            system.free(Pointer.at(slot[0]))
            slot[0], slot[1] = 0, 0
            with when(size <= system.most_bytes):
                unit = select(size >= HUGE_PAGE // 2, system.large_alignment, ALIGNMENT)
                capacity = (size + (size >> 3) + unit) & -unit
                slot[0], slot[1] = system.allocate(unit, capacity).address, capacity
            with when(slot[0].equals(0)):
                workspace[Word.STATUS] = Status.OUT_OF_MEMORY
        leave(slot[0])

    with (
        module.function("argand_release", [WORDS, INT64], None, exported) as (slots, count),
        loop(0, 2 * count, 2) as slot,
    ):
        system.free(Pointer.at(slots[slot]))
        slots[slot], slots[slot + 1] = 0, 0


def _define_alone(module: Module, exported: bool) -> None:
    # For a system with one thread, and no control over denormals.
    with module.function("argand_enter", [WORDS, PointerTo()], None, exported) as (workspace, function):
        call(function, workspace)
    with module.function("argand_parallel", _JOB, None, exported) as (_, function, frame, tasks):
        call(function, frame, 0, tasks, 0)
    with module.function("argand_stop_pool", [WORDS], None, exported):
        pass


def _float_mode(target: Target) -> Var:
    """The thread's floating-point control register. On x86 it holds the flags of exceptions too."""
    if not target.triple.startswith("x86"):
        return call("llvm.aarch64.get.fpcr", returns=INT64)
    call("llvm.x86.sse.stmxcsr", register := local_array(INT32, 1))
    return register[0].to(INT64)


def _set_float_mode(target: Target, mode: Var) -> None:
    if not target.triple.startswith("x86"):
        call("llvm.aarch64.set.fpcr", mode)
        return
    register = local_array(INT32, 1)
    register[0] = mode.to(INT32)
    call("llvm.x86.sse.ldmxcsr", register)


def _define_enter(module: Module, target: Target, exported: bool) -> None:
    # Calls function(workspace). If that is to flush denormals, the caller gets its own flags back after.
    with module.function("argand_enter", [WORDS, PointerTo()], None, exported) as (workspace, function):
        with when(workspace[Word.FLUSHES].equals(0)):
            call(function, workspace)
            leave()
        own = _float_mode(target)
        _set_float_mode(target, literal(_X86_FLUSHING if target.triple.startswith("x86") else _ARM_FLUSHING))
        call(function, workspace)
        _set_float_mode(target, own)


def _ticket(pool: Pointer, thread: Var) -> Pointer:
    return pool + (thread * LINE + Pool.TICKETS)


def _has_work(ticket: Var, thread: Var | int) -> Var:
    return ((ticket & 0xFFFF) < ((ticket >> 16) & 0xFFFF)) & ((ticket >> 32) > thread)


def _define_claim(module: Module, target: Target) -> None:
    # Runs chunks until none is left: its own from the front, where it meets the data that it wrote in the
    # last kernel, and then the others' from the back. A claim keeps the job's words steady.
    with module.function("argand_claim", [WORDS, INT64]) as (pool, thread):
        done, threads = Variable(0), _ticket(pool, thread).load_atomically() >> 32
        with loop(threads) as step, repeat() as stop_if:
            share, own = _ticket(pool, (thread + step) % threads), step.equals(0)
            ticket = share.load_atomically()
            stop_if(~_has_work(ticket, thread))
            chunk = select(own, ticket & 0xFFFF, ((ticket >> 16) & 0xFFFF) - 1)
            with when(share.swap_if(ticket, select(own, ticket + 1, ticket - (1 << 16)))):
                with when((thread > 0) & done.value.equals(0)):
                    _set_float_mode(target, pool[Pool.FLOAT_MODE])
                tasks, chunks = pool[Pool.TASKS], pool[Pool.CHUNKS]
                begin, end = chunk * tasks // chunks, (chunk + 1) * tasks // chunks
                call(Pointer.at(pool[Pool.FUNCTION]), Pointer.at(pool[Pool.FRAME]), begin, end, thread)
                done.value += 1
        with when(done.value > 0):
            (pool + Pool.FINISHED).add_atomically(done.value)


def _pause(target: Target) -> None:
    if target.triple.startswith("x86"):
        call("llvm.x86.sse2.pause")
    elif target.triple.startswith(("aarch64", "arm64")):
        call("llvm.aarch64.isb", literal(15, INT32))


def _wake_workers(system: Threaded, pool: Pointer) -> None:
    system.lock(pool)
    system.wake_all(pool)
    system.unlock(pool)


def _define_worker(module: Module, target: Target, system: Threaded) -> None:
    with module.function("argand_worker", [WORDS], PointerTo()) as (pool,):
        thread = (pool + Pool.NUMBERED).add_atomically(1) + 1
        idle = Variable(0)

        def wanted() -> Var:
            return _has_work(_ticket(pool, thread).load_atomically(), thread)

        def closing() -> Var:
            return (pool + Pool.CLOSING).load_atomically().differs(0)

        with repeat() as stop_if:
            with when(wanted()):
                call("argand_claim", pool, thread)
                idle.value = 0
            _pause(target)
            idle.value += 1
            with when(idle.value > _SPINS):
                system.lock(pool)
                (pool + Pool.SLEEPERS).add_atomically(1)
                with when(~wanted() & ~closing()):
                    system.sleep(pool)
                (pool + Pool.SLEEPERS).add_atomically(-1)
                system.unlock(pool)
                stop_if(closing())
                idle.value = 0
        leave(Pointer("null"))


def _define_guest(module: Module, target: Target) -> None:
    # A worker's part in one job, on a thread of the host's, which gets its floating-point flags back.
    with module.function("argand_guest", [WORDS, INT64]) as (pool, thread):
        with when((pool + Pool.FINISHED).load_atomically().equals(pool[Pool.CHUNKS])):
            leave()
        own = _float_mode(target)
        _set_float_mode(target, pool[Pool.FLOAT_MODE])
        call("argand_claim", pool, thread)
        _set_float_mode(target, own)


def _start_workers(system: Threaded, pool: Pointer, count: Var) -> None:
    with when(pool[Pool.WORKERS] < count):
        with when(pool[Pool.WORKERS].equals(0)):
            system.begin(pool)
        with loop(pool[Pool.WORKERS], count):
            handle = pool + Pool.HANDLES + pool[Pool.WORKERS]
            started = system.start(handle, Module.address_of("argand_worker"), pool)
            pool[Pool.WORKERS] += started.to(INT64)


def _define_parallel(module: Module, target: Target, system: Threaded, exported: bool) -> None:
    # Calls function(frame, begin, end, thread) over all the tasks. The caller works too, so it never waits
    # for a worker that is late or missing, and it works alone while another run has the pool.
    with module.function("argand_parallel", _JOB, None, exported) as (workspace, function, frame, tasks):
        pool, threads = Pointer.at(workspace[Word.POOL], INT64), minimum(workspace[Word.THREADS], tasks)
        with when((pool + Pool.BUSY).swap_if(0, 1)):
            has_executor = pool[Pool.EXECUTOR].differs(0)
            _start_workers(system, pool, select(has_executor, 0, threads - 1))
            chunks = minimum(tasks, threads * _CHUNKS_PER_THREAD)
            pool[Pool.FUNCTION], pool[Pool.FRAME] = function.address, frame.address
            pool[Pool.TASKS], pool[Pool.CHUNKS], pool[Pool.FINISHED] = tasks, chunks, 0
            pool[Pool.FLOAT_MODE] = _float_mode(target)
            with loop(threads) as thread:
                begin, end = thread * chunks // threads, (thread + 1) * chunks // threads
                _ticket(pool, thread).store_atomically((threads << 32) | (end << 16) | begin)
            with when(has_executor):
                executor, context = Pointer.at(pool[Pool.EXECUTOR]), Pointer.at(pool[Pool.EXECUTOR_CONTEXT])
                call(executor, context, Module.address_of("argand_guest"), pool, threads)
            with when((pool + Pool.SLEEPERS).load_atomically() > 0):
                _wake_workers(system, pool)
            call("argand_claim", pool, 0)
            waited = Variable(0)
            with repeat() as stop_if:
                stop_if((pool + Pool.FINISHED).load_atomically().equals(chunks))
                _pause(target)
                waited.value += 1
                with when(waited.value > _SPINS):
                    system.give_way()
            (pool + Pool.BUSY).store_atomically(0)
        with otherwise():
            call(function, frame, 0, tasks, 0)


def _define_stop(module: Module, system: Threaded, exported: bool) -> None:
    # Ends the workers of an idle pool, whose memory may then be freed.
    with (
        module.function("argand_stop_pool", [WORDS], None, exported) as (pool,),
        when(pool[Pool.WORKERS] > 0),
    ):
        (pool + Pool.CLOSING).store_atomically(1)
        _wake_workers(system, pool)
        with loop(pool[Pool.WORKERS]) as worker:
            system.join(pool[worker + Pool.HANDLES])
