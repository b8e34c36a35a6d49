"""What custom operators remember from one call of a stream to the next."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class State(dict[str, Any]):
    """A node's memory in one stream: arrays, numbers and strings by name. It starts empty."""


_keeper: ContextVar[Callable[[object], State] | None] = ContextVar("keeper of state", default=None)


@contextmanager
def kept_by(keeper: Callable[[object], State]) -> Iterator[None]:
    """Let `keeper` answer `recall` for whatever this thread runs inside the block."""
    token = _keeper.set(keeper)
    try:
        yield
    finally:
        _keeper.reset(token)


def recall(call: object) -> State:
    """The state of the node whose `Call` this is. Outside a stream, nothing is remembered."""
    keeper = _keeper.get()
    return State() if keeper is None else keeper(call)
