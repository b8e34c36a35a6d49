"""The two calls between which a loop's one turn lies in the captured graph, and the refusal to roll."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

from argand.pytorch import places
from argand.pytorch.nodes import Size
from argand.types.errors import Unsupported

LEAK = "a tensor from one turn is used after it, by a way that export cannot see"


class Unrollable(Unsupported):
    """The turns of a loop are not all one computation."""

    def __init__(self, reason: str, place: places.Place | None = None) -> None:
        self.reason, self.place = reason, place or places.current()
        super().__init__(
            f"a loop cannot be exported for every length, because {reason}.{places.quoted(self.place)}\n"
            "Give every turn the same work, or take the axis out of dynamic_shapes"
        )


class Marker:
    def __call__(self, *_: Any) -> NoReturn:
        raise Unrollable(LEAK)


class Begin(Marker):
    """Takes the number of turns and the first state. Gives the index, and the state as a turn finds it."""


@dataclass
class End(Marker):
    """Takes that index, the next state, and the rows to stack. Gives the last state, and the stacks."""

    index: Size
    count: Size
