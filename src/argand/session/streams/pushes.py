"""The stream of a file from `argand.streamable`, which takes a signal in pieces of any length.

The file's steps take whole periods. This keeps what is left over, and trims what comes out to the signal.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from argand.model.signature import map_leaves
from argand.model.timing import LENGTH, POSITION, TOTAL, Track, timing_of
from argand.session.core.calling import Caller
from argand.session.core.ports import Port
from argand.session.shell.description import NodeArg
from argand.session.streams import saved_state
from argand.session.streams.recurrence import Recurrence, without_state
from argand.session.streams.stream import Stream, contents_of
from argand.types import tensors
from argand.types.arrays import Array
from argand.types.errors import InvalidArgument
from argand.types.files import write_whole
from argand.types.specs import TensorSpec, dtype_of, shape_of

Feeds: TypeAlias = dict[str, Any]

_MOST_PERIODS, _MOST_ELEMENTS = 1 << 10, 1 << 14
"""A longer push is several steps, so that its working memory stays small."""
_PIECE = 32
"""How many elements of an inner tensor make a piece, if the file has no block."""
_HELD = "held"
"""What is left over is saved under this key, beside the state of custom operators."""


class WrongLength(InvalidArgument):
    """The model takes no signal as long as the one that was pushed."""


class TimedStream(Stream):
    def __init__(self, session: Any, recurrence: Recurrence) -> None:
        super().__init__(session, recurrence)
        timing = timing_of(recurrence.router.model)
        assert timing
        if unpaired := {POSITION, LENGTH, TOTAL}.difference(recurrence.pairs):
            raise InvalidArgument(
                f"the model's signature does not pair {unpaired.pop()!r}. Make the file again"
            )
        self.timing, self._tracks = timing, {track.name: track for track in timing.inputs}
        fastest = max(track.rate for track in (*timing.inputs, *timing.outputs))
        self._most = timing.periods or max(min(_MOST_PERIODS, _MOST_ELEMENTS // fastest), 1)
        self._outputs = [recurrence.route.outputs[at] for at in recurrence.shown]
        self._ports = [_opened(port, self._tracks.get(port.name)) for port in recurrence.route.ports]
        inner = dict.fromkeys(timing.front.feeds if timing.front else (), "")
        signature = without_state(recurrence.router.signature, {**recurrence.pairs, **inner})
        # An output that does not run along time is `None` until the flush, and that cannot be made complex.
        timed = {track.name for track in timing.outputs}
        result = map_leaves(signature.result, lambda y: y if y.name in timed else replace(y, complex=False))
        self._caller = Caller(replace(signature, result=result), self._ports, recurrence.route.outputs)
        self._forget()

    def _forget(self) -> None:
        self._held: Feeds = {}
        """What no step has taken yet of each signal, and the last value of each other input."""
        self._nothing: Feeds = {}
        """Each output, with no length."""
        self._direct: tuple[int, ...] | None = None
        """The shape of a push that is just a step, with nothing to hold or to trim."""

    @property
    def latency(self) -> int:
        return self.timing.latency

    @property
    def inputs(self) -> list[NodeArg]:
        inner = self.timing.front.feeds if self.timing.front else {}
        return [x for x in super().inputs if x.name not in inner]

    @property
    def outputs(self) -> list[NodeArg]:
        inner = self.timing.front.feeds if self.timing.front else {}
        return [y for y in super().outputs if y.name not in inner.values()]

    def push(self, /, *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            is_lone = len(args) == 1 and not kwargs and type(args[0]) is np.ndarray
            if is_lone and args[0].shape == self._direct:
                return self(args[0])
            values: list[Any] = [None] * len(self._ports)
            if args or kwargs or not self.timing.front:
                self._caller.place(args, kwargs, values)
            results = self._fed({port.name: x for port, x in zip(self._ports, values) if x is not None})
            if is_lone and self._is_in_step(values):
                self._direct = args[0].shape
        return self._caller.result(list(map(results.get, self._recurrence.route.outputs)))

    def flush(self) -> Any:
        return self._recurrence.caller.result(list(map(self.finish().get, self._recurrence.route.outputs)))

    def feed(self, feeds: Mapping[str, Any]) -> Feeds:
        """`push`, by the flat names of inputs and outputs."""
        with self._lock:
            return self._fed(
                {port.name: port.admitted(feeds[port.name]) for port in self._ports if port.name in feeds}
            )

    def finish(self) -> Feeds:
        """`flush`, by the flat names of outputs."""
        with self._lock, self._undone_on_failure():
            self._direct = None
            if not self._has_ended():
                lengths = (
                    [self._taken(track, self._held) for track in self.timing.inputs] if self._held else [0]
                )
                if not any(lengths):
                    results = self._joined([])
                    self.reset()
                    return results
                self._end(lengths)
            results = self._drained(self._most, stops_early=False)
            self.reset()
            return results

    # Pushing

    def _fed(self, feeds: Feeds) -> Feeds:
        self._direct = None
        if self.timing.front:
            return self._next_piece(feeds)
        held = self._extended(self._held, feeds)
        count = min(held[track.name].shape[track.axis] // track.rate for track in self.timing.inputs)
        count -= count % (self.timing.periods or 1)
        pieces = []
        with self._undone_on_failure() if count > self._most else nullcontext():
            while count:
                results, held = self._advanced(held, periods := min(count, self._most))
                pieces.append(results)
                count -= periods
        # The caller may write to its arrays again.
        self._held = {name: x.copy() if name in self._tracks else x for name, x in held.items()}
        return self._joined(pieces)

    def _extended(self, held: Feeds, feeds: Feeds) -> Feeds:
        joined = dict(feeds)
        for name, track in self._tracks.items():
            x = feeds[name]
            before = held[name] if held else np.zeros(_resized(x.shape, track.axis, track.skip), x.dtype)
            if _resized(x.shape, track.axis, 0) != _resized(before.shape, track.axis, 0):
                raise InvalidArgument(
                    f"input {name!r} has the shape {list(x.shape)}, which differs from that of the last push "
                    f"on more than axis {track.axis}. Flush or reset the stream first"
                )
            joined[name] = np.concatenate([before, x], track.axis) if before.size else x
        if (longest := self.timing.longest) and self._taken(self.timing.inputs[0], joined) > longest:
            raise WrongLength(f"the model takes no signal longer than {longest}. Flush it, and begin another")
        return joined

    def _advanced(self, held: Feeds, periods: int) -> tuple[Feeds, Feeds]:
        """A step: what it gives of the outputs, and what it leaves of the inputs. They end in zeros."""
        feeds, rest, position = dict(held), dict(held), self._position()
        for name, track in self._tracks.items():
            size = periods * track.rate
            feeds[name], rest[name] = _cut(held[name], track, 0, size), _cut(held[name], track, size, None)
            if short := size - feeds[name].shape[track.axis]:
                feeds[name] = np.pad(
                    feeds[name], [(0, short * (at == track.axis)) for at in range(feeds[name].ndim)]
                )
        results = dict(zip(self._outputs, self.run(None, feeds)))
        stop, *lengths = self._counts(TOTAL)
        if stop < 0:
            given = ", ".join(f"{n} of {name!r}" for n, name in zip(self._counts(LENGTH), self._tracks))
            raise WrongLength(f"the model cannot take the signal that was pushed, whose length is {given}")
        for at, track in enumerate(self.timing.outputs):
            start = position * track.rate - track.skip
            end = max(lengths[at] - start, 0) if stop else None
            results[track.name] = _cut(results[track.name], track, max(-start, 0), end)
        return results, rest

    def _joined(self, pieces: list[Feeds]) -> Feeds:
        tracks = self.timing.outputs
        if not pieces and not self._nothing:  # Only a step tells the shapes.
            held = self._held or {port.name: _blank(port) for _, port in self._recurrence.data}
            results, _ = self.fork()._advanced(held, self.timing.periods or 1)
            self._nothing = {y.name: _cut(results[y.name], y, 0, 0) for y in tracks}
        if not pieces:
            return dict(self._nothing)
        self._nothing = self._nothing or {y.name: _cut(pieces[0][y.name], y, 0, 0).copy() for y in tracks}
        if len(pieces) == 1:
            return {y.name: np.ascontiguousarray(pieces[0][y.name]) for y in tracks}
        return {y.name: np.concatenate([piece[y.name] for piece in pieces], y.axis) for y in tracks}

    def _is_in_step(self, values: list[Any]) -> bool:
        timing, (track, *_), position = self.timing, self.timing.inputs, self._position()
        size = values[self._recurrence.places[track.name]].shape[track.axis] if not timing.front else 0
        return (
            (size == self._most * track.rate or (not timing.periods and 0 < size < self._most * track.rate))
            and size % track.rate == 0
            and len(self._held) == 1
            and not (timing.longest or self._held[track.name].size)
            and len(timing.outputs) == len(self._outputs)
            and all(position * y.rate >= y.skip for y in timing.outputs)
        )

    # Ending

    def _end(self, lengths: list[int]) -> None:
        if min(lengths) < 1:
            raise WrongLength(
                f"nothing was pushed of input {list(self._tracks)[lengths.index(min(lengths))]!r}"
            )
        self.state = {LENGTH: np.array(lengths, np.int64)}

    def _drained(self, most: int, stops_early: bool) -> Feeds:
        """Steps to the end of a signal that has ended, or if it `stops_early`, until one gives something."""
        pieces, timing = [], self.timing
        while True:
            stop, track = self._counts(TOTAL)[0], timing.inputs[0]
            left = (
                stop - self._position()
                if stop
                else -(-self._held[track.name].shape[track.axis] // track.rate)
            )
            results, self._held = self._advanced(self._held, timing.periods or min(max(left, 1), most))
            pieces.append(results)
            if self._is_done() or (stops_early and any(results[y.name].size for y in timing.outputs)):
                return self._joined(pieces) if stops_early else results | self._joined(pieces)

    def _next_piece(self, feeds: Feeds) -> Feeds:
        """Of a model cut at an inner tensor. Feeds begin a signal, by running what comes before the cut."""
        timing, router = self.timing, self._recurrence.router
        assert timing.front
        if not feeds and (self._is_done() or not self._has_ended()):
            return self._joined([])
        with self._undone_on_failure():
            if feeds:
                if self._has_ended() and not self._is_done():
                    raise InvalidArgument(
                        "the last signal has more to come. Take it with push() or flush(), or reset"
                    )
                self.reset()
                blanks = {port.name: _blank(port) for port in self._recurrence.route.ports}
                inner = router.run(
                    [*timing.front.feeds.values()], {**blanks, **feeds, timing.front.flag: True}, alone=True
                )
                # The steps read none of the model's own inputs, and blank ones keep them to one plan.
                given = {name: blanks[name] for name in feeds} | dict(
                    zip(timing.front.feeds, tensors.to_host(inner))
                )
                self._held = self._extended({}, given)
                self._end([self._taken(track, self._held) for track in timing.inputs])
            return self._drained(-(-_PIECE // timing.inputs[0].rate), stops_early=True)

    # Counting

    def _counts(self, name: str) -> list[int]:
        value = self._values[self._recurrence.places[name]]
        return [0] if value is None else value.tolist()

    def _position(self) -> int:
        return self._counts(POSITION)[0]

    def _has_ended(self) -> bool:
        return self._counts(LENGTH)[0] > 0

    def _is_done(self) -> bool:
        return 0 < self._counts(TOTAL)[0] <= self._position()

    def _taken(self, track: Track, held: Feeds) -> int:
        return self._position() * track.rate + held[track.name].shape[track.axis] - track.skip

    @contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        before = self.fork()
        try:
            yield
        except BaseException:
            vars(self).update(vars(before), _lock=self._lock)
            raise

    # What is held goes with the state

    def reset(self) -> None:
        with self._lock:
            super().reset()
            self._forget()

    def recover(self) -> bool:
        with self._lock:
            held = self._held
            self._held = {name: self._recurrence.recovered(name, x) for name, x in held.items()}
            return super().recover() or any(self._held[name] is not held[name] for name in held)

    def fork(self) -> TimedStream:
        with self._lock:
            twin = super().fork()
            assert isinstance(twin, TimedStream)
            twin._held, twin._nothing = self._held, self._nothing
            return twin

    def save(self, path: str | os.PathLike[str] | None = None) -> bytes:
        with self._lock:
            saved = saved_state.load(super().save())
            data = saved_state.dump(replace(saved, operators={**saved.operators, _HELD: self._held}))
        if path is not None:
            write_whole(Path(path), data)
        return data

    def restore(self, saved: bytes | str | os.PathLike[str], *, same_model: bool = True) -> None:
        found = saved_state.load(contents_of(saved))
        operators = dict(found.operators)
        held = operators.pop(_HELD, {})
        with self._lock, self._undone_on_failure():
            super().restore(saved_state.dump(replace(found, operators=operators)), same_model=same_model)
            self._forget()
            if held and held.keys() != {port.name for _, port in self._recurrence.data}:
                raise InvalidArgument(
                    f"the saved state holds {list(held)}, which are not this stream's inputs"
                )
            self._held = {
                port.name: port.admitted(held[port.name]) for port in self._ports if port.name in held
            }


def _opened(port: Port, track: Track | None) -> Port:
    """A port on the host, which takes any length of time."""
    if track and (shape := shape_of(port.spec)):
        return Port(port.name, TensorSpec(dtype_of(port.spec), _resized(shape, track.axis, None)))
    return Port(port.name, port.spec)


def _resized(shape: tuple[Any, ...], axis: int, size: int | None) -> tuple[Any, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _cut(x: Array, track: Track, start: int, stop: int | None) -> Array:
    return x[(slice(None),) * track.axis + (slice(start, stop),)]


def _blank(port: Port) -> Array:
    shape = [size if isinstance(size, int) else 1 for size in shape_of(port.spec) or ()]
    return tensors.zeros(shape, np.dtype(dtype_of(port.spec)))
