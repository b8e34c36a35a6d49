"""The entry points of a program, which check sizes, find each buffer its memory, and call the kernels.

Both take the workspace alone, and leave a status in it. `argand_measure` checks the sizes of the inputs, and
gives the shapes of the outputs that follow from them. `argand_run` does the same, and then all the rest.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from argand.cpu.ir import Invocation
from argand.cpu.kernels.point import Point, Setting
from argand.cpu.kernels.routines import Routines
from argand.cpu.kernels.turns import TURN, Turn, frame_for, goes_round, share_turns
from argand.cpu.machine import Machine, machine_of
from argand.cpu.runtime.native import WORDS
from argand.cpu.runtime.workspace import MOST_THREADS, UNSET, CallWord, Regions, Status, Word
from argand.llvm import numbers
from argand.llvm.language import (
    Module,
    Pointer,
    Var,
    call,
    leave,
    literal,
    local_array,
    maximum,
    minimum,
    otherwise,
    repeat,
    select,
    when,
)
from argand.llvm.language.writer import writer
from argand.program.builder import Check
from argand.program.target import Target
from argand.schedule.ir import (
    Action,
    Assign,
    Branch,
    Buffer,
    Expr,
    Launch,
    Repeat,
    Schedule,
    Verify,
    extent_of,
    parts,
    symbols_in,
    walk,
)
from argand.types import dims
from argand.types.dims import Dim, Symbol
from argand.types.dtypes import INT64

_POINTS_BETWEEN_POLLS = 1 << 22
_UNKNOWN_POINTS = _POINTS_BETWEEN_POLLS // 8
_SURPRISE = "its C++ kernel gave an output of another rank or size than it was planned for"
_QUICKLY_COMPILED = 150
"""A driver of more actions is left unoptimised, since LLVM's time grows faster than a function's length."""


@dataclass
class Entry:
    """What the caller of the entry points must know."""

    regions: Regions
    symbols: list[Symbol]
    given: int
    """How many of the symbols are sizes of the inputs."""
    constants: list[Buffer] = field(default_factory=list)
    checks: list[Verify] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    calls: dict[Invocation, int] = field(default_factory=dict)
    """The first word of each."""


def define_entry(module: Module, schedule: Schedule, target: Target, timed: bool = False) -> Entry:
    actions = list(walk(schedule.actions))
    given = sorted(dims.symbols(*(size for port in schedule.inputs for size in port.shape)))
    found = [
        a.symbol if isinstance(a, Assign) else a.index for a in actions if isinstance(a, Assign | Repeat)
    ]
    symbols = list(dict.fromkeys([*given, *found]))
    calls = [a.kernel for a in actions if isinstance(a, Launch) and isinstance(a.kernel, Invocation)]
    lengths = [
        Word.PORTS + len(schedule.inputs) + len(schedule.outputs),
        len(symbols),
        sum(len(port.shape) for port in schedule.outputs) + len(CallWord) * len(calls),
        2 * (_common_slots(schedule) + MOST_THREADS * _private_slots(schedule)),
        sum(isinstance(action, Launch) for action in actions) * timed,
    ]
    entry = Entry(Regions(*itertools.accumulate(lengths)), symbols, len(given))
    entry.calls = dict(zip(calls, itertools.count(entry.regions.slots - len(CallWord), -len(CallWord))))
    _Driver(module, schedule, machine_of(target), entry).write(optimise=len(actions) <= _QUICKLY_COMPILED)
    return entry


def _common_slots(schedule: Schedule) -> int:
    return schedule.private_slot or 1 + max((slot for slot, _ in schedule.homes.values()), default=0)


def _private_slots(schedule: Schedule) -> int:
    """How many each thread has, after the common ones. The last is for its kernels' scratch memory."""
    slots = 1 + max((slot for slot, _ in schedule.homes.values()), default=0)
    return slots - _common_slots(schedule) + bool(schedule.private)


