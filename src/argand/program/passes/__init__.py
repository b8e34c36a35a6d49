"""Passes as a named list, and the rewrites of a program that suit any target."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from argand.program import printer, verifier
from argand.program.steering import deciding, steered
from argand.types import progress
from argand.types.errors import InvalidArgument, itemised


class Pass(NamedTuple):
    name: str
    run: Callable[[Any], Any]
    optional: bool = True
    show: Callable[[Any], str] = printer.show
    faults: Callable[[Any], Iterable[str]] = verifier.faults
    """The printer and the verifier for its result."""


def run_passes(subject: Any, passes: Iterable[Pass]) -> Any:
    """Put something through each pass that steering has not turned off, and dump or verify it as asked."""
    steering = steered()
    for each in passes:
        if not steering or each.name not in steering.off:
            progress.begin(each.name)
            with deciding():
                subject = each.run(subject)
        elif not each.optional:
            raise InvalidArgument(f"the pass {each.name!r} cannot be turned off, since later ones need it")
        if steering:
            steering.passes.append(each.name)
            if each.name in steering.dump or "all" in steering.dump:
                print(f"=== {each.name} ===\n{each.show(subject)}", file=sys.stderr)
            if steering.verify and (faults := list(each.faults(subject))):
                raise AssertionError(f"the pass {each.name!r} left something invalid:{itemised(faults)}")
    return subject


LOWERED = Pass("lower", lambda program: program, optional=False)
"""It heads a back end's list, so that what that is given can be dumped and verified too."""
