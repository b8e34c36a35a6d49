"""Watching the calls that plans with open sizes serve, and ordering faster plans for them."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from argand.cache.folder import VERSION
from argand.cpu.cache import shared
from argand.engine import signatures
from argand.engine.compiled import RECALLED_PLANS, Interface, Plan, Shelf, lowered
from argand.engine.cpu import CpuBackend
from argand.engine.segment import Onward, Step
from argand.engine.signatures import Signature
from argand.engine.subject import Subject
from argand.program.allocation import collecting_rarely
from argand.program.backend import Backend
from argand.program.steering import steered
from argand.types import interrupt
from argand.types.locks import compiling

Observed: TypeAlias = Mapping[str, int | None]
"""What runs have shown of the sizes that depend on data. One that has had several values has `None`."""

Failures: TypeAlias = dict[Signature, dict[str, int | None]]
"""That, for the plans of each signature whose guards have failed."""

MOST_ORDERS = 8
"""In an engine's life. Each plan holds working memory of its own."""

_FIRST_REVIEW, _REVIEW = 8, 32
"""The calls before the first look at their shapes, and between later ones."""

_FREQUENT = 4
"""A shape is frequent if one in so many calls has it."""

_SAMPLE_BYTES = 512
"""Planning reads no input that is larger."""


class Order(NamedTuple):
    """All that a plan is made from, beside the graph. See `lowered`."""

    signature: Signature
    sizes: Observed
    example: Sequence[Any]

    @classmethod
    def of(cls, signature: Signature, inputs: Sequence[Any], observed: Observed) -> Order:
        return cls(signature, {**observed, **signatures.open_sizes(signature, inputs)}, inputs)

    def detached(self) -> Order:
        """Without the caller's arrays, which may be large, and may change."""
        small = (isinstance(x, np.ndarray) and x.nbytes <= _SAMPLE_BYTES for x in self.example)
        kept = (form and is_small for form, is_small in zip(self.signature, small))
        return self._replace(example=[np.array(x if keep else ()) for x, keep in zip(self.example, kept)])


def can_order(subject: Subject, backend: Backend) -> bool:
    """Whether a worker can make plans for it, and they may take the place of others."""
    # In a frozen or an embedded program, the executable is the user's program.
    has_python = os.path.basename(sys.executable or "").lower().startswith("python")
    is_plain = isinstance(backend, CpuBackend) and backend.cache is not None and not backend.direct
    return has_python and is_plain and subject.travels


class Traffic:
    """`fulfil` is an engine's method, which is called on a thread apart, and held weakly."""

    def __init__(self, fulfil: Callable[[Order], None]) -> None:
        self._fulfil = weakref.WeakMethod(fulfil)
        self._calls: list[Signature] = []
        self._due = _FIRST_REVIEW
        self._ordered: list[tuple[Signature, Observed]] = []
        self._thread: threading.Thread | None = None

    def watching(self, run: Step, served_by: Signature, given: Signature, failures: Failures) -> Step:
        """`run`, with its calls counted."""

        def counted(inputs: Sequence[Any]) -> list[Any] | Onward:
            outputs = run(inputs)
            self._calls.append(given)
            if len(self._calls) >= self._due:
                calls, self._calls, self._due = self._calls, [], _REVIEW
                wanted = _deserved(given, calls)
                if signatures.breadth(wanted) < signatures.breadth(served_by):
                    self._order(wanted, inputs, failures.get(wanted, {}))
            return outputs

        is_off = os.environ.get("ARGAND_BACKGROUND") == "0" or steered()
        return run if is_off or len(self._ordered) >= MOST_ORDERS else counted

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _order(self, signature: Signature, inputs: Sequence[Any], observed: Observed) -> None:
        is_busy = self._thread and self._thread.is_alive()
        if is_busy or len(self._ordered) >= MOST_ORDERS or (signature, observed) in self._ordered:
            return
        order = Order.of(signature, inputs, observed).detached()
        self._thread = threading.Thread(
            target=self._work, args=[order, observed], name="argand-background", daemon=True
        )
        with interrupt.tolerating(RuntimeError):  # Some Pythons start none once the main thread has ended.
            self._thread.start()

    def _work(self, order: Order, observed: Observed) -> None:
        with compiling:  # A fork in the midst of an import would leave the child its lock.
            from argand.engine import worker
        with worker.turn():
            if fulfil := self._fulfil():
                fulfil(order)
        self._ordered.append((order.signature, observed))  # Not before, as a forked child must order anew.


def fulfilled(
    order: Order, subject: Subject, backend: CpuBackend, shelf: Shelf, known: Sequence[Plan]
) -> Plan:
    """The plan, as another process has stored it, or else as a worker makes it."""
    from argand.engine import worker

    names = {plan.stored for plan in known}
    for plan in shelf.plans(RECALLED_PLANS):
        if plan.signature == order.signature and plan.stored not in names:
            return plan
    plan = worker.call(_made, order, subject, backend, shelf, VERSION)
    plan.artifact = plan.artifact and shared(plan.artifact)
    return plan


def _made(order: Order, subject: Subject, backend: CpuBackend, shelf: Shelf, version: str) -> Plan:
    """The worker's part. The artifact goes by way of the cache, if that takes it."""
    if version != VERSION:
        raise RuntimeError("Argand has been changed since this process began")
    held = list(
        map(shelf.read, shelf.plans(RECALLED_PLANS))
    )  # Weights that are packed already stay one copy.
    with collecting_rarely():
        program, cut = lowered(subject.graph(), Interface.of(subject.outline), *order)
        plan = Plan(order.signature, cut, backend.artifact(program) if cut.compiled else None)
    shelf.keep(plan)
    del held
    return replace(plan, artifact=None) if plan.stored else plan


def _deserved(latest: Signature, calls: Sequence[Signature]) -> Signature:
    """The latest call's own shapes, if they are frequent. If not, whatever they share with the others."""
    if calls.count(latest) >= max(len(calls) // _FREQUENT, 3):
        return latest
    return signatures.narrowest([latest, *(each for each in calls if signatures.akin(each, latest))])
