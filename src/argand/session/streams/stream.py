"""`Stream`: a model that remembers."""

from __future__ import annotations

import copy
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, Protocol

import numpy as np

from argand.cpu.donation import Held
from argand.ops.framework.isolation import detached
from argand.ops.framework.state import State, kept_by
from argand.session.core.calling import as_complex, complex_admitter
from argand.session.core.feeds import listed
from argand.session.core.routes import Route, Stop
from argand.session.shell.description import NodeArg, node_args
from argand.session.shell.options import RunOptions, control_of
from argand.session.streams import saved_state
from argand.session.streams.recurrence import Recurrence
from argand.types import tensors
from argand.types.errors import InvalidArgument, NoSuchFile
from argand.types.files import write_whole

_UNTIMED = (
    "push, flush and latency are for a file from argand.streamable. "
    "This model keeps its own state, so call the stream with each step's inputs"
)


class _Session(Protocol):
    def get_outputs(self) -> list[NodeArg]: ...

    def stream(self, state: Mapping[str, str]) -> Stream: ...


class Stream:
    """Made by `session.stream()`. Streams are independent, and each takes one call at a time.

    A large state is updated in place. A step that fails changes nothing, and a fork copies on write.
    """

    def __init__(self, session: _Session, recurrence: Recurrence) -> None:
        self._session, self._recurrence = session, recurrence
        self._lock = threading.RLock()
        self._values = recurrence.blank
        self._states: dict[str, State] = {}
        self._begun = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """One step: the model's own call, less its state. A single output is given bare."""
        recurrence = self._recurrence
        with self._lock:
            values = self._values.copy()
            recurrence.caller.place(args, kwargs, values)
            results = self._step(recurrence.route, values, None)
        if recurrence.router.hosted:
            shown, data = [results[at] for at in recurrence.shown], (values[at] for at, _ in recurrence.data)
            for at, result in zip(recurrence.shown, recurrence.router.returned(shown, data)):
                results[at] = result
        return recurrence.caller.result(results)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """One step, in the flat form of `session.run`. No names means the outputs that are not state."""
        recurrence = self._recurrence
        route, picks = (
            recurrence.selection(output_names) if output_names else (recurrence.route, recurrence.shown)
        )
        with self._lock:
            values = self._values.copy()
            recurrence.place(input_feed, values)
            results = self._step(route, values, None if run_options is None else control_of(run_options)[0])
        if output_names:
            for _, _, source in recurrence.carried:
                if source in picks:
                    results[source] = _copied(results[source])
        results = [results[at] for at in picks]
        return recurrence.router.hosted(results) if recurrence.router.hosted else results

    def _step(self, route: Route, values: list[Any], stop: Stop) -> list[Any]:
        recurrence, states = self._recurrence, self._states
        if not self._begun:
            recurrence.begin(values)
        try:
            if recurrence.stateful:
                states = copy.deepcopy(states)
                with kept_by(lambda call: states.setdefault(recurrence.stateful[call], State())):
                    results = route.run(values, stop)
            else:
                results = route.compute(values) if stop is None else route.run(values, stop)
            following = recurrence.following(results)
        except BaseException:  # Ctrl-C most often lands just after compiled code has finished.
            for value in values:
                if type(value) is Held:
                    value.restore()
            raise
        self._values, self._states, self._begun = following, states, True
        return results

    def push(self, /, *args: Any, **kwargs: Any) -> Any:
        """Take more of the signal, of any length, and give all that is now final. See `argand.streamable`.

        Arguments and results are those of a call. An output with no axis of time is `None` until the flush.
        """
        raise InvalidArgument(_UNTIMED)

    def flush(self) -> Any:
        """End the signal, and give the rest of the outputs. The stream is then as new."""
        raise InvalidArgument(_UNTIMED)

    @property
    def latency(self) -> int:
        """The most that the outputs of `push` lag, in elements of the first input."""
        raise InvalidArgument(_UNTIMED)

    @property
    def pairs(self) -> dict[str, str]:
        """For each input of state, the output that feeds it."""
        return dict(self._recurrence.pairs)

    @property
    def inputs(self) -> list[NodeArg]:
        """The inputs that are not state."""
        return node_args(self._recurrence.router.graph, (port.name for _, port in self._recurrence.data))

    @property
    def outputs(self) -> list[NodeArg]:
        """The outputs that are not state."""
        outputs = self._session.get_outputs()
        return [outputs[at] for at in self._recurrence.shown]

    @property
    def state(self) -> Mapping[str, Any]:
        """A read-only copy of the state, by input. Assign some or all of it, flat or nested, to set it."""
        recurrence = self._recurrence
        with self._lock:
            values = self._values.copy()
            recurrence.begin(values)
            found = {name: tensors.to_host(values[recurrence.places[name]]) for name in recurrence.pairs}
            return _Snapshot(
                {
                    name: detached(as_complex(x) if name in recurrence.complex else x)
                    for name, x in found.items()
                }
            )

    @state.setter
    def state(self, given: Mapping[str, Any]) -> None:
        recurrence = self._recurrence
        with self._lock:
            values = self._values.copy()
            for name, value in recurrence.state_feeds.flattened(given).items():
                port = recurrence.state_feeds.ports[name]
                admit = complex_admitter(port) if name in recurrence.complex else port.admitted
                values[recurrence.places[name]] = _copied(admit(value))
            self._values = values

    def reset(self) -> None:
        """Go back to the start, at which the batch size may be another."""
        with self._lock:
            self._values, self._states, self._begun = self._recurrence.blank, {}, False

    def recover(self) -> bool:
        """Give each NaN and infinity in the state its first value again, and say whether there was any."""
        recurrence = self._recurrence
        with self._lock:
            before, values = self._values, self._values.copy()
            for at, port, _ in recurrence.carried:
                values[at] = recurrence.recovered(port.name, values[at])
            self._values = values
        return any(new is not old for new, old in zip(values, before))

    def fork(self) -> Stream:
        """Another stream that goes on from here."""
        twin = type(self)(self._session, self._recurrence)
        with self._lock:
            self._values = [
                np.asarray(x) if type(x) is Held else x for x in self._values
            ]  # No longer its own.
            twin._values, twin._states, twin._begun = self._values, self._states, self._begun
        return twin

    def save(self, path: str | os.PathLike[str] | None = None) -> bytes:
        """The state, with that of custom operators, as bytes for `restore`. They also go to `path`."""
        recurrence = self._recurrence
        with self._lock:
            inputs = {
                name: tensors.to_host(self._values[recurrence.places[name]]) for name in recurrence.pairs
            }
            saved = saved_state.dump(saved_state.Saved(recurrence.router.fingerprint, inputs, self._states))
        if path is not None:
            write_whole(Path(path), saved)
        return saved

    def restore(self, saved: bytes | str | os.PathLike[str], *, same_model: bool = True) -> None:
        """Go on from what `save` gave or wrote. State from another file needs `same_model=False`."""
        recurrence, found = self._recurrence, saved_state.load(contents_of(saved))
        if (
            found.inputs.keys() != recurrence.pairs.keys()
            or found.operators.keys() - recurrence.stateful.values()
        ):
            raise InvalidArgument(
                f"the saved state is of {listed(map(repr, [*found.inputs, *found.operators]))}, and this "
                f"stream's of {listed(map(repr, [*recurrence.pairs, *recurrence.stateful.values()]))}"
            )
        if same_model and found.model != recurrence.router.fingerprint:
            raise InvalidArgument(
                "the state was saved from another model, or another version of this one. "
                "If it means the same here, pass same_model=False"
            )
        values = recurrence.blank.copy()
        for at, port, _ in recurrence.carried:
            if found.inputs[port.name] is not None:
                values[at] = port.admitted(found.inputs[port.name])
        with self._lock:
            self._values, self._begun = values, False
            self._states = {key: State(state) for key, state in found.operators.items()}

    def __copy__(self) -> Stream:
        return self.fork()

    def __deepcopy__(self, memo: Any) -> Stream:
        return self.fork()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self._session, self.pairs, self.save())

    def __repr__(self) -> str:
        return f"{self._session}.stream({self.pairs})"


class _Snapshot(dict[str, Any]):
    """A change to it could not reach the stream, so is refused. Its copies are plain dicts."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("this is a copy of the state. To set some of it, assign stream.state = {name: value}")

    __setitem__ = __delitem__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _copied(value: Any) -> Any:
    """A copy of any value, on the device where it lies."""
    return value.clone() if tensors.is_torch(value) else tensors.owned(value)


def _restored(session: _Session, pairs: Mapping[str, str], saved: bytes) -> Stream:
    stream = session.stream(pairs)
    stream.restore(saved)
    return stream


def contents_of(saved: bytes | str | os.PathLike[str]) -> bytes:
    if isinstance(saved, bytes | bytearray | memoryview):
        return bytes(saved)
    if not isinstance(saved, str | os.PathLike):
        raise InvalidArgument(
            f"restore takes bytes or a path, not {tensors.described(saved)}. Assign values to .state"
        )
    if not Path(saved).is_file():
        raise NoSuchFile(f"saved state {os.fspath(saved)!r} does not exist")
    return Path(saved).read_bytes()
