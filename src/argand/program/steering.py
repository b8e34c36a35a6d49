"""Seeing and steering the planner. Each of its decisions is made by `choose`.

    with Steering(force={"winograd": 4}, verify=True) as seen:
        session.run(None, feeds)
    print(*seen.decisions, *seen.refusals, sep="\\n")

`ARGAND_DEBUG="winograd=4 verify why"` says the same for a whole process. See docs/debugging.md.
"""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, TypeVar

from argand.types.errors import InvalidArgument

T = TypeVar("T")


class Decision(NamedTuple):
    name: str
    options: Sequence[Any]
    taken: Any
    where: str
    ranked: Sequence[Any] = ()
    """The options from the cheapest on."""

    def __str__(self) -> str:
        return f"{self.where}: {self.name}={spelt(self.taken)} of {' '.join(map(spelt, self.options))}"


class Refusal(NamedTuple):
    rule: str
    reason: str
    where: str

    def __str__(self) -> str:
        return f"{self.where}: no {self.rule}, as {self.reason}"


@dataclass
class Steering:
    """What to force and what to show. Plans that are made under it bypass the disk cache."""

    force: Mapping[str, Any] | Callable[[Decision], Any] = field(default_factory=dict)
    """An option for each name, taken wherever it is on offer. Or a function, shown what cost would decide."""
    off: Collection[str] = ()
    """Passes to leave out."""
    stop: int | None = None
    """How many rewrites to allow. A rewrite is any decision for other than the first, plainest, option."""
    dump: Collection[str] = ()
    """Passes whose results are printed, or `all`."""
    verify: bool = False
    why: bool = False
    """Whether decisions and refusals are printed as they are made."""

    decisions: list[Decision] = field(default_factory=list, init=False)
    refusals: list[Refusal] = field(default_factory=list, init=False)
    passes: list[str] = field(default_factory=list, init=False)
    rewrites: int = field(default=0, init=False)
    where: str = field(default="", init=False)

    def __enter__(self) -> Steering:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)

    def decide(self, decision: Decision) -> Any:
        name, options, taken, *_ = decision
        if self.rewrites == self.stop:
            taken = options[0]
        elif callable(self.force):
            taken = self.force(decision)
        elif name in self.force:
            taken = next((option for option in options if spelt(option) == spelt(self.force[name])), taken)
        self.rewrites += taken != options[0]
        self.decisions.append(decision._replace(taken=taken))
        self._tell(f"{self.rewrites if taken != options[0] else '':>5} {self.decisions[-1]}")
        return taken

    def refuse(self, refusal: Refusal) -> None:
        self.refusals.append(refusal)
        self._tell(f"      {refusal}")

    def _tell(self, line: str) -> None:
        if self.why:
            print(line, file=sys.stderr)

    def _report_misspellings(self) -> None:
        met = {"all", *self.passes, *(decision.name for decision in self.decisions)}
        if unmet := {*self.off, *self.dump, *(() if callable(self.force) else self.force)} - met:
            print(f"ARGAND_DEBUG names {sorted(unmet)}, but planning met only {sorted(met)}", file=sys.stderr)


_current: ContextVar[Steering | None] = ContextVar("steering", default=None)
_is_free = ContextVar("unsteered", default=False)


def steered() -> Steering | None:
    """The steering in force, if any."""
    return _current.get() or _parsed(os.environ.get("ARGAND_DEBUG", ""))


@contextmanager
def deciding() -> Iterator[None]:
    """A stretch of many decisions, which look the steering up once. Reading the environment is slow."""
    token = _is_free.set(not steered())
    try:
        yield
    finally:
        _is_free.reset(token)


@cache
def _parsed(setting: str) -> Steering | None:
    if not setting:
        return None
    force: dict[str, str] = {}
    steering = Steering(force)
    for word in setting.split():
        match word.split("="):
            case ["verify" | "why" as switch]:
                setattr(steering, switch, True)
            case ["off" | "dump" as kind, passes]:
                setattr(steering, kind, [*getattr(steering, kind), *passes.split(",")])
            case ["stop", count] if count.isdecimal():
                steering.stop = int(count)
            case [name, option] if name != "stop":
                force[name] = option
            case _:
                raise InvalidArgument(
                    f"ARGAND_DEBUG holds {word!r}. Its words are verify, why, dump=PASS, off=PASS, "
                    "stop=COUNT and DECISION=OPTION, with spaces between them"
                )
    atexit.register(steering._report_misspellings)
    return steering


def spelt(option: Any) -> str:
    """An option as it is printed and forced: `yes`, `4`, `6x32`, `rows`."""
    if isinstance(option, bool):
        return "yes" if option else "no"
    return "x".join(map(spelt, option)) if isinstance(option, tuple) else str(option)


def working_on(origin: str) -> None:
    """Name the node that the next decisions are about."""
    if not _is_free.get() and (steering := steered()):
        steering.where = origin


def choose(name: str, options: Sequence[T], cost: Callable[[T], Any]) -> T:
    """The first of the cheapest options. Every option must give a right result, and the plainest leads."""
    best = min(options, key=cost)
    steering = steered() if len(options) > 1 and not _is_free.get() else None
    if not steering:
        return best
    return steering.decide(Decision(name, options, best, steering.where, sorted(options, key=cost)))


def prefer(name: str, options: Sequence[T], best: T) -> T:
    """`choose`, where a rule of thumb has found the best option already. It need not be listed."""
    if _is_free.get():
        return best
    return choose(name, list(dict.fromkeys([*options, best])), lambda option: option != best)


def pays(name: str, expected: bool = True) -> bool:
    """Whether to do something that is right but optional, and is `expected` to be worth while."""
    return prefer(name, (False, True), expected)