class _Driver:
    workspace: Pointer
    turn: Turn | None = None
    """Where it is, if in the function for a turn of a shared loop."""

    def __init__(self, module: Module, schedule: Schedule, machine: Machine, entry: Entry) -> None:
        self.module, self.schedule, self.machine, self.entry = module, schedule, machine, entry
        self.routines = Routines(module, machine)
        ports = [*schedule.inputs, *schedule.outputs]
        self.ports = {port.buffer: Word.PORTS + place for place, port in enumerate(ports) if port.external}
        self.words = {symbol: entry.regions.symbols + place for place, symbol in enumerate(entry.symbols)}
        self.constants: dict[Buffer, int] = {}
        self.reserved: set[Buffer] = set()
        self.lent: dict[Buffer, Pointer] = {}
        self.unpolled = 0
        self.serials = itertools.count()

    def write(self, optimise: bool) -> None:
        schedule, entry = self.schedule, self.entry
        first = list(itertools.takewhile(lambda action: isinstance(action, Verify), schedule.actions))
        with self.module.function("argand_measure", [WORDS], None, True, optimise) as (self.workspace,):
            self.workspace[Word.STATUS] = Status.DONE
            for symbol in entry.symbols[entry.given :]:
                self.workspace[self.words[symbol]] = UNSET
            self.perform(first)
            self.give_shapes(external=True)
        with self.module.function("argand_run", [WORDS], None, True, optimise) as (self.workspace,):
            for word in entry.calls.values():
                self.workspace[word + CallWord.COUNT] = 0
            call("argand_measure", self.workspace)
            self.leave_if_failed()
            call("argand_reserve", self.workspace, self.slot(0), schedule.fixed_bytes, returns=INT64)
            self.leave_if_failed()
            self.perform(schedule.actions[len(first) :])
            self.give_shapes(external=False)
        entry.constants = list(self.constants)

    def give_shapes(self, external: bool) -> None:
        word = self.entry.regions.shapes
        for number, port in enumerate(self.schedule.outputs, len(self.schedule.inputs)):
            if port.external == external:
                self.fail_on_overflow(dims.product(port.shape))
                for place, size in enumerate(port.shape, word):
                    self.workspace[place] = self.number(size)
                if not external:
                    self.workspace[Word.PORTS + number] = self.pointers([port.buffer])[0].address
            word += len(port.shape)

    def perform(self, actions: Sequence[Action]) -> None:
        for action in actions:
            match action:
                case Launch(Invocation() as invocation):
                    self.invoke(action, invocation)
                case Launch():
                    self.launch(action)
                case Verify():
                    self.verify(action)
                case Assign(symbol, value):
                    clamped = minimum(maximum(self.value(value), -dims.LARGEST), dims.LARGEST)
                    self.workspace[self.words[symbol]] = clamped
                    self.reserved = {x for x in self.reserved if symbol not in dims.symbols(x.size)}
                case Branch():
                    self.branch(action)
                case Repeat(is_shared=True) if self.entry.regions.times == self.entry.regions.end:
                    self.share(action)
                case Repeat():
                    self.repeat(action, partial(self.perform, action.body))

    def launch(self, launch: Launch) -> None:
        routine = self.routines.of(launch)
        bases = [base if isinstance(base, int) else self.number(base) for base in routine.bases]
        pointers = [start + base for start, base in zip(self.pointers(routine.buffers), bases)]
        if routine.setting.is_random:
            self.workspace[Word.SEED] = self.workspace[Word.SEED] * 0x5851F42D4C957F2D + 0x14057B7EF767814F
        with self.timing(launch):
            call(routine.setting.name, self.workspace, *pointers, *map(self.symbol, routine.symbols))
        if routine.setting.may_fail:
            self.leave_if_failed()
        # A size that is open may be far larger in a later run than in the one being planned.
        is_open = any(symbol.extent is None for symbol in routine.symbols)
        self.count(max(routine.size, _UNKNOWN_POINTS * is_open))

    def invoke(self, launch: Launch, invocation: Invocation) -> None:
        """The words that pass are those of `program.external.Frame`."""
        starts = self.pointers([invocation.words, *(buffer for buffer, _, _ in invocation.inputs)])
        results, words = starts[0], self.workspace + self.entry.calls[invocation]
        given: list[Var | int] = []
        for start, (_, offset, shape) in zip(starts[1:], invocation.inputs):
            given += [(start + self.number(offset)).address, len(shape), *map(self.number, shape)]
        inputs = local_array(INT64, len(given))
        for place, word in enumerate(given):
            inputs[place] = word
        firsts = [0, *itertools.accumulate(2 + len(shape) for _, shape in invocation.outputs)]
        for first, (_, assumed) in zip(firsts, invocation.outputs):
            results[first + 1] = len(assumed)
        words[CallWord.COUNT] += 1
        function, frame = Pointer.at(words[CallWord.FUNCTION]), words[CallWord.FRAME]
        with self.timing(launch):
            status = call(function, frame, self.workspace, inputs, results, returns=INT64)
        for first, (buffer, assumed) in zip(firsts, invocation.outputs):
            self.lent[buffer] = (results + first).load_pointer(buffer.dtype)
            for place, size in enumerate(assumed, first + 2):
                if size is not None:
                    is_surprise = status.equals(Status.DONE) & results[place].differs(self.number(size))
                    status = select(is_surprise, Status.GUARD_FAILED, status)
        with when(status.differs(Status.DONE)):
            self.workspace[Word.CHECK] = len(self.entry.checks)
            self.fail(status)
        self.entry.checks.append(Verify(Check(None, _SURPRISE), launch.origins[0]))
        self.count(_UNKNOWN_POINTS)

    @contextmanager
    def timing(self, launch: Launch) -> Iterator[None]:
        word = self.entry.regions.times + len(self.entry.launches)
        began = call("argand_now", returns=INT64) if word < self.entry.regions.end else None
        yield
        if began is not None:
            self.workspace[word] += call("argand_now", returns=INT64) - began
        self.entry.launches.append(launch)

    def count(self, points: int) -> None:
        """Poll once enough work has been done."""
        self.unpolled += points
        if self.unpolled > _POINTS_BETWEEN_POLLS:
            self.unpolled = 0
            self.poll()

    def verify(self, verify: Verify) -> None:
        condition, holds = verify.check.condition, literal(False, bool)
        if condition is not None:
            self.fail_on_overflow(condition.dim)
            value = self.number(condition.dim)
            holds = {"==": value.equals, "!=": value.differs, ">=": value.__ge__}[condition.relation](0)
        with when(~holds):
            self.workspace[Word.CHECK] = len(self.entry.checks)
            self.fail(Status.GUARD_FAILED if verify.check.message is None else Status.REQUIREMENT_FAILED)
        self.entry.checks.append(verify)

    def branch(self, branch: Branch) -> None:
        condition, before = self.value(branch.condition), set(self.reserved)
        with when(condition):
            self.perform(branch.if_true)
        self.reserved, in_first = before, self.reserved
        with otherwise():
            self.perform(branch.if_false)
        self.reserved |= in_first

    def share(self, turns: Repeat) -> None:
        """Threads take whole turns if there are enough to go round, and otherwise divide each kernel."""
        named = (x for x in parts(turns) if isinstance(x, Buffer) and x.contents is None)
        outer = [buffer for buffer in named if buffer not in self.schedule.private[turns]]
        name, inner = f"turn{next(self.serials)}", copy.copy(self)
        with self.module.function(name, TURN) as (inner.workspace, frame, thread):
            inner.turn = Turn(frame, thread)
            inner.lent, inner.reserved = inner.turn.buffers(outer), set(outer)
            inner.unpolled = 0
            inner.perform(turns.body)
        slots, thread = (self.turn.slots, self.turn.thread) if self.turn else (self.slot(0), 0)
        scratch = _common_slots(self.schedule) + _private_slots(self.schedule) - 1
        layout = self.words[turns.index], scratch, _private_slots(self.schedule)
        frame = frame_for(self.workspace, name, slots, thread, layout, self.pointers(outer))
        with when(goes_round(count := self.number(extent_of(turns.index)), self.workspace)):
            share_turns(self.module, self.workspace, frame, count, self.entry.regions.shapes)
            self.leave_if_failed()
        with otherwise():

            def take_turn() -> None:
                call(name, self.workspace, frame, thread)
                self.leave_if_failed()
                self.unpolled += inner.unpolled

            self.repeat(turns, take_turn)

    def repeat(self, turns: Repeat, take_turn: Callable[[], None]) -> None:
        word, outside = self.words[turns.index], self.unpolled
        self.workspace[word], self.unpolled = 0, 0
        with repeat() as stop_if:
            stop_if(self.workspace[word] >= self.number(extent_of(turns.index)))
            take_turn()
            self.workspace[word] += 1
            between_polls = 1 << (_POINTS_BETWEEN_POLLS // (self.unpolled + 1024)).bit_length()
            with when((self.workspace[word] & (between_polls - 1)).equals(0)):
                self.poll()
            if turns.proceed:
                stop_if(~self.value(turns.proceed))
        self.unpolled = outside + self.unpolled * dims.hint(extent_of(turns.index))

    def poll(self) -> None:
        with when(self.workspace[Word.POLL].differs(0)):
            call((self.workspace + Word.POLL).load_pointer(), self.workspace)
            self.leave_if_failed()

    def fail(self, status: Status | Var) -> None:
        self.workspace[Word.STATUS] = status
        leave()

    def leave_if_failed(self) -> None:
        with when(self.workspace[Word.STATUS].differs(Status.DONE)):
            leave()

    def fail_on_overflow(self, dim: Dim) -> None:
        if writer().recall(key := ("in range", dim)) is None:
            writer().remember(key, True)
            if (overflows := numbers.overflows(dim, self.symbol)) is not None:
                with when(overflows):
                    self.fail(Status.OUT_OF_MEMORY)

    def symbol(self, symbol: Symbol) -> Var:
        """One that the caller gives is loaded once, so that sums which begin alike share their start."""
        if self.words[symbol] >= self.entry.regions.symbols + self.entry.given:
            return self.workspace[self.words[symbol]]
        if (known := writer().recall(symbol)) is None:
            known = writer().remember(symbol, self.workspace[self.words[symbol]])
        return known

    def number(self, dim: Dim) -> Var:
        return numbers.evaluate(dim, self.symbol)

    def value(self, expression: Expr) -> Var:
        buffers = [part for part in parts(expression) if isinstance(part, Buffer)]
        symbols = {symbol: self.symbol(symbol) for symbol in symbols_in(expression)}
        setting = Setting(self.module, self.machine, "")
        with writer().scope():  # What is loaded here may have changed by the next action.
            pointers = dict(zip(buffers, self.pointers(buffers)))
            return Point(setting, self.workspace, pointers, symbols).value(expression)

    def slot(self, number: int) -> Pointer:
        if self.turn:  # Only its private buffers have slots there.
            return self.turn.slots + 2 * (self.turn.thread * _private_slots(self.schedule) + number)
        return self.workspace + (self.entry.regions.slots + 2 * number)

    def pointers(self, buffers: Sequence[Buffer]) -> list[Pointer]:
        """Where the buffers are. One whose size varies gets its memory the first time that it is named."""
        new = [b for b in buffers if self.schedule.homes.get(b, (0, 0))[0] and b not in self.reserved]
        for buffer in new:
            slot, size = self.schedule.homes[buffer][0], buffer.size * buffer.dtype.itemsize
            self.fail_on_overflow(
                size := self.schedule.private_bytes if slot == self.schedule.private_slot else size
            )
            call("argand_reserve", self.workspace, self.slot(slot), self.number(size), returns=INT64)
        if new:
            self.reserved.update(new)
            self.leave_if_failed()
        return list(self._addresses(buffers))

    def _addresses(self, buffers: Sequence[Buffer]) -> Iterator[Pointer]:
        for buffer in buffers:
            if buffer.contents is not None:
                table = (self.workspace + Word.CONSTANTS).load_pointer(INT64)
                yield (table + self.constants.setdefault(buffer, len(self.constants))).load_pointer(
                    buffer.dtype
                )
            elif buffer in self.lent:
                yield self.lent[buffer]
            elif buffer in self.ports:
                yield (self.workspace + self.ports[buffer]).load_pointer(buffer.dtype)
            else:
                slot, offset = self.schedule.homes[buffer]
                yield (self.slot(slot).load_pointer() + offset).to(buffer.dtype)
